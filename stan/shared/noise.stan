/**
 * Return a quadrature rule for a participant's noise SD, which is normal and truncated at 0.
 *
 * It is the midpoint rule in asinh(noise / rounding_sd), over noise_mean +- 7 noise_sd. That scale is linear
 * where rounding dominates and logarithmic above, so every participant's likelihood has about the same width.
 * model/families/noise.py chooses `n_nodes` from that width.
 *
 * @param rounding_sd resolution / sqrt(12)
 * @return The variance at each node, including rounding; and the log weights, which sum to 1
 */
tuple(vector, vector) build_noise_quadrature(real noise_mean, real noise_sd, data real rounding_sd, int n_nodes) {
  real width = noise_sd + 1e-7 * (noise_mean + rounding_sd);  // Any narrower, and rounding errors swamp the weights.
  real low = asinh(fmax(noise_mean - 7 * width, 0) / rounding_sd);
  real high = asinh((noise_mean + 7 * width) / rounding_sd);
  vector[n_nodes] node = low + (high - low) / n_nodes * linspaced_vector(n_nodes, 0.5, n_nodes - 0.5);
  vector[n_nodes] noise = rounding_sd * sinh(node);
  vector[n_nodes] variance = square(noise) + square(rounding_sd);
  vector[n_nodes] log_weight = 0.5 * (log(variance) - square((noise - noise_mean) / width));
  return (variance, log_weight - log_sum_exp(log_weight));
}

/** Return log_sum_exp of the quadrature's terms. Those below 10^-5 of the largest, which are most, cost no exp. */
real sum_nodes(vector log_term) {
  real largest = max(log_term), cutoff = largest - 12, total = 0;
  for (q in 1 : rows(log_term)) {
    if (log_term[q] > cutoff) {
      total += exp(log_term[q] - largest);
    }
  }
  return largest + log(total);
}
