"""Tables of predictive checks, classification quality and sensitivity to the priors."""

import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.formatting import format_fixed, format_number, format_range
from stratmix.reporting.tables.table import Table

ONE_STEP_NOTE = (
    "The replicates are one step ahead: each trial is simulated from the participant’s own posterior and the observed "
    "trials before it."
)


def build_checks_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Discrepancy": row["discrepancy"],
            "Condition": row["condition"] or "all",
            "Observed": format_number(row["observed"]),
            "Replicated, 95%": format_range(row["replicated_low"], row["replicated_high"]),
            "Tail probability": "< 0.001" if row["tail_probability"] < 0.001 else format_fixed(row["tail_probability"]),
            "Flag": row["flag"] or "",
        }
        for row in frame.to_dicts()
    ]
    note = "The tail probability is the smaller tail, over studies simulated from the fit."
    if result.model.family.has_fitted_replicates:
        note += f" {ONE_STEP_NOTE}"
    return Table("Posterior predictive checks", shown, note, frame)


def build_quality_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [{"Measure": row["measure"], "Value": format_fixed(row["value"])} for row in frame.to_dicts()]
    return Table("Classification quality", shown, "Relative entropy is 1 when everyone's class is certain.", frame)


def build_mean_probabilities_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {"Most probable class": row["class"], "Participants": str(row["participants"])}
        | {f"P({name})": format_fixed(row[f"p_{name}"]) for name in result.model.all_classes}
        for row in frame.to_dicts()
    ]
    note = "Each participant counts once at each level." if result.model.dataset.levels else ""
    return Table("Mean class probabilities, by most probable class", shown, note, frame)


def build_sensitivity_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Prior": row["prior"],
            "Change": row["change"],
            "Largest change in a mean share": format_fixed(row["largest_share_change"]) or "refit to see",
        }
        for row in frame.to_dicts()
    ]
    note = "By reweighting the draws. A prior that is half or twice as strong is raised to that power."
    return Table("Sensitivity of the shares to the priors", shown, note, frame)
