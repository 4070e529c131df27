"""Tables of Bayes factors, and of published results beside them."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.formatting import (
    format_bayes_factor,
    format_fixed,
    format_hdi,
    format_range,
    format_test_name,
)
from stratmix.reporting.tables.table import Table

ERROR_NOTE = "The error is one Monte Carlo SE of log₁₀ BF."
BOUND_NOTE = "A value after > is only a lower bound: the exact one would take more fits than are allowed."


def format_test_row(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the shown cells of a row of bayes_factors.csv."""
    return {
        "Test": format_test_name(row),
        "Median": format_fixed(row["median"]),
        "95% HDI": format_hdi(row),
        "Bayes factor": format_bayes_factor(row["log10_bf10"], row["bound"]),
        "Error": format_fixed(row["log10_error"]),
    }


def build_bayes_factors_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    rows = frame.to_dicts()
    notes = ["BF₁₀ favours a difference and BF₀₁ favours none.", ERROR_NOTE]
    if any(row["bound"] for row in rows):
        notes.append(BOUND_NOTE)
    return Table("Bayes factors", list(map(format_test_row, rows)), " ".join(notes + result.model.spec.notes), frame)


def build_robustness_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Test": format_test_name(row),
            "Concentration": f"{row['concentration']:g}",
            "Bayes factor": format_bayes_factor(row["log10_bf10"]),
        }
        for row in frame.to_dicts()
    ]
    note = "By reweighting the draws. A concentration is omitted where too few draws are effective."
    return Table("Bayes factors under other priors on the shares", shown, note, frame)


def build_published_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    paper = result.model.spec.published
    assert paper
    shown = [
        {
            "Test": format_test_name(row),
            "Published HDI": format_hdi({"hdi_low": row["published_hdi_low"], "hdi_high": row["published_hdi_high"]}),
            "Our HDI": format_hdi(row),
            "Published": row["published"],
            "From the counts": format_bayes_factor(row["log10_bf10_from_counts"]) if paper.counts else "",
            "From our fit": format_bayes_factor(row["log10_bf10"], row["bound"]),
            "Note": row["why"],
        }
        for row in frame.to_dicts()
    ]
    return Table(f"Our results beside those of {paper.source}", shown, paper.note, frame)


def build_published_parameters_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    paper = result.model.spec.published
    assert paper
    shown = [
        {
            "Parameter": row["parameter"],
            "Published HDI": f"[{row['published_hdi_low']:g}, {row['published_hdi_high']:g}]",
            "Our HDI": format_range(row["hdi_low"], row["hdi_high"]),
        }
        for row in frame.to_dicts()
    ]
    return Table(f"Our parameters beside those of {paper.source}", shown, paper.note, frame)
