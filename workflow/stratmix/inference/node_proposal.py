"""Each unit's own proposal distribution for one class's parameters, its quasi-random nodes, and its adaptation."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.special import logit, softmax

from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.transforms import compute_normal_log_density

OWN_NODES, POPULATION_NODES = 64, 8
BLOCK_SIZE = OWN_NODES + POPULATION_NODES
"""A block has nodes from the unit's approximate posterior, and from the population, which bound the weights."""
MAX_BLOCK_COUNT = 256
SOBOL_BITS = 30
LOGISTIC_SCALE = 0.6
"""Nodes have logistic coordinates, whose tails are heavier than the integrand's. With this scale their SD is 1.09."""
CHUNK_BLOCK_COUNT = 200
"""The arrays of this many blocks stay in the processor's cache."""
MAX_ADAPTATION_ROUNDS = 40
TEMPERED_FRACTION, CONVERGED_FRACTION = 0.25, 0.15
"""Effective nodes as a fraction of all: what tempering leaves for estimating moments, and what ends the adaptation."""
PLAUSIBLE_Z_SCORE = 2
"""Within this many SDs of the population's mean, a likelihood that is not finite is an error. Beyond, it is 0."""
MIN_LOG_WEIGHT = -1e200


@dataclass(frozen=True)
class NodeProposal:
    """Arrays with one leading dimension of units. Parameters are on the link scale."""

    mean: np.ndarray
    root: np.ndarray
    """The Cholesky factor of the covariance."""
    population_mean: np.ndarray
    population_sd: np.ndarray
    """The unit's parameters before its responses are seen, including the uncertainty about their population."""
    block_count: np.ndarray
    """A power of 2."""

    def select_units(self, units: np.ndarray) -> Self:
        return type(self)(*(array[units] for array in vars(self).values()))


@dataclass(frozen=True)
class WeightedNodes:
    """Blocks of nodes, sorted by unit. A density's weighted sum estimates its integral with the likelihood."""

    unit: np.ndarray
    """(blocks,)"""
    points: np.ndarray
    """(blocks, BLOCK_SIZE, parameters)"""
    log_weight: np.ndarray
    """(blocks, BLOCK_SIZE)"""

    def select_units(self, units: np.ndarray) -> Self:
        """Return the nodes of the increasing `units`, renumbered from 0."""
        is_kept = np.isin(self.unit, units)
        return type(self)(np.searchsorted(units, self.unit[is_kept]), self.points[is_kept], self.log_weight[is_kept])


def count_adaptation_blocks(dimension: int) -> int:
    """Return a power of 2 that gives at least 32 nodes for each parameter."""
    return 1 << max(dimension - 1 >> 1, 0).bit_length()


@cache
def _list_sobol_points(dimension: int) -> np.ndarray:
    """Return the start of a Sobol sequence, as integers. A fixed scrambling improves its projections."""
    from scipy.stats import qmc

    points = qmc.Sobol(max(dimension, 1), bits=SOBOL_BITS, rng=0).random(OWN_NODES * MAX_BLOCK_COUNT)
    return (points[:, :dimension] * 2**SOBOL_BITS).astype(np.int32)


def _compute_logistic_log_density(standardised: np.ndarray) -> np.ndarray:
    magnitude = np.abs(standardised) / LOGISTIC_SCALE
    dimension = standardised.shape[-1]
    return -magnitude.sum(-1) - 2 * np.log((1 + np.exp(-magnitude)).prod(-1)) - dimension * np.log(LOGISTIC_SCALE)


