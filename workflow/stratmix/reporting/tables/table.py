"""A table for programs (CSV) and for readers (Markdown, LaTeX and the report)."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from stratmix.atomic import write_atomically
from stratmix.data.export import format_csv
from stratmix.formatting import SIMULATED_LABEL
from stratmix.reporting.outputs import list_table_files
from stratmix.reporting.tables.formats import NUMBER, Lines, format_latex, format_markdown

ALIGNMENT_SAMPLE_SIZE = 200
"""The number of rows from which a column is judged to be numeric."""


@dataclass(frozen=True)
class Table:
    title: str
    shown: list[dict[str, str]]
    """The rows for readers: heading -> formatted cell."""
    note: str
    frame: pl.DataFrame
    """The rows for programs, unrounded."""

    def mark_simulated(self, is_simulated: bool = True) -> Self:
        """Return the table with a note in its title and a `data` column, if `is_simulated`."""
        if not is_simulated:
            return self
        frame = self.frame.with_columns(data=pl.lit("simulated"))
        return replace(self, title=f"{self.title} ({SIMULATED_LABEL.lower()})", frame=frame)

    def write(self, directory: Path, name: str) -> None:
        """Write the files of the table `name` under `directory`."""
        for relative_path, text in self.format_files(name).items():
            write_atomically(directory / relative_path, text)

    def format_files(self, name: str) -> dict[str, str]:
        """Return relative path -> content, for each file of the table `name`."""
        formatters = (self.csv, self.markdown, self.latex)
        return {path: formatter() for path, formatter in zip(list_table_files(name), formatters, strict=False)}

    def csv(self) -> str:
        """Return `frame` as CSV, with six decimals, or six significant digits of a number below 0.1."""
        floats = (pl.col(name) for name, dtype in self.frame.schema.items() if dtype.is_float())
        return format_csv(self.frame.with_columns(*map(_round_float, floats)))

    def markdown(self) -> str:
        return format_markdown(self.title, self._lines, self.is_numeric, self.note)

    def latex(self) -> str:
        return format_latex(self.title, self._lines, self.is_numeric, self.note)

    @property
    def is_numeric(self) -> list[bool]:
        """Whether each shown column holds only numbers."""
        if not self.shown:
            return [False]
        columns = ([row[key] for row in self.shown[:ALIGNMENT_SAMPLE_SIZE] if row[key]] for key in self.shown[0])
        return [bool(cells) and all(map(NUMBER.fullmatch, cells)) for cells in columns]

    @property
    def _lines(self) -> Lines:
        return [list(self.shown[0]), *(list(row.values()) for row in self.shown)] if self.shown else [["None"]]


def _round_float(column: pl.Expr) -> pl.Expr:
    # Powers of ten above 1e22 are inexact, and leave noise in the last digits. A Float32 has about seven digits.
    rounded = column.round_sig_figs(6)
    shortest = rounded.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    small = pl.when(column.abs() > 1e-37).then(shortest).otherwise(rounded.fill_nan(column))
    return pl.when(column.abs() >= 0.1).then(column.round(6)).otherwise(small)
