"""What the figures of chains and of simulated studies show."""

from typing import Any

import numpy as np

from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel


def select_worst_parameters(model: MixtureModel, fit: Fit, max_count: int) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Return the summary row and (chains, draws) values of the parameters with the smallest bulk ESS."""
    arrays = [fit.posterior[parameter.name] for parameter in model.reported_parameters]
    draws = np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2)
    # A constant has no R-hat.
    varying = [index for index, row in enumerate(fit.parameter_summary) if row["r_hat"] is not None] or [0]
    varying.sort(key=lambda index: np.nan_to_num(fit.parameter_summary[index]["ess_bulk"] or 0))
    return [(fit.parameter_summary[index], draws[..., index]) for index in varying[:max_count]]


def count_ranks(draws: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the (chains, bin_count) counts of the ranks of (chains, draws) values, divided by their expectation."""
    # Ranking draw by draw spreads tied values evenly over the chains.
    bins = draws.T.argsort(axis=None, kind="stable").argsort().reshape(draws.T.shape).T * bin_count // draws.size
    return np.array([np.bincount(chain, minlength=bin_count) * bin_count / len(chain) for chain in bins])


def compute_uniform_count_interval(total: int, bin_count: int) -> tuple[float, float]:
    """Return the central 99% interval of one bin's count, if `total` ranks are uniform over `bin_count` bins."""
    from scipy.special import bdtr

    low, high = np.searchsorted(bdtr(np.arange(total + 1), total, 1 / bin_count), [0.005, 0.995])
    return low, high


def compute_proportion_error(proportion: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return the standard error of each `proportion` of `count` independent trials."""
    return np.sqrt(proportion * (1 - proportion) / count)
