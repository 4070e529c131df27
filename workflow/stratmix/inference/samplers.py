"""The samplers. Each turns a density and its modes into chains, and tries harder at each further attempt."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from stratmix.config.analysis import SamplerSettings
from stratmix.inference.density import OutputLevel, PosteriorDensity, has_overlapping_classes
from stratmix.inference.diagnostics import MAX_DIVERGENT_FRACTION
from stratmix.inference.importance import (
    MAX_DIMENSION,
    MAX_PARETO_K,
    WeightedSample,
    adapt_proposal,
    explore_modes,
    improve_proposal,
)
from stratmix.inference.laplace import Mode
from stratmix.inference.proposal import Proposal

MIN_EFFICIENCY = 0.02
MAX_BATCHES = 3
MIN_EFFECTIVE_FRACTION = 0.45
MAX_REPEATS = 20
"""Proposals are added until their effective number is that fraction of the draws, and none is worth more draws."""
MAX_RECOVERABLE_R_HAT = 1.2
MAX_COORDINATE = 1e4
"""A proposal beyond this many prior SDs has no density, and could overflow in Stan."""


@dataclass(frozen=True)
class Chains:
    points: np.ndarray
    """(chains, draws, dimension)"""
    class_counts: np.ndarray
    """(chains, draws, conditions, classes)"""
    sample_stats: dict[str, np.ndarray]
    sampling: dict[str, Any]
    """The sampler's entries of `Fit.sampling`."""
    problems: list[str] = field(default_factory=list)
    log_integral: tuple[float, float] | None = None
    """The log of the density's integral and its standard error, if the sampler gives them."""


class Sampler(ABC):
    name: ClassVar[str]
    """The value of `sampler.method`."""
    max_dimension: ClassVar[float] = np.inf
    """Above this, a later sampler is used at once."""
    explores: ClassVar[bool] = False
    """Whether it can reach a mode that the search missed, and its R-hat shows modes that are not connected."""

    def __init__(self, modes: list[Mode], settings: SamplerSettings, rng: np.random.Generator) -> None:
        self.modes, self.settings, self.rng = modes, settings, rng

    @abstractmethod
    def sample(self, density: PosteriorDensity, attempt: int) -> Chains:
        """Return chains. `attempt` counts from 0, and later attempts build on what earlier ones found."""

    def can_converge(self) -> bool:
        """Return whether another attempt is likely to converge."""
        return True


class ImportanceSampler(Sampler):
    """Adaptive importance sampling, followed by resampling into chains."""

    name = "importance"
    max_dimension = MAX_DIMENSION
    previous: tuple[Proposal, WeightedSample] | None = None

    def can_converge(self) -> bool:
        return not self.previous or self.previous[1].efficiency >= MIN_EFFICIENCY

    def sample(self, density: PosteriorDensity, attempt: int) -> Chains:
        if self.previous:
            proposal = improve_proposal(density, *self.previous, self.rng, 1 + attempt)
        else:
            probability = density.compute_unit_outputs(self.modes[0].point[None]).class_probability[0, density.unit_row]
            if has_overlapping_classes(density.model, probability):
                proposal = explore_modes(density.approximation, self.modes, self.rng)
            else:
                proposal = Proposal.from_modes(self.modes)
            proposal = adapt_proposal(density.approximation, proposal, self.rng)[0]
        chain_count, draw_count = self.settings.chains, self.settings.draws
        batches, is_refitted = [], False
        while True:
            points = proposal.sample(chain_count * draw_count, self.rng)
            log_density, counts = density.sample_class_counts(points.clip(-MAX_COORDINATE, MAX_COORDINATE), self.rng)
            batches.append((points, log_density - proposal.compute_log_density(points), log_density, counts))
            points, log_weight, log_density, counts = map(np.concatenate, zip(*batches, strict=True))
            sample = WeightedSample(points, log_weight)
            needed = MIN_EFFECTIVE_FRACTION * (1 + attempt / 2) / sample.effective_count
            shortfall = chain_count * draw_count * max(needed, sample.weight.max() / MAX_REPEATS)
            if not is_refitted and (shortfall > 2 or sample.pareto_k > MAX_PARETO_K):
                # A better proposal then gains more than further points would.
                proposal = improve_proposal(density, proposal, sample, self.rng, 1 + attempt)
                batches, is_refitted = [], True
            elif shortfall <= 1 or len(batches) >= MAX_BATCHES * (1 + attempt) or sample.efficiency < MIN_EFFICIENCY:
                break
        self.previous = proposal, sample
        index = _resample_in_order(sample, chain_count, draw_count, self.rng)
        problems = []
        if sample.pareto_k > MAX_PARETO_K:
            problems.append(f"Pareto k of the importance weights is {sample.pareto_k:.2f}, above {MAX_PARETO_K}")
        if sample.efficiency < MIN_EFFICIENCY:
            problems.append(
                f"the importance weights' efficiency is {sample.efficiency:.1%}, below {MIN_EFFICIENCY:.0%}"
            )
        sampling = {"proposals": len(points), "efficiency": sample.efficiency, "pareto_k": sample.pareto_k}
        log_integral = sample.log_integral, sample.log_integral_error
        return Chains(points[index], counts[index], {"lp": log_density[index]}, sampling, problems, log_integral)


