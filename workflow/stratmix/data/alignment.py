"""Read new participants with the settings of a finished fit, and index them as it does."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.data import Data, NumberRange
from stratmix.data.conditions import DEFAULT_CONDITION, read_crossed_conditions
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.filters import match_values
from stratmix.data.labels import canonicalize_labels, list_distinct, match_labels, require_labels
from stratmix.data.table import Table
from stratmix.errors import StratmixError, format_suggestion


def adapt_file_settings(data: Data, path: str | None) -> Data:
    """Return `data` for the file at `path`, or for a frame. Format settings carry over to the same format only."""
    changes: dict[str, Any] = {"sha256": None, "simulated": False}
    if path:
        changes["path"] = path
        if not data.path or Path(data.path).suffix.lower() != Path(path).suffix.lower():
            changes |= {"sheet": None, "encoding": None, "decimal": None}
    return data.model_copy(update=changes)


def adapt_data_section(table: Table, data: Data, reference: Dataset, condition: str | None) -> Data:
    """Return `data` without what `table` need not have: its participant filters, its studies, some conditions."""
    changes = _select_row_filters(table, data) | _adapt_conditions(table, data, reference.arms, condition)
    if data.study and not table.has_column(data.study):
        changes["study"] = None
    if data.within:
        found = list_distinct(canonicalize_labels(table.read_labels(data.within, "data.within"), reference.levels))
        levels = [level for level in reference.levels if level in found]
        if not (data.levels and levels):
            require_labels(found, reference.levels, "The fit has no level")
        changes["levels"] = levels
    factors = (name for name, dtype in reference.participants.schema.items() if isinstance(dtype, pl.Enum))
    changes["factors"] = [name.removeprefix(VARIABLE_PREFIX) for name in factors]
    return data.model_copy(update=changes)


def _adapt_conditions(table: Table, data: Data, arms: list[str], condition: str | None) -> dict[str, Any]:
    if condition is None and not any(map(table.has_column, data.condition_columns)):
        if len(arms) > 1:
            raise StratmixError(
                f"{table.source} has no column '{(data.condition_columns or ['condition'])[0]}', and the shares differ "
                f"by condition. Add the column, or give everyone's with --condition. {format_suggestion('', arms)}"
            )
        condition = arms[0]
    if condition is not None:
        arm = match_labels([condition], arms).get(condition, condition)
        require_labels([arm], arms, "The fit has no condition")
        return {"condition": None, "rename": {DEFAULT_CONDITION: arm}, "conditions": None}
    recorded = set(canonicalize_labels(read_crossed_conditions(table, data), [*data.rename, *arms]).unique()) - {""}
    rename = {old: new for old, new in data.rename.items() if old in recorded}
    renamed = sorted(rename.get(name, name) for name in recorded)
    spellings = match_labels(renamed, arms)
    conditions = [arm for arm in arms if arm in spellings.values()]
    # Where the config chose among the file's conditions, participants in the others are left out, as they were then.
    if not (data.conditions and conditions):
        require_labels([spellings.get(name, name) for name in renamed], arms, "The fit has no condition")
    return {"rename": rename, "conditions": conditions}


def _select_row_filters(table: Table, data: Data) -> dict[str, Any]:
    """Return the filters that choose among one participant's rows. The others chose whom to fit."""
    filters: dict[str, Any] = {"select": {}, "keep": {}, "drop": {}}
    if not data.participant:
        return filters
    ids = table.read_labels(data.participant, "data.participant")
    for key, selected in filters.items():
        for column, values in getattr(data, key).items():
            if not table.has_column(column):
                continue
            cells = canonicalize_labels(table.read_labels(column, f"data.{key}"))
            pairs = pl.DataFrame({"id": ids, "cell": cells}).filter(pl.col("id") != "").unique()
            if pairs["id"].is_duplicated().any():
                is_range = isinstance(values, NumberRange)
                selected[column] = values if is_range else list(match_values(table, column, values, key, data))
    return filters


def align_dataset(new: Dataset, reference: Dataset, source: str) -> Dataset:
    """Return `new` with the arms, levels, factor levels and column names of `reference`, and any new studies last."""
    spellings = match_labels(new.studies, reference.studies)
    new_studies = [spellings.get(study, study) for study in new.studies]
    studies = list(dict.fromkeys([*reference.studies, *new_studies])) if new.studies else []
    columns = {"arm": _reindex(new.participants["arm"], new.arms, reference.arms)}
    if new.studies:
        columns["study"] = _reindex(new.participants["study"], new_studies, studies)
    for name, dtype in reference.participants.schema.items():
        if name.startswith(VARIABLE_PREFIX) and name in new.participants.columns:
            column, values = name.removeprefix(VARIABLE_PREFIX), new.participants[name]
            if isinstance(dtype, pl.Enum):
                categories = dtype.categories.to_list()
                labels = canonicalize_labels(values.cast(pl.String), categories)
                require_labels(list_distinct(labels), categories, f"{source}: the fit's '{column}' has no level")
                columns[name] = labels.cast(dtype)
            elif values.dtype != dtype:
                raise StratmixError(f"{source}: column '{column}' holds {values[0]!r:.60}, but the fit has numbers.")
    units = new.units
    if new.levels:
        units = units.with_columns(level=_reindex(units["level"], new.levels, reference.levels))
    return replace(
        new,
        participants=new.participants.with_columns(**columns),
        units=units,
        arms=reference.arms,
        levels=reference.levels,
        studies=studies,
        column_names=reference.column_names,
    )


def _reindex(indices: pl.Series, old_names: list[str], new_names: list[str]) -> pl.Series:
    return pl.Series(np.array([new_names.index(name) for name in old_names], dtype=np.int64)[indices.to_numpy()])
