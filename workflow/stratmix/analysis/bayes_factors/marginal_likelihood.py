"""Bayes factors as ratios of marginal likelihoods. The null's prior is the model's, conditioned on the null."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stratmix.analysis.bayes_factors.bridge import bridge_to_null
from stratmix.analysis.bayes_factors.constraints import (
    FixedCoefficients,
    MergedConditions,
    ProjectedCoefficients,
    ShareTilt,
    TiltedContrast,
)
from stratmix.analysis.bayes_factors.estimate import CONCENTRATIONS, LOG_10, BayesFactor, get_error_limit
from stratmix.analysis.bayes_factors.exact import SharePrior
from stratmix.analysis.bayes_factors.hypotheses import Hypothesis
from stratmix.analysis.bayes_factors.integrals import Integral, PosteriorIntegrator, average_over_draws
from stratmix.analysis.bayes_factors.parameter_tests import ParameterTest
from stratmix.model.membership.regression import RegressionMembership
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import ZERO_INDEX
from stratmix.model.transforms import compute_normal_log_density, compute_simplex_log_density

PRIOR_DRAW_COUNT = 10_000
MIN_SIDE_PROBABILITY = 0.2
"""Above this, the fraction of the draws on a side is precise enough."""
REWEIGHTING_MARGIN = 0.5
"""Reweighted posterior draws can have a heavy tail that their error understates, so it needs a margin."""
PROJECTED_DRAW_COUNT = 1200
PROJECTION_MARGIN = 1.5
"""An error that is at most this many times the goal is not worth an extra fit."""
MAX_PROJECTED_LOG_BF = np.log(10)
"""Beyond this, overlapping classes could explain the null in a way that no posterior draw shows."""
SCALE_FACTORS = (0.5, 0.707, 1.414, 2)
AUXILIARY_WIDTH = 0.8
"""The auxiliary distance's SD, as a fraction of the distance's own. Below 1, the weights have a light tail."""


def _get_max_error(log_ratio: float) -> float:
    return 0.9 * LOG_10 * get_error_limit(log_ratio / LOG_10)


class MarginalLikelihoodEstimator:
    """Estimates the Bayes factors that the class counts do not give.

    Args:
        model: The fitted model.
        integrator: Its posterior.
        max_fits: The limit on extra fits for one Bayes factor.
    """

    def __init__(self, model: MixtureModel, integrator: PosteriorIntegrator, max_fits: int) -> None:
        self.model, self.integrator, self.max_fits = model, integrator, max_fits
        self.space, self.prior = integrator.density.space, SharePrior.from_model(model)

    def _fit_null(self, coordinates: np.ndarray) -> Integral | None:
        """Return the integral with the parameters at `coordinates` fixed at the means of their normal priors."""
        constraint, max_fits = FixedCoefficients(self.space.dimension, coordinates), max(self.max_fits, 1)
        null = self.integrator.fit_constraint(constraint, _get_max_error, max_fits)
        return null or bridge_to_null(self.integrator, coordinates, max_fits)

    def _project_draws(self, coordinates: np.ndarray, max_error: float) -> tuple[Integral | None, bool]:
        """Return `_fit_null` from the posterior draws alone, and whether that suffices, as it does for most effects."""
        integrator, null = self.integrator, None
        projection = ProjectedCoefficients.from_draws(integrator.points, coordinates, AUXILIARY_WIDTH)
        for count in (PROJECTED_DRAW_COUNT, None):
            if null := integrator.reweight_draws(projection, count):
                if null.error <= max_error:
                    return null, True
                if integrator.has_overlap and null.log_value < -MAX_PROJECTED_LOG_BF:
                    break
                if null.error <= _get_max_error(null.log_value) * (1 if count else PROJECTION_MARGIN):
                    return null, True
        return null, False

    def estimate_parameter_test(self, test: ParameterTest, max_error: float = 0) -> BayesFactor | None:
        """Return the Bayes factor against the model without the test's coefficients, also at other prior SDs.

        Any estimate from the posterior draws suffices if the error of its log10 is at most `max_error`.
        """
        coordinates = test.select_coefficients(self.space.index) - ZERO_INDEX - 1
        null, is_sufficient = self._project_draws(coordinates, max_error * LOG_10)
        if fitted := None if is_sufficient else self._fit_null(coordinates):
            null = fitted
        elif null:
            null = null if max_error else self.integrator.correct_for_nodes(null)
        else:
            return None
        sensitivity = {}
        for factor in SCALE_FACTORS:

            def compute_log_ratio(points: np.ndarray, scale: float = factor) -> np.ndarray:
                own = points[:, coordinates]
                return (compute_normal_log_density(own, scale) - compute_normal_log_density(own)).sum(axis=1)

            if (full := self.integrator.posterior.reweight(compute_log_ratio)) is not None:
                sensitivity[factor * test.prior_sd] = (full - null.log_value) / LOG_10
        return BayesFactor(-null.log_value / LOG_10, null.error / LOG_10, False, null.fit_count, sensitivity)

    def estimate_term(self, term: str) -> BayesFactor | None:
        """Return the Bayes factor of the regression against the one without `term`."""
        membership = self.model.membership
        assert isinstance(membership, RegressionMembership)
        coordinates = np.arange(self.space.dimension)[self.space.slices["beta"]].reshape(-1, len(self.model.classes))
        removed = coordinates[membership.term_columns[term]]
        if not (null := self._fit_null(removed.ravel())):
            return None

        def build_scale_change(factor: float, column_count: int) -> Callable[[np.ndarray], np.ndarray]:
            def compute_log_ratio(points: np.ndarray) -> np.ndarray:
                # A column's mean over the classes has no effect on the likelihood, so it is left out.
                squares = points[:, coordinates].var(axis=2).sum(axis=1) * coordinates.shape[1]
                return -0.5 * squares * (factor**-2 - 1) - column_count * (coordinates.shape[1] - 1) * np.log(factor)

            return compute_log_ratio

        sensitivity = {}
        for factor in SCALE_FACTORS:
            full = self.integrator.posterior.reweight(build_scale_change(factor, len(coordinates)))
            reduced = null.reweight(build_scale_change(factor, len(coordinates) - len(removed)))
            if full is not None and reduced is not None:
                sensitivity[factor * membership.settings.scale] = (full - reduced) / LOG_10
        return BayesFactor(-null.log_value / LOG_10, null.error / LOG_10, False, null.fit_count, sensitivity)

    def estimate_hypothesis(self, test: Hypothesis) -> BayesFactor | None:
        """Return the Bayes factor of a test of the shares, or None if no estimate is reliable."""
        if not (test.is_omnibus or self.prior.order):
            return self._estimate_contrast(test)
        constraint = MergedConditions(self.space, test.conditions, self.prior.order)
        if not (null := self.integrator.fit_constraint(constraint, _get_max_error, self.max_fits)):
            return None
        factor = BayesFactor(-null.log_value / LOG_10, null.error / LOG_10, False, null.fit_count)
        return self._add_concentrations(factor, test, self.integrator.posterior, null)

    def _estimate_contrast(self, test: Hypothesis) -> BayesFactor | None:
        integrator, tilt = self.integrator, ShareTilt(self.space, self.model.membership, test)
        side = {"greater": 1, "less": -1}.get(test.alternative, 0)
        log_prior_ratio, prior_error = self._compute_log_prior_ratio(test, self.prior, tilt, side)
        distance = tilt.find_distance(integrator.points)
        centre, width = float(distance.mean()), AUXILIARY_WIDTH * float(distance.std())

        def get_max_error(log_ordinate: float) -> float:
            return _get_max_error(log_prior_ratio - log_ordinate)

        reweight = partial(integrator.reweight_draws, TiltedContrast(tilt, centre, width))
        refit = partial(integrator.fit_constraint, TiltedContrast(tilt, 0, width), get_max_error, self.max_fits)
        if integrator.has_overlap:
            null = refit() or reweight()
        elif not (null := reweight()) or null.error > REWEIGHTING_MARGIN * get_max_error(null.log_value):
            null = refit() or null
        if not null:
            return None
        null = null if null.fit_count else integrator.correct_for_nodes(null)
        alternative: Integral | None = integrator.posterior
        if side and (side * distance > 0).mean() >= MIN_SIDE_PROBABILITY:
            alternative = average_over_draws(integrator.points, np.where(side * distance > 0, 0, -np.inf))
        elif side:
            constraint = TiltedContrast(tilt, 0, width, side, depth=width / (1 + abs(centre) / width))
            alternative = integrator.fit_constraint(
                constraint, lambda _: _get_max_error(0), self.max_fits - null.fit_count
            )
        if not alternative:
            return None
        log10 = (alternative.log_value - null.log_value + log_prior_ratio) / LOG_10
        error = float(np.linalg.norm([alternative.error, null.error, prior_error])) / LOG_10
        factor = BayesFactor(log10, error, False, null.fit_count + alternative.fit_count)
        return self._add_concentrations(factor, test, alternative, null)

    @cached_property
    def _prior_points(self) -> np.ndarray:
        return self.space.unconstrain(self.space.sample_prior(self.integrator.rng, (PRIOR_DRAW_COUNT,)))

    def _compute_simplex_log_prior(self, points: np.ndarray, factor: float = 1) -> np.ndarray:
        """Return (points, simplexes) log prior densities, with every concentration multiplied by `factor`."""
        parts = (
            compute_simplex_log_density(
                self.space.get_sticks(points, name), factor * self.space.get_concentration(name)
            )
            for name in (parameter.name for parameter in self.space.simplexes)
        )
        return np.hstack([part.reshape(len(points), -1) for part in parts])

    def _compute_log_prior_ratio(
        self, test: Hypothesis, prior: SharePrior, tilt: ShareTilt | None, side: int
    ) -> tuple[float, float]:
        """Return the log of the prior density at the null over the alternative's prior probability, and its error."""
        if not tilt or self.model.dataset.level_count == 1:
            shape = len(self.model.dataset.conditions), len(self.model.classes)
            log_side = prior.compute_log_prior_side(test, shape) if side else 0
            return prior.compute_log_prior_ordinate(test, shape) - log_side, 0
        points = self._prior_points
        distance = tilt.find_distance(points)
        with np.errstate(all="ignore"):
            moved, log_weight = TiltedContrast(tilt, distance.mean(), AUXILIARY_WIDTH * distance.std()).expand(points)
            log_weight += (self._compute_simplex_log_prior(moved) - self._compute_simplex_log_prior(points)).sum(axis=1)
        ordinate = average_over_draws(moved, np.where(np.isfinite(log_weight), log_weight, -np.inf))
        probability = (side * distance > 0).mean() if side else 1
        side_error = np.sqrt((1 - probability) / (probability * len(points)))
        return ordinate.log_value - np.log(probability), float(np.hypot(ordinate.error, side_error))

    def _add_concentrations(
        self, factor: BayesFactor, test: Hypothesis, alternative: Integral, null: Integral
    ) -> BayesFactor:
        if self.prior.order or self.model.dataset.level_count > 1:
            return factor
        sensitivity, side = {}, {"greater": 1, "less": -1}.get(test.alternative, 0)
        for concentration in (each for each in CONCENTRATIONS if each > test.min_concentration):

            def compute_log_ratios(points: np.ndarray, value: float = concentration) -> np.ndarray:
                changed = self._compute_simplex_log_prior(points, value / self.prior.concentration)
                return changed - self._compute_simplex_log_prior(points)

            # Under the omnibus null there is one simplex, which every condition copies.
            simplexes = slice(1 if test.is_omnibus else None)
            above = alternative.reweight(lambda points: compute_log_ratios(points).sum(axis=1))
            below = null.reweight(lambda points, kept=simplexes: compute_log_ratios(points)[:, kept].sum(axis=1))  # type: ignore[misc]
            if above is not None and below is not None:
                other = replace(self.prior, concentration=concentration)
                log_prior_ratio = 0 if test.is_omnibus else self._compute_log_prior_ratio(test, other, None, side)[0]
                sensitivity[concentration] = (above - below + log_prior_ratio) / LOG_10
        return replace(factor, sensitivity=sensitivity)
