"""Checks of trajectories: predictive statistics, units and conflicts with the priors."""

import numpy as np

from stratmix.model.families.base import Discrepancies, ResponseChecks, TestStatistic
from stratmix.model.families.trajectory import validation
from stratmix.model.families.trajectory.family import TrajectoryFamily
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values

MIN_RESPONSES_FOR_SHAPE = 3
"""A unit needs this many responses for its autocorrelation, or its not moving, to mean anything."""


class TrajectoryChecks(ResponseChecks[TrajectoryFamily]):
    """Statistics of each unit's final response, and of its residuals from its closest path."""

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        family = self.family
        last = family.paths.is_observed.sum(axis=1).cumsum() - 1
        return UnitValues(
            responses[last], f"{family.spec.figures.answer_label}, final", family.step, family.spec.bounds
        )

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        family = self.family
        paths, (low, high) = family.paths, family.spec.bounds or (responses.min(), responses.max())
        if family.censoring.is_inferred:  # A response beyond a pile-up must not conceal it.
            low, high = max(low, family.censoring.floor), min(high, family.censoring.ceiling)
        residual = family.compute_residuals(family.compute_coefficients(values), responses)[1]
        counts, squares = paths.is_observed.sum(axis=1), np.vecdot(residual, residual)
        distance = np.sqrt(squares / np.maximum(counts - 1, 1))
        statistics = {"Median residual SD": TestStatistic(distance, np.median)}
        if (has_shape := counts >= MIN_RESPONSES_FOR_SHAPE).any():
            lagged = np.vecdot(residual[:, 1:], residual[:, :-1]) / (squares + family.step**2 / 12)
            moves = np.diff(paths.pad(responses)) * paths.is_observed[:, 1:]
            statistics["Residual autocorrelation"] = TestStatistic(np.where(has_shape, lagged, np.nan))
            is_constant = np.where(has_shape, ~moves.any(axis=1), np.nan)
            statistics["Share of participants who never move"] = TestStatistic(is_constant)
        final = self.summarise_units(responses).values
        statistics["Mean final response"] = TestStatistic(final)
        statistics["SD of final responses"] = TestStatistic(final, np.std)
        at_ends = paths.pad((responses <= low) | (responses >= high)).sum(axis=1) / counts
        ends = "the scale's ends" if family.spec.bounds else "the lowest or highest value"
        statistics[f"Share of responses at {ends}"] = TestStatistic(at_ends)
        return Discrepancies(statistics, distance)

    def check_units(self) -> None:
        validation.check_time_origin(self.family)
        validation.check_units(self.family)

    def detect_prior_data_conflicts(self, values: Values) -> list[str]:
        return [
            f"The coefficient of '{name}' is {value:.3g}, more than 3 prior SDs from {shape.prior.mean:g}. "
            "That class may no longer mean what its name says."
            for (name, shape), value in zip(self.family.spec.classes.items(), values["coefficient"], strict=True)
            if abs(value - shape.prior.mean) > 3 * shape.prior.sd
        ]
