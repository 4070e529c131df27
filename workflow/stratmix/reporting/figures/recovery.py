"""The results of a recovery study: the confusion matrix, and recovered against true parameters."""

from typing import TYPE_CHECKING

import numpy as np

from stratmix.inference.result import select_evenly
from stratmix.reporting.figures import marks
from stratmix.reporting.figures.fonts import measure_width
from stratmix.reporting.figures.layout import create_panels
from stratmix.reporting.figures.style import BLUE, GREY, LIGHT_GREY, StyledFigure
from stratmix.reporting.figures.views import MAX_POINTS

if TYPE_CHECKING:
    from stratmix.analysis.recovery import RecoveryResult

MAX_PANELS = 60
MAX_CLASSES_SIDE_BY_SIDE = 9
MAX_INTERVALS = 50
"""In a panel with more points, the intervals would overlap."""
MAX_TICK_INTERVALS = 3
"""With more, labels such as 0.025 overlap in a narrow panel."""
MATRIX_TITLES = {
    "proportion_of_true": "Confusion: P(recovered | true)",
    "proportion_of_recovered": "Inversion: P(true | recovered)",
}
# In inches.
MIN_MATRIX_SIZE, ROW_HEIGHT, ROW_LABEL_WIDTH = 1.8, 0.28, 1.3


def draw_confusion(recovery: RecoveryResult) -> StyledFigure:
    """Return the confusion matrix, whose rows sum to 1, and the inversion matrix, whose columns do."""
    table = recovery.tables["confusion"]
    names = table["true_class"].unique(maintain_order=True).to_list()
    count, row_labels, column_labels = len(names), names, names
    size = max(MIN_MATRIX_SIZE, ROW_HEIGHT * count)
    if max(map(measure_width, names)) > size / count:
        column_labels = [str(index + 1) for index in range(count)]
        row_labels = [f"{name} ({number})" for name, number in zip(names, column_labels, strict=True)]
    grid = create_panels(2, simulated=True, max_columns=2 if count <= MAX_CLASSES_SIDE_BY_SIDE else 1, height=size)
    for axes, (column, title) in zip(grid.panels, MATRIX_TITLES.items(), strict=True):
        matrix = table[column].to_numpy().reshape(count, count)
        axes.imshow(matrix, "Blues", aspect="auto", interpolation="none", vmin=0, vmax=1)
        for (y, x), value in np.ndenumerate(matrix):
            text = "–" if np.isnan(value) else f"{value:.2f}".removeprefix("0")
            axes.text(x, y, text, ha="center", va="center", fontsize=7, color="white" if value > 0.6 else "black")
        marks.label_rows(axes, row_labels, ROW_LABEL_WIDTH)
        axes.set_xticks(range(count), column_labels)
        axes.set(title=title, xlabel="Recovered class")
    grid.label_y("True class", is_shared=True)
    grid.notes.append(recovery.caption)
    return grid.finish()


def draw_recovered_values(recovery: RecoveryResult) -> StyledFigure:
    """Return a panel of estimates against true values for each parameter, in the order of the table `recovery`."""
    rows = recovery.tables["recovery"].to_dicts()
    frames = recovery.tables["recovered_values"].partition_by("level", "parameter", as_dict=True)
    grid = create_panels(min(len(rows), MAX_PANELS), simulated=True, max_columns=4, height=1.15)
    for axes, row in zip(grid.panels, rows, strict=False):
        shown = frames[row["level"], row["parameter"]][select_evenly(row["cases"], MAX_POINTS)]
        true, estimate, low, high = shown.select("true", "estimate", "hdi_low", "hdi_high").to_numpy().T
        limits = marks.get_padded_limits(np.append(true, estimate), 0.08)
        has_intervals = len(shown) <= MAX_INTERVALS
        if has_intervals:
            axes.vlines(true, low, high, color=LIGHT_GREY, linewidth=1.2, zorder=0)
        axes.plot(limits, limits, color=GREY, linewidth=0.6)
        axes.scatter(true, estimate, 9 if has_intervals else 4, color=BLUE, alpha=1 if has_intervals else 0.35, lw=0)
        correlation = "" if row["correlation"] is None else f", r = {row['correlation']:z.2f}"
        label = row["parameter"].replace("[", " [", 1)  # A long title can wrap at the space.
        axes.set(title=f"{label}\n{row['level']}{correlation}", xlim=limits)
        axes.locator_params("x", nbins=MAX_TICK_INTERVALS)
        if len(shown) < row["cases"]:
            axes.text(1, 0.01, f"{len(shown):,} drawn", transform=axes.transAxes, ha="right", va="bottom", fontsize=6)
    grid.label_x("True value")
    grid.label_y("Estimate")
    if any(row["level"] == "participant" for row in rows):
        grid.notes.append("For participants, r is the correlation within replicates.")
    grid.notes += [f"Panels of up to {MAX_INTERVALS} cases show 95% HDIs in grey.", recovery.caption]
    grid.note_limit(MAX_PANELS, len(rows), "parameters")
    return grid.finish()
