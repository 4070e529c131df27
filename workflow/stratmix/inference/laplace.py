"""Newton's method, and the Laplace approximation at the mode that it finds."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

DIFFERENCE_STEP = 1e-5
MIN_CURVATURE = 0.25
"""Every prior has a curvature of about 1, so a flatter direction is a local feature."""
STEP_SIZES = np.array([0, 1.5, 1, 0.6, 0.3, 0.1, 0.03, 0.01, 0.001])
TOLERANCE = 0.05
"""Newton's method stops when a step gains less log density than this."""
MAX_ITERATIONS = 25
MAJOR_MODE_GAP = 8
"""A mode whose log mass is this far below the largest is negligible."""
MIN_MODE_PROBABILITY = 0.05
"""A mode with less of the mass stays outside the 95% intervals."""
SAME_MODE_DISTANCE = 2
"""A squared Mahalanobis distance."""


class Target(Protocol):
    """A log density, up to a constant, that is evaluated at batches of (count, dimension) points."""

    def compute_log_density(self, points: np.ndarray) -> np.ndarray: ...

    def compute_gradients(self, points: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Mode:
    point: np.ndarray
    log_density: float
    precision: np.ndarray
    """The negative Hessian, made positive definite."""

    @property
    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.precision)

    @property
    def log_mass(self) -> float:
        """The Laplace approximation of the log integral, up to a constant."""
        return self.log_density - 0.5 * float(np.linalg.slogdet(self.precision)[1])

    def compute_squared_distance(self, point: np.ndarray) -> float:
        return float((point - self.point) @ self.precision @ (point - self.point))

    def is_near(self, point: np.ndarray) -> bool:
        return self.compute_squared_distance(point) <= SAME_MODE_DISTANCE

    def is_among(self, others: list[Mode]) -> bool:
        return any(other.is_near(self.point) for other in others)


def find_mode(target: Target, start: np.ndarray, max_iterations: int = MAX_ITERATIONS) -> Mode | None:
    """Return the mode that Newton's method reaches from `start`, or None if the density is not finite there."""
    point, offsets = start, DIFFERENCE_STEP * np.eye(len(start) + 1, len(start), k=-1)
    for _ in range(max_iterations):
        gradients = target.compute_gradients(point + offsets)
        if not np.isfinite(gradients).all():
            return None
        hessian = (gradients[1:] - gradients[0]) / DIFFERENCE_STEP
        curvature, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        curvature = np.maximum(np.abs(curvature), MIN_CURVATURE)
        candidates = point + np.outer(STEP_SIZES, axes @ (gradients[0] @ axes / curvature))
        log_density = target.compute_log_density(candidates)
        point = candidates[log_density.argmax()]
        if not log_density.max() - log_density[0] > TOLERANCE:
            break
    return Mode(point, float(log_density.max()), (axes * curvature) @ axes.T)


def refine_modes(target: Target, starts: np.ndarray) -> list[Mode]:
    """Return the distinct modes that Newton's method reaches from the (count, dimension) `starts`."""
    modes: list[Mode] = []
    for start in starts:
        if not any(mode.is_near(start) for mode in modes) and (found := find_mode(target, start)):
            modes.append(found)
    return merge_modes(modes)


def merge_modes(modes: list[Mode]) -> list[Mode]:
    """Return the distinct `modes`, by decreasing mass."""
    distinct: list[Mode] = []
    for mode in modes:
        if not mode.is_among(distinct):
            distinct.append(mode)
    return sorted(distinct, key=lambda mode: -mode.log_mass)


def select_major_modes(modes: list[Mode]) -> list[Mode]:
    """Return the `modes`, which are sorted by decreasing mass, without the negligible ones."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - MAJOR_MODE_GAP]


def select_probable_modes(modes: list[Mode]) -> list[Mode]:
    """Return the `modes` that have over `MIN_MODE_PROBABILITY` of their total mass, and always the largest."""
    mass = softmax([mode.log_mass for mode in modes]) if modes else []
    return [mode for mode, own in zip(modes, mass, strict=True) if own > MIN_MODE_PROBABILITY or own == max(mass)]
