"""Tables of many simulated studies: calibration, recovery and planning."""

from typing import TYPE_CHECKING

import polars as pl

from stratmix.config.analysis import AnalysisSpec
from stratmix.formatting import format_fixed, format_number, format_test_name
from stratmix.reporting.tables.table import Table

if TYPE_CHECKING:
    from stratmix.analysis.calibration import CalibrationResult
    from stratmix.analysis.recovery import RecoveryResult


def build_calibration_tables(calibration: CalibrationResult) -> dict[str, Table]:
    """Return the tables `calibration` and `reliability`."""
    ranks, reliability = calibration.tables["calibration"], calibration.tables["reliability"]
    shown_ranks = [
        {"Quantity": row["quantity"], "p": format_fixed(row["p_value"]), "Uniform": "yes" if row["uniform"] else "no"}
        for row in ranks.to_dicts()
    ]
    shown_reliability = [
        {name.capitalize(): format_fixed(row[name]) for name in ("probability", "frequency", "error")}
        | {"Cases": str(row["cases"])}
        for row in reliability.to_dicts()
    ]
    reliability_title = "How often a class with a given probability is the true one"
    return {
        "calibration": Table(
            "Uniformity of the true values' ranks", shown_ranks, calibration.verdict, ranks
        ).mark_simulated(),
        "reliability": Table(reliability_title, shown_reliability, "", reliability).mark_simulated(),
    }


def build_recovery_tables(recovery: RecoveryResult) -> dict[str, Table]:
    """Return the tables `confusion`, which readers see as a matrix, `recovery` and `recovered_values`."""
    confusion, parameters = recovery.tables["confusion"], recovery.tables["recovery"]
    shown_confusion = [
        {"True class": diagonal["true_class"]}
        | {f"As {row['recovered_class']}": str(row["count"]) for row in rows.to_dicts()}
        | {"Recall": format_fixed(diagonal["proportion_of_true"])}
        | {"Precision": format_fixed(diagonal["proportion_of_recovered"])}
        for rows, diagonal in zip(
            confusion.partition_by("true_class"),
            confusion.filter(true_class=pl.col("recovered_class")).to_dicts(),
            strict=True,
        )
    ]
    shown_parameters = [
        {
            "Level": row["level"],
            "Parameter": row["parameter"],
            "Cases": str(row["cases"]),
            "Bias": format_number(row["bias"], 2),
            "RMSE": format_number(row["rmse"], 2),
            "Coverage": format_fixed(row["coverage"], 2),
            "Correlation": format_fixed(row["correlation"], 2),
        }
        for row in parameters.to_dicts()
    ]
    confusion_note = (
        "Counts by most probable class. Recall: the proportion of a class's true members who are assigned to it. "
        f"Precision: the proportion of those assigned to it who are true members. {recovery.caption}"
    )
    parameter_note = (
        "Bias: the mean of estimate minus true value. Coverage: the proportion of 95% HDIs that contain the true "
        "value. The correlation of participants' values is within replicates. There is none where the true values "
        f"are posterior draws. {recovery.caption}"
    )
    tables = {
        "confusion": Table("Recovery of the classes", shown_confusion, confusion_note, confusion),
        "recovery": Table("Recovery of the parameters", shown_parameters, parameter_note, parameters),
        "recovered_values": Table("True and recovered values", [], "", recovery.tables["recovered_values"]),
    }
    return {name: table.mark_simulated() for name, table in tables.items()}


def build_planning_table(frame: pl.DataFrame, spec: AnalysisSpec) -> Table:
    """Return the table of a frame with the columns of planning.csv, for a `spec` with `planning`."""
    assert spec.planning
    shown = [
        {
            "Test": format_test_name(row),
            "True": row["true"],
            "Per condition": str(row["size"]),
            "Decisive": format_fixed(row["decisive"]),
            "Misleading": format_fixed(row["misleading"]),
            "Not converged": str(row["not_converged"]),
        }
        for row in frame.to_dicts()
    ]
    note = (
        f"Of {spec.planning.studies} studies at each size. Decisive: a Bayes factor beyond "
        f"{spec.planning.threshold:g} for the true hypothesis. Misleading: as far for the other. "
        "A study counts as neither, and as not converged, if its fit failed, or if its Bayes factor is missing or "
        "only a lower bound below that threshold."
    )
    return Table("Probability of a decisive Bayes factor", shown, note, frame).mark_simulated()
