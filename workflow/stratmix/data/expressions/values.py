"""The arrays that an expression takes and gives."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import polars as pl

from stratmix.data.expressions.arithmetic import Numbers
from stratmix.data.labels import encode_labels, format_numbers, list_distinct

DEFINED, MISSING, FIRST_FAULT = np.int16(0), np.int16(1), np.int16(2)
"""The status of an element. From `FIRST_FAULT` on it identifies why the element is undefined, so the largest status of
an operation's operands is that of its result."""


@dataclass(frozen=True)
class Value:
    """An array of one type. Its fields broadcast against each other, and against those of other values."""

    type: Literal["number", "boolean", "text", "null"]
    numbers: Numbers
    """0 or 1 for a Boolean, and an index into `labels` for text. Arbitrary unless the status is `DEFINED`."""
    status: np.ndarray | np.int16 = DEFINED
    labels: list[str] = field(default_factory=list)
    source: str = ""
    """The part of the expression that gave the value."""

    @classmethod
    def from_numbers(cls, values: np.ndarray) -> Self:
        """Return the value of an array of any shape, in which NaN is missing."""
        is_missing = np.isnan(values)
        return cls("number", Numbers.from_decimals(values), is_missing * MISSING if is_missing.any() else DEFINED)

    @classmethod
    def from_series(cls, series: pl.Series) -> Self:
        """Return the value of a Float64 or String series, in which null is missing."""
        if series.dtype != pl.String:
            return cls.from_numbers(series.to_numpy())
        labels = list_distinct(series.drop_nulls()) or [""]
        codes = encode_labels(series, labels).fill_null(0).to_numpy()
        return cls("text", Numbers(codes), series.is_null().to_numpy() * MISSING, labels)

    @property
    def codes(self) -> np.ndarray:
        """Each element's index into `labels`."""
        return np.asarray(self.numbers.value, int)

    def to_numbers(self, row_count: int) -> np.ndarray:
        """Return (row_count,) numbers, with NaN for missing ones. The type must not be text."""
        return np.broadcast_to(np.where(self.status, np.nan, self.numbers.snap_to_decimals()), row_count).copy()

    def to_text(self) -> Value:
        """Return the value as text. Numbers that are equal but for rounding error get one label."""
        if self.type == "text":
            return self
        value, error, status = np.broadcast_arrays(self.numbers.value, self.numbers.error, self.status)
        merged = Numbers(np.where(status, 0.0, value).ravel(), np.where(status, 0.0, error).ravel()).merge_ties()
        distinct, codes = np.unique(merged, return_inverse=True)
        series = pl.Series(distinct)
        labels = series.cast(pl.Boolean).cast(pl.String) if self.type == "boolean" else format_numbers(series)
        return Value("text", Numbers(codes.reshape(value.shape)), self.status, labels.to_list(), self.source)

    def to_labels(self, row_count: int) -> pl.Series:
        """Return (row_count,) labels, with "" for missing ones."""
        text = self.to_text()
        codes = np.where(text.status, len(text.labels), text.codes)
        return pl.Series([*text.labels, ""]).gather(np.broadcast_to(codes, row_count).copy())
