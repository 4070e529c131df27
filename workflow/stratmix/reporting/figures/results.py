"""The shares beside the responses behind them, and each unit's class probabilities."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stratmix.analysis.plot_data.binning import average_rows, choose_bins
from stratmix.analysis.plot_data.classes import Assignment, assign_panels, sum_probabilities
from stratmix.analysis.result import AnalysisResult
from stratmix.config.analysis import CONTAMINANT
from stratmix.model.families.views import Curves
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.fonts import measure_height, wrap_text
from stratmix.reporting.figures.layout import PAGE_WIDTH, Legend, PanelGrid, create_grid
from stratmix.reporting.figures.style import GREY, StyledFigure, get_class_colours

MAX_CONDITIONS = 16
MAX_BARS = 400
MAX_SEPARATED_BARS = 150
CLASS_LABEL_WIDTH = 1.0
CURVE_PANEL_WIDTH = 1.3


def draw_shares(result: AnalysisResult) -> StyledFigure:
    """Return each condition's shares, beside the responses of the units that each class is most probable for."""
    model, spec, dataset = result.model, result.model.spec, result.model.dataset
    names = spec.figures.shares or spec.panels
    if spec.has_contaminant:
        names = [*names, CONTAMINANT]
    assignment = assign_panels(result)
    curves = model.figures.build_curves(model.family.responses)
    conditions = dataset.conditions[:MAX_CONDITIONS]
    label_height = max(measure_height(wrap_text(name, CLASS_LABEL_WIDTH)) for name in names) + 0.04
    heights = [max(1.25 if curves else 0.95, label_height * len(names))] * len(conditions)
    width_ratios = [1] * (1 + len(assignment.names)) if curves else [1, 1.8]
    grid = create_grid(
        heights, width_ratios, dataset.simulated, max(PAGE_WIDTH, 1 + CURVE_PANEL_WIDTH * len(width_ratios))
    )
    grid.note_limit(len(conditions), len(dataset.conditions), "conditions")

    colours = get_class_colours(spec)
    rows = {(row["condition"], row["class"]): row for row in result.tables["shares"].to_dicts()}
    for axes, condition, size in zip(grid.left_panels, conditions, dataset.condition_sizes, strict=False):
        marks.draw_intervals(axes, [rows[condition, name] for name in names], [colours[name] for name in names])
        marks.label_rows(axes, names, CLASS_LABEL_WIDTH)
        axes.set(xlim=(0, 1), xticks=[0, 0.5, 1], title=f"{condition} (n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{size:,})")
    if curves:
        legend = _draw_member_curves(grid, result, assignment, curves)
    else:
        legend = _draw_member_histograms(grid, result, assignment)
    grid.left_panels[-1].set_xlabel("Share (median, 95% HDI)")
    return grid.finish(legend)


def _draw_member_curves(grid: PanelGrid, result: AnalysisResult, assignment: Assignment, curves: Curves) -> Legend:
    settings, colours = result.model.spec.figures, get_class_colours(result.model.spec)
    x_limits, y_limits = marks.get_padded_limits(curves.x, 0.01), marks.get_padded_limits(curves.y)
    for (row, column), axes in grid.cells.items():
        if column == 0:
            continue
        name = assignment.names[column - 1]
        is_member = (result.model.dataset.unit_condition == row) & (assignment.panel == column - 1)
        marks.draw_curves(axes, curves, is_member, colours[name], assignment.certainty > settings.certain)
        axes.set(title=f"{name} ({is_member.sum():,})", xlim=x_limits, ylim=y_limits)
        if axes in grid.bottom_panels:
            axes.set_xlabel(settings.time_label)
        else:
            axes.set_xticks([])
        if column == 1:
            axes.set_ylabel(settings.answer_label)
        else:
            axes.set_yticks([])
    return {
        f"Certainty above {settings.certain:g}": Line2D([], [], color=GREY),
        f"{settings.certain:g} or below": Line2D([], [], color=GREY, linestyle="--"),
    }


def _draw_member_histograms(grid: PanelGrid, result: AnalysisResult, assignment: Assignment) -> Legend:
    model, colours = result.model, get_class_colours(result.model.spec)
    summary = model.checks.summarise_units(model.family.responses)
    bins = choose_bins(summary)
    for row in range(len(grid.heights)):
        in_condition = model.dataset.unit_condition == row
        members = {name: in_condition & (assignment.panel == index) for index, name in enumerate(assignment.names)}
        counts = np.array([bins.count(summary.values[is_member]) for is_member in members.values()])
        axes = grid.cells[row, 1]
        marks.fill_bars(axes, bins.shown_edges, counts, [colours[name] for name in members])
        titles = (f"{name} ({is_member.sum():,})" for name, is_member in members.items() if is_member.any())
        axes.set(title=", ".join(titles), ylabel="Participants")
        axes.locator_params(axis="y", integer=True, nbins=3)
    axes.set_xlabel(summary.label)
    return {name: Patch(color=colours[name]) for name in assignment.names}


def draw_classification(result: AnalysisResult) -> StyledFigure:
    """Return each unit's class probabilities as a stacked bar, with a panel for each condition."""
    model, dataset = result.model, result.model.dataset
    sort_name = (model.spec.figures.shares or model.classes)[0]
    probability = sum_probabilities(result, [sort_name, *model.all_classes])
    colours = {name: get_class_colours(model.spec)[name] for name in model.all_classes}
    conditions = dataset.conditions[:MAX_CONDITIONS]
    grid = create_grid([0.75] * len(conditions), [1], dataset.simulated)
    grid.note_limit(len(conditions), len(dataset.conditions), "conditions")
    for index, (axes, condition) in enumerate(zip(grid.panels, conditions, strict=True)):
        members = probability[dataset.unit_condition == index]
        if len(members):
            # Rounding leaves near ties to the next class, which keeps each class's block contiguous.
            edges, means = average_rows(members[np.lexsort(-members.round(2).T[::-1]), 1:], MAX_BARS)
            marks.fill_bars(axes, edges, means.T, list(colours.values()))
            if len(members) <= MAX_SEPARATED_BARS:
                axes.vlines(edges, 0, 1, color="white", linewidth=0.3)
        axes.set(title=condition, ylim=(0, 1), yticks=[0, 0.5, 1], ylabel="Probability")
        axes.locator_params(axis="x", integer=True)
    grid.label_x(f"Participants, by decreasing probability of {sort_name}")
    return grid.finish({name: Patch(color=colour) for name, colour in colours.items()})
