"""Leave out the components that a unit almost certainly does not belong to, and check what that omits."""

from dataclasses import replace

import numpy as np

from stratmix.inference.components import ComponentWeights, compute_component_weights
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.result import select_evenly

MAX_PRUNED_MASS = 0.02
"""The limit on the expected number of units, in the whole study, that belong to a pruned component."""
INTENDED_PRUNED_MASS = 3e-3
"""What pruning aims at. The margin allows for other shares and other points."""
DOMINANT_PRUNED_MASS = 0.1
"""What a density may omit if it only shapes a proposal."""
COMPONENT_BUDGET = 100_000
MIN_SELECTION_POINTS = 6
"""Points times components, and the fewest points, for choosing the components. `check_pruning` verifies the choice."""
CHECK_DRAW_COUNT = 100
MIN_PRUNED_COUNT, MIN_PRUNED_FRACTION = 300, 0.25
"""Pruning less than this saves too little to be worth the risk of another attempt."""


def compute_selection_weights(density: PosteriorDensity, points: np.ndarray) -> ComponentWeights:
    """Evaluate every component at evenly spaced (count, dimension) `points`: the fewer, the larger the model."""
    return compute_component_weights(density, points[select_evenly(len(points), _count_selection_points(density))])


def restore_plausible_components(density: PosteriorDensity, weights: ComponentWeights) -> PosteriorDensity:
    """Return the density with the plausible components added. They cover equal shares too, as under a null."""
    plausible = np.maximum(weights.equal_share_probability, weights.joint_probability)
    selected = np.union1d(density.selected, _list_heaviest_components(density, plausible, INTENDED_PRUNED_MASS))
    dominant = _list_heaviest_components(density, weights.joint_probability, DOMINANT_PRUNED_MASS)
    return replace(density, selected=selected, dominant=dominant)


def prune_components(density: PosteriorDensity, points: np.ndarray) -> PosteriorDensity:
    """Return the density with only the components that are plausible at `points`, if that saves enough."""
    if len(density.selected) <= MIN_PRUNED_COUNT:
        return density
    weights = compute_selection_weights(density, points)
    pruned = restore_plausible_components(density.select_components(np.empty(0, int)), weights)
    saved_count = len(density.selected) - len(pruned.selected)
    is_worthwhile = saved_count >= max(MIN_PRUNED_COUNT, MIN_PRUNED_FRACTION * len(density.selected))
    return pruned if is_worthwhile else pruned.select_components()


def check_pruning(density: PosteriorDensity, draws: np.ndarray) -> tuple[float, PosteriorDensity]:
    """Return the expected number of units in pruned components and, if that is too large, a fuller density.

    Pruning lowers the log density by -sum(log(1 - p)), where p is each unit's probability of a pruned component. That
    bounds sum(p) from above, and needs no output for each component.
    """
    complete, points = density.select_components(), draws[select_evenly(len(draws), CHECK_DRAW_COUNT)]
    if len(density.selected) == len(complete.selected):
        return 0.0, density
    loss = complete.compute_log_density(points) - density.compute_log_density(points)
    if loss.mean() <= MAX_PRUNED_MASS:
        return float(loss.mean()), density
    worst = points[np.argsort(-loss)[: 3 * _count_selection_points(density)]]
    return float(loss.mean()), restore_plausible_components(density, compute_component_weights(density, worst))


def _count_selection_points(density: PosteriorDensity) -> int:
    return max(COMPONENT_BUDGET // len(density.model.family.components.unit), MIN_SELECTION_POINTS)


def _list_heaviest_components(density: PosteriorDensity, probability: np.ndarray, pruned_mass: float) -> np.ndarray:
    """Return the fewest components that omit at most `pruned_mass`, from their (points, components) probabilities."""
    mass = probability.mean(axis=0) * np.bincount(density.unit_row)[density.model.family.components.unit]
    order = mass.argsort()
    return np.sort(order[mass[order].cumsum() > pruned_mass])
