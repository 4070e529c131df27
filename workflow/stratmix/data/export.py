"""A dataset as a plain CSV file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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


@dataclass
class _ExportColumns:
    """The columns of an export, under names that keep the meaning of the config's expressions."""

    variables: dict[str, pl.Series]
    """The columns that the expressions refer to by name."""
    symbols: tuple[str, ...]
    role_names: dict[str, str]
    """The `Dataset.column_names` to keep."""
    added: dict[str, pl.Series] = field(default_factory=dict)

    def add_fixed(self, name: str, values: pl.Series) -> str:
        """Add a column, and return `name` with underscores appended until no variable, symbol or role has it."""
        reserved = set(map(normalize_label, [*self.symbols, *self.role_names.values(), *self.added]))
        while normalize_label(name) in reserved or any(
            other != name or not _is_equal(self.variables[other], values) for other in self._find_variables(name)
        ):
            name += "_"
        self.added[name] = values
        return name

    def add_role(self, role: str, default_name: str, values: pl.Series, derived: pl.Series | None = None) -> str:
        """Add the column of a role, and return its name: that in `role_names`, or else `default_name`.

        A variable of that name comes from the same column of the file. It holds `values` as they were spelt, or
        `derived`, which the reader computes from them. If it holds others, such as the codes of value labels, it
        keeps the name.
        """
        if not (name := self.role_names.get(role)):
            return self.add_fixed(default_name, values)
        found = self._find_variables(name)
        raw = [other for other in found if derived is None or not _is_equal(self.variables[other], derived)]
        if not all(_is_equivalent(self.variables[other], values) for other in raw):
            return self.add_fixed(name, values)
        self.added[name] = self.variables[raw[0]] if raw else values
        self.variables = {other: each for other, each in self.variables.items() if other not in found}
        return name

    def to_frame(self) -> pl.DataFrame:
        """Return the added columns, followed by the other variables."""
        return pl.DataFrame(
            self.added | {name: each for name, each in self.variables.items() if name not in self.added}
        )

    def _find_variables(self, name: str) -> list[str]:
        return [other for other in self.variables if normalize_label(other) == normalize_label(name)]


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
    columns = _ExportColumns(variables, layout.symbols, dataset.column_names if layout.keeps_role_names else {})
    add_column = columns.add_fixed

    section: dict[str, Any] = {"participant": add_column("participant", participants["id"])}
    if dataset.studies:
        section["study"] = add_column("study", pl.Series(dataset.studies).gather(participants["study"]))
    arms = pl.Series(dataset.arms).gather(participants["arm"])
    section |= _add_conditions(columns, participants, arms, has_condition=not data or bool(data.condition))
    if dataset.levels:
        levels = pl.Series(dataset.levels).gather(dataset.units["level"].gather(unit))
        section["within"] = columns.add_role("level", "level", levels)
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
        if "block" in observations.columns:
            section["block"] = add_column("block", observations["block"])
        if "time" in row_layout.roles:
            section["time"] = add_column("time", observations["time"])
        elif (data and data.trial) or (observations["time"] != 0).any():
            section["trial"] = add_column("trial", _narrow_to_integers(observations["time"]))
        if (data and data.count) or (observations["count"] != 1).any():
            section["count"] = add_column("count", observations["count"])
        if "response" in observations.columns:
            section["response"] = columns.add_role("response", "answer", observations["response"])

    frame = columns.to_frame()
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


def _add_conditions(
    columns: _ExportColumns, participants: pl.DataFrame, arms: pl.Series, has_condition: bool
) -> dict[str, Any]:
    """Add the conditions as recorded and as analysed, and return the keys of `data` that read them."""
    keys: dict[str, Any] = {}
    recorded = participants.get_column("recorded_as", default=None)
    if recorded is not None:
        keys["rename"] = dict(pl.DataFrame({"old": recorded, "new": arms}).unique().sort("old").rows())
    if columns.role_names and not has_condition:
        return keys  # No column has the default name, which a variable or a symbol may therefore have.
    if recorded is None:
        return {"condition": columns.add_role("condition", "condition", arms)}
    keys["condition"] = columns.add_role("condition", "recorded_as", recorded, derived=arms)
    columns.add_fixed("condition", arms)
    return keys


def _format_labels(values: pl.Series) -> pl.Series:
    return format_numbers(values) if values.dtype == pl.Float64 else values.cast(pl.String)


def _is_equal(first: pl.Series, second: pl.Series) -> bool:
    return _format_labels(first).equals(_format_labels(second))


def _is_equivalent(first: pl.Series, second: pl.Series) -> bool:
    """Return whether two columns differ only in the spelling of their labels."""
    pairs = pl.DataFrame({"first": _format_labels(first), "second": _format_labels(second)}).fill_null("").unique()
    return all(normalize_label(one) == normalize_label(other) for one, other in pairs.iter_rows())


def _narrow_to_integers(values: pl.Series) -> pl.Series:
    return values.cast(pl.Int64) if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values


def _append_unanswered_times(frame: pl.DataFrame, dataset: Dataset, section: dict[str, Any]) -> pl.DataFrame:
    """Add an empty response at each time that has none, since a curve has one value for each of `dataset.times`."""
    times = np.setdiff1d(dataset.times, dataset.observations["time"])
    empty = frame[np.zeros(len(times), dtype=int)].with_columns(
        pl.Series(section["time"], times), pl.lit(None, pl.Float64).alias(section["response"])
    )
    return pl.concat([frame, empty])
