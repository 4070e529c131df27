"""The data behind the report's table of participants."""

from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.model.families.views import Curves

SKETCH_WIDTH, SKETCH_HEIGHT = 99, 24
"""The pixels that a sketch spans. participants.js adds a margin."""
MAX_SKETCH_SERIES = 3
MAX_POINTS_PER_SKETCH = 60
MAX_SKETCH_POINTS = 200_000
"""In all sketches together, which bounds the page's size."""


def build_participant_data(result: AnalysisResult, codes: dict[str, str] | None) -> dict[str, Any]:
    """Return `label`, the name of the units' summary value, and `rows`, with one row for each unit.

    A row has the participant (or its code in `codes`), condition, class, certainty, flag, summary value, and the
    SVG path of a sketch of its responses.
    """
    model, family = result.model, result.model.family
    summary, curves = model.checks.summarise_units(family.responses), model.figures.build_curves(family.responses)
    values = pl.Series("value", summary.values, pl.Float64)
    values = values.set(~values.is_finite(), None)
    if curves:
        sketches = _sketch_curves(curves, family.unit_count)
    else:
        sketches = "M" + _scale_to_pixels(values, SKETCH_WIDTH).cast(pl.String) + f" {SKETCH_HEIGHT // 2}h0"
    frame = result.tables["classification"].select(
        pl.col("participant").replace_strict(codes) if codes else "participant",
        "condition",
        "class",
        pl.col("certainty").round(3),
        pl.col("flag").fill_null(""),
        values.round_sig_figs(6),
        sketches.alias("sketch").fill_null(""),
    )
    return {"label": summary.label, "hasCurves": curves is not None, "rows": frame.rows()}


def _scale_to_pixels(values: pl.Series, size: int) -> pl.Series:
    low, high = np.array([values.min(), values.max()], float)
    return ((values - low) / (high - low) * size if high > low else values * 0 + size / 2).round().cast(pl.Int32)


def _sketch_curves(curves: Curves, unit_count: int) -> pl.Series:
    """Return an SVG path for each unit, through evenly spaced points of its first series."""
    points = pl.DataFrame({"unit": curves.unit, "series": curves.series}).with_columns(
        x=_scale_to_pixels(pl.Series(curves.x), SKETCH_WIDTH), y=_scale_to_pixels(pl.Series(-curves.y), SKETCH_HEIGHT)
    )
    points = points.filter(pl.col("series") < pl.col("series").min().over("unit") + MAX_SKETCH_SERIES)
    series_count = points["series"].n_unique()
    segment_count = int(np.clip(MAX_SKETCH_POINTS // series_count, 3, MAX_POINTS_PER_SKETCH)) - 1
    index, last_index = pl.int_range(pl.len()).over("series"), pl.len().over("series") - 1
    points = points.with_columns(index=index, is_last=index == last_index, stride=(last_index - 1) // segment_count + 1)
    points = points.filter(pl.col("is_last") | (pl.col("index") % pl.col("stride") == 0))
    # A zero-length segment makes a series of one point visible.
    command = (
        pl.when(pl.col("index") == 0).then(pl.format("M{} {}h0", "x", "y")).otherwise(pl.format("L{} {}", "x", "y"))
    )
    paths = points.select("unit", command=command).group_by("unit").agg(pl.col("command").str.join(""))
    units = pl.DataFrame({"unit": pl.int_range(unit_count, eager=True).cast(paths["unit"].dtype)})
    return units.join(paths, on="unit", how="left", maintain_order="left")["command"]