def draw_nodes(
    family: ParametricFamily, class_index: int, units: np.ndarray, proposal: NodeProposal, rng: np.random.Generator
) -> WeightedNodes:
    """Return nodes for the family's `units`, which are those of `proposal`, with their likelihoods evaluated."""
    count, dimension = proposal.block_count, proposal.mean.shape[1]
    unit = np.repeat(np.arange(len(units)), count)
    position = np.arange(len(unit)) - (count.cumsum() - count)[unit]
    # A digital shift of its own makes each unit's error independent of the others'.
    shifts = rng.integers(2**SOBOL_BITS, size=(2, len(units), 1, dimension), dtype=np.int32)
    inverse_root = np.linalg.inv(proposal.root)
    prior_sd = family.population.prior_sd[family.population.class_parameters[class_index]]
    points, log_weight = np.empty((len(unit), BLOCK_SIZE, dimension)), np.empty((len(unit), BLOCK_SIZE))
    # Units with equally many trials share a chunk, which takes as long as its longest unit.
    order = np.argsort(np.bincount(family.dataset.observation_unit)[units][unit], kind="stable")
    for blocks in np.array_split(order, -(-len(unit) // CHUNK_BLOCK_COUNT)):
        own, sobol = proposal.select_units(unit[blocks]), _list_sobol_points(dimension)
        near, wide = (
            LOGISTIC_SCALE
            * logit(((sobol[position[blocks, None] * size + np.arange(size)] ^ shift) + 0.5) / 2**SOBOL_BITS)
            for size, shift in zip((OWN_NODES, POPULATION_NODES), shifts[:, unit[blocks]], strict=True)
        )
        mean, wide_mean, wide_sd = own.mean[:, None], own.population_mean[:, None], own.population_sd[:, None]
        points[blocks] = linked = np.concatenate([mean + near @ own.root.mT, wide_mean + wide * wide_sd], axis=1)
        z_score = (linked - wide_mean) / wide_sd
        log_near = _compute_logistic_log_density((linked - mean) @ inverse_root[unit[blocks]].mT)
        log_near += np.log(OWN_NODES) - np.log(np.linalg.diagonal(own.root)).sum(-1, keepdims=True)
        log_wide = _compute_logistic_log_density(z_score) + np.log(POPULATION_NODES) - np.log(wide_sd).sum(-1)
        with np.errstate(all="ignore"):
            log_likelihood = family.compute_log_likelihood(class_index, units[unit[blocks]], linked)
        is_plausible = (np.abs(linked - wide_mean) < PLAUSIBLE_Z_SCORE * np.minimum(wide_sd, prior_sd)).all(axis=-1)
        if len(faults := np.argwhere(np.isnan(log_likelihood) & is_plausible)):
            family.require_finite(class_index, units[unit[blocks]][faults[0, :1]], linked[*faults[0]][None, None])
        log_weight[blocks] = log_likelihood - np.logaddexp(log_near, log_wide) - np.log(own.block_count)[:, None]
    return WeightedNodes(unit, points, np.fmax(log_weight, MIN_LOG_WEIGHT))


def adapt_proposal(
    family: ParametricFamily, class_index: int, proposal: NodeProposal, rng: np.random.Generator
) -> NodeProposal:
    """Return `proposal` with each unit's posterior mean and covariance, by importance sampling with tempering."""
    mean, root, dimension = proposal.mean.copy(), proposal.root.copy(), proposal.mean.shape[1]
    working = replace(
        proposal, mean=mean, root=root, block_count=np.full(len(mean), count_adaptation_blocks(dimension))
    )
    pending = np.arange(len(mean) if dimension else 0)
    for _ in range(MAX_ADAPTATION_ROUNDS):
        if not len(pending):
            break
        own = working.select_units(pending)
        nodes = draw_nodes(family, class_index, pending, own, rng)
        points = nodes.points.reshape(len(pending), -1, dimension)
        log_weight = nodes.log_weight.reshape(len(pending), -1)
        log_weight += compute_normal_log_density(points - own.population_mean[:, None], own.population_sd[:, None]).sum(
            -1
        )
        weight = _temper_weights(log_weight)
        mean[pending] = np.vecmat(weight, points)
        deviation = points - mean[pending, None]
        # The old covariance counts as a few nodes, so that a noisy estimate cannot collapse in some direction.
        kept = (dimension * np.vecdot(weight, weight) / 2)[:, None, None]
        covariance = (deviation.mT * weight[:, None]) @ deviation
        root[pending] = np.linalg.cholesky((1 - kept) * covariance + kept * own.root @ own.root.mT)
        pending = pending[_compute_efficiency(softmax(log_weight, axis=1)) < CONVERGED_FRACTION]
    return replace(proposal, mean=mean, root=root)


def _compute_efficiency(weight: np.ndarray) -> np.ndarray:
    return weight.sum(axis=1) ** 2 / np.vecdot(weight, weight) / weight.shape[1]


def _temper_weights(log_weight: np.ndarray) -> np.ndarray:
    """Return each row's normalised weights to the highest power, up to 1, that leaves `TEMPERED_FRACTION`."""
    centred, log_power = log_weight - log_weight.max(axis=1, keepdims=True), np.zeros((len(log_weight), 1))
    for step in 2.0 ** np.arange(3, -4, -1):
        is_even = _compute_efficiency(np.exp(centred * np.exp(log_power))) >= TEMPERED_FRACTION
        log_power = np.minimum(log_power + np.where(is_even[:, None], step, -step), 0)
    return softmax(centred * np.exp(log_power), axis=1)
