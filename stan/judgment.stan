// Numeric judgments: normal around a rule's prediction, or lapses. See docs/choices-and-judgments.md.
functions {
#include shared/functions.stan
#include shared/noise.stan

  /**
   * Return the log density of each residual at each noise variance, including lapses.
   *
   * @param residual Responses minus means; the censored ones come last, with the censoring point as the response
   * @param side For each censored residual, -1 at the lower bound and 1 at the upper bound
   * @param lapse The lapse rate times each response's density under a lapse; if censored, its probability
   * @param variance The noise variance at each quadrature node
   * @return Nodes by residuals; log probabilities for the censored ones
   */
  matrix tabulate_log_density(vector residual, data vector side, vector lapse, real lapse_rate, vector variance) {
    int n_nodes = rows(variance), n_uncensored = rows(residual) - rows(side);
    vector[n_nodes] precision = inv(variance), inverse_sd = inv_sqrt(variance);
    vector[n_nodes] peak = (1 - lapse_rate) / sqrt(2 * pi()) * inverse_sd;
    matrix[n_nodes, rows(residual)] table;
    for (r in 1 : n_uncensored) {
      table[ : , r] = log(peak .* exp(-0.5 * square(residual[r]) * precision) + (lapse[r] + 1e-300));
    }
    for (r in n_uncensored + 1 : rows(residual)) {
      real distance = side[r - n_uncensored] * residual[r] / sqrt2();
      table[ : , r] = log(0.5 * (1 - lapse_rate) * erfc(distance * inverse_sd) + (lapse[r] + 1e-300));
    }
    return table;
  }
}
data {
#include shared/data.stan
  // The distinct residuals: residual_offset - intercept - coefficient * prediction.
  int n_residuals, n_censored;
  vector[n_residuals] residual_offset, prediction, lapse_density;
  array[n_residuals] int intercept_index, coefficient_index;  // indices into `value`
  vector[n_censored] censored_side;
  // Sparse weights, components by residuals: how often each occurs, or its interpolation weight.
  int n_entries;
  vector[n_entries] entry_value;
  array[n_entries] int entry_column;
  array[n_components + 1] int row_start;
  array[n_components] int is_increment;  // the weights add to the previous component's: a later switch point
  int noise_mean_index, noise_sd_index, lapse_rate_index;
  real rounding_sd;
  int n_nodes;
}
#include shared/parameters.stan
transformed parameters {
#include shared/outputs.stan
  {
#include shared/values.stan
    vector[n_nodes] variance, log_weight, log_integrand;
    (variance, log_weight) = build_noise_quadrature(value[noise_mean_index], value[noise_sd_index], rounding_sd, n_nodes);
    matrix[n_nodes, n_residuals] table = tabulate_log_density(
      residual_offset - value[intercept_index] - value[coefficient_index] .* prediction, censored_side,
      value[lapse_rate_index] * lapse_density, value[lapse_rate_index], variance);

    vector[n_components] component_log_likelihood = log_offset;
    for (c in 1 : n_components) {
      if (row_start[c] < row_start[c + 1] && !is_increment[c]) {
        for (q in 1 : n_nodes) {
          log_integrand[q] = log_weight[q];
        }
      }
      for (e in row_start[c] : row_start[c + 1] - 1) {
        for (q in 1 : n_nodes) {
          log_integrand[q] += entry_value[e] * table[q, entry_column[e]];
        }
      }
      if (component_class[c] <= n_classes) {
        component_log_likelihood[c] += sum_nodes(log_integrand);
      }
    }
#include shared/mixture.stan
  }
}
#include shared/model.stan
