"""Values of each row that the config gives as a column or an expression: predictors and times."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stratmix.config.data import Data, DataLayout
from stratmix.data.dataset import PREDICTOR_PREFIX, VARIABLE_PREFIX
from stratmix.data.expressions import UndefinedValueError, Value, evaluate_expression, parse_expression
from stratmix.data.labels import find_missing_labels, list_distinct, match_labels, replace_labels
from stratmix.data.numbers import NumberReader, is_numeric
from stratmix.data.table import Table, find_first
from stratmix.errors import StratmixError, format_suggestion

_KEY = "named in `classes`"


def read_times(table: Table, text: str, key: str, data: Data, notes: list[str]) -> np.ndarray:
    """Return the time or trial number of each row, or NaN, from the column or expression `text`."""
    if table.has_column(text):
        return NumberReader.open(table, [text], key, data, notes).read_times()
    if all(character.isalnum() or character in "_. " for character in text):
        return NumberReader.open(table, [text], key, data, notes).read_times()  # A JSON field, or a misspelling.

    def read_column(name: str) -> pl.Series:
        return pl.Series(NumberReader.open(table, [name], key, data, notes).read_times(), nan_to_null=True)

    times = _convert_to_numbers(_evaluate_rows(table, text, read_column, propagates_missing=True), len(table))
    # Rounding keeps 70.1 - 68.1 and 72.3 - 70.3 the same time.
    return times.round(10) + 0.0


def read_predictors(
    table: Table, data: Data, layout: DataLayout, options: list[str], notes: list[str]
) -> dict[str, pl.Series]:
    """Return the `predictor:`, `label:` and `variable:` columns of `Dataset.observations`.

    Args:
        table: The row of each observation.
        data: The `data` section.
        layout: Names the predictors.
        options: The label responses. A label predictor that matches one takes its spelling.
        notes: Appended to.
    """
    reader = _PredictorReader(table, data, notes)
    _validate_formula_names(table, layout)
    for name in layout.variables:
        reader.read_variable(name)
    columns = {PREDICTOR_PREFIX + text: reader.read_numbers(text) for text in layout.numeric_predictors}
    # Expressions come first, so that a column that is also used as a label is stored as its numbers.
    by_priority = sorted(layout.label_predictors, key=table.has_column)
    labels = {text: reader.read_labels(text, options) for text in by_priority}
    columns |= {f"label:{text}": labels[text] for text in layout.label_predictors}
    return columns | {VARIABLE_PREFIX + name: values for name, values in reader.variables.items()}


def _validate_formula_names(table: Table, layout: DataLayout) -> None:
    if found := [name for name in layout.symbols if table.has_column(name)]:
        raise StratmixError(
            f"'{found[0]}' is both a column of {table.source} and a parameter or state, so a formula that uses it "
            "would be ambiguous. Give the parameter or state another name."
        )
    for name in layout.variables:
        # COLUMN.FIELD is a field of a JSON column.
        if table.has_column(name) or table.has_column(name.rpartition(".")[0] or name):
            continue
        if name in layout.symbols:
            advice = "Another class declares it. Declare it in this one too."
        else:
            advice = format_suggestion(name, [*layout.symbols, *filter(None, table.header)])
        raise StratmixError(
            f"A formula uses '{name}', which is neither a column of {table.source} nor a parameter or state of its "
            f"class. {advice}"
        )


@dataclass
class _PredictorReader:
    table: Table
    data: Data
    notes: list[str]
    variables: dict[str, pl.Series] = field(default_factory=dict)
    """The columns that have been read, by the name that the config uses."""

    def read_numbers(self, text: str) -> pl.Series:
        if self.table.has_column(text):
            values = self.read_variable(text, must_be_numeric=True)
        else:
            value = _evaluate_rows(self.table, text, self.read_variable)
            values = pl.Series(_convert_to_numbers(value, len(self.table)), nan_to_null=True)
        self._require_values(values.is_null(), text)
        return values

    def read_labels(self, text: str, options: list[str]) -> pl.Series:
        if self.table.has_column(text):
            labels = self.table.read_labels(text, _KEY)
            self.variables.setdefault(text, labels)
        else:
            value = _evaluate_rows(self.table, text, self.read_variable)
            if value.type == "boolean" and "1" in options:
                value = replace(value, type="number")
            labels = value.to_labels(len(self.table))
        self._require_values(labels == "", text)
        return replace_labels(labels, match_labels(list_distinct(labels), options))

    def read_variable(self, name: str, must_be_numeric: bool = False) -> pl.Series:
        if name not in self.variables or (must_be_numeric and self.variables[name].dtype == pl.String):
            reader = NumberReader.open(self.table, [name], _KEY, self.data, self.notes)
            if must_be_numeric or is_numeric(reader.cells):
                self.variables[name] = pl.Series(reader.read(), nan_to_null=True)
            else:
                labels = self.table.read_labels(name, _KEY)
                self.variables[name] = labels.set(find_missing_labels(labels), None)
        return self.variables[name]

    def _require_values(self, is_missing: pl.Series, text: str) -> None:
        if (index := find_first(is_missing)) is not None:
            problem = f"{text!r:.120} is missing, and a class needs its value. Fill it in, or filter out the row."
            raise self.table.build_error(index, problem)


def _evaluate_rows(
    table: Table, text: str, read_column: Callable[[str], pl.Series], propagates_missing: bool = False
) -> Value:
    """Return the value of the expression `text`, or raise the error of the first row in which it is undefined."""
    expression = parse_expression(text)
    columns = {name: read_column(name) for name in expression.names}
    inputs = {name: Value.from_series(column) for name, column in columns.items()}
    try:
        return evaluate_expression(expression, inputs, propagates_missing)
    except UndefinedValueError as error:
        row = error.index[0] if error.index else 0  # Without an index, it is undefined in every row.
        cells = [f"{name} = {column[row]!r:.40}" for name, column in columns.items() if column[row] is not None]
        context = f" The row has {', '.join(cells)}." if cells else ""
        raise table.build_error(row, f"{error}{context}") from None


def _convert_to_numbers(value: Value, row_count: int) -> np.ndarray:
    if value.type == "text":
        raise StratmixError(f"{value.source!r:.120} gives text, but numbers are needed. Check its columns and quotes.")
    return value.to_numbers(row_count)
