"""Features of one-shot responses that need no fit: heaped values, stray proportions and other units."""

import numpy as np
from scipy.special import ndtr

from stratmix.data.dataset import Dataset
from stratmix.formatting import format_count
from stratmix.model.families.unit_checks import check_unit_groups

MIN_HEAP_COUNT = 5
MIN_HEAP_SHARE = 0.05
MIN_HEAP_RATIO = 4
"""A heap has at least this many times the mean count of the two steps on either side."""
MAX_HEAPS = 8
HEAP_PRIOR_MEAN = 3
"""The prior mean of a heaped value's log preference: 20 times as frequent as the normal density implies."""
MIN_PRIOR_PROBABILITY = 1 / 2000


def find_heaps(responses: np.ndarray, step: float) -> np.ndarray:
    """Return the most heavily tied `responses`, in increasing order."""
    values, counts = np.unique(responses, return_counts=True)
    if len(values) < 2:
        return np.empty(0)
    candidates = np.argsort(-counts, kind="stable")[:MAX_HEAPS]
    nearby = (np.abs(values - values[candidates, None]) < 2.5 * step) @ counts - counts[candidates]
    minimum = np.maximum(max(MIN_HEAP_COUNT, MIN_HEAP_SHARE * len(responses)), MIN_HEAP_RATIO * nearby / 4)
    return np.sort(values[candidates[counts[candidates] > minimum]])


def describe_proportions(responses: np.ndarray, bounds: tuple[float, float]) -> list[str]:
    """Return a warning about any responses strictly between 0 and 1, if the scale is of percentages."""
    proportions = responses[(responses > 0) & (responses < 1)]
    if bounds != (0, 100) or not len(proportions):
        return []
    examples = ", ".join(f"{value:g}" for value in proportions[:10])
    return [
        f"{format_count(len(proportions), 'response')} between 0 and 1 may be proportions, on a scale to "
        f"{bounds[1]:g}: {examples}. They are analysed as they stand."
    ]


def check_estimate_units(
    dataset: Dataset, bounds: tuple[float, float], prior_ranges: np.ndarray, spikes: list[float]
) -> None:
    """Refuse responses, or those of one condition or study, that all lie improbably low on the scale.

    Args:
        dataset: The responses.
        bounds: The ends of the scale.
        prior_ranges: (normal classes, 2, 2): each class's range of means, and its range of SDs.
        spikes: The spikes' values. Responses there are in the right units.
    """
    (low, high), grid = bounds, (np.arange(500) + 0.5) / 500

    def find_problem(location: str, is_member: np.ndarray) -> str | None:
        responses = dataset.observations["response"].to_numpy()[is_member]
        highest = responses.max()
        # A whole condition may well use a low strategy, so a part of the sample must be ten times lower.
        if highest - low > (high - low) / (100 if location else 10) or (location and highest in spikes):
            return None
        probability = 0.0
        for means, sds in prior_ranges:
            mean, sd = np.interp(grid, [0, 1], means)[:, None], np.interp(grid, [0, 1], sds)
            below, inside, total = (ndtr((end - mean) / sd) for end in (low, highest, high))
            probability = max(probability, np.mean(((inside - below) / (total - below)) ** len(responses)))
        if probability >= MIN_PRIOR_PROBABILITY:
            return None
        return (
            f"The responses{location} seem to be in other units than the classes assume: all {len(responses)} lie "
            f"between {responses.min():g} and {highest:g}, on a scale from {low:g} to {high:g}."
        )

    check_unit_groups(dataset, find_problem)
