"""Trace and rank plots of the parameters with the fewest effective draws."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from stratmix.analysis.plot_data.diagnostics import count_ranks, select_worst_parameters
from stratmix.inference.result import Fit, select_evenly
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.figures.layout import create_panels
from stratmix.reporting.figures.marks import get_padded_limits
from stratmix.reporting.figures.style import GREY, StyledFigure, get_palette

MAX_PARAMETERS = 6
MAX_TRACE_POINTS = 250
RANK_BIN_COUNT = 15


def draw_chains(model: MixtureModel, fit: Fit) -> dict[str, StyledFigure]:
    """Return the figures `trace` and `rank`."""
    parameters = select_worst_parameters(model, fit, MAX_PARAMETERS)
    chain_count, draw_count = fit.posterior["share"].shape[:2]
    colours, shown = get_palette(chain_count), select_evenly(draw_count, MAX_TRACE_POINTS)
    trace, rank = (create_panels(len(parameters), model.dataset.simulated, height=0.9) for _ in range(2))
    rank_counts = [count_ranks(draws, RANK_BIN_COUNT) for _, draws in parameters]
    bin_x = np.repeat(np.arange(RANK_BIN_COUNT + 1), 2)[1:-1]
    for (row, draws), counts, trace_axes, rank_axes in zip(
        parameters, rank_counts, trace.panels, rank.panels, strict=True
    ):
        title = row["parameter"] if row["r_hat"] is None else f"{row['parameter']}\nR-hat {row['r_hat']:.3f}"
        lines = [np.column_stack([shown, chain[shown]]) for chain in draws]
        trace_axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.35, alpha=0.8), autolim=False)
        trace_axes.set(title=title, xlim=(0, draw_count), xticks=[0, draw_count], ylim=get_padded_limits(draws))
        trace_axes.locator_params(axis="y", nbins=3)
        lines = [np.column_stack([bin_x, np.repeat(chain, 2)]) for chain in [np.ones(RANK_BIN_COUNT), *counts]]
        rank_axes.add_collection(LineCollection(lines, colors=[GREY, *colours], linewidths=0.9), autolim=False)
        rank_axes.set(title=title, xlim=(0, RANK_BIN_COUNT), xticks=[], yticks=[0, 1, 2])
        rank_axes.set_ylim(0, max(2, 1.05 * np.max(rank_counts)))
    trace.label_x("Draw", is_shared=True)
    rank.label_x("Rank among all draws")
    rank.label_y("Relative count", is_shared=True)
    noun = "Chain" if fit.sampling["method"] == "nuts" else "Batch"
    legend = {f"{noun} {index + 1}": Line2D([], [], color=colour) for index, colour in enumerate(colours)}
    return {"trace": trace.finish({**legend}), "rank": rank.finish({**legend})}