def _resample_in_order(
    sample: WeightedSample, chain_count: int, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (chains, draws) indices into the sample, by systematic resampling of each chain's own proposals.

    Repeats of a proposal stay together, so R-hat and the effective sample size show how uneven the weights are.
    Independence Metropolis over the same proposals gives fewer effective draws.
    """
    cumulative = softmax(sample.log_weight.reshape(chain_count, -1), axis=1).cumsum(axis=1)
    positions = (np.arange(draw_count) + rng.random((chain_count, 1))) / draw_count
    indices = [np.searchsorted(own[:-1], at, "right") for own, at in zip(cumulative, positions, strict=True)]
    return indices + cumulative.shape[1] * np.arange(chain_count)[:, None]


class NutsSampler(Sampler):
    """Stan's NUTS, preconditioned by the Laplace approximation and then by the previous attempt's draws."""

    name = "nuts"
    explores = True
    previous: Chains | None = None
    previous_density: PosteriorDensity | None = None
    acceptance = 0.85

    def can_converge(self) -> bool:
        """Chains that stay in separate modes will not meet in a longer run."""
        from arviz_stats.base import array_stats

        return not self.previous or array_stats.rhat(self.previous.points, 0, 1).max() < MAX_RECOVERABLE_R_HAT

    def sample(self, density: PosteriorDensity, attempt: int) -> Chains:
        chain_count, dimension = self.settings.chains, density.dimension
        origin, covariance = self.modes[0].point, self.modes[0].covariance
        # Chains are assigned to the major modes in turn, so that they disagree if they cannot move between them.
        modes = [self.modes[chain % len(self.modes)] for chain in range(chain_count)]
        starts = np.array([self.rng.multivariate_normal(each.point, each.covariance / 2) for each in modes])
        if previous := self.previous:
            deviations = (previous.points - previous.points.mean(axis=1, keepdims=True)).reshape(-1, dimension)
            covariance = (deviations.T @ deviations + 10 * dimension * covariance) / (len(deviations) + 10 * dimension)
            starts = previous.points[:, -1]
            if has_diverged := previous.sample_stats["diverging"].mean() > MAX_DIVERGENT_FRACTION / 2:
                self.acceptance = 1 - (1 - self.acceptance) / 5
        root = np.linalg.cholesky(covariance)
        data, seeds = density.encode_data(OutputLevel.NOTHING, origin, root), self.rng.integers(2**31, size=chain_count)
        warmup, draw_count = self.settings.warmup, self.settings.draws * 2**attempt
        results = density.program.map_parallel(
            lambda chain: density.program.sample_chain(
                data, np.linalg.solve(root, starts[chain] - origin), seeds[chain], warmup, draw_count, self.acceptance
            ),
            range(chain_count),
        )
        points = origin + np.array([draws for draws, _ in results]) @ root.T
        stats = {name: np.array([statistics[name] for _, statistics in results]) for name in results[0][1]}
        stats |= {"diverging": stats["diverging"] > 0, "tree_depth": stats["tree_depth"].astype(int)}
        counts = density.sample_class_counts(points.reshape(-1, dimension), self.rng)[1]
        counts = counts.reshape(chain_count, draw_count, *counts.shape[1:])
        if previous and density is self.previous_density and not has_diverged:  # The chains continue.
            points, counts = np.hstack([previous.points, points]), np.hstack([previous.class_counts, counts])
            stats = {name: np.hstack([previous.sample_stats[name], each]) for name, each in stats.items()}
        sampling = {"warmup": warmup, "divergences": int(stats["diverging"].sum())}
        self.previous, self.previous_density = Chains(points, counts, stats, sampling), density
        return self.previous


SAMPLERS: dict[str, list[type[Sampler]]] = {
    "auto": [ImportanceSampler, NutsSampler],
    "importance": [ImportanceSampler],
    "nuts": [NutsSampler],
}
"""`sampler.method` -> the samplers to try, in order."""
