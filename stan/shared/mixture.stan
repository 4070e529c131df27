// Combines a family's `component_log_likelihood` with the contaminant rate and the membership model.
int n_slots = n_participants * n_levels;

// Each slot's likelihood under each class, relative to its best component.
vector[n_slots] slot_maximum = rep_vector(negative_infinity(), n_slots);
matrix[n_classes + 1, n_slots] class_likelihood = rep_matrix(0, n_classes + 1, n_slots);
for (c in 1 : n_components) {
  if (component_log_likelihood[c] > slot_maximum[component_slot[c]]) {
    slot_maximum[component_slot[c]] = component_log_likelihood[c];
  }
}
for (c in 1 : n_components) {
  int slot = component_slot[c], k = component_class[c];
  real rate = value[contaminant_index[slot]];
  class_likelihood[k, slot] += (k > n_classes ? rate : 1 - rate) * exp(component_log_likelihood[c] - slot_maximum[slot]);
}
for (slot in missing_slot) {
  slot_maximum[slot] = 0;
  class_likelihood[1 : n_classes, slot] = rep_vector(1, n_classes);
}

matrix[n_design_columns ? n_design_rows : n_arms, n_classes] initial;
if (n_design_columns) {
  initial = regress_shares(simplexes[1], design, to_matrix(value[beta_index], n_design_columns, n_classes));
} else {
  initial = baseline ? order_shares(simplexes, baseline, smaller_class) : simplexes[1 : n_arms];
}

vector[n_participants] participant_log_likelihood;
(participant_log_likelihood, slot_probability) = marginalise_classes(
  initial, membership_row, simplexes[(n_levels > 1) * n_arms + 1 : n_simplexes], arm, class_likelihood, output_level > 0);
for (level in 1 : n_levels) {
  participant_log_likelihood += segment(slot_maximum, (level - 1) * n_participants + 1, n_participants);
}
log_posterior = scalar_log_prior + simplex_log_prior + dot_product(to_vector(row_weight), participant_log_likelihood);

if (output_level == 2) {
  saved_participant_log_likelihood = participant_log_likelihood;
}
if (output_level > 3) {
  saved_component_log_likelihood = component_log_likelihood;
}
