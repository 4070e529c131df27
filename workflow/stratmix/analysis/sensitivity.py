"""How far the mean shares move when one prior changes, by Pareto-smoothed importance sampling."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Dirichlet, RandomEffect, Uniform

MIN_EFFECTIVE_DRAWS = 100
MAX_PARETO_K = 0.7
MAX_LIGHT_TAIL_WEIGHT = 5
"""Weights that stay below this multiple of their mean need no Pareto k. With few distinct values they have none."""
POWERS = {"half as strong": 0.5, "twice as strong": 2}
CONCENTRATION_FACTORS = {"halved": 0.5, "doubled": 2}
SCHEMA = {"prior": pl.String, "change": pl.String, "largest_share_change": pl.Float64, "effective_draws": pl.Float64}


@dataclass(frozen=True)
class PriorChange:
    """Another prior for one parameter. The arrays have one leading dimension of draws."""

    prior: str
    change: str
    log_weight: np.ndarray
    share_before: np.ndarray
    share_after: np.ndarray
    """Differs from `share_before` only where the shares are replaced by their conditional means."""


def tabulate_sensitivity(model: MixtureModel, fit: Fit) -> pl.DataFrame:
    """Return the largest change in any mean share under each alternative prior; null where the draws cannot tell."""
    from arviz_stats.base import array_stats

    rows = []
    for each in (*_list_parameter_changes(model, fit), *_list_concentration_changes(model, fit)):
        with warnings.catch_warnings(action="ignore"):  # ArviZ warns where it returns NaN for k.
            log_weight, pareto_k = array_stats.psislw(-each.log_weight)  # It takes the negative log weights.
        weight, raw_weight = np.exp(log_weight), np.exp(each.log_weight - each.log_weight.max())
        has_light_tail = pareto_k <= MAX_PARETO_K or raw_weight.max() <= MAX_LIGHT_TAIL_WEIGHT * raw_weight.mean()
        effective_draws = 1 / (weight**2).sum()
        difference = np.abs(np.tensordot(weight, each.share_after, 1) - each.share_before.mean(axis=0)).max()
        is_reliable = has_light_tail and effective_draws >= MIN_EFFECTIVE_DRAWS
        rows.append((each.prior, each.change, difference if is_reliable else None, effective_draws))
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _list_parameter_changes(model: MixtureModel, fit: Fit) -> Iterator[PriorChange]:
    """Power-scale each prior. A power leaves a uniform prior unchanged, so that is tilted linearly."""
    values = fit.select_draws(slice(None))
    share, log_priors = values["share"], model.space.compute_log_priors(values)
    for parameter in model.reported_parameters:
        if parameter.prior is None or isinstance(parameter.prior, Dirichlet | RandomEffect):
            continue
        if isinstance(prior := parameter.prior, Uniform):
            quantile = np.clip(
                (values[parameter.name] - prior.low) / np.subtract(prior.high, prior.low), 1e-9, 1 - 1e-9
            )
            log_weights = {"rising, not flat": np.log(quantile), "falling, not flat": np.log1p(-quantile)}
        else:
            log_weights = {change: (power - 1) * log_priors[parameter.name] for change, power in POWERS.items()}
        for index, label in enumerate(parameter.labels):
            for change, log_weight in log_weights.items():
                yield PriorChange(label, change, log_weight.reshape(len(share), -1)[:, index], share, share)


def _list_concentration_changes(model: MixtureModel, fit: Fit) -> Iterator[PriorChange]:
    """Scale the concentration of every Dirichlet prior at once."""
    from scipy.special import gammaln

    if model.spec.baseline or len(model.classes) == 1:
        return
    share = fit.get_draws("share")
    priors = {each.name: each.prior.concentration for each in model.parameters if isinstance(each.prior, Dirichlet)}
    for change, factor in CONCENTRATION_FACTORS.items():
        if list(priors) == ["share"] and fit.class_counts.size:
            # Given the class counts the shares integrate out, which keeps the weights bounded for empty classes.
            counts = fit.class_counts.reshape(share.shape)
            before, after = (counts + concentration for concentration in (priors["share"], priors["share"] * factor))
            log_weight = (gammaln(after) - gammaln(before)).sum(axis=(1, 2))
            log_weight -= (gammaln(after.sum(axis=2)) - gammaln(before.sum(axis=2))).sum(axis=1)
            means = (each / each.sum(axis=2, keepdims=True) for each in (before, after))
            yield PriorChange("concentration", change, log_weight, *means)
        else:
            log_weight = np.zeros(len(share))
            for name, concentration in priors.items():
                log_draws = np.log(np.maximum(fit.get_draws(name), 1e-300)).reshape(len(share), -1)
                log_weight += (factor - 1) * concentration * log_draws.sum(axis=1)
            yield PriorChange("concentration", change, log_weight, share, share)
