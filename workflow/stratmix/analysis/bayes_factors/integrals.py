"""Integrals of the posterior density under a constraint, relative to the unconstrained one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from stratmix.analysis.bayes_factors.constraints import ConstrainedTarget, Constraint
from stratmix.analysis.bayes_factors.estimate import MIN_EFFECTIVE_DRAWS, MIN_REWEIGHTED_DRAWS
from stratmix.inference.density import PosteriorDensity, has_overlapping_classes
from stratmix.inference.importance import (
    MAX_DIMENSION,
    MAX_PARETO_K,
    WeightedSample,
    adapt_proposal,
    draw_weighted_sample,
    explore_modes,
    improve_proposal,
)
from stratmix.inference.integration import double_nodes, improve_nodes, replace_nodes
from stratmix.inference.laplace import Mode, Target, refine_modes, select_major_modes
from stratmix.inference.proposal import Proposal
from stratmix.inference.pruning import CHECK_DRAW_COUNT, MAX_PRUNED_MASS, check_pruning
from stratmix.inference.result import Fit, select_evenly

BLOCK_COUNT = 20
PILOT_SIZE = 150
MIN_PILOT_EFFICIENCY = 0.15
BATCH_SIZE = 600
MAX_BATCHES = 12
MAX_COMPONENTS_FOR_RESTARTS, MAX_OVERLAPPING_COMPONENTS_FOR_RESTARTS = 1000, 3000
"""Up to these sizes, a null's mode is also searched for from dispersed starts. Overlapping classes move more easily."""
RESTART_COUNT = 2
NODE_CHECK_COUNT = 300
MIN_NODE_EFFICIENCY = 0.5
"""If other nodes reweight a null less efficiently than this times the posterior, they are adapted to both."""
OVERLAP_EFFORT = 3
"""With smaller batches, adaptation can miss the region where classes merge, which the stated error does not show."""


@dataclass(frozen=True)
class Integral:
    log_value: float
    error: float
    """The standard error of `log_value`."""
    sample: WeightedSample
    """Points of the model's space, weighted by their contributions."""
    fit_count: int = 0

    def reweight(self, compute_log_ratio: Callable[[np.ndarray], np.ndarray]) -> float | None:
        """Return `log_value` under another prior, or None if too few points would carry it."""
        changed = WeightedSample(self.sample.points, self.sample.log_weight + compute_log_ratio(self.sample.points))
        if changed.effective_count < MIN_REWEIGHTED_DRAWS:
            return None
        return self.log_value + changed.log_integral - self.sample.log_integral


def average_over_draws(points: np.ndarray, log_weight: np.ndarray) -> Integral:
    """Return the mean weight, with an error that allows for autocorrelation among the `points`."""
    log_value = float(logsumexp(log_weight) - np.log(len(points)))
    means = [block.mean() for block in np.array_split(np.exp(log_weight - log_value), BLOCK_COUNT)]
    return Integral(log_value, float(np.std(means, ddof=1) / np.sqrt(BLOCK_COUNT)), WeightedSample(points, log_weight))


def _is_reliable(sample: WeightedSample) -> bool:
    return sample.effective_count >= MIN_EFFECTIVE_DRAWS and sample.pareto_k <= MAX_PARETO_K


