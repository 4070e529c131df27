// The data that every program has. inference/density.py builds it.
int output_level;                           // 0 to 4: see shared/model.stan

// Priors: see `constrain_scalars` and `constrain_simplexes`.
int n_scalars, n_simplexes, n_classes;
array[n_scalars] int prior_type, effect_sd_index, effect_location_index;
vector[n_scalars] prior_first, prior_second;
vector[n_simplexes] concentration;
int n_preconditioned;                       // for NUTS, the number of parameters; otherwise 0
vector[n_preconditioned] origin;
matrix[n_preconditioned, n_preconditioned] preconditioner;

// Participants with equal data share one row.
int n_participants, n_levels, n_arms;
array[n_participants] int arm, row_weight;

// Membership. The simplexes are each arm's shares, followed by any transition matrices.
array[n_participants] int membership_row;   // the arm, or the row of `design`
int baseline, smaller_class;                // 0 without an order constraint
int n_design_rows, n_design_columns;        // 0 without a regression
matrix[n_design_rows, n_design_columns] design;
array[n_design_columns * n_classes] int beta_index;

// A slot is a participant at a level. A component is one term of a slot's mixture.
int n_components;
array[n_components] int component_class;    // n_classes + 1 for the contaminant class
vector[n_components] log_offset;
array[n_components] int slot_order;         // sorts the components by slot
array[n_participants * n_levels + 1] int slot_start;  // into that order
array[n_arms * n_levels] int contaminant_index;       // each condition's index into `value`
