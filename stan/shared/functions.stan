// Functions that every program uses. model/transforms.py has the same transforms, with their inverses.

/** Return the probability that a standard normal exceeds z, accurately in both tails. */
real normal_tail(real z) {
  return 0.5 * erfc(z / sqrt2());
}

/**
 * Transform unconstrained values to scalar parameters.
 *
 * Each parameter is its prior's quantile at Phi(raw), so that `raw` has a standard normal prior and no posterior
 * has heavier tails than that. A random effect is instead standardised by its conditional posterior under a normal
 * approximation of the likelihood, with precision `second` and precision-weighted mean `first`. That removes the
 * funnel with its SD; zeros give the non-centred parameterisation.
 *
 * @param raw The unconstrained values
 * @param prior_type 1 normal, 2 uniform, 3 half-normal, 4 exponential, 5 Beta(1, b), 6 random effect, 7 log-normal
 * @param first The prior's first argument
 * @param second The prior's second argument
 * @param sd_index For a random effect, the index of its SD in the result
 * @param location_index For a random effect, the index of the parameter that it is added to
 * @return A 0, followed by the parameters; and the log prior density of `raw`, up to a constant
 */
tuple(vector, real) constrain_scalars(vector raw, data array[] int prior_type, data vector first, data vector second,
                                      data array[] int sd_index, data array[] int location_index) {
  vector[rows(raw) + 1] value = rep_vector(0, rows(raw) + 1);
  real log_prior = 0;
  for (i in 1 : rows(raw)) {
    real z = raw[i];
    if (prior_type[i] == 1) {
      value[i + 1] = first[i] + second[i] * z;
    } else if (prior_type[i] == 2) {
      value[i + 1] = first[i] + (second[i] - first[i]) * normal_tail(-z);
    } else if (prior_type[i] == 3) {
      value[i + 1] = -first[i] * inv_Phi(0.5 * normal_tail(z));
    } else if (prior_type[i] <= 5) {
      real log_tail = z < 0 ? log1m(normal_tail(-z)) : log(normal_tail(z));
      value[i + 1] = prior_type[i] == 4 ? -first[i] * log_tail : -expm1(log_tail / first[i]);
    } else if (prior_type[i] == 7) {
      value[i + 1] = exp(first[i] + second[i] * z);
    } else {
      real effect_sd = value[sd_index[i]];
      real precision_ratio = 1 + second[i] * square(effect_sd);
      z = (first[i] - second[i] * value[location_index[i]]) * effect_sd / precision_ratio + z / sqrt(precision_ratio);
      value[i + 1] = effect_sd * z;
      log_prior -= 0.5 * log(precision_ratio);
    }
    log_prior -= 0.5 * square(z);
  }
  return (value, log_prior);
}

/**
 * Transform unconstrained values to simplexes by stick breaking, where each fraction is Phi(raw).
 *
 * @param raw n_classes - 1 values for each simplex
 * @param concentration Each simplex's symmetric Dirichlet concentration
 * @return Simplexes by classes; and the log prior density of `raw`, up to a constant
 */
tuple(matrix, real) constrain_simplexes(vector raw, data vector concentration, int n_classes) {
  matrix[rows(concentration), n_classes] probability;
  real log_prior = -0.5 * dot_self(raw);
  for (s in 1 : rows(concentration)) {
    real remainder = 1;
    for (k in 1 : n_classes - 1) {
      real z = raw[(s - 1) * (n_classes - 1) + k];
      real fraction = normal_tail(-z), rest = normal_tail(z);
      probability[s, k] = remainder * fraction;
      remainder *= rest;
      log_prior += (concentration[s] - 1) * log(fraction) + ((n_classes - k) * concentration[s] - 1) * log(rest);
    }
    probability[s, n_classes] = remainder;
  }
  return (probability, log_prior);
}

#include shared/membership.stan
