"""Heavily tied responses."""

import numpy as np

MIN_HEAP_COUNT = 5
MIN_HEAP_SHARE = 0.05
MIN_HEAP_RATIO = 4
"""A heap has at least this many times the mean count of the two steps on either side."""
MAX_HEAPS = 8
HEAP_PRIOR_MEAN = 3
"""The prior mean of a heaped value's log preference: 20 times as frequent as the normal density implies."""


def find_heaps(responses: np.ndarray, step: float) -> np.ndarray:
    """Return the most heavily tied `responses`, in increasing order."""
    values, counts = np.unique(responses, return_counts=True)
    if len(values) < 2:
        return np.empty(0)
    candidates = np.argsort(-counts, kind="stable")[:MAX_HEAPS]
    nearby = (np.abs(values - values[candidates, None]) < 2.5 * step) @ counts - counts[candidates]
    minimum = np.maximum(max(MIN_HEAP_COUNT, MIN_HEAP_SHARE * len(responses)), MIN_HEAP_RATIO * nearby / 4)
    return np.sort(values[candidates[counts[candidates] > minimum]])
