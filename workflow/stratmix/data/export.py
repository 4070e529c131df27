"""A dataset as a plain CSV file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stratmix.atomic import replace_atomically
from stratmix.config.data import Data, DataLayout
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.labels import format_numbers, normalize_label
from stratmix.data.layouts import get_row_layout

_FORMULA_START = r"^\s*[=+\-@]"
_NUMBER = r"^[-+]?[\d,]*\.?\d+(?:e[-+]?\d+)?$"


def escape_csv_formulas(texts: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each text that a spreadsheet would run as a formula."""
    is_formula = texts.str.contains(_FORMULA_START) & ~texts.str.contains(_NUMBER)
    return ("'" + texts).zip_with(is_formula, texts).alias(texts.name) if is_formula.any() else texts


def _escape_frame(frame: pl.DataFrame) -> pl.DataFrame:
    header = escape_csv_formulas(pl.Series(frame.columns, dtype=pl.String))
    columns = {}
    for name, values in zip(header, frame.iter_columns(), strict=True):
        if values.dtype in (pl.String, pl.Enum, pl.Categorical):
            values = escape_csv_formulas(values.cast(pl.String))
            values = values.replace("", None) if (values == "").any() else values  # polars would write "".
        elif values.dtype == pl.Boolean:
            values = values.cast(pl.String).str.to_titlecase()
        columns[name] = values
    return pl.DataFrame(columns)


def format_csv(frame: pl.DataFrame) -> str:
    """Return `frame` as CSV text that is safe to open in a spreadsheet."""
    return _escape_frame(frame).write_csv()


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write `format_csv(frame)` to `path`, in UTF-8."""
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        _escape_frame(frame).write_csv(file)


def export_dataset(
    dataset: Dataset, data: Data | None, layout: DataLayout, extra_columns: Mapping[str, Sequence[Any]] | None = None
) -> tuple[pl.DataFrame, Data]:
    """Return the frame of cleaned.csv, and the `data` section (without a path) that reads it back.

    Args:
        dataset: What to export.
        data: The section that it was read with, for its time unit and for whether it has trial numbers.
        layout: The layout that it was read with.
        extra_columns: Name -> one value for each unit, such as the true classes of simulated data.
    """
    observations, row_layout = dataset.observations, get_row_layout(layout)
    is_wide = row_layout.has_shared_times(dataset) and not layout.numeric_predictors
    unit = np.arange(len(dataset.units)) if is_wide else dataset.observation_unit
    participants = dataset.participants[dataset.unit_participant[unit]]
    variables = {
        name.removeprefix(VARIABLE_PREFIX): frame[name]
        for frame in (participants, observations)
        for name in frame.columns
        if name.startswith(VARIABLE_PREFIX)
    }
    columns: dict[str, pl.Series] = {}

    def add_column(name: str, values: pl.Series) -> str:
        """The config's expressions refer to the variables by name, so a fixed column yields its name to them."""
        while any(
            normalize_label(other) == normalize_label(name) and not (other == name and _is_equal(variable, values))
            for other, variable in variables.items()
        ):
            name += "_"
        columns[name] = values
        return name

    section: dict[str, Any] = {"participant": add_column("participant", participants["id"])}
    if dataset.studies:
        section["study"] = add_column("study", pl.Series(dataset.studies).gather(participants["study"]))
    arms = pl.Series(dataset.arms).gather(participants["arm"])
    if "recorded_as" in participants.columns:
        section["condition"] = add_column("recorded_as", participants["recorded_as"])
        section["rename"] = dict(
            pl.DataFrame({"old": participants["recorded_as"], "new": arms}).unique().sort("old").rows()
        )
    section.setdefault("condition", add_column("condition", arms))
    if dataset.levels:
        section["within"] = add_column("level", pl.Series(dataset.levels).gather(dataset.units["level"].gather(unit)))
        section["levels"] = dataset.levels
    if dataset.simulated:
        add_column("data", pl.repeat("simulated", len(unit), eager=True))
    for name, values in (extra_columns or {}).items():
        add_column(name, pl.Series(values).gather(unit))

    if is_wide:
        matrix = np.full((len(dataset.units), len(dataset.times)), np.nan)
        matrix[dataset.observation_unit, np.searchsorted(dataset.times, observations["time"])] = observations[
            "response"
        ]
        names = [f"answer_{index + 1}" for index in range(len(dataset.times))] if dataset.times[1:] else ["answer"]
        answers = (pl.Series(values, nan_to_null=True) for values in matrix.T)
        section |= {"responses": list(map(add_column, names, answers, strict=True)), "times": dataset.times}
    else:
        if (observations["item"] != "").any():
            section["item"] = add_column("item", observations["item"])
        if "time" in row_layout.roles:
            section["time"] = add_column("time", observations["time"])
        elif (data and data.trial) or (observations["time"] != 0).any():
            section["trial"] = add_column("trial", _narrow_to_integers(observations["time"]))
        if (data and data.count) or (observations["count"] != 1).any():
            section["count"] = add_column("count", observations["count"])
        if "response" in observations.columns:
            section["response"] = add_column("answer", observations["response"])

    frame = pl.DataFrame(columns | {name: values for name, values in variables.items() if name not in columns})
    if "time" in section:
        frame = _append_unanswered_times(frame, dataset, section)
    return frame, Data(
        **section,
        conditions=dataset.arms,
        factors=[name for name, values in variables.items() if values.dtype == pl.Enum],
        decimal=".",
        simulated=dataset.simulated,
        check_plausibility=False,
        time_unit=(data or Data()).time_unit,
    )


def _is_equal(first: pl.Series, second: pl.Series) -> bool:
    texts = (format_numbers(x) if x.dtype == pl.Float64 else x.cast(pl.String) for x in (first, second))
    return next(texts).equals(next(texts))


def _narrow_to_integers(values: pl.Series) -> pl.Series:
    return values.cast(pl.Int64) if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values


def _append_unanswered_times(frame: pl.DataFrame, dataset: Dataset, section: dict[str, Any]) -> pl.DataFrame:
    """Add an empty response at each time that has none, since a curve has one value for each of `dataset.times`."""
    times = np.setdiff1d(dataset.times, dataset.observations["time"])
    empty = frame[np.zeros(len(times), dtype=int)].with_columns(
        pl.Series(section["time"], times), pl.lit(None, pl.Float64).alias(section["response"])
    )
    return pl.concat([frame, empty])
