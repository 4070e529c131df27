"""Measure the error of the nodes' integrals, and adapt and add nodes until it is small.

The error is the SD, over the posterior, of the error in the log density. A constant error would change no result.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from stratmix.inference.components import compute_component_weights
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.importance import WeightedSample
from stratmix.inference.laplace import Mode, refine_modes, select_major_modes
from stratmix.inference.node_proposal import MAX_BLOCK_COUNT
from stratmix.inference.nodes import SAMPLING_SMOOTHING, SEARCH_SMOOTHING
from stratmix.inference.result import select_evenly

MAX_ERROR, MAX_SHIFT = 1, 0.2
"""The limits on the error, and on how far it moves any posterior mean, in posterior SDs."""
INTENDED_ERROR, SUFFICIENT_ERROR = 0.07, 0.75
"""What the nodes aim at while they are cheap, and then. An error that needs many nodes is rough, and moves little."""
CHEAP_BLOCK_COUNT, CHEAP_BLOCKS_PER_COMPONENT = 800, 2
MAX_COST_FACTOR = 4
"""No nodes are added beyond this multiple of the cheap number."""
MIN_GROWTH, MAX_GROWTH = 1.5, 3
"""The factors by which a round of new nodes must cut the variance to be worth their cost, and can be trusted to."""
MAX_REFINEMENTS = 6
ALLOCATION_BUDGET, MIN_ALLOCATION_DRAWS = 40_000, 100
"""Draws times components, and the fewest draws. A small study has rare states of its classes, which need nodes too."""
MAX_CHANGE = 3
"""A larger change in a log likelihood at a rare draw would claim every new node."""
ADAPTATION_DRAW_COUNT, CHECK_DRAW_COUNT = 400, 1000
EXPLORATORY_SPREAD_FACTOR = 5
MODE_POWER = 0.5
"""Minor modes get more than their share of the draws, because Laplace approximations understate wide ones."""


@dataclass(frozen=True)
class IntegrationError:
    error: float
    shift: float
    """See `MAX_SHIFT`."""

    @property
    def excess(self) -> float:
        """The factor by which it is above its limits."""
        return max(self.error / MAX_ERROR, self.shift / MAX_SHIFT)

    def describe(self) -> str:
        return (
            f"the integrals over the participants' parameters have an error of {self.error:.2g} in the log density, "
            f"which moves a mean by {self.shift:.2g} posterior SDs; the limits are {MAX_ERROR} and {MAX_SHIFT}"
        )


def replace_nodes(density: PosteriorDensity) -> PosteriorDensity:
    """Return the density with independent nodes from the same proposals."""
    assert density.nodes
    return replace(density, nodes=density.nodes.replicate)


def measure_error(density: PosteriorDensity, draws: np.ndarray, log_density: np.ndarray) -> IntegrationError:
    """Compare the `log_density` at the posterior's (count, dimension) `draws` with that of independent nodes."""
    other, chosen = replace_nodes(density), select_evenly(len(draws), CHECK_DRAW_COUNT)
    result = _compare_densities(other, draws[chosen], log_density[chosen])
    # Near its limits, the estimate's own noise matters.
    return result if result.excess < 0.5 else _compare_densities(other, draws, log_density)


def _compare_densities(other: PosteriorDensity, points: np.ndarray, log_density: np.ndarray) -> IntegrationError:
    sample = WeightedSample(points, other.compute_log_density(points) - log_density).truncate()
    # The SD of a normal error with the same effective sample size. Where the other nodes miss a rare draw entirely,
    # the plain SD would be large although little changes.
    difference = np.sqrt(max(-np.log(sample.efficiency), 0))
    shift = np.abs((sample.weight @ points - points.mean(axis=0)) / points.std(axis=0)).max()
    return IntegrationError(float(difference / np.sqrt(2)), float(shift / np.sqrt(2)))  # Both sets have an error.