class PosteriorIntegrator:
    """Integrates constrained versions of a fitted density. Results are relative to its own integral."""

    def __init__(self, density: PosteriorDensity, fit: Fit, rng: np.random.Generator) -> None:
        self.density, self.fit, self.rng = density, fit, rng
        self.points = density.space.unconstrain(fit.select_draws(slice(None)))

    @property
    def posterior(self) -> Integral:
        return Integral(0, 0, WeightedSample(self.points, np.zeros(len(self.points))))

    @cached_property
    def has_overlap(self) -> bool:
        """Whether a null can have much of its mass where the classes merge, and the posterior has no draws."""
        assert self.fit.scores
        return has_overlapping_classes(self.density.model, self.fit.scores.class_probability)

    @property
    def log_density(self) -> np.ndarray:
        """At each of the posterior's `points`."""
        return self.fit.sample_stats["lp"].ravel()

    @cached_property
    def mode(self) -> Mode | None:
        """The unconstrained density's largest mode."""
        return next(iter(refine_modes(self.density, self.fit.tuning["modes"][:1])), None)

    def reweight_draws(self, constraint: Constraint, max_count: int | None = None) -> Integral | None:
        """Return the integral with at most `max_count` posterior draws as proposals, or None if that is unreliable."""
        target = ConstrainedTarget(self.density, constraint)
        pilot = select_evenly(len(self.points), PILOT_SIZE)
        log_weight = target.compute_log_density(self.points[pilot]) - self.log_density[pilot]
        if not WeightedSample(self.points[pilot], log_weight).efficiency >= MIN_PILOT_EFFICIENCY:
            return None
        chosen = select_evenly(len(self.points), max_count or len(self.points))
        points = self.points[chosen]
        _, first, row = np.unique(points, True, True, axis=0)  # Resampling repeats draws.
        log_weight = target.compute_log_density(points[first])[row] - self.log_density[chosen]
        integral = average_over_draws(constraint.expand(points)[0], log_weight)
        return integral if _is_reliable(integral.sample) else None

    def _sample_target(
        self, target: Target, proposal: Proposal, max_error: float, attempt_count: int
    ) -> tuple[WeightedSample | None, int]:
        """Return a reliable sample of `target`, if any, and the number of attempts that were made."""
        best, proposal = None, adapt_proposal(target, proposal, self.rng, OVERLAP_EFFORT if self.has_overlap else 1)[0]
        for attempt in range(1, attempt_count + 1):
            sample = draw_weighted_sample(target, proposal, BATCH_SIZE * attempt, self.rng)
            # One further batch, sized in advance, since stopping as soon as the error looks small would bias it.
            shortfall = max((sample.log_integral_error / max_error) ** 2, MIN_EFFECTIVE_DRAWS / sample.effective_count)
            if count := int(len(sample.points) * np.clip(1.3 * shortfall - 1, 0, MAX_BATCHES)):
                sample = sample.extend(draw_weighted_sample(target, proposal, count, self.rng))
            if _is_reliable(sample):
                best = min(best or sample, sample, key=lambda each: each.log_integral_error)
                if best.log_integral_error <= 1.5 * max_error:
                    break
            if attempt < attempt_count:
                proposal = improve_proposal(target, proposal, sample, self.rng, 1 + attempt)
        return best, attempt

    @cached_property
    def _normaliser(self) -> tuple[float, float] | None:
        """The log integral of the unconstrained density, and its error."""
        known = tuple(self.fit.tuning["log_integral"].tolist())
        if known and known[1] < 0.02:
            return known
        sample = self._sample_target(self.density, Proposal.from_draws(self.points), 0.02, 3)[0]
        return (sample.log_integral, sample.log_integral_error) if sample else known or None

    def list_starts(self) -> np.ndarray:
        """Return where to search for a null's modes, which can be minor ones of the model.

        These are the posterior mean, the model's modes if it has several and, unless the model is large or a
        regression, copies of the mean with random scalars.
        """
        limit = MAX_OVERLAPPING_COMPONENTS_FOR_RESTARTS if self.has_overlap else MAX_COMPONENTS_FOR_RESTARTS
        has_restarts = len(self.density.selected) <= limit and not self.density.model.spec.membership
        starts = np.tile(self.points.mean(axis=0), (1 + RESTART_COUNT * has_restarts, 1))
        scalars = starts[1:, : self.density.space.scalar_count]
        scalars[:] = self.rng.normal(0, 0.5, scalars.shape)
        modes = self.fit.tuning["modes"]
        return np.vstack([starts, modes]) if len(modes) > 1 else starts

    def _check_pruning(self, density: PosteriorDensity, sample: WeightedSample) -> tuple[float, PosteriorDensity]:
        return check_pruning(density, self.rng.choice(sample.points, CHECK_DRAW_COUNT, p=sample.weight))

    @cached_property
    def _complete_densities(self) -> tuple[PosteriorDensity, PosteriorDensity]:
        """The density without pruning, and the same with independent nodes."""
        complete = self.density.select_components()
        return complete, replace_nodes(complete)

    def _weigh_nodes(self, other: PosteriorDensity, points: np.ndarray) -> WeightedSample:
        """Return the `points`, with the weights that change their density to `other`."""
        log_ratio = other.compute_log_density(points) - self._complete_densities[0].compute_log_density(points)
        return WeightedSample(points, log_ratio).truncate()

    @cached_property
    def _replicate_posterior(self) -> WeightedSample:
        points = self.points[select_evenly(len(self.points), 3 * NODE_CHECK_COUNT)]
        return self._weigh_nodes(self._complete_densities[1], points)

    def correct_for_nodes(self, integral: Integral) -> Integral:
        """Return the integral with the error of any nodes, which were adapted to the posterior and not to a null."""
        if not self.density.nodes:
            return integral
        (complete, replicate), posterior = self._complete_densities, self._replicate_posterior
        points = self.rng.choice(integral.sample.points, NODE_CHECK_COUNT, p=integral.sample.weight)
        null, fraction = self._weigh_nodes(replicate, points), 0.5  # Two equally good sets of nodes are averaged.
        if null.efficiency < MIN_NODE_EFFICIENCY * posterior.efficiency:
            improved = improve_nodes(double_nodes(complete), np.vstack([points, posterior.points[::3]]), self.rng)
            null, posterior, fraction = *(self._weigh_nodes(improved, each) for each in (points, posterior.points)), 1
        change = null.log_integral - posterior.log_integral
        error = np.hypot(integral.error, max(abs(change) / 2, fraction * null.log_integral_error))
        return replace(integral, log_value=integral.log_value + fraction * change, error=float(error))

    def fit_constraint(
        self, constraint: Constraint, get_max_error: Callable[[float], float], max_fits: int
    ) -> Integral | None:
        """Return the integral from at most `max_fits` extra fits, or None if none is reliable.

        `get_max_error` gives the standard error to aim at, from a rough value of the log integral.
        """
        if max_fits < 1 or self.density.dimension > MAX_DIMENSION or not self._normaliser:
            return None
        density, (log_normaliser, normaliser_error) = self.density, self._normaliser
        starts, fit_count = constraint.reduce(self.list_starts()), 0
        while fit_count < max_fits:
            target = ConstrainedTarget(density, constraint)
            if not (modes := select_major_modes(refine_modes(target, starts))):
                return None
            rough = modes[0].log_mass + 0.5 * len(modes[0].point) * np.log(2 * np.pi) - log_normaliser
            max_error = np.sqrt(max(get_max_error(rough) ** 2 - normaliser_error**2, 0.015**2))
            proposal = Proposal.from_modes(modes)
            if self.has_overlap:
                proposal = explore_modes(target, modes, self.rng, OVERLAP_EFFORT)
            sample, attempts = self._sample_target(target, proposal, max_error, max_fits - fit_count)
            fit_count += attempts
            if not sample:
                return None
            with np.errstate(all="ignore"):  # A point that cannot be mapped has no weight.
                sample = replace(sample, points=np.nan_to_num(constraint.expand(sample.points)[0], posinf=0, neginf=0))
            mass, fuller = self._check_pruning(density, sample)
            if mass > MAX_PRUNED_MASS:  # The same points usually serve the fuller density, which saves a fit.
                with np.errstate(invalid="ignore"):
                    gain = fuller.compute_log_density(sample.points) - density.compute_log_density(sample.points)
                sample = replace(sample, log_weight=sample.log_weight + np.where(np.isfinite(gain), gain, 0))
                mass, density = self._check_pruning(fuller, sample)
            if mass <= MAX_PRUNED_MASS and _is_reliable(sample):
                error = float(np.hypot(sample.log_integral_error, normaliser_error))
                return self.correct_for_nodes(Integral(sample.log_integral - log_normaliser, error, sample, fit_count))
            starts = np.array([each.point for each in modes])
        return None
