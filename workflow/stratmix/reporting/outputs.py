"""The names of all tables and figures, and their files. Workflow rules import this, so it imports nothing."""

# In a model's directory. `cleaning` is written before the fit, and the others after a converged fit.
CLEANING_TABLE = "cleaning"
TABLES = (
    "participants",
    "shares",
    "bayes_factors",
    "classification",
    "parameters",
    "quality",
    "mean_probabilities",
    "checks",
    "sensitivity",
    "log_evidence",
)
OPTIONAL_TABLES = (
    "change_points",
    "robustness",
    "published",
    "published_parameters",
    "effects",
    "scale_sensitivity",
    "log_odds",
    "transitions",
    "outcomes",
    "parameter_effects",
    "parameter_sensitivity",
    "participant_parameters",
    "trial_values",
)
CSV_ONLY_TABLES = ("log_evidence", "participant_parameters", "trial_values", "recovered_values")

# By the function that draws them: `draw_chain_figures` (also for a failed fit), `draw_result_figures` and
# `draw_check_figures`.
FIGURES = {"chains": ("trace", "rank"), "results": (), "checks": ()}
SHARE_FIGURES = ("shares", "classification")
"""Every model has these, unless it has a single class with participant-level parameters."""
FAMILY_FIGURES = ("agreement", "item_rates", "predictions")
"""Every response family's `figure_names`."""
OPTIONAL_FIGURES = {
    "chains": (),
    "results": (
        *SHARE_FIGURES,
        "parameters",
        "parameter_effects",
        "bayes_factors",
        "contrasts",
        "robustness",
        "membership",
        "scale_sensitivity",
        "transitions",
        "outcomes",
    ),
    "checks": ("predictive_answers", "predictive_paths", "prior_predictive", "learning_curves", *FAMILY_FIGURES),
}
MODEL_FIGURES = tuple(name for group in FIGURES for name in (*FIGURES[group], *OPTIONAL_FIGURES[group]))

CALIBRATION_TABLES = ("calibration", "reliability")
CALIBRATION_FIGURE = "calibration"
RECOVERY_TABLES = ("confusion", "recovery", "recovered_values")
RECOVERY_FIGURES = ("confusion", "recovery")

# In an analysis's directory.
COMPARISON_TABLES = ("comparison", "contrasts")
COMPARISON_FIGURE = "comparison"
PLANNING_TABLE = "planning"
PLANNING_FIGURE = "planning"


def list_table_files(*names: str) -> list[str]:
    """Return the CSV, Markdown and LaTeX paths of the tables `names`, relative to their directory."""
    patterns = ("{}.csv", "tables/{}.md", "tables/{}.tex")
    return [pattern.format(name) for name in names for pattern in patterns[: 1 if name in CSV_ONLY_TABLES else 3]]


def list_figure_files(*names: str) -> list[str]:
    """Return the PNG and PDF paths of the figures `names`, relative to their directory."""
    return [f"figures/{name}.{suffix}" for name in names for suffix in ("png", "pdf")]
