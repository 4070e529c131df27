"""Which share is the largest: exceedance probabilities, protected against equal shares (Rigoux et al. 2014).

The Bayes factor for equal shares is a Savage–Dickey ratio: their posterior density over their prior density.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
from scipy.special import expit, gammaln, logsumexp

from stratmix.inference.result import Fit
from stratmix.model.membership.dirichlet import DirichletMembership
from stratmix.model.mixture import MixtureModel
from stratmix.model.transforms import ParameterSpace

MIN_LARGEST_PROBABILITY = 0.9
MIN_EFFECTIVE_COUNTS = 200
"""An average over fewer effective draws of the class counts misses those that matter, and is usually too small."""
MIN_KERNEL_FRACTION = 0.3
"""The fraction of effective draws that a density estimate keeps. Less has more noise, and more has more bias."""
NORMAL_DRAW_COUNT = 50_000
PRIOR_BATCH_COUNT, PRIOR_BATCH_SIZE = 20, 500
_POWERS = np.linspace(1, 0, 41) ** 2
_SHARE_POWERS = (1, 0.75, 0.5)
_KERNEL_PRECISIONS = np.append(np.geomspace(64, 1e-3, 33), 0)


@dataclass(frozen=True)
class Exceedance:
    """Compares the shares of `names`, which are classes or groups with no class in common, in one condition."""

    model: MixtureModel
    fit: Fit

    def compute_probabilities(self, condition: int, names: Sequence[str]) -> np.ndarray:
        """Return the posterior probability that each of `names` has the largest share."""
        shares = self._sum_classes(self.fit.get_draws("share")[:, condition], names)
        return np.bincount(shares.argmax(axis=1), minlength=len(names)) / len(shares)

    def compute_protected_probabilities(self, condition: int, names: Sequence[str]) -> np.ndarray:
        """Return those probabilities, averaged with 1 / len(names) by the probability that the shares are equal."""
        risk = self.estimate_omnibus_risk(condition, names)
        return self.compute_probabilities(condition, names) * (1 - risk) + risk / len(names)

    def estimate_omnibus_risk(self, condition: int, names: Sequence[str]) -> float:
        """Return the posterior probability, at even prior odds, that the shares of `names` are all equal."""
        if len(names) == 1:
            return 1.0
        if isinstance(self.model.membership, DirichletMembership):
            counts = self._sum_classes(np.concatenate(self.fit.class_counts[:, :, condition]), names)
            prior = self._sum_classes(np.full(len(self.model.classes), self.model.spec.concentration), names)
            return float(expit(_average_density_ratio(counts, prior)))
        log_posterior, log_prior = (
            _estimate_log_density(self._sum_classes(share[:, condition], names))
            for share in (self.fit.get_draws("share"), self._prior_shares)
        )
        return float(expit(log_posterior - log_prior))

    def find_largest(self, condition: int, names: Sequence[str]) -> tuple[str, float] | None:
        """Return the name that clearly has the largest share, with its protected exceedance probability, if any.

        That probability allows only for all shares being equal. To allow for a tie of the two largest, as in 45%,
        45% and 10%, it must also be high between the name and its nearest rival alone.
        """
        probabilities = self.compute_probabilities(condition, names)
        if probabilities[index := int(probabilities.argmax())] < MIN_LARGEST_PROBABILITY:
            return None
        name, protected = names[index], float(self.compute_protected_probabilities(condition, names)[index])
        if protected < MIN_LARGEST_PROBABILITY:
            return None
        if len(names) > 2:
            shares = self._sum_classes(self.fit.get_draws("share")[:, condition], names)
            differences = np.delete(shares[:, [index]] - shares, index, axis=1)
            rival = [each for each in names if each != name][(differences.std(0) / differences.mean(0)).argmax()]
            if self.compute_protected_probabilities(condition, [name, rival])[0] < MIN_LARGEST_PROBABILITY:
                return None
        return name, protected

    def _sum_classes(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return (..., names) totals of (..., classes) values."""
        return np.stack([values[..., self.model.spec.get_class_indices(name)].sum(axis=-1) for name in names], axis=-1)

    @cached_property
    def _prior_shares(self) -> np.ndarray:
        """(draws, conditions, classes). The seed is fixed, so that the tables and the text have the same values."""
        membership, rng = self.model.membership, np.random.default_rng(0)
        space = ParameterSpace(membership.parameters)
        batches = (space.sample_prior(rng, (PRIOR_BATCH_SIZE,)) for _ in range(PRIOR_BATCH_COUNT))
        return np.concatenate([(values | membership.derive_values(values))["share"] for values in batches])


