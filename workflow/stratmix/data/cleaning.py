"""From a data file or frame to the dataset that is analysed."""

from pathlib import Path
from typing import Any

import polars as pl

from stratmix.config.data import Data, DataLayout
from stratmix.data import limits
from stratmix.data.alignment import adapt_data_section, adapt_file_settings, align_dataset
from stratmix.data.conditions import order_levels, refuse_similar_conditions
from stratmix.data.dataset import LABEL_SEPARATOR, VARIABLE_PREFIX, Dataset
from stratmix.data.filters import apply_selection
from stratmix.data.labels import encode_labels, list_distinct, require_labels
from stratmix.data.layouts import get_row_layout
from stratmix.data.participants import Roster, build_roster
from stratmix.data.predictors import read_predictors
from stratmix.data.readers import read_table
from stratmix.data.responses import RESPONSE_READERS, read_responses
from stratmix.data.table import Table
from stratmix.errors import StratmixError

MAX_MISSING_FRACTION = 0.9


def load_dataset(data: Data, layout: DataLayout, frame: Any = None) -> Dataset:
    """Read and clean `data.path`, or a pandas or polars `frame` instead. Everyone left out is in `excluded`."""
    if layout.response in RESPONSE_READERS and not (data.responses or data.response):
        raise StratmixError("The config names no responses. Give data.responses or data.response.")
    if data.block and "block" not in get_row_layout(layout).roles:
        raise StratmixError(
            "data.block applies to choices and judgments only. Delete it; "
            f"for a class in each block, give `within: {data.block}`."
        )
    limits.TIMES.enforce("data.responses", len(data.responses or []), "List fewer columns.")
    return clean_table(read_table(data, layout, frame), data, layout)


def load_new_participants(
    data: Data, layout: DataLayout, reference: Dataset, source: Any, condition: str | None = None
) -> Dataset:
    """Read participants to classify with a finished fit.

    Args:
        data: The `data` section of the fit.
        layout: The layout of the fit. Outcomes are not read.
        reference: The fitted dataset, whose arms, levels, studies and factor levels the result takes.
        source: A path, or a pandas or polars frame.
        condition: Everyone's condition, instead of the file's condition column.
    """
    layout = layout.__replace__(outcome_columns=())
    is_path = isinstance(source, str | Path)
    data = adapt_file_settings(data, str(source) if is_path else None)
    table = read_table(data, layout, None if is_path else source)
    data = adapt_data_section(table, data, reference, condition)
    return align_dataset(clean_table(table, data, layout, is_fitted=False), reference, table.source)


def clean_table(table: Table, data: Data, layout: DataLayout, is_fitted: bool = True) -> Dataset:
    """Return the dataset in `table`. Unless `is_fitted`, any design is accepted."""
    if not len(table):
        raise StratmixError(f"{table.source} has no rows below its header. Export the data again.")
    notes = list(table.notes)
    roster = build_roster(apply_selection(table, data, notes), data, layout, notes)
    cells = read_responses(roster, data, layout, notes)
    missing_fraction = 1 - int(cells["is_given"].sum()) / max(len(cells), 1)
    roster.exclude(roster.find_absent(cells["participant"].filter(cells["is_given"])), "no answers")
    participants, arms, studies = _build_participants(roster, data, notes)

    is_included = roster.participants["reason"].is_null()
    times = cells["time"].unique().sort().to_list()
    cell_count = int(is_included.gather(cells["participant"]).sum())
    cells = cells.filter("is_given").drop("is_given")
    levels = (data.levels or order_levels(cells["level"])) if data.within else []
    require_labels(levels, list_distinct(cells["level"]), f"data.levels: {table.source} has no responses at the level")
    advice = "Check data.condition and data.within, or list data.conditions."
    limits.CONDITIONS.enforce(table.source, len(arms) * max(len(levels), 1), advice)
    cells = cells.with_columns(
        participant=(is_included.cum_sum().cast(pl.Int64) - 1).gather(cells["participant"]),
        level=encode_labels(cells["level"], levels or [""]),
    )
    units, observations = _build_observations(cells, roster.source_table, data, layout, notes)

    dataset = Dataset(
        participants=participants,
        units=units,
        observations=observations,
        arms=arms,
        levels=levels,
        studies=studies,
        times=times,
        excluded=_list_excluded(roster),
        rows_read=len(table),
        simulated=data.simulated,
        column_names=_list_column_names(data),
    )
    row_layout = get_row_layout(layout)
    row_layout.enforce_limits(dataset, table.source)
    if row_layout.has_shared_times(dataset):
        cell_count = len(units) * len(times)
    if cell_count > len(observations):
        notes.append(f"Missing responses: {cell_count - len(observations)} of {cell_count}.")
    if is_fitted:
        _validate_design(dataset, data, table.source, missing_fraction)
    return dataset.__replace__(notes=list(dict.fromkeys(notes)))


