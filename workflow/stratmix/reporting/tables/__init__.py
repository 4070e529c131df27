"""Format the analysis layer's frames as tables."""

from collections.abc import Callable

import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.reporting.outputs import CLEANING_TABLE
from stratmix.reporting.tables import bayes_factors, checks, estimates, membership, parameters, sample
from stratmix.reporting.tables.comparison import build_comparison_tables
from stratmix.reporting.tables.estimates import build_classification_table
from stratmix.reporting.tables.parameters import build_population_table
from stratmix.reporting.tables.sample import build_cleaning_table
from stratmix.reporting.tables.studies import build_calibration_tables, build_planning_table, build_recovery_tables
from stratmix.reporting.tables.table import Table

__all__ = [
    "Table",
    "build_calibration_tables",
    "build_classification_table",
    "build_cleaning_table",
    "build_comparison_tables",
    "build_model_table",
    "build_model_tables",
    "build_planning_table",
    "build_population_table",
    "build_recovery_tables",
]

BUILDERS: dict[str, Callable[[pl.DataFrame, AnalysisResult], Table]] = {
    "participants": sample.build_participants_table,
    "shares": estimates.build_shares_table,
    "classification": lambda frame, _: build_classification_table(frame, simulated=False),
    "parameters": estimates.build_parameters_table,
    "change_points": estimates.build_change_points_table,
    "log_evidence": lambda frame, _: Table("Log evidence of each class", [], "", frame),
    "bayes_factors": bayes_factors.build_bayes_factors_table,
    "robustness": bayes_factors.build_robustness_table,
    "published": bayes_factors.build_published_table,
    "published_parameters": bayes_factors.build_published_parameters_table,
    "quality": checks.build_quality_table,
    "mean_probabilities": checks.build_mean_probabilities_table,
    "checks": checks.build_checks_table,
    "sensitivity": checks.build_sensitivity_table,
    "effects": membership.build_effects_table,
    "scale_sensitivity": membership.build_scale_sensitivity_table,
    "log_odds": membership.build_log_odds_table,
    "transitions": membership.build_transitions_table,
    "outcomes": membership.build_outcomes_table,
    "parameter_effects": parameters.build_effects_table,
    "parameter_sensitivity": parameters.build_sensitivity_table,
    "participant_parameters": lambda frame, _: Table("Each participant's parameters", [], "", frame),
    "trial_values": lambda frame, _: Table("Each trial's states and predictions", [], "", frame),
}


def build_model_table(result: AnalysisResult, name: str) -> Table:
    """Return the table of the frame `result.tables[name]`."""
    return BUILDERS[name](result.tables[name], result).mark_simulated(result.model.dataset.simulated)


def build_model_tables(result: AnalysisResult) -> dict[str, Table]:
    """Return `cleaning`, and the table of each frame of `result`, by the name of its CSV file."""
    tables = {name: build_model_table(result, name) for name in result.tables}
    return {CLEANING_TABLE: build_cleaning_table(result.model)} | tables
