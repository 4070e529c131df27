"""Sizes beyond which data are refused. docs/limits.md states them."""

from dataclasses import dataclass

from stratmix.errors import StratmixError


@dataclass(frozen=True)
class Limit:
    """The largest accepted count of something."""

    maximum: int
    unit: str

    def enforce(self, source: str, count: int, advice: str) -> None:
        """Raise a StratmixError that names `source` and ends with `advice` if `count` exceeds the limit."""
        if count > self.maximum:
            raise StratmixError(f"{source} has {count:,} {self.unit}, and the limit is {self.maximum:,}. {advice}")


PARTICIPANTS = Limit(50_000, "participants")
TIMES = Limit(200, "time points")
CONDITIONS = Limit(50, "conditions")
UNIT_PARAMETERS = Limit(100_000, "participant-level parameters, over all participants, levels and classes")
ROWS = Limit(5_000_000, "rows")
COLUMNS = Limit(20_000, "columns")
FILES = Limit(10_000, "files")
MEGABYTES = Limit(250, "MB")
# Workbooks and JSON are parsed into Python objects, which take about ten times the size of their text.
PARSED_MEGABYTES = Limit(100, "MB of XML or JSON")
WORKBOOK_CELLS = Limit(5_000_000, "cells")


def count_megabytes(byte_count: int) -> int:
    """Return `byte_count` in MB, rounded up."""
    return -(-byte_count // 10**6)