def _estimate_component_variances(density: PosteriorDensity, draws: np.ndarray) -> np.ndarray:
    """Return each of the family's components' part of the squared error."""
    points = draws[select_evenly(len(draws), max(ALLOCATION_BUDGET // len(density.selected), MIN_ALLOCATION_DRAWS))]
    first, second = (compute_component_weights(each, points) for each in (density, replace_nodes(density)))
    # The change in a unit's log likelihood if only this component had the other nodes.
    difference = second.outputs.component_log_likelihood - first.outputs.component_log_likelihood
    probability = first.joint_probability.clip(1e-300, 1 - 1e-15)
    change = np.logaddexp(np.log1p(-probability), np.log(probability) + difference)
    return change.clip(-MAX_CHANGE, MAX_CHANGE).var(axis=0) / 2


def _count_cheap_blocks(block_counts: np.ndarray) -> int:
    return max(CHEAP_BLOCK_COUNT, CHEAP_BLOCKS_PER_COMPONENT * int(np.count_nonzero(block_counts)))


def double_nodes(density: PosteriorDensity) -> PosteriorDensity:
    """Return the density with twice the nodes, unless they cost too much."""
    assert density.nodes
    counts = density.nodes.block_counts
    if counts.sum() > MAX_COST_FACTOR * _count_cheap_blocks(counts):
        return density
    return replace(density, nodes=density.nodes.with_block_counts(np.minimum(2 * counts, MAX_BLOCK_COUNT)))


def improve_nodes(density: PosteriorDensity, draws: np.ndarray, rng: np.random.Generator) -> PosteriorDensity:
    """Return the density with nodes that are adapted to the (count, dimension) `draws`, and numerous enough there."""
    density = density.adapt_nodes(density.space.constrain(draws[select_evenly(len(draws), ADAPTATION_DRAW_COUNT)]), rng)
    for _ in range(MAX_REFINEMENTS):
        assert density.nodes
        counts, variances = density.nodes.block_counts, _estimate_component_variances(density, draws)
        cheap_count = _count_cheap_blocks(counts)
        # The variance falls about as 1 / count. The goal is what the cheap number of nodes would give.
        variance = variances.sum()
        goal = min(max(variance * counts.sum() / cheap_count, INTENDED_ERROR**2), SUFFICIENT_ERROR**2)
        if variance <= min(MIN_GROWTH * goal, SUFFICIENT_ERROR**2) or counts.sum() > MAX_COST_FACTOR * cheap_count:
            break
        # For a given total, it is least with counts in proportion to these.
        sizes = np.sqrt(variances * counts)
        needed = sizes * sizes.sum() / max(goal, variance / MAX_GROWTH)
        # An estimate from few nodes can be far too high, and so give a component a probability that no draw shows.
        least = max(needed.sum() / np.count_nonzero(counts) / MAX_GROWTH, 1)
        larger = np.clip(2 ** np.round(np.log2(np.maximum(needed, least))).astype(int), counts, MAX_BLOCK_COUNT)
        density = replace(density, nodes=density.nodes.with_block_counts(larger))
    return density


def create_search_nodes(density: PosteriorDensity, rng: np.random.Generator) -> PosteriorDensity:
    """Return the density for a search, with nodes that cover the priors and also where the units' data lie.

    Those can be far apart, as when amounts are in cents and a prior supposes dollars.
    """
    family, values = density.model.parametric_family, density.space.sample_prior(rng, (ADAPTATION_DRAW_COUNT,))
    assert family
    if "spread" in values:
        density = density.adapt_nodes(values | {"spread": EXPLORATORY_SPREAD_FACTOR * values["spread"]}, rng)
        assert density.nodes
        population, shift = family.population, np.zeros(len(family.population.prior_mean))
        for k, own in population.class_parameters.items():
            shift[own] = np.median(density.nodes.proposals[k].mean, axis=0) - population.prior_mean[own]
        values["center"] += shift * rng.random((ADAPTATION_DRAW_COUNT, 1))
    return replace(density.adapt_nodes(values, rng), smoothing=SEARCH_SMOOTHING)


def adapt_nodes_to_modes(
    density: PosteriorDensity, modes: list[Mode], rng: np.random.Generator
) -> tuple[PosteriorDensity, list[Mode]]:
    """Return the density to sample, with nodes that suit the posterior, and its modes, from those of a search."""
    for _ in range(MAX_REFINEMENTS):
        major = select_major_modes(modes)
        density = density.adapt_nodes(density.space.constrain(_sample_modes(major, rng)), rng)
        modes = refine_modes(density, np.array([mode.point for mode in major])) or modes
        # The nodes suit a mode that is as near as a typical draw.
        if min(mode.compute_squared_distance(modes[0].point) for mode in major) < density.dimension:
            break
    return improve_nodes(replace(density, smoothing=SAMPLING_SMOOTHING), _sample_modes(modes, rng), rng), modes


def _sample_modes(modes: list[Mode], rng: np.random.Generator) -> np.ndarray:
    """Return draws from the Laplace approximations."""
    counts = rng.multinomial(ADAPTATION_DRAW_COUNT, softmax([MODE_POWER * mode.log_mass for mode in modes]))
    parts = [rng.multivariate_normal(mode.point, mode.covariance, n) for mode, n in zip(modes, counts, strict=True)]
    return np.concatenate(parts)
