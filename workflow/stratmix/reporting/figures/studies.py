"""The results of many simulated studies: calibration and planning."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from matplotlib.lines import Line2D

from stratmix.analysis.plot_data.diagnostics import compute_proportion_error, compute_uniform_count_interval
from stratmix.formatting import format_test_name
from stratmix.reporting.figures.layout import create_panels
from stratmix.reporting.figures.style import BLUE, GREY, LIGHT_GREY, ORANGE, StyledFigure

if TYPE_CHECKING:
    from stratmix.analysis.calibration import CalibrationResult

MAX_PANELS = 47


def draw_calibration(calibration: CalibrationResult) -> StyledFigure:
    """Return each quantity's histogram of ranks, and the reliability curve of the class probabilities."""
    ranks, reliability = calibration.tables["calibration"], calibration.tables["reliability"]
    rows = (ranks if len(ranks) <= MAX_PANELS else ranks.sort("p_value").head(MAX_PANELS)).to_dicts()
    grid = create_panels(len(rows) + 1, simulated=True, max_columns=4, height=0.9)
    grid.note_limit(len(rows), len(ranks), "quantities, by increasing p")
    *rank_panels, reliability_axes = grid.panels
    for axes, row in zip(rank_panels, rows, strict=True):
        counts = [value for key, value in row.items() if key.startswith("bin_")]
        low, high = compute_uniform_count_interval(sum(counts), len(counts))
        axes.axhspan(low, high, color=LIGHT_GREY, linewidth=0)
        axes.stairs(counts, color=BLUE if row["uniform"] else ORANGE, baseline=None, linewidth=1.4)
        axes.set(title=f"{row['quantity']}\np = {row['p_value']:.2g}", xticks=[], ylim=(0, 1.05 * max(*counts, high)))
        axes.locator_params(axis="y", integer=True, nbins=3)
    grid.label_x("Rank of the true value")
    stated, observed, error = (reliability[name].to_numpy() for name in ("probability", "frequency", "error"))
    reliability_axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    reliability_axes.errorbar(stated, observed, 2 * error, fmt=".", color=BLUE, linewidth=0.8)
    reliability_axes.set(xlabel="Class probability", title="Frequency of being\nthe true class, ± 2 SE")
    return grid.finish()


def draw_planning(frame: pl.DataFrame, threshold: float) -> StyledFigure:
    """Return each test's probabilities of a decisive and of a misleading Bayes factor, against the sample size."""
    tests = frame.with_columns(name=pl.Series(map(format_test_name, frame.to_dicts()))).partition_by("name")
    grid = create_panels(min(len(tests), MAX_PANELS), simulated=True, height=1.4)
    grid.note_limit(MAX_PANELS, len(tests), "tests")
    for axes, test in zip(grid.panels, tests, strict=False):
        for column, colour, marker in (("decisive", BLUE, "o"), ("misleading", ORANGE, "s")):
            proportion = test[column].to_numpy()
            error = compute_proportion_error(proportion, np.maximum(test["studies"].to_numpy(), 1))
            axes.errorbar(test["size"].to_numpy(), proportion, error, color=colour, marker=marker, markersize=3.5)
        axes.set(title=f"{test['name'][0]}\n({test['true'][0]} is true)", ylim=(-0.03, 1.03))
    grid.label_x("Participants in each condition", is_shared=True)
    grid.label_y("Probability, ± SE", is_shared=True)
    return grid.finish(
        {
            f"Decisive: beyond {threshold:g}, for the truth": Line2D([], [], color=BLUE, marker="o"),
            "Misleading: as far, against it": Line2D([], [], color=ORANGE, marker="s"),
        }
    )
