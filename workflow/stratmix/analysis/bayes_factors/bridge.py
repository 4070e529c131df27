"""Bridge sampling (Meng and Wong, 1996) between a regression and the same model without some coefficients.

Importance sampling needs a proposal that resembles the null's posterior in every dimension. The full model's posterior,
after an affine map, does so wherever the two models agree, however many parameters they have.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logsumexp

from stratmix.analysis.bayes_factors.estimate import MIN_REWEIGHTED_DRAWS
from stratmix.analysis.bayes_factors.integrals import Integral, PosteriorIntegrator, average_over_draws
from stratmix.inference.diagnostics import MAX_DIVERGENT_FRACTION
from stratmix.inference.importance import WeightedSample
from stratmix.inference.laplace import Mode, refine_modes, select_major_modes
from stratmix.inference.samplers import Chains, NutsSampler

MAX_R_HAT = 1.05
"""Of the null's chains, in every one of hundreds of coordinates. The estimate's error shows milder autocorrelation."""


def bridge_to_null(integrator: PosteriorIntegrator, coordinates: np.ndarray, max_fits: int) -> Integral | None:
    """Return the null's integral relative to the model's, or None if none of `max_fits` runs of NUTS is reliable.

    Args:
        integrator: The full model's posterior.
        coordinates: Those of the coefficients that are 0 under the null. They keep their standard normal prior there.
        max_fits: The limit on runs of NUTS.
    """
    full, points = integrator.density, integrator.points
    null = replace(full.select_components(), space=full.space.with_zero_coefficients(coordinates))
    starts = integrator.list_starts()
    starts[:, coordinates] = 0
    if not (integrator.mode and (null_modes := select_major_modes(refine_modes(null, starts)))):
        return None
    full_mode, null_mode = integrator.mode, null_modes[0]
    matrix = _build_root(null_mode, coordinates) @ np.linalg.inv(_build_root(full_mode, coordinates))
    log_jacobian = np.linalg.slogdet(matrix)[1]
    forward = null.compute_log_density(null_mode.point + (points - full_mode.point) @ matrix.T) - integrator.log_density
    sampler = NutsSampler(null_modes, full.model.spec.sampler, integrator.rng)
    for attempt in range(max_fits):
        if not sampler.can_converge():
            break
        if not _has_converged(chains := sampler.sample(null, attempt)):
            continue
        draws = np.concatenate(chains.points)
        mapped = full_mode.point + np.linalg.solve(matrix, (draws - null_mode.point).T).T
        backward = chains.sample_stats["lp"].ravel() - full.compute_log_density(mapped)
        if estimate := solve_bridge(forward + log_jacobian, backward + log_jacobian):
            draws[:, coordinates] = 0
            return Integral(*estimate, WeightedSample(draws, np.zeros(len(draws))), attempt + 1)
    return None


def solve_bridge(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float] | None:
    """Return the log ratio of two densities' integrals and its standard error, or None if they hardly overlap.

    Args:
        forward: The log ratio of the second density to the first, at consecutive draws from the first.
        backward: The same ratio, at consecutive draws from the second.
    """
    from scipy.optimize import brentq

    def compute_log_terms(log_ratio: float) -> tuple[np.ndarray, np.ndarray]:
        offset = np.log(len(backward) / len(forward)) - log_ratio
        return log_expit(forward + offset), log_expit(-backward - offset)

    def compute_imbalance(log_ratio: float) -> float:
        first, second = compute_log_terms(log_ratio)
        return logsumexp(first) - logsumexp(second)

    values = np.append(forward, backward)
    values = values[np.isfinite(values)]
    log_ratio = brentq(compute_imbalance, values.min() - 20, values.max() + 20)
    sides = [average_over_draws(terms[:, None], terms) for terms in compute_log_terms(log_ratio)]
    if min(side.sample.effective_count for side in sides) < MIN_REWEIGHTED_DRAWS:
        return None
    return log_ratio, float(np.hypot(sides[0].error, sides[1].error))


def _build_root(mode: Mode, coordinates: np.ndarray) -> np.ndarray:
    """Return a Cholesky factor of the mode's covariance, in which the other coordinates depend on `coordinates`."""
    order = np.argsort(~np.isin(np.arange(len(mode.point)), coordinates), kind="stable")
    return np.linalg.cholesky(mode.covariance[np.ix_(order, order)])[order.argsort()]


def _has_converged(chains: Chains) -> bool:
    from arviz_stats.base import array_stats

    is_mixed = array_stats.rhat(chains.points, 0, 1).max() <= MAX_R_HAT
    return is_mixed and chains.sample_stats["diverging"].mean() <= MAX_DIVERGENT_FRACTION
