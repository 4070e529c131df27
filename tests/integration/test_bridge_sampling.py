"""Bayes factors of regression terms where importance sampling of the null is not possible."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.special import log_softmax, logsumexp
from support.analyses import ESTIMATE, build_spec
from support.posteriors import build_model, estimate_bayes_factors, fit_with_seed

from stratmix.analysis.bayes_factors import integrals
from stratmix.analysis.bayes_factors.bridge import solve_bridge
from stratmix.inference.importance import MAX_DIMENSION


def test_the_bridge_gives_the_ratio_of_two_normal_integrals_or_nothing():
    rng = np.random.default_rng(1)

    def estimate_ratio(shift):
        first, second = rng.normal(size=2000), rng.normal(shift, 2, 3000)
        return solve_bridge(*(0.5 * draws**2 - 0.5 * ((draws - shift) / 2) ** 2 for draws in (first, second)))

    values, errors = np.transpose([estimate_ratio(3) for _ in range(40)])
    assert values.mean() == pytest.approx(np.log(2), abs=0.02)
    assert values.std() == pytest.approx(errors.mean(), rel=0.3)
    assert estimate_ratio(20) is None


def integrate_known_classes(design, counts, rng):
    """Return the log marginal likelihood of (rows, classes) `counts`, by importance sampling from a normal."""
    class_count, column_count = counts.shape[1], design.shape[1]
    basis = np.linalg.svd(np.eye(class_count) - 1 / class_count)[0][:, :-1].T  # The classes' mean has no effect.
    design = np.column_stack([np.ones(len(design)), design])

    def compute_log_joint(points):
        weights = points.reshape(-1, column_count + 1, class_count - 1)
        log_prior = stats.norm.logpdf(weights[:, 1:], 0, 0.5**0.5).sum(axis=(1, 2))
        log_prior += log_softmax(weights[:, 0] @ basis, axis=1).sum(axis=1)  # Dirichlet(1), up to a common constant.
        return log_prior + (counts * log_softmax(design @ weights @ basis, axis=2)).sum(axis=(1, 2))

    mode = optimize.minimize(lambda point: -compute_log_joint(point)[0], np.zeros(design.shape[1] * len(basis))).x
    shares = np.exp(log_softmax(design @ mode.reshape(design.shape[1], -1) @ basis, axis=1))
    precision = np.diag(np.repeat([1] + [2] * column_count, len(basis))) + sum(
        size * np.kron(np.outer(row, row), basis @ (np.diag(share) - np.outer(share, share)) @ basis.T)
        for row, share, size in zip(design, shares, counts.sum(axis=1), strict=True)
    )
    proposal = stats.multivariate_normal(mode, np.linalg.inv(precision))
    points = proposal.rvs(40_000, rng)
    return logsumexp(compute_log_joint(points) - proposal.logpdf(points)) - np.log(len(points))


@pytest.mark.parametrize(("site_count", "class_count"), [(3, 3), pytest.param(30, 5, marks=pytest.mark.slow)])
def test_a_bridged_term_equals_independent_importance_sampling(monkeypatch, site_count, class_count):
    rng, size = np.random.default_rng(1), 80 * site_count
    site, arm = np.arange(size) // 80, np.arange(size) % 2
    logits = rng.normal(0, 0.3, (site_count, class_count))[site] + 0.4 * np.outer(arm, np.arange(class_count) == 0)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    frame = pl.DataFrame({"site": [f"s{i}" for i in site], "arm": [f"a{i}" for i in arm], "y": 10.0 + 20 * labels})
    classes = {"low": None, "high": None} | {f"c{k}": {"mean": 10 + 20 * k} for k in range(class_count)}
    changes = {"data": {"response": "y", "simulated": True}, "membership": {"formula": "site + arm"}, "robust": False}
    model = build_model(build_spec(ESTIMATE, classes=classes, noise={"between": [0, 2]}, **changes), frame)
    if model.space.dimension <= MAX_DIMENSION:
        monkeypatch.setattr(integrals, "MAX_DIMENSION", 0)
    effects = estimate_bayes_factors(model, fit_with_seed(model))["effects"]

    design, row = np.unique(model.membership.design, axis=0, return_inverse=True)
    counts = np.eye(len(design))[row].T @ np.eye(class_count)[labels]
    full = integrate_known_classes(design, counts, rng)
    for term, log10, error in effects["term", "log10_bf10", "log10_error"].rows():
        null = integrate_known_classes(np.delete(design, model.membership.term_columns[term], axis=1), counts, rng)
        print(model.space.dimension, term, log10, error, (full - null) / np.log(10))
        assert error < 0.03 and log10 == pytest.approx((full - null) / np.log(10), abs=0.05)
