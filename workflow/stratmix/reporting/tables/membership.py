"""Tables of what predicts a class, how classes change, and how they differ on outcomes."""

import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.formatting import format_bayes_factor, format_fixed, format_hdi, format_number, format_range
from stratmix.reporting.tables.bayes_factors import ERROR_NOTE
from stratmix.reporting.tables.table import Table


def build_effects_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Term": row["term"],
            "Bayes factor": format_bayes_factor(row["log10_bf10"]),
            "Error": format_fixed(row["log10_error"]),
        }
        for row in frame.to_dicts()
    ]
    note = f"BF₁₀ favours the full model, and BF₀₁ the model that lacks only this term. {ERROR_NOTE}"
    return Table("Main effects and interactions", shown, note, frame)


def build_scale_sensitivity_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {"Term": row["term"], "Scale": f"{row['scale']:g}", "Bayes factor": format_bayes_factor(row["log10_bf10"])}
        for row in frame.to_dicts()
    ]
    note = "The scale, membership.scale, is the prior SD of each pairwise log odds."
    return Table("Bayes factors under other priors on the log odds", shown, note, frame)


def build_log_odds_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Term": row["column"],
            "Class": row["class"],
            "Versus": row["versus"],
            "Mean": format_fixed(row["mean"]),
            "SD": format_fixed(row["sd"]),
            "95% HDI": format_hdi(row),
        }
        for row in frame.to_dicts()
    ]
    note = (
        "The change in the log odds of one class against another: for one SD of a covariate, "
        "or between the named levels of a factor. With more than two levels, the contrasts are orthonormal."
    )
    return Table("Log odds", shown, note, frame)


def build_transitions_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    has_arms = len(result.model.dataset.arms) > 1
    shown = [
        ({"Condition": row["condition"]} if has_arms else {})
        | {
            "From level": row["from_level"],
            "To level": row["to_level"],
            "From class": row["from_class"],
            "To class": row["to_class"],
            "Mean": format_fixed(row["mean"]),
            "95% HDI": format_hdi(row),
        }
        for row in frame.to_dicts()
    ]
    note = "The probability of each class at the later level, given the class at the earlier one."
    return Table("Transitions between classes", shown, note, frame)


def build_outcomes_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Outcome": row["outcome"],
            "Class": row["class"],
            "Mean": format_number(row["mean"]),
            "SD": format_number(row["sd"], 2),
            "95% HDI": format_range(row["hdi_low"], row["hdi_high"]),
        }
        for row in frame.to_dicts()
    ]
    note = "Each class's mean, corrected for classification error, and that mean's SD. A very small class has none."
    return Table("Outcomes by class", shown, note, frame)
