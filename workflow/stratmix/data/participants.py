"""Which rows belong to which participant, the participants' own values, and who is excluded."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stratmix.config.data import Data, DataLayout
from stratmix.data import limits
from stratmix.data.conditions import read_conditions, read_levels
from stratmix.data.dataset import VARIABLE_PREFIX
from stratmix.data.filters import find_filter_reasons, refuse_summary_row
from stratmix.data.labels import canonicalize_labels, find_missing_labels, normalize_label
from stratmix.data.layouts import get_row_layout
from stratmix.data.numbers import NumberReader, find_missing_codes, is_numeric
from stratmix.data.table import Table, find_first


@dataclass
class Roster:
    """Everyone in a table, and the rows that are still to be analysed."""

    source_table: Table
    participants: pl.DataFrame
    """One row for each participant, in order of appearance: `id`, `first_row` (an index into `source_table`),
    `reason` (why they are excluded, or null), and their condition, study and variables once those are read."""
    rows: pl.DataFrame
    """`row` (an index into `source_table`), `participant` (an index into `participants`) and `level` (text)."""

    @property
    def table(self) -> Table:
        """The view of `rows`."""
        return self.source_table.select_rows(self.rows["row"].to_numpy())

    def get_id(self, index: int) -> str:
        """Return the participant id of the row at `index` of `rows`."""
        return self.participants["id"][self.rows["participant"][index]]

    def exclude(self, condition: pl.Expr | pl.Series, reason: str | pl.Series) -> None:
        """Give `reason` to the participants who meet `condition` and have none yet, and drop their rows."""
        new_reason = pl.when(condition).then(pl.lit(reason))
        self.participants = self.participants.with_columns(pl.col("reason").fill_null(new_reason))
        self.rows = self.rows.filter(self.participants["reason"].is_null().gather(self.rows["participant"]))

    def find_absent(self, participant: pl.Series) -> pl.Series:
        """Return whether each participant's index is absent from `participant`."""
        return pl.Series(np.bincount(participant.to_numpy(), minlength=len(self.participants)) == 0)

    def collapse(self, values: pl.Series, description: str, advice: str) -> pl.Series:
        """Return each participant's one value, from `values` at `rows`. Some of their rows may be null."""
        frame = self.rows.select("participant", value=values).with_row_index().drop_nulls("value")
        first = frame.unique("participant", keep="first")
        result = values.clear(len(self.participants)).scatter(first["participant"], first["value"])
        if (index := find_first(values != result.gather(self.rows["participant"]))) is not None:
            other = first.filter(participant=self.rows["participant"][index]).row(0, named=True)
            raise self.table.build_error(
                index,
                f"the participant {self.get_id(index)!r} {description}, {values[index]!r} here and "
                f"{other['value']!r} in {self.table.describe_row(other['index'])}. {advice}",
            )
        return result


def build_roster(table: Table, data: Data, layout: DataLayout, notes: list[str]) -> Roster:
    """Return the participants of `table`, with those excluded who can be before the responses are read."""
    if data.participant:
        ids = table.read_labels(data.participant, "data.participant")
    else:
        ids = pl.int_range(1, len(table) + 1, eager=True).cast(pl.String)
    reasons = find_filter_reasons(table, data)
    refuse_summary_row(table, ids, reasons)
    if reasons.count():
        notes.append(f"Rows left out by filters: {reasons.count()}.")
    levels = read_levels(table, data)
    if data.levels:
        is_unlisted = reasons.is_null() & ~levels.is_in([*data.levels, ""])
        reasons = reasons.scatter(is_unlisted.arg_true(), "level not in data.levels")

    # Each row without an id is a participant of its own.
    first_row = pl.when(pl.col("id") == "").then("row").otherwise(pl.col("row").min().over("id"))
    rows = pl.DataFrame({"id": ids, "level": levels}).with_row_index("row").with_columns(first_row=first_row)
    is_first = (rows["row"] == rows["first_row"]).alias("is_first")
    participants = rows.filter(is_first).select("id", "first_row", reason=pl.lit(None, pl.String))
    participant = (is_first.cum_sum() - 1).gather(rows["first_row"])
    roster = Roster(table, participants, rows.select("row", "level", participant=participant).filter(reasons.is_null()))
    roster.exclude(roster.find_absent(roster.rows["participant"]), reasons.filter(is_first))
    named = roster.participants.filter(pl.col("id") != "")
    advice = "Check data.participant, or analyse a part with data.select."
    limits.PARTICIPANTS.enforce(table.source, named["reason"].null_count(), advice)
    if named["id"].str.to_lowercase().n_unique() < len(named):
        notes.append("Some ids differ only in case. They count as different participants.")

    if not get_row_layout(layout).allows_repeated_ids(data):
        _refuse_repeated_ids(roster, data, layout)
    _assign_conditions(roster, data, notes)
    for column in dict.fromkeys(layout.formula_columns + layout.outcome_columns):
        values = _read_variable(roster, column, data, column in layout.outcome_columns, notes)
        roster.participants = roster.participants.with_columns(values.alias(VARIABLE_PREFIX + column))
    for column in layout.formula_columns:
        roster.exclude(pl.col(VARIABLE_PREFIX + column).is_null() & (pl.col("id") != ""), f"no value of {column}")
    return roster


