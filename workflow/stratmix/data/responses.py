"""The responses of the analysed rows, in long format, from any layout."""

import numpy as np
import polars as pl

from stratmix.config.data import Data, DataLayout
from stratmix.data.labels import canonicalize_labels, find_missing_labels, normalize_label
from stratmix.data.numbers import NumberReader, find_missing_codes
from stratmix.data.participants import Roster, find_repeated_key
from stratmix.data.predictors import read_times
from stratmix.data.table import Table, find_first
from stratmix.errors import StratmixError, format_suggestion

TRANSFORMS = {"log": np.log, "log10": np.log10, "log1p": np.log1p}
# Larger values overflow when they are squared and summed, and no response scale comes near.
MAX_MAGNITUDE = 1e100
MAX_COUNT = 10**9


def read_responses(roster: Roster, data: Data, layout: DataLayout, notes: list[str]) -> pl.DataFrame:
    """Return one row for each response cell that has a time, including the missing ones.

    The columns are those of `roster.rows`, and `item`, `time`, `count`, `is_given` and, if the layout has one,
    `response`. With `data.block` there are also `block`, and `block_rank`, which orders a unit's blocks.
    """
    table = roster.table
    item = table.read_labels(data.item, "data.item") if data.item else pl.lit("")
    frame = roster.rows.with_columns(item=item, time=pl.lit(0.0), count=pl.lit(1, pl.Int64))
    if data.responses:
        times = data.times or range(1, len(data.responses) + 1)
        frame = pl.concat([frame.with_columns(time=pl.lit(float(time))) for time in times])
    if read := RESPONSE_READERS.get(layout.response):
        responses = read(table, data, layout, notes)
        frame = frame.with_columns(response=responses, is_given=responses.is_not_null())
    else:
        frame = frame.with_columns(is_given=pl.lit(True))

    if data.block:
        blocks = canonicalize_labels(table.read_labels(data.block, "data.block"))
        frame = frame.with_columns(block=blocks.set(find_missing_labels(blocks), ""))
    for column, key in ((data.item, "item"), (data.block, "block"), (data.within, "level")):
        if column and (index := find_first(frame["is_given"] & (frame[key] == ""))) is not None:
            problem = f"in column '{column}', the response has no {key}. Fill it in, or filter out the row."
            raise table.build_error(index % len(table), problem)
    if data.count:
        frame = frame.with_columns(count=_read_counts(table, data, frame["is_given"], notes))
    if data.time or (data.trial and not data.responses):
        frame = _add_times(frame, roster, data, notes)
    if data.count:
        frame = frame.filter(pl.col("count") > 0)
    return frame.with_columns(block_rank=_rank_blocks(frame)) if data.block else frame


def _rank_blocks(frame: pl.DataFrame) -> pl.Expr:
    """Return the blocks' order: increasing if all are numbers, and otherwise as they first appear in each unit."""
    first_row = pl.col("row").min().over("participant", "level", "block")
    number = pl.col("block").cast(pl.Float64, strict=False)
    if frame.filter("is_given").select(number).to_series().has_nulls():
        return first_row
    return pl.struct(number, first_row).rank("dense")  # `first_row` keeps the blocks 01 and 1 apart.


def _get_response_columns(table: Table, data: Data) -> tuple[list[str], str]:
    """Return the response columns and their config key."""
    if not data.responses:
        return [str(data.response)], "data.response"
    present = [column for column in data.responses if table.has_column(column)]
    indices = [table.find_column(column, "data.responses") for column in present]
    if len(set(indices)) < len(indices):
        repeated = table.header[max(indices, key=indices.count)]
        raise StratmixError(f"data.responses names the column '{repeated}' of {table.source} twice. Give each once.")
    return data.responses, "data.responses"


