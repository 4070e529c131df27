"""Checks of the families with participant-level parameters. The statistics assume no class, and so suit any formula."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from stratmix.config.families.parameters import LAPSE_RATE, list_names, list_texts
from stratmix.data.dataset import VARIABLE_PREFIX
from stratmix.model.families.base import Discrepancies, ResponseChecks, TestStatistic
from stratmix.model.families.judgment.checks import CONFLICT_Z_SCORE, JudgmentChecks
from stratmix.model.families.judgment.design import check_prediction_units
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.families.parametric.judgment import ParametricJudgmentFamily
from stratmix.model.families.parametric.population import SPREAD_LOG_SD, UnitParameter
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values

MAX_CHECKED_COLUMNS = 4
"""Each further statistic is another chance of a false alarm."""
NEGLIGIBLE_VARIANCE = 1e-12
"""Rounding error stays below this."""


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
        column_variance = self.average_units(x**2, weight)
        is_constant = column_variance <= NEGLIGIBLE_VARIANCE * self.average_units(column**2, weight)
        norm = np.sqrt(column_variance * (self.compute_variances(response, weight) + NEGLIGIBLE_VARIANCE))
        return self.average_units(x * y, weight) / np.where(is_constant, np.nan, norm)

    def compute_variances(self, response: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the variance of each unit's responses."""
        deviation = response - self.average_units(response, weight)[self.family.dataset.observation_unit]
        return self.average_units(deviation**2, weight)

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
        parameters = self.family.population.unit_parameters
        conflicts = [
            *map(_describe_center_conflict, parameters, values.get("center", ()), strict=False),
            *map(_describe_spread_conflict, parameters, values.get("spread", ()), strict=False),
        ]
        return [text for text in conflicts if text]


def _describe_center_conflict(parameter: UnitParameter, center: float) -> str | None:
    z_score = (center - parameter.apply_link(parameter.prior.median)) / parameter.prior.sd
    # Enough trials without a lapse move the rate arbitrarily far down the logit scale, which changes no prediction.
    if abs(z_score) <= CONFLICT_Z_SCORE or (parameter.name == LAPSE_RATE and z_score < 0):
        return None
    advice = "Check its units and its prior."
    if parameter.name == LAPSE_RATE:
        advice = "The formulas miss many responses: check them, the columns' units and the other parameters' priors."
    return (
        f"The median of {parameter.label} is {parameter.invert_link(center):.3g}, more than {CONFLICT_Z_SCORE} prior "
        f"SDs from its prior's {parameter.prior.median:.3g}. {advice}"
    )


def _describe_spread_conflict(parameter: UnitParameter, spread: float) -> str | None:
    prior_median = parameter.prior.sd / 2
    z_score = np.log(spread / prior_median) / SPREAD_LOG_SD
    if abs(z_score) <= CONFLICT_Z_SCORE:
        return None
    return (
        f"The spread of {parameter.label} is {spread:.3g}, more than {CONFLICT_Z_SCORE} prior SDs from its prior's "
        f"{prior_median:.3g}, which is half its `sd`. That prior biases the spread, and `sd` also scales the priors of "
        f"its Bayes factors. Try a {'larger' if z_score > 0 else 'smaller'} `sd`."
    )


@dataclass(frozen=True)
class Repeats:
    """Each observation's relation to an earlier trial."""

    is_repeat: np.ndarray
    has_earlier: np.ndarray
    """Whether that trial is in the same block."""
    feedback: dict[str, np.ndarray]
    """Column -> its value in that trial."""


class ParametricChoiceChecks(ParametricChecks[ParametricChoiceFamily]):
    """The rate of the first option and, where there are states, of repeating the last choice."""

    @cached_property
    def _has_states(self) -> bool:
        return any(each.state for each in self.family.spec.classes.values())

    @cached_property
    def _stimuli(self) -> dict[str, np.ndarray]:
        spec = self.family.spec
        definitions = [spec.classes[name] for name in spec.parametric_classes]
        formulas = [each.predict or each.utility for each in definitions]
        return self.read_columns(list_names(list_texts(*formulas)))

    @cached_property
    def _feedback(self) -> dict[str, np.ndarray]:
        return self.read_columns(self.family.spec.feedback_columns)

    def compute_variances(self, response: np.ndarray, weight: np.ndarray) -> np.ndarray:
        # That of single trials. With `data.count`, an observed row has one option, but a replicated row has several.
        rate = self.average_units(response, weight).clip(0, 1)
        return rate * (1 - rate)

    def _compute_first_rate(self, responses: np.ndarray) -> np.ndarray:
        return responses[:, 0] / np.maximum(self.family.fixed.design.trial_count, 1)

    def _find_repeats(self, responses: np.ndarray, lag: int) -> Repeats:
        """Compare each choice with that `lag` trials before. A fitted replicate follows the observed trials."""
        family, option_count = self.family, len(self.family.options)
        earlier = np.roll(family.responses if family.has_fitted_replicates else responses, lag, axis=0)
        payoffs = dict(zip(family.spec.payoffs or (), earlier[:, option_count:].T, strict=True))
        return Repeats(
            is_repeat=np.vecdot(responses[:, :option_count], earlier[:, :option_count]),
            has_earlier=~np.any([np.roll(family.dataset.is_block_start, shift) for shift in range(lag)], axis=0),
            feedback={name: payoffs.get(name, np.roll(column, lag)) for name, column in self._feedback.items()},
        )

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        family = self.family
        if self._has_states:
            repeats = self._find_repeats(responses, lag=1)
            terms, weight, label = repeats.is_repeat, repeats.has_earlier, "Rate of repeating the last choice"
        else:
            terms, weight = self._compute_first_rate(responses), family.fixed.design.trial_count
            label = f"Rate of '{family.options[0]}'"
        max_trial_count = max(np.bincount(family.dataset.observation_unit, weight).max(), 1)
        return UnitValues(np.nan_to_num(self.average_units(terms, weight)), label, 1 / max_trial_count, (0, 1))

    def compute_unit_statistics(self, responses: np.ndarray) -> dict[str, np.ndarray]:
        family, rate = self.family, self._compute_first_rate(responses)
        weight, option = family.fixed.design.trial_count, f"'{family.options[0]}'"
        statistics = {f"rate of {option}": self.average_units(rate, weight)}
        for name, column in self._stimuli.items():
            statistics[f"correlation of {option} with {name}"] = self.correlate_units(rate, column, weight)
        if not self._has_states:
            return statistics
        # A choice two trials back separates gradual learning from a rule about the last trial.
        for lag, subject in {1: "the last choice", 2: "the choice before last"}.items():
            repeats = self._find_repeats(responses, lag)
            statistics[f"rate of repeating {subject}"] = self.average_units(repeats.is_repeat, repeats.has_earlier)
            for name, column in repeats.feedback.items():
                correlation = self.correlate_units(repeats.is_repeat, column, repeats.has_earlier)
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
        statistics = {"average response": mean, "absolute deviation from it": self.average_units(deviation, weight)}
        for name, column in self._stimuli.items():
            statistics[f"correlation with {name}"] = self.correlate_units(responses, column, weight)
        return statistics

    def check_units(self) -> None:
        check_prediction_units(self.family.predict_at_prior, self.family.responses)
