"""Adaptive importance sampling of any target, and what its weights say."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from stratmix.inference.laplace import Mode, Target
from stratmix.inference.proposal import Proposal

MAX_PARETO_K = 0.7
SUFFICIENT_EFFICIENCY = 0.85
MAX_VARIANCE_FRACTION = 0.08
MAX_WEIGHT_POWER = 1.25
"""A power above 1 widens the proposal where it is too thin, which costs more than where it is too wide."""
MAX_ADAPTATION_ROUNDS = 6
MIN_BATCH_SIZE = 400
BATCH_SIZE_PER_DIMENSION = 35
EXPLORATION_POWER = 0.5
EM_STEPS = 4
MIN_REFIT_POINTS_PER_DIMENSION = 20
MAX_DIMENSION = 150
"""Beyond this, no proposal can be estimated well enough."""


@dataclass(frozen=True)
class WeightedSample:
    """Points from a proposal, with the log ratios of the target's density to the proposal's."""

    points: np.ndarray
    log_weight: np.ndarray

    @cached_property
    def weight(self) -> np.ndarray:
        return softmax(self.log_weight)

    @property
    def effective_count(self) -> float:
        return float(1 / (self.weight @ self.weight))

    @property
    def efficiency(self) -> float:
        return self.effective_count / len(self.weight)

    @property
    def log_integral(self) -> float:
        """The log of the target's integral."""
        return float(logsumexp(self.log_weight) - np.log(len(self.log_weight)))

    @property
    def log_integral_error(self) -> float:
        return float(np.sqrt(max(1 / self.effective_count - 1 / len(self.weight), 0)))

    @cached_property
    def pareto_k(self) -> float:
        """The shape of the weights' upper tail. Above `MAX_PARETO_K`, averages cannot be trusted; inf if unknown."""
        from arviz_stats.base import array_stats

        log_weight = np.maximum(self.log_weight - self.log_weight.max(), -500)
        # A tail that is nearly flat has no shape to estimate.
        if log_weight.mean() > -1e-6:
            return 0.0
        pareto_k = float(array_stats.psislw(-log_weight)[1]) if np.isfinite(log_weight).all() else np.nan
        return np.inf if np.isnan(pareto_k) else pareto_k

    def truncate(self) -> WeightedSample:
        """Return the sample with no weight above sqrt(count) times their mean, so that no single point decides."""
        limit = self.log_integral + 0.5 * np.log(len(self.points))
        return WeightedSample(self.points, np.minimum(self.log_weight, limit))

    def extend(self, other: WeightedSample) -> WeightedSample:
        """Return both samples together. They must come from one proposal."""
        return WeightedSample(np.concatenate([self.points, other.points]), np.append(self.log_weight, other.log_weight))


def draw_weighted_sample(target: Target, proposal: Proposal, count: int, rng: np.random.Generator) -> WeightedSample:
    points = proposal.sample(count, rng)
    return WeightedSample(points, target.compute_log_density(points) - proposal.compute_log_density(points))


def adapt_proposal(
    target: Target, proposal: Proposal, rng: np.random.Generator, effort: int = 1
) -> tuple[Proposal, float]:
    """Return a proposal that is closer to `target`, and the efficiency of the last batch.

    Each round refits to all points so far, weighted against the mixture of all proposals so far. `effort`
    multiplies the size of a batch.
    """
    dimension = len(proposal.terms[0].centre)
    batch_size = effort * max(MIN_BATCH_SIZE, BATCH_SIZE_PER_DIMENSION * dimension)
    proposals: list[Proposal] = []
    points, log_density, log_proposal_sum = np.empty((0, dimension)), np.empty(0), np.empty(0)
    efficiency = 0.0
    for round_index in range(MAX_ADAPTATION_ROUNDS):
        batch = proposal.sample(batch_size, rng)
        earlier = logsumexp([np.full(batch_size, -np.inf), *(each.compute_log_density(batch) for each in proposals)], 0)
        points, log_density = np.vstack([points, batch]), np.append(log_density, target.compute_log_density(batch))
        log_proposal = proposal.compute_log_density(points)
        log_proposal_sum = np.logaddexp(np.append(log_proposal_sum, earlier), log_proposal)
        proposals.append(proposal)
        previous, efficiency = efficiency, WeightedSample(batch, (log_density - log_proposal)[-batch_size:]).efficiency
        if efficiency > SUFFICIENT_EFFICIENCY:
            break
        pooled = WeightedSample(points, log_density - log_proposal_sum)
        proposal = refit_proposal(proposal, pooled, MAX_VARIANCE_FRACTION if round_index else 1)
        has_enough = pooled.effective_count > 0.8 * batch_size
        if round_index and (has_enough or (round_index > 2 and efficiency < 1.2 * previous)):
            break
    return proposal, efficiency


@dataclass(frozen=True)
class TemperedTarget:
    """A density to the power `EXPLORATION_POWER`."""

    target: Target

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        return EXPLORATION_POWER * self.target.compute_log_density(points)

    def compute_gradients(self, points: np.ndarray) -> np.ndarray:
        return EXPLORATION_POWER * self.target.compute_gradients(points)


def explore_modes(target: Target, modes: list[Mode], rng: np.random.Generator, effort: int = 1) -> Proposal:
    """Return a first proposal that covers the modes, and any wide region of low density beside them.

    Such a region, as where overlapping classes merge into one, has no mode. It dominates the tempered density.
    See `adapt_proposal` for `effort`.
    """
    widened = Proposal.from_modes([replace(mode, precision=EXPLORATION_POWER * mode.precision) for mode in modes])
    return Proposal.from_modes(modes).mix(adapt_proposal(TemperedTarget(target), widened, rng, effort)[0])


def improve_proposal(
    target: Target, proposal: Proposal, sample: WeightedSample, rng: np.random.Generator, effort: int
) -> Proposal:
    """Return a better proposal, after the weights of its `sample` proved too uneven. See `adapt_proposal`."""
    proposal = refit_proposal(proposal, sample, max_fraction=0, step_count=EM_STEPS)
    # A large sample tells more than further rounds of adaptation would.
    if sample.effective_count >= MIN_REFIT_POINTS_PER_DIMENSION * sample.points.shape[1]:
        return proposal
    return adapt_proposal(target, proposal, rng, effort)[0]


def refit_proposal(proposal: Proposal, sample: WeightedSample, max_fraction: float, step_count: int = 1) -> Proposal:
    """Return the refitted proposal. A point with over `max_fraction` of the squared weights gets a term of its own."""
    if sample.weight.max() ** 2 * sample.effective_count > max_fraction:
        proposal = proposal.add_term(sample.points[sample.weight.argmax()])
    weight = _temper_weights(sample.log_weight, 4 * sample.points.shape[1] + 20)
    for _ in range(step_count):
        proposal = proposal.refit(sample.points, weight)
    return proposal


def _temper_weights(log_weight: np.ndarray, min_effective_count: float) -> np.ndarray:
    """Return the weights to the highest power that leaves enough effective points to estimate moments."""
    for power in MAX_WEIGHT_POWER * 0.8 ** np.arange(40):
        weight = softmax(power * log_weight)
        if 1 / (weight @ weight) >= min_effective_count:
            break
    return weight
