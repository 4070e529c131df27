"""The populations of the participant-level parameters, and the learning curves."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.parameters import (
    ParameterDistribution,
    compute_distribution,
    get_population,
    summarise_medians,
)
from stratmix.analysis.plot_data.trials import compute_learning_curves
from stratmix.analysis.result import AnalysisResult
from stratmix.inference.result import select_evenly
from stratmix.model.families.parametric.population import UnitParameter
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.fonts import measure_height, wrap_text
from stratmix.reporting.figures.layout import NOTE_COLOUR, PAGE_WIDTH, create_grid, create_panels
from stratmix.reporting.figures.results import CLASS_LABEL_WIDTH, CURVE_PANEL_WIDTH, MAX_CONDITIONS
from stratmix.reporting.figures.style import GREY, Colour, StyledFigure, get_class_colours

MAX_PANELS = 36
MAX_POINTS = 300
"""In one condition of one panel."""
MAX_TICK_SHIFT = 0.08
"""The fraction of an axis by which a tick may move to reach a rounder value."""
MAX_TITLE_LENGTH, MAX_TICK_LENGTH = 18, 15
"""The characters that fit a narrow panel: on a line of its title, and in all of its tick labels."""
GOLDEN_RATIO = (1 + 5**0.5) / 2


def draw_parameters(result: AnalysisResult) -> StyledFigure | None:
    """Return a panel for each parameter, with each condition's population, its median and its participants."""
    if not (population := get_population(result.model)):
        return None
    dataset, colours = result.model.dataset, get_class_colours(result.model.spec)
    conditions, parameters = dataset.conditions[:MAX_CONDITIONS], population.unit_parameters
    labels = conditions if len(dataset.conditions) > 1 else [""]
    row_height = max(0.3, *(measure_height(wrap_text(label, CLASS_LABEL_WIDTH)) + 0.04 for label in labels))
    height = max(row_height * len(conditions), 1.1 if len(parameters) <= 8 else 0.65)
    grid = create_panels(min(len(parameters), MAX_PANELS), dataset.simulated, 4, height)
    grid.note_limit(MAX_PANELS, len(parameters), "parameters")
    grid.note_limit(len(conditions), len(dataset.conditions), "conditions")
    largest_count = 0
    for index, (axes, parameter) in enumerate(zip(grid.panels, parameters, strict=False)):
        distribution = compute_distribution(result, index)
        largest_count = max(largest_count, *map(len, distribution.members))
        _draw_distribution(axes, distribution, len(conditions), colours.get(parameter.owner, NOTE_COLOUR))
        rows = summarise_medians(result, index)[: len(conditions)]
        median, low, high = (
            parameter.apply_link([row[key] for row in rows]) for key in ("median", "hdi_low", "hdi_high")
        )
        baselines = np.arange(len(rows)) + 0.1
        axes.hlines(baselines, low, high, color="black", linewidth=1.2)
        axes.plot(median, baselines, "ko", markersize=3)
        limits = marks.get_padded_limits(np.concatenate([distribution.grid, low, high]), 0.03)
        marks.label_rows(axes, labels, CLASS_LABEL_WIDTH)
        is_long = parameter.owner and len(parameter.label) > MAX_TITLE_LENGTH
        axes.set(title=f"{parameter.owner}\n{parameter.name}" if is_long else parameter.label, xlim=limits)
        ticks = _choose_ticks(parameter, *limits)
        axes.set_xticks(list(ticks.values()), list(ticks))
        if axes not in grid.left_panels or len(dataset.conditions) == 1:
            axes.set_yticks([])
    grid.notes.append("Each axis is linear on the link scale, and labelled on the parameter's own scale.")
    if largest_count > MAX_POINTS:
        grid.notes.append(f"At most {MAX_POINTS} participants are drawn in each row.")
    return grid.finish(
        {
            "Fitted population": Patch(color=GREY, alpha=0.4, linewidth=0),
            "Its median, with 95% HDI": Line2D([], [], color="black", marker="o", markersize=3),
            "A participant": Line2D([], [], color=GREY, marker=".", linestyle=""),
        }
    )


