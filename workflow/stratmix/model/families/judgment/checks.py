"""The statistics of predictive checks for judgments."""

import numpy as np

from stratmix.model.families.base import Discrepancies, TestStatistic
from stratmix.model.families.judgment.design import JudgmentDesign
from stratmix.model.families.trials import list_splits
from stratmix.model.parameters import Values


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
