"""Contrasts and their Bayes factors: in summary, against the prior, under other priors, and under other models."""

from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.shares import compute_contrast_densities
from stratmix.analysis.result import AnalysisResult, ComparisonResult
from stratmix.formatting import (
    LOG10_MODERATE,
    format_bayes_factor,
    format_test_name,
    is_evidence_unknown,
    judge_evidence,
)
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.fonts import measure_height, wrap_text
from stratmix.reporting.figures.layout import NOTE_COLOUR, Legend, PanelGrid, create_grid, create_panels
from stratmix.reporting.figures.style import BLUE, GREY, LIGHT_GREY, ORANGE, Colour, StyledFigure, get_palette
from stratmix.reporting.parameter_tests import list_tests, rank_test

MAX_TESTS = 30
MARKERS = "osD^vP*X"
TEST_LABEL_WIDTH = 2.7
DIFFERENCE_LABEL = "Difference in shares (median, 95% HDI)"
INCONCLUSIVE_LABEL = "BF between 1/3 and 3"
SPARSE_LABEL = " (almost no members)"

type Row = dict[str, Any]


def draw_test_summary(result: AnalysisResult) -> StyledFigure | None:
    """Return each contrast's interval, or each regression term's evidence, beside its Bayes factor."""
    is_regression = "effects" in result.tables
    rows = result.tables["effects" if is_regression else "bayes_factors"].to_dicts()
    if not is_regression and all(row["median"] is None for row in rows):
        return None
    return _draw_tests(rows, result.model.dataset.simulated, has_bars=is_regression)


def draw_parameter_tests(result: AnalysisResult) -> StyledFigure | None:
    """Return the Bayes factor of each test of a participant-level parameter, from the largest down."""
    rows = [
        row | {"term": f"{row['unit_parameter'].label}: {row['term']}{SPARSE_LABEL if row['is_sparse'] else ''}"}
        for row in sorted(list_tests(result), key=rank_test)
    ]
    return _draw_tests(rows, result.model.dataset.simulated, has_bars=True) if rows else None


def _draw_tests(all_rows: list[Row], simulated: bool, has_bars: bool) -> StyledFigure:
    """Return each test's Bayes factor as text, beside a bar of it or else beside its contrast's interval."""
    rows = all_rows[:MAX_TESTS]
    colours = list(map(_get_evidence_colour, rows))
    grid = _create_test_grid(rows, len(all_rows), simulated, min_row_height=0)
    axes = grid.panels[0]
    if has_bars:
        axes.axvspan(-LOG10_MODERATE, LOG10_MODERATE, color=LIGHT_GREY, linewidth=0)
        axes.barh(range(len(rows)), [row["log10_bf10"] or 0 for row in rows], 0.55, color=colours)
        axes.use_sticky_edges = False
    else:
        marks.draw_intervals(axes, rows, colours)
    axes.set_xlabel("log₁₀ BF₁₀" if has_bars else DIFFERENCE_LABEL)
    labels = {BLUE: "Evidence for an effect", ORANGE: "Evidence against", GREY: "Inconclusive"}
    if any(map(is_evidence_unknown, rows)):
        labels[GREY] = "Inconclusive or not computed"
    return grid.finish({label: Patch(color=colour) for colour, label in labels.items() if colour in colours})


