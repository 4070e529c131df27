"""The tests of the participant-level parameters, as tables, figures and prose name them."""

from typing import Any

import polars as pl

from stratmix.analysis.plot_data.parameters import get_population, list_sparse_parameters
from stratmix.analysis.result import AnalysisResult


def label_rows(frame: pl.DataFrame, result: AnalysisResult) -> list[dict[str, Any]]:
    """Return the rows of a frame with `class` and `parameter`, with more keys.

    `index` is into the population's `unit_parameters`, `unit_parameter` is that element, and `is_sparse` says whether
    almost no participant has it.
    """
    population = get_population(result.model)
    assert population
    sparse = list_sparse_parameters(result)
    added = {
        (each.owner, each.name): {"index": index, "unit_parameter": each, "is_sparse": each in sparse}
        for index, each in enumerate(population.unit_parameters)
    }
    return [row | added[row["class"], row["parameter"]] for row in frame.to_dicts()]


def list_tests(result: AnalysisResult) -> list[dict[str, Any]]:
    """Return `label_rows` of parameter_effects.csv, with only the first row of a term that has several columns."""
    if (frame := result.tables.get("parameter_effects")) is None:
        return []
    return label_rows(frame.unique(["class", "parameter", "term"], keep="first", maintain_order=True), result)


def rank_test(row: dict[str, Any]) -> tuple[bool, float]:
    """Return a sort key that puts the strongest evidence for an effect first, and almost empty classes last."""
    return row["is_sparse"], float("inf") if row["log10_bf10"] is None else -row["log10_bf10"]
