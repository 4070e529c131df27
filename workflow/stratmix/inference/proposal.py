"""The proposal distribution of importance sampling: a mixture with one skewed, heavy-tailed term for each mode."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betaln, softmax

from stratmix.inference.coupling import CouplingTransform, fit_couplings
from stratmix.inference.laplace import Mode

DEFENSIVE_WEIGHT = 0.25
DEFENSIVE_DEGREES_OF_FREEDOM = 5
"""The defensive part has independent t coordinates. No posterior has tails as heavy, so the weights are bounded."""
BEND_WIDTH = 2
"""Skewness and tail weight act beyond about this many SDs."""
MIN_TERM_WEIGHT = 0.06
NEW_TERM_WEIGHT = 0.15
MAX_TERMS = 6
CHUNK_SIZE = 30_000
"""Arrays of this many values stay in the processor's cache."""


@dataclass(frozen=True)
class SkewedNormal:
    """A multivariate normal, with a defensive t, after couplings and a sinh-arcsinh transform of each coordinate."""

    centre: np.ndarray
    scale: np.ndarray
    skew: np.ndarray
    tail: np.ndarray
    """1 for normal tails, and less for heavier ones."""
    mean: np.ndarray
    covariance: np.ndarray
    """Both are of the transformed coordinates."""
    prior_correlation: np.ndarray
    """What estimated correlations are shrunk towards."""
    coupling: CouplingTransform = field(default_factory=CouplingTransform)

    @classmethod
    def from_moments(cls, mean: np.ndarray, covariance: np.ndarray) -> Self:
        sd, zeros = np.sqrt(np.diag(covariance)), np.zeros(len(mean))
        correlation = covariance / np.outer(sd, sd)
        return cls(mean, sd, zeros, zeros + 1, zeros, correlation / BEND_WIDTH**2, correlation)

    @cached_property
    def _cholesky(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(self._cholesky).T

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal((count, len(self.centre)))
        is_defensive = rng.random(count) < DEFENSIVE_WEIGHT
        white[is_defensive] = rng.standard_t(DEFENSIVE_DEGREES_OF_FREEDOM, white[is_defensive].shape)
        transformed = self.mean + white @ self._cholesky.T
        straight = BEND_WIDTH * np.sinh((np.arcsinh(transformed) + self.skew) / self.tail)
        return self.centre + self.scale * self.coupling.apply(straight, inverse=True)[0]

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        straight, log_jacobian = self.coupling.apply((points - self.centre) / self.scale)
        transformed, slope = _apply_sinh_arcsinh(straight / BEND_WIDTH, self.skew, self.tail)
        dimension = len(self.centre)
        log_jacobian += _sum_logs(slope)
        log_jacobian += np.log(self.tail / (BEND_WIDTH * self.scale) / np.diag(self._cholesky)).sum()
        white = (transformed - self.mean) @ self._whitening
        freedom = DEFENSIVE_DEGREES_OF_FREEDOM
        log_normal = -0.5 * (np.vecdot(white, white) + dimension * np.log(2 * np.pi))
        log_t = -(freedom + 1) / 2 * _sum_logs(1 + white**2 / freedom)
        log_t -= dimension * (betaln(0.5, freedom / 2) + 0.5 * np.log(freedom))
        return log_jacobian + np.logaddexp(log_normal + np.log1p(-DEFENSIVE_WEIGHT), log_t + np.log(DEFENSIVE_WEIGHT))

    def refit(self, points: np.ndarray, weight: np.ndarray) -> Self:
        """Return the distribution that matches each coordinate's first four moments, and their correlations."""
        points, weight = points[weight > 1e-9], weight[weight > 1e-9]
        effective_count, centre = 1 / (weight @ weight), weight @ points
        scale = np.sqrt(weight @ (points - centre) ** 2)
        coupling = fit_couplings((points - centre) / scale, weight)
        straight = coupling.apply((points - centre) / scale)[0]
        bent, skew, tail = np.arcsinh(straight / BEND_WIDTH), np.zeros(len(centre)), np.ones(len(centre))
        # Higher moments are noisy in a small sample, which this fixed-point iteration therefore follows only in part.
        rate = 0.6 * effective_count / (effective_count + 300)
        for iteration in range(5):
            growth = np.exp(tail * bent - skew)
            transformed = (growth - 1 / growth) / 2
            mean = weight @ transformed
            sd = np.sqrt(weight @ (transformed - mean) ** 2)
            standardised = (transformed - mean) / sd
            if iteration < 4:
                squares = standardised**2
                skewness, kurtosis = weight @ (squares * standardised), weight @ squares**2 - 3
                skew = (skew + rate * skewness.clip(-1, 1)).clip(-1.2, 1.2)
                tail = (tail - 0.4 * rate * (kurtosis - 1.5 * skewness**2).clip(-1, 1)).clip(0.5, 1.1)
        covariance = self._shrink_correlation((standardised.T * weight) @ standardised, effective_count)
        shape = {"centre": centre, "scale": scale, "skew": skew, "tail": tail, "coupling": coupling}
        return replace(self, **shape, mean=mean, covariance=covariance * np.outer(sd, sd))

    def _shrink_correlation(self, correlation: np.ndarray, effective_count: float) -> np.ndarray:
        """Keep only the departures from `prior_correlation` that stand out from sampling error."""
        values, axes = np.linalg.eigh(self.prior_correlation)
        root, inverse_root = ((axes * values**power) @ axes.T for power in (0.5, -0.5))
        white = inverse_root @ correlation @ inverse_root
        squared = white**2 / np.outer(np.diag(white), np.diag(white))
        kept = np.maximum(1 - 2 / (effective_count * squared + 1e-12), 0)
        np.fill_diagonal(kept, 1)
        values, axes = np.linalg.eigh(white * kept)
        return root @ (axes * np.maximum(values, 0.1)) @ axes.T @ root


@dataclass(frozen=True)
class Proposal:
    terms: list[SkewedNormal]
    weights: np.ndarray

    @classmethod
    def from_modes(cls, modes: list[Mode]) -> Self:
        terms = [SkewedNormal.from_moments(mode.point, mode.covariance) for mode in modes]
        return cls(terms, _floor_weights(softmax([mode.log_mass for mode in modes])))

    @classmethod
    def from_draws(cls, points: np.ndarray) -> Self:
        term = SkewedNormal.from_moments(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
        return cls([term.refit(points, np.full(len(points), 1 / len(points)))], np.ones(1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, dimension) independent points."""
        counts = rng.multinomial(count, self.weights)
        parts = [term.sample(size, rng) for term, size in zip(self.terms, counts, strict=True)]
        return rng.permutation(np.concatenate(parts))

    def _compute_log_terms(self, points: np.ndarray) -> np.ndarray:
        chunks = np.array_split(points, 1 + points.size // CHUNK_SIZE)
        log_terms = np.block([[term.compute_log_density(chunk) for chunk in chunks] for term in self.terms])
        return log_terms + np.log(self.weights)[:, None]

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self._compute_log_terms(points))

    def refit(self, points: np.ndarray, weight: np.ndarray) -> Self:
        """Return the proposal after one EM step on weighted points. A term with too few of them stays as it is."""
        joint = softmax(self._compute_log_terms(points), axis=0) * weight
        terms = [
            term.refit(points, own / own.sum()) if own.sum() ** 2 > 2 * points.shape[1] * (own @ own) + 1e-300 else term
            for term, own in zip(self.terms, joint, strict=True)
        ]
        return type(self)(terms, _floor_weights(joint.sum(axis=1)))

    def mix(self, other: Self) -> Self:
        """Return the mixture of both proposals in equal parts."""
        return type(self)(self.terms + other.terms, np.append(self.weights, other.weights) / 2)

    def add_term(self, centre: np.ndarray) -> Self:
        """Return the proposal with a wide term at `centre`, a point in a region that it neglects."""
        if len(self.terms) >= MAX_TERMS:
            return self
        main = self.terms[self.weights.argmax()]
        precision = np.linalg.inv(main.prior_correlation * np.outer(main.scale, main.scale))
        # Twice as wide as the main term, but no wider than the prior, whose precision is about 1.
        term = SkewedNormal.from_moments(centre, np.linalg.inv(0.25 * precision + 0.75 * np.eye(len(centre))))
        return type(self)([*self.terms, term], np.append((1 - NEW_TERM_WEIGHT) * self.weights, NEW_TERM_WEIGHT))


def _apply_sinh_arcsinh(values: np.ndarray, skew: np.ndarray, tail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sinh(tail * arcsinh(values) - skew), and its derivative over `tail`. NumPy's own functions are slower."""
    root = np.sqrt(1 + values**2)
    growth = np.exp(tail * np.copysign(np.log(root + np.abs(values)), values) - skew)
    decay = 1 / growth
    return (growth - decay) / 2, (growth + decay) / (2 * root)


def _sum_logs(factors: np.ndarray) -> np.ndarray:
    """Return each row's sum of logs. Six factors share a logarithm, and are too few to overflow."""
    return np.log(np.multiply.reduceat(factors, np.arange(0, factors.shape[1], 6), axis=1)).sum(axis=1)


def _floor_weights(weights: np.ndarray) -> np.ndarray:
    floored = np.maximum(weights, MIN_TERM_WEIGHT)
    return floored / floored.sum()
