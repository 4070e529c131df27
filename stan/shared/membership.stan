// The membership models. None of these functions sees a response.

/**
 * Return each condition's shares under the order constraint, with two classes.
 *
 * A condition's own simplex gives the fraction of the baseline's smaller share that it keeps. That fraction is
 * uniform, so its share of the other class is uniform between the baseline's and 1.
 *
 * @param share_raw Conditions by classes
 * @param baseline The baseline condition
 * @param smaller The class whose share is largest in the baseline
 */
matrix order_shares(matrix share_raw, int baseline, int smaller) {
  matrix[rows(share_raw), 2] share = share_raw;
  for (g in 1 : rows(share_raw)) {
    if (g != baseline) {
      share[g, smaller] = share_raw[baseline, smaller] * share_raw[g, smaller];
      share[g, 3 - smaller] = 1 - share[g, smaller];
    }
  }
  return share;
}

/**
 * Return class probabilities under multinomial logistic regression.
 *
 * @param base_share The shares where every design column is 0
 * @param design Distinct design rows by columns
 * @param beta Columns by classes
 * @return Design rows by classes
 */
matrix regress_shares(row_vector base_share, data matrix design, matrix beta) {
  matrix[rows(design), cols(beta)] weight = diag_post_multiply(exp(design * beta), base_share);
  return diag_pre_multiply(inv(weight * rep_vector(1, cols(beta))), weight);
}

/**
 * Sum out each participant's classes over the levels, by the forward algorithm.
 *
 * A slot is a participant at a level; participants vary fastest. With one level this is an ordinary mixture.
 *
 * @param initial Rows of class probabilities at the first level
 * @param initial_row Each participant's row of `initial`
 * @param transition Stacked transition matrices, for each arm and each level after the first
 * @param arm Each participant's arm
 * @param likelihood Classes and then the contaminant, by slots, up to a factor for each slot. Each is multiplied by
 *   the probability of not being, or of being, a contaminant
 * @param smooth Whether to run the backward pass too
 * @return Each participant's log likelihood; and, if `smooth`, slots by rows of `likelihood`: posterior probabilities
 */
tuple(vector, matrix) marginalise_classes(matrix initial, data array[] int initial_row, matrix transition,
                                          data array[] int arm, matrix likelihood, int smooth) {
  int n = size(arm), K = cols(initial), n_levels = cols(likelihood) %/% n;
  vector[n] log_likelihood;
  matrix[smooth * n * n_levels, K + 1] probability;
  matrix[K, n_levels] predicted, emission, backward;
  vector[n_levels] total;
  for (j in 1 : n) {
    int first_matrix = (arm[j] - 1) * (n_levels - 1);
    for (level in 1 : n_levels) {
      int slot = (level - 1) * n + j;
      real level_total = 0;
      for (k in 1 : K) {
        if (level == 1) {
          predicted[k, 1] = initial[initial_row[j], k];
        } else {
          real mass = 0;
          for (i in 1 : K) {
            mass += predicted[i, level - 1] * emission[i, level - 1] * transition[(first_matrix + level - 2) * K + i, k];
          }
          predicted[k, level] = mass / total[level - 1];
        }
        emission[k, level] = likelihood[k, slot] + likelihood[K + 1, slot];
        level_total += predicted[k, level] * emission[k, level];
      }
      total[level] = level_total;
      log_likelihood[j] = level == 1 ? log(level_total) : log_likelihood[j] + log(level_total);
    }
    for (step in 1 : smooth * n_levels) {
      int level = n_levels + 1 - step, slot = (level - 1) * n + j;
      real contaminant_weight = 0;
      for (k in 1 : K) {
        real later = level == n_levels;
        for (i in 1 : (level < n_levels) * K) {
          later += transition[(first_matrix + level - 1) * K + k, i] * emission[i, level + 1] * backward[i, level + 1];
        }
        backward[k, level] = later / total[level];
        probability[slot, k] = predicted[k, level] * backward[k, level] * likelihood[k, slot];
        contaminant_weight += predicted[k, level] * backward[k, level];
      }
      probability[slot, K + 1] = contaminant_weight * likelihood[K + 1, slot];
    }
  }
  return (log_likelihood, probability);
}