def _build_participants(roster: Roster, data: Data, notes: list[str]) -> tuple[pl.DataFrame, list[str], list[str]]:
    """Return `Dataset.participants`, the arms and the studies."""
    table = roster.source_table
    included = roster.participants.filter(pl.col("reason").is_null())
    if included.is_empty():
        counts = roster.participants.group_by("reason", maintain_order=True).len().rows()
        reasons = "; ".join(f"{reason}: {count}" for reason, count in counts) or "none is selected"
        raise StratmixError(f"{table.source} has no usable rows ({reasons}). Check the columns and filters.")
    for column, name in ((data.participant, "id"), (data.study, "study")):
        if column and len(rows := included.filter(pl.col(name).fill_null("") == "")["first_row"]):
            raise table.build_error(rows[0], f"found responses but no '{column}'. Fill it in, or use data.drop.")

    found = list_distinct(included["condition"])
    arms = data.conditions or found
    limits.CONDITIONS.enforce(table.source, len(arms), "Check data.condition, or list data.conditions.")
    if empty := [arm for arm in arms if arm not in found]:
        raise StratmixError(
            f"{table.source}: everyone in '{empty[0]}' is filtered out or has no responses. "
            "Remove it from data.conditions."
        )
    if not data.conditions:
        refuse_similar_conditions([arm for arm in arms if arm not in data.rename.values()], table.source, notes)
    studies = list_distinct(included["study"]) if data.study else []

    columns = {"id": included["id"], "arm": encode_labels(included["condition"], arms)}
    if data.study:
        columns["study"] = encode_labels(included["study"], studies)
    if data.rename:
        columns["recorded_as"] = included["recorded_as"]
    by_arm = included.sort(columns["arm"], maintain_order=True)  # Factor levels follow the order of the arms.
    for values in included.iter_columns():
        if values.name.startswith(VARIABLE_PREFIX):
            is_factor = values.dtype == pl.String
            columns[values.name] = values.cast(pl.Enum(list_distinct(by_arm[values.name]))) if is_factor else values
    return pl.DataFrame(columns), list(arms), studies


def _build_observations(
    cells: pl.DataFrame, table: Table, data: Data, layout: DataLayout, notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `Dataset.units` and `Dataset.observations`."""
    sort_keys = [key for key in get_row_layout(layout).sort_keys if key in cells.columns]
    cells = cells.sort("participant", "level", *sort_keys, maintain_order=True)
    units = cells.select("participant", "level").unique(maintain_order=True)
    rows = table.select_rows(cells["row"].to_numpy())
    has_labels = cells.schema.get("response") == pl.String
    options = list(layout.options or list_distinct(cells["response"])) if has_labels else []
    observations = cells.select(
        pl.struct("participant", "level").rle_id().cast(pl.Int64).alias("unit"),
        pl.Series("row", rows.selected_row_numbers, pl.Int64),
        "item",
        "time",
        "count",
        pl.selectors.by_name("block", "response", require_all=False),
    )
    return units, observations.with_columns(**read_predictors(rows, data, layout, options, notes))


def _list_column_names(data: Data) -> dict[str, str]:
    condition = LABEL_SEPARATOR.join(data.condition_columns) or "condition"
    names = {"condition": condition, "level": data.within, "response": data.response}
    return {role: name for role, name in names.items() if name}


def _list_excluded(roster: Roster) -> list[tuple[str, str]]:
    excluded = roster.participants.drop_nulls("reason").select("id", "first_row", "reason")
    row_numbers = roster.source_table.selected_row_numbers
    return [(name or f"(row {row_numbers[row]})", reason) for name, row, reason in excluded.iter_rows()]


def _validate_design(dataset: Dataset, data: Data, source: str, missing_fraction: float) -> None:
    """Refuse a design that suggests that the config names the wrong columns."""
    if len(dataset.levels) == 1:
        raise StratmixError(f"data.within: {source} has only the level '{dataset.levels[0]}'. Delete that key.")
    if not data.needs_plausibility_checks:
        return
    override = "If the data are right, set data.check_plausibility to false."
    participant_count, arm_count = len(dataset.participants), len(dataset.arms)
    if arm_count > 1 and participant_count < 1.5 * arm_count:
        raise StratmixError(
            f"{source} has {arm_count} conditions for {participant_count} participants, so most conditions have one "
            f"participant. Check data.condition and data.participant. {override}"
        )
    if missing_fraction > MAX_MISSING_FRACTION:
        raise StratmixError(
            f"{source}: {missing_fraction:.0%} of the responses are missing. Check the response columns and "
            f"data.missing, or choose the rows that hold responses with data.select. {override}"
        )