def _read_numbers(table: Table, data: Data, layout: DataLayout, notes: list[str]) -> pl.Series:
    reader = NumberReader.open(table, *_get_response_columns(table, data), data, notes)
    recorded = values = reader.read(data.missing, None if data.transform else layout.bounds)

    def refuse_first(mask: np.ndarray, problem: str) -> None:
        if (index := find_first(mask)) is not None:
            raise reader.build_error(index, f"the response {recorded[index]:.15g} {problem}.")

    correction = "Correct it, or declare it in data.missing"
    refuse_first(np.abs(recorded) > MAX_MAGNITUDE, f"is too large to analyse. {correction}")
    if data.needs_plausibility_checks and not layout.bounds:
        advice = "Declare it in data.missing, or give bounds that allow it"
        refuse_first(find_missing_codes(recorded), f"looks like a code for a missing response. {advice}")
    if data.transform:
        with np.errstate(all="ignore"):
            values = TRANSFORMS[data.transform](recorded)
        advice = f"{correction}. `data.transform: log1p` allows 0"
        refuse_first(~np.isfinite(values) & ~np.isnan(recorded), f"has no {data.transform}. {advice}")
        notes.append(f"Answers were transformed by {data.transform}. Priors, bounds and results are on that scale.")
    if layout.bounds:
        low, high = layout.bounds
        scale = f" on the {data.transform} scale" if data.transform else ""
        refuse_first(
            (values < low) | (values > high), f"is outside the bounds {low:g} to {high:g}{scale}. {correction}"
        )
    return pl.Series(values, nan_to_null=True)


def _read_labels(table: Table, data: Data, layout: DataLayout, notes: list[str]) -> pl.Series:
    columns, key = _get_response_columns(table, data)
    options = list(layout.options or ())
    labels = canonicalize_labels(pl.concat([table.read_labels(column, key) for column in columns]), options)
    is_option = labels.is_in(options)
    is_missing = find_missing_labels(labels, data.missing) & ~is_option
    if options and (index := find_first(~is_option & ~is_missing)) is not None:
        column, row = divmod(index, len(table))
        raise table.build_error(
            row,
            f"in column '{columns[column]}', the response {labels[index]!r:.60} is not one of `options`. "
            f"{format_suggestion(normalize_label(labels[index]), options)} Correct it, or declare it in data.missing.",
        )
    return labels.set(is_missing, None)


RESPONSE_READERS = {"number": _read_numbers, "label": _read_labels}
"""`DataLayout.response` -> the function that reads the response cells. A layout without responses has none."""


def _read_counts(table: Table, data: Data, is_given: pl.Series, notes: list[str]) -> pl.Series:
    reader = NumberReader.open(table, [str(data.count)], "data.count", data, notes)
    counts = np.where(is_given.to_numpy(), np.tile(reader.read(), len(data.responses or [0])), 1)
    if (index := find_first(~((counts >= 0) & (counts <= MAX_COUNT) & (counts % 1 == 0)))) is not None:
        found = "no count" if np.isnan(counts[index]) else f"the count {counts[index]:g}"
        raise reader.build_error(index % len(table), f"found {found}. Give a whole number from 0 to {MAX_COUNT:,}.")
    return pl.Series(counts.astype(np.int64))


def _add_times(frame: pl.DataFrame, roster: Roster, data: Data, notes: list[str]) -> pl.DataFrame:
    """Return the rows of `frame` that have a time or trial number, with that as `time`."""
    table, key = roster.table, "time" if data.time else "trial"
    text = str(data.time or data.trial)
    times = pl.Series(read_times(table, text, f"data.{key}", data, notes), nan_to_null=True)
    if (index := find_first(times.is_null() & frame["is_given"])) is not None:
        raise table.build_error(index, f"in '{text}', the response has no {key}. Fill it in, or delete the row.")
    if (index := find_first(times.abs() > MAX_MAGNITUDE)) is not None:
        raise table.build_error(index, f"in '{text}', the {key} {times[index]:g} is too large. Correct it.")
    frame = frame.with_columns(time=times).with_row_index().drop_nulls("time")
    # Counts of different responses to one trial are separate rows.
    keys = ["participant", "time", *(["level"] if data.within else []), *(["response"] if data.count else [])]
    keys += ["item"] if data.time and data.item else []
    # A row without a block has no response, and is no trial of any block.
    rows = frame.filter(pl.col("block") != "") if data.block else frame
    if repeated := find_repeated_key(rows.select(*keys, *(["block"] if data.block else []))):
        first, second = (rows["index"][index] for index in repeated)
        advice = "data.item" if data.time else "data.block or data.within"
        raise table.build_error(
            second,
            f"the participant {roster.get_id(second)!r} has {key} {times[second]:g} in {table.describe_row(first)} "
            f"too. Delete or filter out one of the rows, or name the column that tells them apart in {advice}.",
        )
    return frame.drop("index")
