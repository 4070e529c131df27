// The membership models, and the sum over classes. None of these functions sees a response.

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
 * Return log class probabilities under multinomial logistic regression.
 *
 * @param base_share The shares where every design column is 0
 * @param design Distinct design rows by columns
 * @param beta Columns by classes
 * @return Design rows by classes
 */
matrix regress_log_shares(row_vector base_share, data matrix design, matrix beta) {
  matrix[rows(design), cols(beta)] log_weight = design * beta + rep_matrix(log(base_share), rows(design));
  return log_weight - rep_matrix(log(exp(log_weight) * rep_vector(1, cols(beta))), cols(beta));
}

/**
 * Marginalise each participant's class and change point at every level, by the forward algorithm.
 *
 * A slot is a participant at a level; participants vary fastest. With one level this is an ordinary mixture.
 *
 * @param component_log_likelihood Sorted by slot. Each includes the log prior of its change point
 * @param component_class Each component's class; K + 1 for the contaminant class
 * @param slot_start Each slot's first component, and the index after the last. A slot without any is missing
 * @param log_initial Rows of K log class probabilities at the first level
 * @param initial_row Each participant's row of `log_initial`
 * @param transition Stacked transition matrices, for each arm and each level after the first
 * @param arm Each participant's arm
 * @param contaminant_rate For each arm and level; levels vary fastest
 * @param smooth Whether to run the backward pass too
 * @return Each participant's log likelihood; and, if `smooth`, slots by K + 1 posterior class probabilities
 */
tuple(vector, matrix) marginalise_classes(vector component_log_likelihood, data array[] int component_class,
                                          data array[] int slot_start, matrix log_initial, data array[] int initial_row,
                                          matrix transition, data array[] int arm, vector contaminant_rate, int smooth) {
  int n = size(arm), K = cols(log_initial), n_levels = (size(slot_start) - 1) %/% n;
  vector[rows(contaminant_rate)] log_rate = log(contaminant_rate), log1m_rate = log1m(contaminant_rate);
  vector[rows(component_log_likelihood)] log_joint;
  vector[n] log_likelihood = rep_vector(0, n);
  matrix[smooth * n * n_levels, K + 1] probability;
  // The class given the earlier levels; and given this level too, where a contaminant's latent class is unobserved.
  matrix[K, n_levels] predicted, filtered, backward;
  matrix[K + 1, n_levels] responsibility;
  for (j in 1 : n) {
    int matrix_offset = (arm[j] - 1) * (n_levels - 1);
    for (level in 1 : n_levels) {
      int slot = (level - 1) * n + j, first = slot_start[slot], last = slot_start[slot + 1] - 1;
      int condition = (arm[j] - 1) * n_levels + level;
      for (k in 1 : (n_levels > 1) * K) {
        real mass = level == 1 ? exp(log_initial[initial_row[j], k]) : 0;
        for (i in 1 : (level > 1) * K) {
          mass += filtered[i, level - 1] * transition[(matrix_offset + level - 2) * K + i, k];
        }
        predicted[k, level] = mass;
      }
      for (c in first : last) {
        int k = component_class[c];
        if (k > K) {
          log_joint[c] = log_rate[condition] + component_log_likelihood[c];
        } else {
          log_joint[c] = log1m_rate[condition] + component_log_likelihood[c]
                         + (level == 1 ? log_initial[initial_row[j], k] : log(predicted[k, level]));
        }
      }
      real log_marginal = first > last ? 0 : log_sum_exp(log_joint[first : last]);
      log_likelihood[j] += log_marginal;

      if (smooth || level < n_levels) {
        for (k in 1 : K + 1) {
          responsibility[k, level] = k > K && first > last;  // Like a contaminant, a missing slot has no information.
        }
        for (c in first : last) {
          responsibility[component_class[c], level] += exp(log_joint[c] - log_marginal);
        }
        for (k in 1 : (n_levels > 1) * K) {
          filtered[k, level] = responsibility[k, level] + predicted[k, level] * responsibility[K + 1, level];
        }
      }
    }
    for (step in 1 : smooth * n_levels) {
      int level = n_levels + 1 - step, slot = (level - 1) * n + j;
      real contaminant_factor = level == n_levels;
      for (k in 1 : K) {
        real factor = level == n_levels;
        if (level < n_levels) {
          for (i in 1 : K) {
            factor += transition[(matrix_offset + level - 1) * K + k, i] * backward[i, level + 1]
                      * filtered[i, level + 1] / predicted[i, level + 1];
          }
          contaminant_factor += predicted[k, level] * factor;
        }
        backward[k, level] = factor;
        probability[slot, k] = responsibility[k, level] * factor;
      }
      probability[slot, K + 1] = responsibility[K + 1, level] * contaminant_factor;
    }
  }
  return (log_likelihood, probability);
}
