"""Tables of many simulated studies: calibration and planning."""

from typing import TYPE_CHECKING

import polars as pl

from stratmix.config.analysis import AnalysisSpec
from stratmix.formatting import format_fixed, format_test_name
from stratmix.reporting.tables.table import Table

if TYPE_CHECKING:
    from stratmix.analysis.calibration import CalibrationResult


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
