model {
  target += log_posterior;
}
generated quantities {
  real log_density = log_posterior;
  // Level 1: the numbers in each class at one draw of everyone's class, for Savage-Dickey ratios.
  array[(output_level == 1 && n_levels == 1) * n_arms, n_classes] int class_count;
  // Level 2: what LOO needs. Level 3: what classification needs. Level 4: also the components.
  vector[(output_level == 2) * n_participants] log_likelihood = saved_participant_log_likelihood;
  matrix[(output_level > 2) * n_participants * n_levels, n_classes + 1] class_probability;
  vector[(output_level > 3) * n_components] component_value = saved_component_log_likelihood;

  if (output_level > 2) {
    class_probability = slot_probability;
  }
  if (size(class_count)) {
    class_count = rep_array(0, n_arms, n_classes);
    for (j in 1 : n_participants) {
      // A multinomial as a chain of binomials. Whoever remains is a contaminant.
      int remaining = row_weight[j];
      real mass = 1;
      for (k in 1 : n_classes) {
        real probability = slot_probability[j, k] / mass;
        if (remaining && probability > 1e-9) {
          int count = remaining == 1 ? uniform_rng(0, 1) < probability : binomial_rng(remaining, fmin(probability, 1));
          class_count[arm[j], k] += count;
          remaining -= count;
        }
        mass -= slot_probability[j, k];
      }
    }
  }
}
