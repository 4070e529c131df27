// Each unit follows one class's path, with a random intercept, random coefficients and a noise SD of its own.
// All of those are integrated out. Given the noise variance v, the responses are multivariate normal:
//   response ~ Normal(path, v R + E E'),
// where R is the AR(1) correlation matrix, and E's three columns are the random effects at one SD: the intercept,
// the slope or curve, and the jump. See docs/model.md.
functions {
#include shared/functions.stan
#include shared/noise.stan

  /**
   * Invert v I + gram for each variance v, by an LDL' factorisation.
   *
   * @param gram The upper triangle of E' R^-1 E
   * @return Variances by 7: the inverse's elements 11, 22, 33, 12, 13 and 23, then the determinant
   */
  matrix invert_shifted(matrix gram, vector variance) {
    matrix[rows(variance), 7] result;
    for (q in 1 : rows(variance)) {
      real d1 = variance[q] + gram[1, 1], i1 = inv(d1), l21 = gram[1, 2] * i1, l31 = gram[1, 3] * i1;
      real d2 = variance[q] + gram[2, 2] - l21 * gram[1, 2], i2 = inv(d2), cross = gram[2, 3] - l31 * gram[1, 2];
      real l32 = cross * i2, d3 = variance[q] + gram[3, 3] - l31 * gram[1, 3] - l32 * cross, i3 = inv(d3);
      real m31 = l21 * l32 - l31;
      result[q, 3] = i3;
      result[q, 5] = m31 * i3;
      result[q, 6] = -l32 * i3;
      result[q, 1] = i1 + square(l21) * i2 + m31 * result[q, 5];
      result[q, 2] = i2 - l32 * result[q, 6];
      result[q, 4] = m31 * result[q, 6] - l21 * i2;
      result[q, 7] = d1 * d2 * d3;
    }
    return result;
  }

  /**
   * Return the three-point Gauss rule of the noise SD's posterior: it matches the first five moments.
   *
   * The nodes are the roots of the orthogonal polynomial x^3 + a x^2 + b x + c in the standardised variable.
   *
   * @param node The noise SDs of the full rule
   * @param log_term Their log weights, which sum to exp(`log_total`)
   * @return 3 by 2: the variances and their weights
   */
  matrix build_three_point_rule(vector node, vector log_term, real log_total) {
    vector[rows(node)] weight;
    real centre = 0, m2 = 0, m3 = 0, m4 = 0, m5 = 0;
    for (q in 1 : rows(node)) {
      weight[q] = log_term[q] > log_total - 20 ? exp(log_term[q] - log_total) : 0;
      centre += weight[q] * node[q];
    }
    centre /= sum(weight);
    for (q in 1 : rows(node)) {
      // The small constant keeps the rule defined when one or two nodes have all the weight.
      real deviation = node[q] - centre, second = (weight[q] + 1e-9) * square(deviation);
      real fourth = second * square(deviation);
      m2 += second;  m3 += second * deviation;  m4 += fourth;  m5 += fourth * deviation;
    }
    real scale = sqrt(m2), skewness = m3 / (m2 * scale), kurtosis = m4 / square(m2);
    real a = (skewness * (kurtosis + 1) - m5 / (square(m2) * scale)) / (kurtosis - square(skewness) - 1);
    real b = -kurtosis - a * skewness, c = -skewness - a;
    real p = b - square(a) / 3, radius = 2 * sqrt(-p / 3);
    real angle = acos(fmax(fmin((2 * a * square(a) / 9 - a * b + 3 * c) / (p * radius), 1), -1)) / 3;
    matrix[3, 2] rule;
    for (i in 1 : 3) {
      real x = radius * cos(angle - 2 * pi() * i / 3) - a / 3;
      rule[i, 1] = square(centre + scale * x);
      rule[i, 2] = fmax((1 + b + x * (a + x)) / (b + x * (2 * a + 3 * x)), 1e-300);
    }
    return rule;
  }

  /**
   * Return the log probability of one unit's censored responses, given its other responses.
   *
   * The state is the three random effects and the latest censored residual. Each censored response in turn is
   * truncated, and the state is then taken as normal again (the approximation of Mendell and Elston, 1974).
   *
   * @param rule Noise variances and their weights
   * @param gram E' R^-1 E, over the uncensored responses
   * @param score E' R^-1 residual, over the uncensored responses
   * @param loading 4 by censored responses: how each one's residual depends on the state
   * @param innovation Each one's conditional variance, as a multiple of the noise variance
   * @param known_part The part of each one's residual that its uncensored neighbours determine
   * @param threshold Each one's bound, less the path
   * @param side 1 at the upper bound, and -1 at the lower. Its size is the number of censored responses
   */
  real censored_log_probability(matrix rule, matrix gram, vector score, matrix loading, vector innovation,
                                vector known_part, vector threshold, data array[] int side) {
    matrix[3, 7] inverse = invert_shifted(gram, col(rule, 1));
    vector[3] log_probability;
    for (q in 1 : 3) {
      // The state has the mean m and the covariance c.
      real c11 = inverse[q, 1], c22 = inverse[q, 2], c33 = inverse[q, 3], c12 = inverse[q, 4], c13 = inverse[q, 5];
      real c23 = inverse[q, 6], c14 = 0, c24 = 0, c34 = 0, c44 = 0;
      real m1 = c11 * score[1] + c12 * score[2] + c13 * score[3], m2 = c12 * score[1] + c22 * score[2] + c23 * score[3];
      real m3 = c13 * score[1] + c23 * score[2] + c33 * score[3], m4 = 0;
      real noise = sqrt(rule[q, 1]), probability = rule[q, 2], log_factor = 0;
      for (t in 1 : size(side)) {
        // Replace the fourth element with this response's residual. Covariances are multiples of the noise variance.
        real h1 = loading[1, t], h2 = loading[2, t], h3 = loading[3, t], h4 = loading[4, t];
        real lagged = c14 * h1 + c24 * h2 + c34 * h3 + c44 * h4;
        c14 = c11 * h1 + c12 * h2 + c13 * h3 + c14 * h4;
        c24 = c12 * h1 + c22 * h2 + c23 * h3 + c24 * h4;
        c34 = c13 * h1 + c23 * h2 + c33 * h3 + c34 * h4;
        c44 = c14 * h1 + c24 * h2 + c34 * h3 + lagged * h4 + innovation[t];
        m4 = known_part[t] + m1 * h1 + m2 * h2 + m3 * h3 + m4 * h4;

        // Truncate it at the threshold. Beyond 5 SDs, that changes nothing.
        real inverse_sd = inv_sqrt(c44), z = side[t] * (m4 - threshold[t]) * inverse_sd / noise;
        if (z < 5) {
          real log_kernel = -0.5 * square(z) - 0.918938533204673, mills_ratio;  // The constant is log(2 pi) / 2.
          if (probability < 1e-50) {
            log_factor += log(probability);
            probability = 1;
          }
          if (z < -20) {
            // The asymptotic series. The gradient of the quotient below would underflow.
            mills_ratio = -z - inv(z) + 2 / (z * square(z));
            log_factor += log_kernel - log(mills_ratio);
          } else {
            real tail_probability = normal_tail(-z);
            mills_ratio = exp(log_kernel) / tail_probability;
            probability *= tail_probability;
          }
          real shift = side[t] * mills_ratio * noise * inverse_sd, shrinkage = fmin(mills_ratio * (mills_ratio + z), 1);
          real gain = shrinkage * square(inverse_sd), g1 = gain * c14, g2 = gain * c24, g3 = gain * c34;
          real kept = 1 - shrinkage;
          m1 += shift * c14;  m2 += shift * c24;  m3 += shift * c34;  m4 += shift * c44;
          c11 -= g1 * c14;  c12 -= g1 * c24;  c13 -= g1 * c34;  c22 -= g2 * c24;  c23 -= g2 * c34;  c33 -= g3 * c34;
          c14 *= kept;  c24 *= kept;  c34 *= kept;  c44 *= kept;
        }
      }
      log_probability[q] = log_factor + log(probability);
    }
    return sum_nodes(log_probability);
  }
}
data {
#include shared/data.stan
  // A block holds the components that have one path at one set of times. Those of contaminants follow the blocks.
  // A block's rows are its uncensored times, then its censored times.
  int n_blocks, n_rows;
  array[n_blocks + 1] int block_start, row_start;
  array[n_blocks] int n_uncensored;
  matrix[n_rows, 3] basis;                        // multiplies the coefficients before, at and after a change
  array[n_blocks, 3] int coefficient_index, study_shift_index, condition_shift_index;  // indices into `value`
  array[n_blocks, 2] int random_effect_sd_index;
  int intercept_mean_index, intercept_sd_index, noise_mean_index, noise_sd_index, autocorrelation_index;

  int n_gaps;
  vector[n_gaps] gap;                             // the distinct time lags, in units of the median step
  array[n_rows] int previous_gap;                 // index into `gap`; n_gaps + 1 where there is no such row
  int n_censored_rows;
  array[n_censored_rows] int side, previous_row, next_row, next_gap;  // `next_row` is the next uncensored one

  int n_responses;
  vector[n_responses] response;                   // in each unit's row order; the bound if censored
  array[block_start[n_blocks + 1] - 1] int response_start;
  real resolution;
  int n_nodes;
}
transformed data {
  array[n_blocks + 1] int censored_start = rep_array(1, n_blocks + 1);
  int max_rows = 0, max_width = 0;
  for (b in 1 : n_blocks) {
    censored_start[b + 1] = censored_start[b] + row_start[b + 1] - row_start[b] - n_uncensored[b];
    max_rows = max(max_rows, row_start[b + 1] - row_start[b]);
    max_width = max(max_width, block_start[b + 1] - block_start[b]);
  }
}
#include shared/parameters.stan
transformed parameters {
#include shared/outputs.stan
  {
#include shared/values.stan
    vector[n_components] component_log_likelihood = log_offset;
    vector[n_nodes] variance, log_weight;
    (variance, log_weight) = build_noise_quadrature(value[noise_mean_index], value[noise_sd_index],
                                                    resolution / sqrt(12), n_nodes);
    vector[n_nodes] log_variance = log(variance), precision = inv(variance), total_sd = sqrt(variance);
    int is_autocorrelated = autocorrelation_index > 1;
    vector[n_gaps + 1] correlation = rep_vector(0, n_gaps + 1);
    if (is_autocorrelated) {
      correlation[1 : n_gaps] = exp(gap * log(value[autocorrelation_index] + 1e-300));
    }
    // An AR(1) series is whitened by (x[t] - correlation * x[t - 1]) * whitening.
    vector[n_gaps + 1] whitening = inv_sqrt(1 - square(correlation)), log_whitening = log(whitening);

    // With personal times, each participant has their own blocks. An allocation would then cost more than a block's
    // arithmetic, so all blocks share these arrays, and fill them one element at a time.
    matrix[max_rows, 3] effect, white_effect;
    matrix[4, max_rows] loading;
    matrix[max_rows, max_width] residual;
    vector[max_rows] path, white, left_weight, right_weight, innovation, known_part, threshold;
    matrix[3, 3] gram;
    vector[3] coefficient;
    matrix[n_nodes, 8] node_factor;
    matrix[8, max_width] statistic;
    matrix[3, max_width] score;

    for (b in 1 : n_blocks) {
      int before = row_start[b] - 1, n = row_start[b + 1] - row_start[b], m = n_uncensored[b];
      int first = block_start[b], width = block_start[b + 1] - first;
      for (i in 1 : 3) {
        coefficient[i] = value[coefficient_index[b, i]] + value[study_shift_index[b, i]]
                         + value[condition_shift_index[b, i]];
      }
      for (t in 1 : n) {
        int r = before + t;
        path[t] = value[intercept_mean_index] + basis[r, 1] * coefficient[1] + basis[r, 2] * coefficient[2]
                  + basis[r, 3] * coefficient[3];
        effect[t, 1] = value[intercept_sd_index];
        effect[t, 2] = basis[r, 1] * value[random_effect_sd_index[b, 1]];
        effect[t, 3] = basis[r, 2] * value[random_effect_sd_index[b, 2]];
      }
      // A censored probability is spread over one step.
      real log_constant = -0.5 * m * log(2 * pi()) - (n - m) * log(resolution);
      for (t in 1 : m) {
        int g = previous_gap[before + t];
        log_constant += log_whitening[g];
        for (i in 1 : 3) {
          white_effect[t, i] = is_autocorrelated && t > 1
                               ? (effect[t, i] - correlation[g] * effect[t - 1, i]) * whitening[g] : effect[t, i];
        }
      }
      for (i in 1 : 3) {
        for (j in i : 3) {
          gram[i, j] = dot_product(white_effect[1 : m, i], white_effect[1 : m, j]);
        }
      }
      // By the Woodbury identity, each node's log density is linear in seven statistics of the residuals.
      matrix[n_nodes, 7] inverse = invert_shifted(gram, variance);
      for (q in 1 : n_nodes) {
        for (i in 1 : 6) {
          node_factor[q, i] = precision[q] * inverse[q, i];
        }
        node_factor[q, 7] = precision[q];
        node_factor[q, 8] = log_weight[q] + log_constant - 0.5 * ((m - 3) * log_variance[q] + log(inverse[q, 7]));
      }
      for (c in 1 : width) {
        for (t in 1 : n) {
          residual[t, c] = response[response_start[first + c - 1] + t - 1] - path[t];
        }
        for (t in 1 : m) {
          int g = previous_gap[before + t];
          white[t] = is_autocorrelated && t > 1 ? (residual[t, c] - correlation[g] * residual[t - 1, c]) * whitening[g]
                                                : residual[t, c];
        }
        for (i in 1 : 3) {
          score[i, c] = dot_product(white_effect[1 : m, i], white[1 : m]);
        }
        real s1 = score[1, c], s2 = score[2, c], s3 = score[3, c];
        statistic[1, c] = 0.5 * square(s1);  statistic[2, c] = 0.5 * square(s2);  statistic[3, c] = 0.5 * square(s3);
        statistic[4, c] = s1 * s2;  statistic[5, c] = s1 * s3;  statistic[6, c] = s2 * s3;
        statistic[7, c] = -0.5 * dot_self(white[1 : m]);  statistic[8, c] = 1;
      }
      matrix[n_nodes, width] log_term = node_factor * statistic[ : , 1 : width];

      // An AR(1) bridge: a censored residual given the previous residual and the next uncensored one.
      for (t in 1 : n - m) {
        int r = censored_start[b] + t - 1;
        real left = correlation[previous_gap[before + m + t]], right = correlation[next_gap[r]];
        real joint = 1 - square(left * right);
        left_weight[t] = left * (1 - square(right)) / joint;
        right_weight[t] = right * (1 - square(left)) / joint;
        innovation[t] = (1 - square(left)) * (1 - square(right)) / joint;
        for (i in 1 : 3) {
          loading[i, t] = effect[m + t, i] - left_weight[t] * effect[previous_row[r], i]
                          - right_weight[t] * effect[next_row[r], i];
        }
        loading[4, t] = (previous_row[r] > m) * left_weight[t];
      }
      for (c in 1 : width) {
        real log_marginal = sum_nodes(col(log_term, c));
        if (m < n) {
          for (t in 1 : n - m) {
            int r = censored_start[b] + t - 1;
            known_part[t] = (previous_row[r] <= m) * left_weight[t] * residual[previous_row[r], c]
                            + right_weight[t] * residual[next_row[r], c];
            threshold[t] = residual[m + t, c];
          }
          // The probability is smooth in the noise SD, so three nodes of its posterior suffice.
          log_marginal += censored_log_probability(build_three_point_rule(total_sd, col(log_term, c), log_marginal),
                                                   gram, col(score, c), loading, innovation, known_part, threshold,
                                                   segment(side, censored_start[b], n - m));
        }
        component_log_likelihood[first + c - 1] += log_marginal;
      }
    }
#include shared/mixture.stan
  }
}
#include shared/model.stan
