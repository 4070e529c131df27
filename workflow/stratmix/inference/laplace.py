"""Newton's method, and the Laplace approximation at the mode that it finds."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

DIFFERENCE_STEP = 1e-5
MIN_CURVATURE = 0.25
"""Every prior has a curvature of about 1, so a flatter direction is a local feature."""
STEP_SIZES = np.array([0, 1.5, 1, 0.6, 0.3, 0.1, 0.03, 0.01, 0.001])
TOLERANCE = 0.05
"""Newton's method stops when a step gains less log density than this."""
MAX_ITERATIONS = 25
MAJOR_MODE_GAP = 8
"""A mode whose log mass is this far below the largest is negligible."""
SAME_START_DISTANCE, SAME_MODE_DISTANCE = 9, 2
"""Both are squared Mahalanobis distances."""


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

    def is_same(self, other: Mode) -> bool:
        return self.compute_squared_distance(other.point) <= SAME_MODE_DISTANCE


def find_mode(target: Target, start: np.ndarray) -> Mode | None:
    """Return the mode that Newton's method reaches from `start`, or None if the density is not finite there."""
    point, offsets = start, DIFFERENCE_STEP * np.eye(len(start) + 1, len(start), k=-1)
    for _ in range(MAX_ITERATIONS):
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


def refine_modes(target: Target, starts: np.ndarray, fraction: float = 1) -> list[Mode]:
    """Return the distinct modes near the (count, dimension) `starts`, which were found on `fraction` of the data."""
    refined: list[tuple[np.ndarray, Mode]] = []
    for point in starts:
        distances = (fraction * mode.compute_squared_distance(mode.point + point - start) for start, mode in refined)
        if all(distance >= SAME_START_DISTANCE for distance in distances) and (mode := find_mode(target, point)):
            refined.append((point, mode))
    return merge_modes([mode for _, mode in refined])


def merge_modes(modes: list[Mode]) -> list[Mode]:
    """Return the distinct `modes`, by decreasing mass."""
    distinct: list[Mode] = []
    for mode in modes:
        if not any(known.is_same(mode) for known in distinct):
            distinct.append(mode)
    return sorted(distinct, key=lambda mode: -mode.log_mass)


def select_major_modes(modes: list[Mode]) -> list[Mode]:
    """Return the `modes`, which are sorted by decreasing mass, without the negligible ones."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - MAJOR_MODE_GAP]
