"""Checks of the families with participant-level parameters. The statistics assume no class, and so suit any formula."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import polars as pl

from stratmix.config.families.parameters import list_names, list_texts
from stratmix.data.dataset import VARIABLE_PREFIX
from stratmix.model.families.base import Discrepancies, ResponseChecks, TestStatistic
from stratmix.model.families.judgment.checks import CONFLICT_Z_SCORE, JudgmentChecks
from stratmix.model.families.judgment.design import check_prediction_units
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.families.parametric.judgment import ParametricJudgmentFamily
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values

MAX_CHECKED_COLUMNS = 4
"""Each further statistic is another chance of a false alarm."""


class ParametricChecks[Family: ParametricFamily](ResponseChecks[Family]):
    """The mean and SD, over the units, of how each unit's responses relate to the formulas' columns."""

    @abstractmethod
    def compute_unit_statistics(self, responses: np.ndarray) -> dict[str, np.ndarray]:
        """Return a description that can follow "Mean" -> one value for each unit, or NaN."""

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.family.dataset.observation_unit, prepend=-1))

    def average_units(self, terms: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return each unit's weighted mean of one term for each observation; NaN where it has no weight."""
        total, size = (np.add.reduceat(each, self._starts, dtype=float) for each in (terms * weight, weight))
        return total / np.where(size > 0, size, np.nan)

    def correlate_units(self, response: np.ndarray, column: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return each unit's correlation; 0 if its response is constant, and NaN if its column is."""
        weight, unit = weight * np.isfinite(column), self.family.dataset.observation_unit
        column = np.nan_to_num(column)
        x, y = (each - self.average_units(each, weight)[unit] for each in (column, response))
        column_variance, response_variance = self.average_units(x**2, weight), self.average_units(y**2, weight)
        varies = column_variance > 1e-12 * self.average_units(column**2, weight)
        norm = np.sqrt(column_variance * (response_variance + 1e-12))
        return self.average_units(x * y, weight) / np.where(varies, norm, np.nan)

    def read_columns(self, names: list[str]) -> dict[str, np.ndarray]:
        """Return the first of `names` that are numeric columns."""
        observations = self.family.dataset.observations
        names = [name for name in names if observations.schema.get(VARIABLE_PREFIX + name) == pl.Float64]
        return {name: observations[VARIABLE_PREFIX + name].to_numpy() for name in names[:MAX_CHECKED_COLUMNS]}

    def _build_discrepancies(self, responses: np.ndarray) -> Discrepancies:
        statistics: dict[str, TestStatistic] = {}
        for name, values in self.compute_unit_statistics(responses).items():
            if np.isfinite(values).any():
                statistics |= {
                    f"Mean {name}": TestStatistic(values),
                    f"SD of the {name}": TestStatistic(values, np.std),
                }
        return Discrepancies(statistics)

    @cached_property
    def _observed_discrepancies(self) -> Discrepancies:
        return self._build_discrepancies(self.family.responses)

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        is_observed = responses is self.family.responses
        return self._observed_discrepancies if is_observed else self._build_discrepancies(responses)

    def detect_prior_data_conflicts(self, values: Values) -> list[str]:
        population = self.family.population
        return [
            f"The median of {each.label} is {each.invert_link(center):.3g}, more than {CONFLICT_Z_SCORE} prior SDs "
            f"from its prior's {each.prior.median:.3g}. Check its units and its prior."
            for each, center in zip(population.unit_parameters, values.get("center", ()), strict=True)
            if abs(center - each.apply_link(each.prior.median)) > CONFLICT_Z_SCORE * each.prior.sd
        ]


class ParametricChoiceChecks(ParametricChecks[ParametricChoiceFamily]):
    """The rate of the first option and, where there are states, of repeating the last choice."""

    @cached_property
    def _has_states(self) -> bool:
        return any(each.state for each in self.family.spec.classes.values())

    @cached_property
    def _stimuli(self) -> dict[str, np.ndarray]:
        spec = self.family.spec
        formulas = (
            each
            for name in spec.parametric_classes
            for each in (spec.classes[name].predict, spec.classes[name].utility)
        )
        return self.read_columns(list_names(list_texts(*formulas)))

    @cached_property
    def _feedback(self) -> dict[str, np.ndarray]:
        return self.read_columns(self.family.feedback_columns)

    def _compute_first_rate(self, responses: np.ndarray) -> np.ndarray:
        return responses[:, 0] / np.maximum(self.family.fixed.design.trial_count, 1)

    def _find_repeats(self, responses: np.ndarray, lag: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return whether each choice equals that `lag` trials before, whether its block has one, and that trial."""
        family, option_count = self.family, len(self.family.options)
        earlier = np.roll(family.responses if family.has_fitted_replicates else responses, lag, axis=0)
        has_earlier = ~np.any([np.roll(family.dataset.is_block_start, shift) for shift in range(lag)], axis=0)
        return np.vecdot(responses[:, :option_count], earlier[:, :option_count]), has_earlier, earlier[:, option_count:]

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        family, weight = self.family, self.family.fixed.design.trial_count
        if self._has_states:
            is_repeat, weight, _ = self._find_repeats(responses)
            values, label = np.nan_to_num(self.average_units(is_repeat, weight)), "Rate of repeating the last choice"
        else:
            values, label = (
                self.average_units(self._compute_first_rate(responses), weight),
                f"Rate of '{family.options[0]}'",
            )
        return UnitValues(values, label, 1 / max(np.bincount(family.dataset.observation_unit, weight).max(), 1), (0, 1))

    def compute_unit_statistics(self, responses: np.ndarray) -> dict[str, np.ndarray]:
        family, rate = self.family, self._compute_first_rate(responses)
        weight, option = family.fixed.design.trial_count, f"'{family.options[0]}'"
        statistics = {f"rate of {option}": self.average_units(rate, weight)}
        for name, column in self._stimuli.items():
            statistics[f"correlation of {option} with {name}"] = self.correlate_units(rate, column, weight)
        # A choice two trials back separates gradual learning from a rule about the last trial.
        for lag, subject in {1: "the last choice", 2: "the choice before last"}.items() if self._has_states else ():
            is_repeat, weight, payoffs = self._find_repeats(responses, lag)
            statistics[f"rate of repeating {subject}"] = self.average_units(is_repeat, weight)
            simulated = dict(zip(family.spec.payoffs or (), payoffs.T, strict=True))
            for name, column in self._feedback.items():
                correlation = self.correlate_units(is_repeat, simulated.get(name, np.roll(column, lag)), weight)
                statistics[f"correlation of repeating {subject} with its {name}"] = correlation
        return statistics


class ParametricJudgmentChecks(ParametricChecks[ParametricJudgmentFamily]):
    """Each unit's mean response, its variability, and its correlation with each column."""

    @cached_property
    def _stimuli(self) -> dict[str, np.ndarray]:
        return self.read_columns(list(self.family.spec.data_layout.variables))

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        return JudgmentChecks(self.family.fixed).summarise_units(responses)

    def compute_unit_statistics(self, responses: np.ndarray) -> dict[str, np.ndarray]:
        weight = np.ones(len(responses))
        mean = self.average_units(responses, weight)
        deviation = np.abs(responses - mean[self.family.dataset.observation_unit])
        return {
            "average response": mean,
            "absolute deviation from it": self.average_units(deviation, weight),
            **{
                f"correlation with {name}": self.correlate_units(responses, x, weight)
                for name, x in self._stimuli.items()
            },
        }

    def check_units(self) -> None:
        check_prediction_units(self.family.predict_at_prior, self.family.responses)
