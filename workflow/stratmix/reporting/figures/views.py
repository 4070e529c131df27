"""Draw the views in which a response family describes its own figures."""

import numpy as np
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.binning import average_rows
from stratmix.analysis.plot_data.classes import sum_probabilities
from stratmix.analysis.result import AnalysisResult
from stratmix.inference.result import select_evenly
from stratmix.model.families.views import Heatmap, Scatter
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.layout import create_grid, create_panels
from stratmix.reporting.figures.results import MAX_BARS
from stratmix.reporting.figures.style import BLUE, GREY, StyledFigure, get_class_colours

MAX_POINTS = 1500
MAX_SCATTER_PANELS = 24


def draw_heatmap(view: Heatmap, result: AnalysisResult) -> StyledFigure:
    """Return a column for each unit, sorted by its most probable class, which a strip above the columns shows."""
    model, colours = result.model, get_class_colours(result.model.spec)
    probability = sum_probabilities(result, model.all_classes)
    best = probability.argmax(axis=1)
    order = np.lexsort((-np.nan_to_num(view.values).max(axis=1), best))
    grid = create_grid([0.16, max(0.7, 0.26 * len(view.columns))], [40, 1], model.dataset.simulated)
    grid.cells.pop((0, 1)).remove()
    strip_axes, axes, colour_axes = grid.panels

    counts = np.bincount(best, minlength=len(model.all_classes))
    edges = np.cumsum([0, *counts])
    marks.fill_bars(strip_axes, edges, np.eye(len(counts)), [colours[name] for name in model.all_classes])
    strip_axes.set(title="Most probable class", xticks=[], yticks=[], ylim=(0, 1))
    strip_axes.spines[:].set_visible(False)

    means = average_rows(view.values[order], MAX_BARS)[1]
    extent = (0, len(order), len(view.columns) - 0.5, -0.5)
    image = axes.imshow(means.T, "cividis", aspect="auto", interpolation="none", vmin=0, vmax=1, extent=extent)
    axes.vlines(edges[1:-1], -0.5, len(view.columns) - 0.5, color="white", linewidth=0.8)
    marks.label_rows(axes, view.columns, 1.2)
    axes.set(title=view.label, xlabel="Participants", xlim=(0, len(order)))
    axes.locator_params(axis="x", integer=True)

    colour_axes.imshow(np.linspace(1, 0, 64)[:, None], image.cmap, aspect="auto", extent=(0, 1, 0, 1))
    colour_axes.set(xticks=[], yticks=[0, 0.5, 1])
    return grid.finish({name: Patch(color=colours[name]) for name in np.array(model.all_classes)[counts > 0]})


def draw_scatter(view: Scatter, result: AnalysisResult) -> StyledFigure | None:
    """Return a panel of observed against predicted values for each title, with the identity line."""
    if not view.panels:
        return None
    colours = get_class_colours(result.model.spec)
    grid = create_panels(min(len(view.panels), MAX_SCATTER_PANELS), result.model.dataset.simulated, 4, height=1.45)
    grid.note_limit(MAX_SCATTER_PANELS, len(view.panels), "panels")
    limits = marks.get_padded_limits(np.concatenate([values for pair in view.panels.values() for values in pair]))
    point_count = max(1, *(len(predicted) for predicted, _ in view.panels.values()))
    area, alpha = np.clip(400 / point_count**0.7, 3, 30), float(np.clip(8 / point_count**0.5, 0.3, 0.85))
    for axes, (title, (predicted, observed)) in zip(grid.panels, view.panels.items(), strict=False):
        shown = select_evenly(len(predicted), MAX_POINTS)
        areas = area * np.sqrt(view.size[title][shown] / view.size[title].max(initial=1)) if view.size else area
        axes.plot(limits, limits, color=GREY, linewidth=0.6)
        axes.scatter(predicted[shown], observed[shown], areas, color=colours.get(title, BLUE), alpha=alpha, lw=0)
        axes.set(title=title, xlim=limits, ylim=limits)
        if len(shown) < len(predicted):
            axes.text(1, 0.01, f"{len(shown):,} drawn", transform=axes.transAxes, ha="right", va="bottom", fontsize=6)
    grid.label_x(view.x_label, is_shared=True)
    grid.label_y(view.y_label, is_shared=True)
    return grid.finish()