def find_repeated_key(keys: pl.DataFrame) -> tuple[int, int] | None:
    """Return the indices of the first two rows of `keys` that are equal, or None."""
    index = find_first(~keys.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    if index is None:
        return None
    is_equal = pl.all_horizontal(pl.col(name) == value for name, value in keys.row(index, named=True).items())
    return find_first(keys.select(is_equal).to_series()) or 0, index


def _refuse_repeated_ids(roster: Roster, data: Data, layout: DataLayout) -> None:
    keys = roster.rows.select("participant", "level")
    if data.item:
        keys = keys.with_columns(item=roster.table.read_labels(data.item, "data.item"))
    if repeated := find_repeated_key(keys):
        advice = layout.repeated_id_advice or get_row_layout(layout).repeated_id_advice
        raise roster.table.build_error(
            repeated[1],
            f"the participant {roster.get_id(repeated[1])!r} is also in {roster.table.describe_row(repeated[0])}. "
            f"Delete or filter out one of the rows, or name the column that tells them apart in data.within. {advice}",
        )


def _assign_conditions(roster: Roster, data: Data, notes: list[str]) -> None:
    recorded, conditions = read_conditions(roster.source_table, data, notes)
    rows = roster.rows["row"]
    advice = "Give each person their own id, choose with data.select, or name the column in data.within."
    columns = {"condition": roster.collapse(conditions.gather(rows).replace("", None), "is in two conditions", advice)}
    if data.rename:
        first = roster.rows.select("participant", label=recorded.gather(rows)).filter(pl.col("label") != "")
        first = first.unique("participant", keep="first")
        columns["recorded_as"] = recorded.clear(len(roster.participants)).scatter(first["participant"], first["label"])
    if data.study:
        studies = canonicalize_labels(roster.table.read_labels(data.study, "data.study")).replace("", None)
        columns["study"] = roster.collapse(studies, "is in two studies", "Give each person their own id.")
    roster.participants = roster.participants.with_columns(**columns)
    # A row that has no id either may be stray text, so it stays to have its responses checked.
    roster.exclude(pl.col("condition").is_null() & (pl.col("id") != ""), "no condition")
    if data.conditions:
        roster.exclude(~pl.col("condition").is_in(data.conditions), "condition not in data.conditions")


def _read_variable(roster: Roster, column: str, data: Data, is_outcome: bool, notes: list[str]) -> pl.Series:
    """Return a formula or outcome column for each participant: text for a factor, and otherwise numbers."""
    table, key = roster.table, "outcomes" if is_outcome else "membership.formula"
    condition_columns = list(map(normalize_label, data.condition_columns))
    if not is_outcome and condition_columns == [normalize_label(column)]:
        return roster.participants["condition"]
    reader = NumberReader.open(table, [column], key, data, notes)
    is_declared = normalize_label(column) in [*condition_columns, *map(normalize_label, data.factors)]
    if not is_outcome and (is_declared or not is_numeric(reader.cells, data.missing)):
        labels = canonicalize_labels(table.read_labels(column, key))
        is_condition = normalize_label(column) in condition_columns
        values = labels.set(labels == "" if is_condition else find_missing_labels(labels, data.missing), None)
    else:
        numbers = reader.read(data.missing)
        # -1 is a usual value of an effect-coded covariate.
        if (
            data.needs_plausibility_checks
            and (index := find_first(find_missing_codes(numbers) & (numbers != -1))) is not None
        ):
            problem = f"{numbers[index]:g} looks like a code for a missing value. Declare it in data.missing"
            raise reader.build_error(index, f"{problem}, or set data.check_plausibility to false.")
        values = pl.Series(numbers, nan_to_null=True)
    advice = f"A column in `{key}` needs one value for each participant."
    return roster.collapse(values, f"has two values of '{column}'", advice)
