"""Reduce many values to as many as a figure can show."""

from dataclasses import dataclass

import numpy as np

from stratmix.inference.result import select_evenly
from stratmix.model.families.views import UnitValues


@dataclass(frozen=True)
class Bins:
    edges: np.ndarray
    """Between multiples of the values' step."""
    shown_edges: np.ndarray
    """The same, clipped to the scale's bounds."""

    def count(self, values: np.ndarray) -> np.ndarray:
        return np.histogram(values[np.isfinite(values)], self.edges)[0]


def average_rows(values: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of at most `max_count` blocks of the rows of `values`, and each block's mean, ignoring NaN."""
    edges = select_evenly(len(values) + 1, max_count + 1)
    counts = np.add.reduceat(np.isfinite(values), edges[:-1], dtype=int)
    return edges, np.add.reduceat(np.nan_to_num(values), edges[:-1]) / np.where(counts, counts, np.nan)


def choose_bins(summary: UnitValues, tail_probability: float = 0) -> Bins:
    """Return bins over the bounds or, without any, over the values less `tail_probability` at each end."""
    finite = summary.values[np.isfinite(summary.values)]
    low, high = summary.bounds or np.quantile(finite if finite.size else 0, [tail_probability, 1 - tail_probability])
    step = max(summary.step, (high - low) * 1e-9) or 1
    first, last = round(low / step), round(high / step)
    steps_per_bin = max(1, -(-(last - first) // summary.bin_count))
    # A remainder of at most half a bin, such as the upper bound itself, joins the last full bin.
    starts = np.arange(first, max(last + 1 - steps_per_bin // 2, first + 1), steps_per_bin)
    edges = (np.append(starts, last + 1) - 0.5) * step
    return Bins(edges, edges.clip(*summary.bounds) if summary.bounds else edges)
