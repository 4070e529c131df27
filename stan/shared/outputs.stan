// What shared/mixture.stan hands to shared/model.stan. The arrays are empty while Stan samples or optimises.
real log_posterior;
matrix[(output_level > 0) * n_participants * n_levels, n_classes + 1] slot_probability;
vector[(output_level == 2) * n_participants] saved_participant_log_likelihood;
vector[(output_level > 3) * n_components] saved_component_log_likelihood;
