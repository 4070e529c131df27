"""The observed responses beside simulated ones."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.binning import choose_bins
from stratmix.analysis.plot_data.classes import assign_panels
from stratmix.analysis.plot_data.replicates import (
    Replicates,
    compute_predictive_bands,
    compute_predictive_histograms,
    simulate_prior_predictive,
)
from stratmix.analysis.result import AnalysisResult
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.layout import PAGE_WIDTH, create_grid, create_panels
from stratmix.reporting.figures.results import CURVE_PANEL_WIDTH, MAX_CONDITIONS
from stratmix.reporting.figures.style import BLUE, GREY, StyledFigure, get_class_colours
from stratmix.reporting.tables.checks import ONE_STEP_NOTE

OBSERVED_COLOUR = "#C4C4C4"


def draw_predictive_paths(result: AnalysisResult, replicates: Replicates) -> StyledFigure | None:
    """Return the observed curves of each condition and class, under the band of the replicated ones."""
    spec, dataset = result.model.spec, result.model.dataset
    if not (curves := result.model.figures.build_curves(result.model.family.responses)):
        return None
    conditions, colours = dataset.conditions[:MAX_CONDITIONS], get_class_colours(spec)
    width = max(min(PAGE_WIDTH, 2 + 2.4 * len(spec.panels)), 1 + CURVE_PANEL_WIDTH * len(spec.panels))
    grid = create_grid([1.25] * len(conditions), [1] * len(spec.panels), dataset.simulated, width)
    grid.note_limit(len(conditions), len(dataset.conditions), "conditions")
    panel, bands = assign_panels(result).panel, compute_predictive_bands(replicates)
    x_limits = marks.get_padded_limits(curves.x, 0.01)
    y_limits = marks.get_padded_limits(np.concatenate([curves.y, *(band.quantiles.ravel() for band in bands.values())]))
    for (row, column), axes in grid.cells.items():
        name = spec.panels[column]
        marks.draw_curves(axes, curves, (dataset.unit_condition == row) & (panel == column), GREY)
        if band := bands.get((row, column)):
            low, median, high = band.quantiles
            axes.fill_between(band.x, low, high, color=colours[name], alpha=0.25, linewidth=0, zorder=3)
            axes.plot(band.x, median, color=colours[name], linewidth=1.8, zorder=4)
        axes.set(title=name if row == 0 else "", xlim=x_limits, ylim=y_limits)
    grid.label_x(spec.figures.time_label, is_shared=True)
    grid.label_y("", is_shared=True)
    for axes, condition in zip(grid.left_panels, conditions, strict=True):
        axes.set_ylabel(f"{condition}\n{spec.figures.answer_label}")
    return grid.finish(
        {
            "Observed participants": Line2D([], [], color=GREY, linewidth=0.7),
            "Replicated: median and middle 90%": Patch(color=colours[spec.panels[0]], alpha=0.25),
        }
    )


def draw_predictive_answers(result: AnalysisResult, replicates: Replicates) -> StyledFigure:
    """Return the histogram of the units' summary values in each condition, under those of the replicates."""
    dataset, sample = result.model.dataset, replicates.model.dataset
    bins, label, histograms = compute_predictive_histograms(replicates)
    titled = list(zip(dataset.conditions[:MAX_CONDITIONS], histograms, strict=False))
    if len(dataset.conditions) > 1:
        titled.append(("All conditions", histograms[-1]))
    grid = create_panels(len(titled), dataset.simulated)
    grid.note_limit(MAX_CONDITIONS, len(dataset.conditions), "conditions")
    if len(sample.participants) < len(dataset.participants):
        grid.notes.append(f"A sample of {len(sample.participants):,} of {len(dataset.participants):,} participants.")
    if result.model.family.has_fitted_replicates:
        grid.notes.append(ONE_STEP_NOTE)
    centres = (bins.shown_edges[1:] + bins.shown_edges[:-1]) / 2
    for axes, (title, histogram) in zip(grid.panels, titled, strict=True):
        marks.fill_bars(axes, bins.shown_edges, histogram.observed[None], [OBSERVED_COLOUR])
        axes.vlines(centres, histogram.low, histogram.high, color=BLUE, linewidth=0.7)
        axes.plot(centres, histogram.mean, ".", color=BLUE, markersize=3.5)
        axes.set(title=title, ylim=(0, 1.05 * max(histogram.observed.max(), histogram.high.max(), 1)))
        axes.locator_params(axis="y", integer=True, nbins=3)
    grid.label_x(label, is_shared=True)
    grid.label_y("Participants")
    replicated_marker = Line2D([], [], color=BLUE, marker=".", linewidth=0.7)
    return grid.finish({"Observed": Patch(color=OBSERVED_COLOUR), "Replicated: mean and middle 90%": replicated_marker})


def draw_prior_predictive(model: MixtureModel, rng: np.random.Generator) -> StyledFigure:
    """Return each class's responses under the prior."""
    settings, colours = model.spec.figures, get_class_colours(model.spec)
    prior = simulate_prior_predictive(model, rng)
    grid = create_panels(len(model.classes), model.dataset.simulated, max_columns=4, height=1.3)
    bins = choose_bins(prior.summary, tail_probability=0.005)
    for index, (axes, name) in enumerate(zip(grid.panels, model.classes, strict=True)):
        is_member = prior.classes == index
        if prior.curves:
            marks.draw_curves(axes, prior.curves, is_member, colours[name])
            axes.set(xlim=marks.get_padded_limits(prior.curves.x, 0.01), ylim=marks.get_padded_limits(prior.curves.y))
        else:
            probability = bins.count(prior.summary.values[is_member]) / is_member.sum()
            marks.fill_bars(axes, bins.shown_edges, probability[None], [colours[name]])
        axes.set_title(name)
        axes.locator_params(nbins=3)
    grid.label_x(settings.time_label if prior.curves else prior.summary.label, is_shared=True)
    grid.label_y(settings.answer_label if prior.curves else "Prior probability", is_shared=bool(prior.curves))
    return grid.finish()
