"""What predicts a class, how classes change between levels, and how they differ on outcomes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.shares import compute_flows, compute_share_curves
from stratmix.analysis.result import AnalysisResult
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.fonts import wrap_text
from stratmix.reporting.figures.layout import Legend, create_panels
from stratmix.reporting.figures.style import Colour, StyledFigure, get_class_colours

MAX_PANELS = 16
BAR_HALF_WIDTH = 0.06
CLASS_GAP = 0.03
"""The space between two classes' bars, as a share."""


def draw_membership(result: AnalysisResult) -> StyledFigure:
    """Return each class's share against each covariate and factor of the formula."""
    colours = _get_colours(result)
    curves = compute_share_curves(result)
    grid = create_panels(len(curves), result.model.dataset.simulated, height=1.7)
    label_space = (grid.figure.get_figwidth() - 1) / len(grid.width_ratios)
    for axes, curve in zip(grid.panels, curves, strict=True):
        for index, colour in enumerate(colours):
            median, low, high = (each[:, index] for each in (curve.median, curve.low, curve.high))
            if curve.is_factor:
                x = np.arange(len(curve.grid)) + 0.4 * ((index + 0.5) / len(colours) - 0.5)
                axes.vlines(x, low, high, color=colour, linewidth=1.6)
                axes.plot(x, median, "o:", color=colour, markersize=4, linewidth=0.7)
            else:
                axes.fill_between(curve.grid, low, high, color=colour, alpha=0.2, linewidth=0)
                axes.plot(curve.grid, median, color=colour)
        if curve.is_factor:
            labels = [wrap_text(level, label_space / len(curve.grid)) for level in curve.grid]
            axes.set_xticks(range(len(labels)), labels)
        limits = (-0.5, len(curve.grid) - 0.5) if curve.is_factor else (curve.grid[0], curve.grid[-1])
        axes.set(xlabel=curve.variable, xlim=limits, ylim=(0, 1), yticks=[0, 0.5, 1])
    grid.label_y("Share (median, 95% HDI)", is_shared=True)
    return grid.finish(_build_legend(result))


def draw_transitions(result: AnalysisResult) -> StyledFigure:
    """Return the flows between classes from each level to the next, with a panel for each arm."""
    dataset, colours = result.model.dataset, _get_colours(result)
    shares, flows = compute_flows(result)
    arms = dataset.arms[:MAX_PANELS]
    grid = create_panels(len(arms), dataset.simulated, max_columns=2 if len(dataset.levels) < 5 else 1, height=2.2)
    grid.note_limit(len(arms), len(dataset.arms), "conditions")
    label_width = (grid.figure.get_figwidth() - 1) / len(grid.width_ratios) / len(dataset.levels)
    for axes, arm, arm_shares, arm_flows in zip(grid.panels, arms, shares, flows, strict=False):
        _draw_alluvial(axes, arm_shares, arm_flows, colours)
        axes.set_xticks(range(len(dataset.levels)), [wrap_text(level, label_width) for level in dataset.levels])
        axes.set(title=arm if len(dataset.arms) > 1 else "", yticks=[])
        axes.spines[:].set_visible(False)
    grid.label_y("Posterior mean share")
    return grid.finish(_build_legend(result))


def _draw_alluvial(axes: Axes, shares: np.ndarray, flows: np.ndarray, colours: list[Colour]) -> None:
    """Draw (levels, classes) `shares` as stacked bars, joined by (levels - 1, from, to) `flows`."""
    level_count, class_count = shares.shape
    tops = shares.cumsum(axis=1) - shares + CLASS_GAP * np.arange(class_count)
    starts = tops[:-1, :, None] + flows.cumsum(axis=2) - flows
    ends = tops[1:, None, :] + flows.cumsum(axis=1) - flows
    fraction = np.linspace(0, 1, 24)
    smoothstep = fraction**2 * (3 - 2 * fraction)
    ribbons, ribbon_colours = [], []
    for index, flow in np.ndenumerate(flows):
        x = index[0] + BAR_HALF_WIDTH + fraction * (1 - 2 * BAR_HALF_WIDTH)
        y = starts[index] + (ends[index] - starts[index]) * smoothstep
        ribbons.append(np.column_stack([[*x, *x[::-1]], [*y, *(y + flow)[::-1]]]))
        ribbon_colours.append(colours[index[1]])
    axes.add_collection(PolyCollection(ribbons, facecolors=ribbon_colours, alpha=0.35, linewidths=0))
    for level in range(level_count):
        axes.bar(level, shares[level], 2 * BAR_HALF_WIDTH, tops[level], color=colours)
    for level, side, alignment in ((0, -1, "right"), (level_count - 1, 1, "left")):
        for top, share in zip(tops[level], shares[level], strict=True):
            if share >= 0.03:
                axes.text(
                    level + 1.4 * side * BAR_HALF_WIDTH, top + share / 2, f"{share:.0%}", ha=alignment, va="center"
                )
    margin = BAR_HALF_WIDTH + 0.15 * (level_count - 1)
    axes.set(xlim=(-margin, level_count - 1 + margin), ylim=(1 + CLASS_GAP * (class_count - 1), 0))


def draw_outcomes(result: AnalysisResult) -> StyledFigure:
    """Return each class's mean of each outcome."""
    frames = result.tables["outcomes"].partition_by("outcome")
    colours = get_class_colours(result.model.spec)
    height = max(0.7, 0.28 * len(frames[0]))
    grid = create_panels(min(len(frames), MAX_PANELS), result.model.dataset.simulated, max_columns=2, height=height)
    grid.note_limit(MAX_PANELS, len(frames), "outcomes")
    for axes, frame in zip(grid.panels, frames, strict=False):
        marks.draw_intervals(axes, frame.to_dicts(), [colours[name] for name in frame["class"]], centre="mean")
        marks.label_rows(axes, frame["class"].to_list(), 1.2)
        axes.set_xlabel(f"{frame['outcome'][0]} (mean, 95% HDI)")
    return grid.finish()


def _get_colours(result: AnalysisResult) -> list[Colour]:
    return [get_class_colours(result.model.spec)[name] for name in result.model.classes]


def _build_legend(result: AnalysisResult) -> Legend:
    return {name: Patch(color=colour) for name, colour in zip(result.model.classes, _get_colours(result), strict=True)}
