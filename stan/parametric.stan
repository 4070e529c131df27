// Strategies with participant-level parameters. See docs/parameters.md.
// inference/nodes.py has evaluated each likelihood at nodes, so this only reweights them by the population's density.
// Parameters are standardised by the prior of their center.
functions {
#include shared/functions.stan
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
  array[n_components] int node_count;                           // 0 for a class without formulas
  int n_node_values;
  array[n_node_values] int node_value;
  real node_step;
  vector[n_unit_parameters] bandwidth;                          // 0, except to smooth the density for a search
}
transformed data {
  // The normal log density is linear in each parameter and its square.
  matrix[sum(node_count), 2 * max_dimension + 1] features;
  array[n_components] int first_node;
  {
    int node = 0, position = 0;
    for (c in 1 : n_components) {
      first_node[c] = node + 1;
      for (n in 1 : node_count[c]) {
        node += 1;
        position += 1;
        features[node, 1] = node_step * node_value[position];
        for (i in 1 : class_dimension[component_class[c]]) {
          position += 1;
          features[node, 2 * i] = node_step * node_value[position];
          features[node, 2 * i + 1] = square(features[node, 2 * i]);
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
    vector[n_unit_parameters] precision = square(prior_sd) ./ (square(value[spread_index]) + square(bandwidth));
    vector[n_unit_parameters] log_normaliser = 0.5 * log(2 * pi() / precision);
    matrix[n_unit_parameters, n_effect_rows] location = rep_matrix(value[center_index] - prior_mean, n_effect_rows);
    if (n_effect_columns) {
      location += to_matrix(value[effect_index], n_unit_parameters, n_effect_columns) * effect_design;
    }
    location = diag_pre_multiply(inv(prior_sd), location);

    vector[n_components] component_log_likelihood = log_offset;
    for (c in 1 : n_components) {
      if (node_count[c]) {
        int k = component_class[c], width = 2 * class_dimension[k] + 1;
        vector[width] coefficient;
        coefficient[1] = 1;
        for (i in 1 : class_dimension[k]) {
          int p = class_parameter[(k - 1) * max_dimension + i];
          coefficient[2 * i] = location[p, component_row[c]] * precision[p];
          coefficient[2 * i + 1] = -0.5 * precision[p];
          component_log_likelihood[c] -= 0.5 * location[p, component_row[c]] * coefficient[2 * i] + log_normaliser[p];
        }
        component_log_likelihood[c] += log_sum_exp(block(features, first_node[c], 1, node_count[c], width) * coefficient);
      }
    }
#include shared/mixture.stan
  }
}
#include shared/model.stan
