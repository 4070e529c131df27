"""Checks of judgments: predictive statistics, units and conflicts with the priors."""

import numpy as np

from stratmix.model.families.base import Discrepancies, ResponseChecks, TestStatistic
from stratmix.model.families.judgment.design import JudgmentDesign, check_prediction_units
from stratmix.model.families.judgment.family import JudgmentFamily
from stratmix.model.families.trials import compute_unit_means, list_splits
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values

CONFLICT_FRACTION = 0.85
"""A posterior mean this far along a uniform prior's range is held back by the upper limit."""
CONFLICT_Z_SCORE = 3


class JudgmentChecks(ResponseChecks[JudgmentFamily]):
    """Statistics of each unit's residuals from its closest rule."""

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        family = self.family
        means = compute_unit_means(family.dataset, responses, np.ones(len(responses)))
        step = family.design.scale.resolution / np.bincount(family.dataset.observation_unit).max()
        return UnitValues(means, "Mean response", step, family.spec.bounds)

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        return compute_residual_statistics(self.family.design, values, responses)

    def check_units(self) -> None:
        check_prediction_units(self.family.design.predict_at_prior, self.family.responses)

    def detect_prior_data_conflicts(self, values: Values) -> list[str]:
        family = self.family
        warnings = [
            f"{name}[{family.classes[class_index]}] is {value:.3g}, more than {CONFLICT_Z_SCORE} prior SDs from its "
            f"prior mean of {prior.mean:g}, so the class may no longer be the rule that its prior describes."
            for name, priors in family.design.priors.items()
            for (class_index, prior), value in zip(priors.items(), values.get(name, ()), strict=True)
            if abs(value - prior.mean) > CONFLICT_Z_SCORE * prior.sd
        ]
        low, high = family.spec.lapse.between
        if values["lapse_rate"] > low + CONFLICT_FRACTION * (high - low):
            warnings.append(
                f"lapse_rate is {float(values['lapse_rate']):.2f}, close to its prior's upper limit of {high:g}. "
                "A rule may be missing, or some trials may be much easier than others. Trials in which every rule "
                "predicts the same can be left out with `data.drop`."
            )
        return warnings


def compute_residual_statistics(design: JudgmentDesign, values: Values, responses: np.ndarray) -> Discrepancies:
    """Return statistics of each unit's link-scale residuals from the rule that it is closest to."""
    scale, unit = design.scale, design.dataset.observation_unit
    splits = list_splits(design.dataset, has_switch=False)

    def average_units(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, splits.start, axis=-1, dtype=float) / (splits.stop - splits.start)

    def correlate_units(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first, second = (terms - average_units(terms)[unit] for terms in (first, second))
        norm = np.sqrt(average_units(first**2) * average_units(second**2))
        return average_units(first * second) / np.where(norm > 1e-6 * scale.rounding_sd**2, norm, np.nan)

    means = np.array(list(design.compute_means(values).values()))
    if scale.censoring:
        means = means.clip(*scale.apply_link(np.array(scale.censoring_limits)))
    residuals = scale.apply_link(responses) - means
    distances = average_units(np.abs(residuals))
    own = (distances.argmin(axis=0)[unit], np.arange(len(unit)))
    distance, residual, mean = distances.min(axis=0), residuals[own], means[own]
    previous = np.roll(residual, 1)
    previous[splits.start] = residual[splits.stop - 1]
    is_exact = np.abs(responses - scale.invert_link(mean)) <= scale.resolution / 2
    statistics = {
        "Mean absolute residual": TestStatistic(distance),
        "SD of participants' mean absolute residuals": TestStatistic(distance, np.std),
        "SD of participants' mean residuals": TestStatistic(average_units(residual), np.std),
        "Correlation of residuals with predictions": TestStatistic(correlate_units(residual, mean)),
        "Autocorrelation of residuals": TestStatistic(correlate_units(residual, previous)),
        "Share of responses equal to the prediction": TestStatistic(average_units(is_exact)),
    }
    return Discrepancies({name: each for name, each in statistics.items() if np.isfinite(each.values).any()}, distance)
