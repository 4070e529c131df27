// Combines a family's `component_log_likelihood` with the contaminant rate and the membership model.
matrix[n_design_columns ? n_design_rows : n_arms, n_classes] log_initial;
if (n_design_columns) {
  log_initial = regress_log_shares(simplexes[1], design, to_matrix(value[beta_index], n_design_columns, n_classes));
} else {
  log_initial = log(baseline ? order_shares(simplexes, baseline, smaller_class) : simplexes[1 : n_arms]);
}

vector[n_participants] participant_log_likelihood;
(participant_log_likelihood, slot_probability) = marginalise_classes(
  component_log_likelihood[slot_order], component_class[slot_order], slot_start, log_initial, membership_row,
  simplexes[(n_levels > 1) * n_arms + 1 : n_simplexes], arm, value[contaminant_index], output_level > 0);
log_posterior = scalar_log_prior + simplex_log_prior + dot_product(to_vector(row_weight), participant_log_likelihood);

if (output_level == 2) {
  saved_participant_log_likelihood = participant_log_likelihood;
}
if (output_level > 3) {
  saved_component_log_likelihood = component_log_likelihood;
}