def _count_effective_draws(log_weight: np.ndarray) -> float:
    weight = np.exp(log_weight - log_weight.max())
    return float(weight.sum() ** 2 / (weight @ weight))


def _average_density_ratio(counts: np.ndarray, concentration: np.ndarray) -> float:
    """Return log BF01 for Dirichlet shares: the exact ratio given the counts, averaged over (draws, parts) `counts`.

    With many uncertain classes, the draws support only the average of a power of the ratio. The remaining power is
    averaged over a normal approximation to the counts, weighted by the first.
    """

    def compute_log_density(weights: np.ndarray) -> np.ndarray:
        total = weights.sum(axis=-1)
        return gammaln(total) - gammaln(weights).sum(axis=-1) - total * np.log(len(concentration))

    log_prior = compute_log_density(concentration)
    log_ratio = compute_log_density(counts + concentration) - log_prior
    required = min(MIN_EFFECTIVE_COUNTS, len(counts) / 2)
    power = next(each for each in _POWERS if _count_effective_draws(each * log_ratio) >= required)
    log_mean = logsumexp(power * log_ratio, b=1 / len(counts))
    if power == 1:
        return float(log_mean)
    weight = np.exp(power * (log_ratio - log_ratio.max()))
    draws = np.random.default_rng(0).multivariate_normal(
        weight @ counts / weight.sum(), np.cov(counts.T, aweights=weight), NORMAL_DRAW_COUNT
    )
    positive = draws.clip(1e-9)
    positive *= (draws.sum(axis=1).clip(0) / positive.sum(axis=1))[:, None]  # Clipping must not add participants.
    remainder = (1 - power) * (compute_log_density(positive + concentration) - log_prior)
    return float(log_mean + logsumexp(remainder, b=1 / NORMAL_DRAW_COUNT))


def _transform_shares(shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Return coordinates that are 0 at equal shares, and the log Jacobian there.

    They are a power of the shares, chosen as by Box and Cox for the best normal fit. A root removes the skew of small
    shares, but makes the constraint on the sum of two confusable classes' shares nonlinear.
    """
    shares, part_count = shares.clip(1e-100), shares.shape[1]
    shares, candidates = shares / shares.sum(axis=1, keepdims=True), []
    for power in _SHARE_POWERS:
        points = shares**power / (shares**power).sum(axis=1, keepdims=True)
        log_jacobian = (part_count - 1) * np.log(power)
        log_volume = 0.5 * np.linalg.slogdet(np.atleast_2d(np.cov(points[:, :-1].T)))[1]
        log_likelihood = log_jacobian + np.log(points / shares).sum(axis=1).mean() - log_volume
        candidates.append((log_likelihood, points[:, :-1] - 1 / part_count, log_jacobian))
    return max(candidates, key=itemgetter(0))[1:]


def _estimate_log_density(shares: np.ndarray) -> float:
    """Return the log density at equal shares of (draws, parts) `shares`, each row scaled to sum to 1.

    The density times a normal kernel at that point is approximated as normal. This is exact for a normal density at
    any bandwidth, and for any smooth density as the bandwidth shrinks.
    """
    points, log_jacobian = _transform_shares(shares)
    distance = (points * np.linalg.solve(np.atleast_2d(np.cov(points.T)), points.T).T).sum(axis=1)
    kernels = (-0.5 * precision * distance for precision in _KERNEL_PRECISIONS)
    log_kernel = next(each for each in kernels if _count_effective_draws(each) >= MIN_KERNEL_FRACTION * len(points))
    weight = np.exp(log_kernel - log_kernel.max())
    mean, covariance = weight @ points / weight.sum(), np.atleast_2d(np.cov(points.T, aweights=weight))
    log_normal = -0.5 * (mean @ np.linalg.solve(covariance, mean) + np.linalg.slogdet(2 * np.pi * covariance)[1])
    return float(logsumexp(log_kernel, b=1 / len(points)) + log_normal + log_jacobian)