def draw_contrasts(result: AnalysisResult) -> StyledFigure | None:
    """Return the prior and posterior density of each contrast, one above the other."""
    tests = compute_contrast_densities(result, MAX_TESTS)
    if not tests:
        return None
    total_count = result.tables["bayes_factors"]["median"].count()
    grid = _create_test_grid([test.row for test in tests], total_count, result.model.dataset.simulated, 0.5)
    axes = grid.panels[0]
    posteriors, priors = [], []
    for index, test in enumerate(tests):
        (posterior, posterior_edges), (prior, prior_edges) = test.posterior, test.prior
        baseline, scale = index + 0.45, 0.9 / max(prior.max(), posterior.max())  # The y axis points down.
        heights = np.pad(np.repeat(posterior, 2), 1)
        posteriors.append(np.column_stack([np.repeat(posterior_edges, 2), baseline - scale * heights]))
        priors.append(np.column_stack([(prior_edges[1:] + prior_edges[:-1]) / 2, baseline - scale * prior]))
    axes.add_collection(PolyCollection(posteriors, facecolors=BLUE, linewidths=0))
    axes.add_collection(LineCollection(priors, colors="black", linewidths=0.8))
    limit = max(test.prior[1][-1] for test in tests)
    axes.hlines(np.arange(len(tests)) + 0.45, -limit, limit, color=GREY, linewidth=0.4)
    axes.set(xlim=(-limit, limit), xlabel="Difference in shares")
    return grid.finish({"Posterior density": Patch(color=BLUE), "Prior density": Line2D([], [], color="k", lw=0.8)})


def _create_test_grid(rows: list[Row], total_count: int, simulated: bool, min_row_height: float) -> PanelGrid:
    """Return a grid whose first panel has a labelled line for each of `rows`, followed by its Bayes factor."""
    names = list(map(format_test_name, rows))
    grid = create_grid([max(_measure_rows(names), min_row_height * len(rows))], [2.6, 1], simulated)
    grid.note_limit(len(rows), total_count, "tests")
    axes, text_axes = grid.panels
    marks.draw_zero_line(axes)
    marks.label_rows(axes, names, TEST_LABEL_WIDTH)
    text_axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=axes.get_ylim())
    text_axes.set_axis_off()
    for index, row in enumerate(rows):
        text, colour = format_bayes_factor(row["log10_bf10"], row.get("bound")), _get_evidence_colour(row)
        text_axes.text(0, index, text, va="center", color=NOTE_COLOUR if colour == GREY else colour)
    return grid


def draw_prior_sensitivity(frame: pl.DataFrame, column: str, reported: float, simulated: bool) -> StyledFigure | None:
    """Return each test's Bayes factor against the prior setting `column`, whose configured value is `reported`."""
    tests = _group_by_test(frame.drop_nulls("log10_bf10"))
    if not tests:
        return None
    grid = create_panels(min(len(tests), MAX_TESTS), simulated, max_columns=4, height=0.8)
    grid.note_limit(MAX_TESTS, len(tests), "tests")
    ticks = sorted({*frame[column].sort()[[0, -1]], reported})
    for axes, (name, rows) in zip(grid.panels, tests.items(), strict=False):
        rows.sort(key=itemgetter(column))
        x, log10 = np.log([row[column] for row in rows]), np.array([row["log10_bf10"] for row in rows])
        axes.axhspan(-LOG10_MODERATE, LOG10_MODERATE, color=LIGHT_GREY, linewidth=0)
        axes.plot(x, log10, ".-", color=BLUE, markersize=4)
        if x[0] <= np.log(reported) <= x[-1]:
            axes.plot(np.log(reported), np.interp(np.log(reported), x, log10), "o", color=ORANGE, markersize=4.5)
        axes.set(title=name, xlim=marks.get_padded_limits(np.log(ticks), 0.06))
        axes.set_ylim(marks.get_padded_limits(np.append(log10, [-LOG10_MODERATE, LOG10_MODERATE]), 0.1))
        axes.locator_params(axis="y", nbins=3)
    for axes in grid.bottom_panels:
        axes.set_xticks(np.log(ticks), [f"{tick:.3g}" for tick in ticks])
    grid.label_x(column.capitalize(), is_shared=True)
    grid.label_y("log₁₀ BF₁₀")
    reported_marker = Line2D([], [], marker="o", linestyle="", color=ORANGE)
    return grid.finish({"As reported": reported_marker, INCONCLUSIVE_LABEL: Patch(color=LIGHT_GREY)})


