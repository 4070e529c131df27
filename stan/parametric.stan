// Strategies with participant-level parameters. See docs/parameters.md.
// inference/nodes.py has evaluated each likelihood at nodes, so this only reweights them by the population's density.
// Parameters are standardised by the prior of their center.
functions {
#include shared/functions.stan

  /**
   * Return log_sum_exp(log_weight + coefficient * features), from the log of the first element's softmax.
   *
   * The density has an analytic gradient, which costs a quarter as much as recording one for each node.
   */
  real sum_weighted_nodes(data vector log_weight, row_vector coefficient, data matrix features) {
    return log_weight[1] + coefficient * col(features, 1)
           - categorical_logit_glm_lpmf(1 | coefficient, log_weight, features);
  }
}
data {
#include shared/data.stan
  int n_unit_parameters, n_effect_columns, n_effect_rows, max_dimension;
  array[n_unit_parameters] int center_index, spread_index;      // indices into `value`
  array[n_unit_parameters * n_effect_columns] int effect_index;
  vector[n_unit_parameters] prior_mean, prior_sd;
  matrix[n_effect_columns, n_effect_rows] effect_design;        // the distinct rows, transposed
  array[n_classes] int class_dimension;
  array[n_classes * max_dimension] int class_parameter;         // each class's parameters, padded to `max_dimension`
  array[n_components] int component_row;                        // its row of the design
  // For each node of each component: the log weight, and then the parameters. Integers are faster to read.
  array[n_components] int node_count;                           // 0 for a class without parameters
  int n_node_values;
  array[n_node_values] int node_value;
  real node_step;
  vector[n_unit_parameters] bandwidth;                          // a soft floor of the spread: see inference/nodes.py
}
transformed data {
  // The normal log density is linear in each parameter and its square.
  matrix[2 * max_dimension, sum(node_count)] features;
  vector[sum(node_count)] log_weight;
  array[n_components] int first_node;
  {
    int node = 0, position = 0;
    for (c in 1 : n_components) {
      first_node[c] = node + 1;
      for (n in 1 : node_count[c]) {
        node += 1;
        position += 1;
        log_weight[node] = node_step * node_value[position];
        for (i in 1 : class_dimension[component_class[c]]) {
          position += 1;
          features[2 * i - 1, node] = node_step * node_value[position];
          features[2 * i, node] = square(features[2 * i - 1, node]);
        }
      }
    }
  }
}
#include shared/parameters.stan
transformed parameters {
#include shared/outputs.stan
  {
#include shared/values.stan
    vector[n_unit_parameters] precision = square(prior_sd) ./ hypot(square(value[spread_index]), square(bandwidth));
    matrix[n_unit_parameters, n_effect_rows] location = rep_matrix(value[center_index] - prior_mean, n_effect_rows);
    if (n_effect_columns) {
      location += to_matrix(value[effect_index], n_unit_parameters, n_effect_columns) * effect_design;
    }
    location = diag_pre_multiply(inv(prior_sd), location);
    // The terms of the normal log density.
    vector[n_unit_parameters] quadratic = -0.5 * precision;
    matrix[n_unit_parameters, n_effect_rows] linear = diag_pre_multiply(precision, location);
    matrix[n_unit_parameters, n_effect_rows] constant = 0.5 * (rep_matrix(log(precision / (2 * pi())), n_effect_rows)
                                                               - location .* linear);

    vector[n_components] component_log_likelihood = log_offset;
    for (c in 1 : n_components) {
      if (node_count[c]) {
        int k = component_class[c], width = 2 * class_dimension[k];
        row_vector[width] coefficient;
        for (i in 1 : class_dimension[k]) {
          int p = class_parameter[(k - 1) * max_dimension + i];
          coefficient[2 * i - 1] = linear[p, component_row[c]];
          coefficient[2 * i] = quadratic[p];
          component_log_likelihood[c] += constant[p, component_row[c]];
        }
        component_log_likelihood[c] += sum_weighted_nodes(segment(log_weight, first_node[c], node_count[c]), coefficient,
                                                          block(features, 1, first_node[c], width, node_count[c]));
      }
    }
#include shared/mixture.stan
  }
}
#include shared/model.stan
