"""Each unit's own intercept and coefficient."""

import numpy as np

ITERATION_COUNT = 20


def fit_unit_lines(
    unit: np.ndarray, prediction: np.ndarray, response: np.ndarray, rounding_sd: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each unit's intercept, slope and mean absolute residual, from arrays with one element for each trial.

    Iteratively reweighted least squares approaches the least absolute deviations, which ignore a few lapses. A unit
    with a constant prediction has a slope of 0.
    """
    weight = np.ones(len(unit))
    for _ in range(ITERATION_COUNT):
        total = np.bincount(unit, weight)
        x_mean, y_mean = (np.bincount(unit, weight * each) / total for each in (prediction, response))
        x = prediction - x_mean[unit]
        slope = np.bincount(unit, weight * x * response) / (np.bincount(unit, weight * x**2) + 1e-9 * rounding_sd**2)
        residual = np.abs(response - y_mean[unit] - slope[unit] * x)
        weight = rounding_sd / np.maximum(residual, rounding_sd / 10)
    return y_mean - slope * x_mean, slope, np.bincount(unit, residual) / np.bincount(unit)