def draw_comparison(comparison: ComparisonResult, simulated: bool) -> StyledFigure:
    """Return each model's ELPD, and each test under every model."""
    frame = comparison.tables["contrasts"]
    all_tests = _group_by_test(frame)
    tests = dict(list(all_tests.items())[:MAX_TESTS])
    models = frame["model"].unique(maintain_order=True).to_list()
    ranked = comparison.tables["comparison"].drop_nulls("elpd")
    heights = [_measure_rows(ranked["model"].to_list())]
    if tests:
        heights.append(max(_measure_rows(list(tests)), 0.1 * len(models) * len(tests)))
    has_intervals = frame["median"].is_not_null().any()
    grid = create_grid(heights, [1.4, 1] if has_intervals else [1], simulated)
    grid.note_limit(len(tests), len(all_tests), "tests")
    loo_axes = grid.cells[0, 0]
    differences, errors = (ranked[name].cast(pl.Float64).to_numpy() for name in ("elpd_diff", "se_diff"))
    loo_axes.errorbar(differences, range(len(ranked)), xerr=errors, fmt="ko", markersize=3.5)
    marks.label_rows(loo_axes, ranked["model"].to_list() or [""], TEST_LABEL_WIDTH)
    loo_axes.set_xlabel("ELPD minus the best model's, ± SE")
    if not tests:
        return grid.finish()
    if has_intervals:
        grid.cells.pop((0, 1)).remove()
    return grid.finish(_draw_tests_by_model(grid.panels[1:], tests, models))


def _draw_tests_by_model(panels: list[Axes], tests: dict[str, list[Row]], models: list[str]) -> Legend:
    """Draw the Bayes factors on the last of `panels`, and the contrasts' intervals on any before it."""
    *interval_panels, evidence_axes = panels
    legend: Legend = {}
    for model_index, (model, colour) in enumerate(zip(models, get_palette(len(models)), strict=True)):
        offset = 0.7 * ((model_index + 0.5) / len(models) - 0.5)
        rows = {index + offset: row for index, own in enumerate(tests.values()) for row in own if row["model"] == model}
        median, low, high, log10 = (
            np.array([row[key] for row in rows.values()], float)
            for key in ("median", "hdi_low", "hdi_high", "log10_bf10")
        )
        style = {"color": colour, "marker": MARKERS[model_index % len(MARKERS)], "markersize": 3.5, "linestyle": ""}
        for axes in interval_panels:
            axes.hlines(list(rows), low, high, color=colour, linewidth=1.2)
            axes.plot(median, list(rows), **style)
            axes.set_xlabel(DIFFERENCE_LABEL)
        (legend[model],) = evidence_axes.plot(log10, list(rows), **style)
        for y, row in rows.items():
            if row["bound"]:
                evidence_axes.annotate("≥", (row["log10_bf10"], y), (-9, -2), textcoords="offset points", fontsize=7)
    evidence_axes.set(yticks=[], ylim=(len(tests) - 0.5, -0.5), xlabel="log₁₀ BF₁₀")
    evidence_axes.axvspan(-LOG10_MODERATE, LOG10_MODERATE, color=LIGHT_GREY, linewidth=0, zorder=0)
    evidence_axes.use_sticky_edges = False
    marks.label_rows(panels[0], list(tests), TEST_LABEL_WIDTH)
    for axes in panels:
        marks.draw_zero_line(axes)
        axes.hlines(np.arange(1, len(tests)) - 0.5, 0, 1, GREY, linewidth=0.3, transform=axes.get_yaxis_transform())
    return legend | {INCONCLUSIVE_LABEL: Patch(color=LIGHT_GREY)}


def _group_by_test(frame: pl.DataFrame) -> dict[str, list[Row]]:
    tests: dict[str, list[Row]] = {}
    for row in frame.to_dicts():
        tests.setdefault(format_test_name(row), []).append(row)
    return tests


def _measure_rows(labels: list[str]) -> float:
    """Return the height in inches of a panel with a row for each of `labels`."""
    label_height = max((measure_height(wrap_text(label, TEST_LABEL_WIDTH)) for label in labels), default=0)
    return max(len(labels) * (label_height + 0.08), 0.4)


def _get_evidence_colour(row: Row) -> Colour:
    return {1: BLUE, -1: ORANGE, 0: GREY}[judge_evidence(row)]
