"""The shares' posterior: densities of contrasts, curves against predictors, and flows between levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stratmix.analysis.bayes_factors.hypotheses import list_hypotheses
from stratmix.analysis.plot_data.replicates import MAX_PRIOR_VALUES
from stratmix.analysis.result import AnalysisResult
from stratmix.inference.intervals import summarise_interval
from stratmix.inference.result import select_evenly
from stratmix.model.membership.regression import RegressionMembership

SHARE_CURVE_DRAW_COUNT = 1000

type Histogram = tuple[np.ndarray, np.ndarray]
"""Densities and edges."""


@dataclass(frozen=True)
class ContrastDensities:
    row: dict[str, Any]
    """The contrast's row of bayes_factors.csv."""
    prior: Histogram
    posterior: Histogram


@dataclass(frozen=True)
class ShareCurve:
    """Each class's share against one variable. The median and HDI arrays are (grid, classes)."""

    variable: str
    is_factor: bool
    grid: list[Any]
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray


def compute_contrast_densities(result: AnalysisResult, max_count: int) -> list[ContrastDensities]:
    """Return the densities of the first `max_count` tests that have a contrast."""
    model = result.model
    rows = result.tables["bayes_factors"].to_dicts()
    tests = [(test, row) for test, row in zip(list_hypotheses(model), rows, strict=True) if not test.is_omnibus]
    if not tests:
        return []
    draw_count = min(50_000, MAX_PRIOR_VALUES // sum(parameter.size for parameter in model.parameters))
    prior = model.space.sample_prior(np.random.default_rng(0), (draw_count,))
    prior_share = (prior | model.membership.derive_values(prior))["share"]
    densities = []
    for test, row in tests[:max_count]:
        limit = 2 if test.minus and row["versus"] else 1
        prior_density = np.histogram(test.compute_contrast(prior_share), 41, (-limit, limit), density=True)
        posterior_density = np.histogram(test.compute_contrast(result.fit.get_draws("share")), 30, density=True)
        densities.append(ContrastDensities(row, prior_density, posterior_density))
    return densities


def compute_share_curves(result: AnalysisResult) -> list[ShareCurve]:
    """Return the shares against each variable of a regression, averaged over the sample's other variables."""
    membership = result.model.membership
    assert isinstance(membership, RegressionMembership)
    values = result.fit.select_draws(select_evenly(result.fit.draw_count, SHARE_CURVE_DRAW_COUNT))
    curves = []
    for variable in membership.settings.columns:
        grid, shares = membership.predict_shares(values, variable)
        intervals = [summarise_interval(draws) for draws in shares.reshape(len(shares), -1).T]
        median, low, high = (
            np.reshape([each[key] for each in intervals], shares.shape[1:]) for key in ("median", "hdi_low", "hdi_high")
        )
        curves.append(ShareCurve(variable, variable in membership.factor_levels, grid, median, low, high))
    return curves


def compute_flows(result: AnalysisResult) -> tuple[np.ndarray, np.ndarray]:
    """Return posterior mean shares (arms, levels, classes), and joint shares (arms, levels - 1, from, to)."""
    dataset, transition = result.model.dataset, result.fit.get_draws("transition")
    share = result.fit.get_draws("share").reshape(len(transition), len(dataset.arms), dataset.level_count, -1)
    return share.mean(axis=0), (share[:, :, :-1, :, None] * transition).mean(axis=0)
