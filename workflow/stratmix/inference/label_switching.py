"""Detect classes that exchange their units between draws, which blends everything that is reported about them."""

from dataclasses import dataclass

import numpy as np

from stratmix.formatting import format_list
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.result import select_evenly

DRAW_COUNT = 200
MIN_PROBABILITY = 0.05
"""Rarer switching stays outside the 95% intervals."""
MAX_PROBABILITY, MAX_SHARE_SHIFT = 0.25, 0.05
"""Beyond either limit, the classification or the shares no longer describe any one labelling."""


@dataclass(frozen=True)
class LabelSwitching:
    classes: list[str]
    probability: float
    """The fraction of the draws with other labels than the largest mode's."""
    share_shift: float
    """The most that those draws move a class's proportion of the units."""

    @property
    def is_severe(self) -> bool:
        return self.probability > MAX_PROBABILITY or self.share_shift > MAX_SHARE_SHIFT

    def describe(self) -> str:
        names = format_list(f"'{name}'" for name in self.classes)
        return (
            f"the classes {names} swap their participants in {self.probability:.0%} of the draws (label switching), "
            "because their priors overlap"
        )


def detect_label_switching(density: PosteriorDensity, mode: np.ndarray, draws: np.ndarray) -> LabelSwitching | None:
    """Return how often the classes at the (count, dimension) `draws` are a permutation of those at `mode`."""
    classes, points = density.model.classes, np.vstack([mode, draws[select_evenly(len(draws), DRAW_COUNT)]])
    probability = density.compute_unit_outputs(points).class_probability[..., : len(classes)]
    unit_count = np.bincount(density.unit_row)
    overlap = (probability[0].T * unit_count) @ probability[1:]
    destination = overlap.argmax(axis=2)
    has_moved = (destination != np.arange(len(classes))) & (overlap.max(axis=2) > 1)
    if density.model.parametric_family:  # Another formula is another strategy, whoever follows it.
        formulas = np.array([repr(each.list_formulas()) for each in density.model.spec.classes.values()])
        has_moved &= formulas == formulas[destination]
    is_displaced = has_moved & np.take_along_axis(has_moved, destination, axis=1)
    is_switched = is_displaced.sum(axis=1) > 1
    if is_switched.mean() <= MIN_PROBABILITY:
        return None
    proportion = unit_count @ probability / unit_count.sum()
    shift = np.abs(is_switched @ (proportion[1:] - proportion[0])).max() / len(is_switched)
    names = [name for name, own in zip(classes, is_displaced[is_switched].any(axis=0), strict=True) if own]
    return LabelSwitching(names, float(is_switched.mean()), float(shift))