def _draw_distribution(axes: Axes, distribution: ParameterDistribution, row_count: int, colour: Colour) -> None:
    """Draw each condition's density above its baseline, and its participants below. The y axis points down."""
    x = np.pad(distribution.grid, 1, "edge")
    heights = 0.55 * np.pad(distribution.density[:row_count], ((0, 0), (1, 1))) / distribution.density.max()
    outlines = [np.column_stack([x, row + 0.1 - own]) for row, own in enumerate(heights)]
    axes.add_collection(PolyCollection(outlines, facecolors=[colour], alpha=0.4, linewidths=0), autolim=False)
    shown = [np.sort(each)[select_evenly(len(each), MAX_POINTS)] for each in distribution.members[:row_count]]
    # Multiples of the golden ratio separate neighbouring points, with no random numbers.
    y = [row + 0.2 + 0.2 * (np.arange(len(each)) * GOLDEN_RATIO % 1) for row, each in enumerate(shown)]
    area = np.clip(40 / max(1, *map(len, shown)) ** 0.6, 1, 8)
    axes.scatter(np.concatenate(shown), np.concatenate(y), area, color=colour, alpha=0.8, linewidths=0)


def _choose_ticks(parameter: UnitParameter, low: float, high: float) -> dict[str, float]:
    """Return two or three labels that are round on the parameter's own scale, with their link-scale positions."""
    ticks = {}
    for target in low + (high - low) * np.array([0.13, 0.5, 0.87]):
        candidates = (float(f"{parameter.invert_link(target):.{digits}g}") for digits in range(1, 13))
        for value in (0.0, *candidates):
            if abs((position := float(parameter.apply_link(value))) - target) <= MAX_TICK_SHIFT * (high - low):
                ticks[f"{value:.12g}".replace("-", "−")] = position
                break
    return ticks if len("".join(ticks)) <= MAX_TICK_LENGTH else dict(list(ticks.items())[::2])


def draw_learning_curves(result: AnalysisResult) -> StyledFigure | None:
    """Return the observed and predicted rates of the favoured option, in a panel for each condition and class."""
    if (curves := compute_learning_curves(result)) is None or curves.is_empty():
        return None
    dataset, colours = result.model.dataset, get_class_colours(result.model.spec)
    names = [name for name in result.model.classes if name in curves["class"]]
    conditions = dataset.conditions[:MAX_CONDITIONS]
    width = max(min(PAGE_WIDTH, 2 + 2.6 * len(names)), 1 + CURVE_PANEL_WIDTH * len(names))
    grid = create_grid([1.25] * len(conditions), [1] * len(names), dataset.simulated, width)
    grid.note_limit(len(conditions), len(dataset.conditions), "conditions")
    x_limits = marks.get_padded_limits(curves["trial"].to_numpy())
    y_limits = marks.get_padded_limits(np.append(curves["observed", "predicted"].to_numpy(), 1))
    for (row, column), axes in grid.cells.items():
        own = curves.filter(pl.col("class") == names[column], condition=row)
        trial, observed, predicted = own["trial", "observed", "predicted"].to_numpy().T
        axes.plot(trial, predicted, color=colours[names[column]], linewidth=1.6)
        axes.plot(trial, observed, "k.", markersize=3.5)
        title = f"{names[column]}: {conditions[row]}" if len(dataset.conditions) > 1 else names[column]
        axes.set(title=title, xlim=x_limits, ylim=y_limits)
        axes.locator_params(axis="x", integer=True)
    grid.label_x("Trial within the block" if "block" in dataset.observations.columns else "Trial", is_shared=True)
    grid.label_y("Rate of the favoured option", is_shared=True)
    return grid.finish(
        {
            "Observed": Line2D([], [], color="black", marker=".", linestyle=""),
            "Predicted one step ahead": Line2D([], [], color=GREY, linewidth=1.6),
        }
    )
