"""Marks that several figures draw on one panel."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from stratmix.inference.result import select_evenly
from stratmix.model.families.views import Curves
from stratmix.reporting.figures.fonts import wrap_text
from stratmix.reporting.figures.style import GREY, Colour

MAX_LINES = 150
MAX_POINTS_PER_LINE = 60
DASHED = (0, (4, 2.5))


def draw_curves(
    axes: Axes, curves: Curves, is_member: np.ndarray, colour: Colour, is_solid: np.ndarray | None = None
) -> None:
    """Draw the series of the units with `is_member`, or an evenly spaced sample of many. Sets no axis limits.

    Args:
        axes: The panel.
        curves: Every unit's series.
        is_member: (units,) whether to draw the unit.
        colour: The lines' colour.
        is_solid: (units,) whether the unit's lines are solid, and not dashed; all are by default.
    """
    starts = np.flatnonzero(np.diff(curves.series, prepend=-1))
    ends = np.append(starts[1:], len(curves.series))
    members = np.flatnonzero(is_member[curves.unit[starts]])
    if not len(members):
        return
    shown = members[select_evenly(len(members), MAX_LINES)]
    points = (starts[index] + select_evenly(ends[index] - starts[index], MAX_POINTS_PER_LINE) for index in shown)
    lines = [np.column_stack([curves.x[indices], curves.y[indices]]) for indices in points]
    solid = np.ones(len(shown), bool) if is_solid is None else is_solid[curves.unit[starts[shown]]]
    alpha = float(np.clip(5 / np.sqrt(len(shown)), 0.35, 0.9))
    for style, is_selected in (("solid", solid), (DASHED, ~solid)):
        if selected := [lines[index] for index in np.flatnonzero(is_selected)]:
            collection = LineCollection(selected, colors=[colour], linestyles=[style], linewidths=0.7, alpha=alpha)
            axes.add_collection(collection, autolim=False)
    if single_points := [line[0] for line in lines if len(line) == 1]:
        axes.plot(*np.transpose(single_points), ".", color=colour, markersize=2, scalex=False, scaley=False)
    if len(shown) < len(members):
        axes.text(1, 0.01, f"{len(shown)} drawn", transform=axes.transAxes, ha="right", va="bottom", fontsize=6)


def fill_bars(axes: Axes, edges: np.ndarray, heights: np.ndarray, colours: Sequence[Colour]) -> None:
    """Draw stacked, adjacent bars between `edges`, with (len(colours), len(edges) - 1) `heights`."""
    x = np.repeat(edges, 2)[1:-1]
    levels = np.repeat(np.cumsum([np.zeros(len(edges) - 1), *heights], axis=0), 2, axis=1)
    outlines = [np.column_stack([[*x, *x[::-1]], [*top, *bottom[::-1]]]) for bottom, top in pairwise(levels)]
    axes.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0), autolim=False)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, levels.max() * 1.05 or 1))


def draw_intervals(
    axes: Axes, rows: Sequence[Mapping[str, Any]], colours: Sequence[Colour], centre: str = "median"
) -> None:
    """Draw each row's `centre`, and its interval from `hdi_low` to `hdi_high`, from the top down."""
    point, low, high = (np.array([row[key] for row in rows], float) for key in (centre, "hdi_low", "hdi_high"))
    axes.hlines(range(len(rows)), low, high, colors=colours, linewidth=1.6)
    axes.scatter(point, range(len(rows)), s=20, c=colours, clip_on=False, zorder=3)


def label_rows(axes: Axes, labels: Sequence[str], max_width: float) -> None:
    """Put `labels` at y = 0, 1, ... from the top down, wrapped to `max_width` inches."""
    axes.set_yticks(range(len(labels)), [wrap_text(label, max_width) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


def draw_zero_line(axes: Axes) -> None:
    axes.axvline(0, color=GREY, linewidth=0.6, linestyle=":")


def get_padded_limits(values: np.ndarray, fraction: float = 0.04) -> tuple[float, float]:
    """Return the range of the finite `values`, widened by `fraction` of it at each end."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    margin = (high - low) * fraction or 1
    return low - margin, high + margin
