"""Null and one-sided hypotheses, as maps from a space of their own into the model's unconstrained space.

The model's density at the mapped point, times an adjustment, integrates to the hypothesis's marginal likelihood.
So the likelihood, in Stan, serves every hypothesis unchanged.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from stratmix.analysis.bayes_factors.hypotheses import Hypothesis
from stratmix.inference.laplace import Target
from stratmix.model.membership import MembershipModel
from stratmix.model.parameters import Values
from stratmix.model.transforms import (
    ParameterSpace,
    compute_normal_log_density,
    compute_simplex_log_density,
    constrain_simplex,
    unconstrain_simplex,
)

JACOBIAN_STEP = 1e-4
MAX_TILT = 32
BISECTION_STEPS, SECANT_STEPS = 9, 4
CERTAIN_STICK = 8
"""An unconstrained value at which a stick-breaking fraction is 1 to double precision."""


class Constraint(ABC):
    @abstractmethod
    def expand(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's points for (count, own dimension) `points`, and the log adjustment of each."""

    @abstractmethod
    def reduce(self, points: np.ndarray) -> np.ndarray:
        """Return points of the constraint's own space that are near the model's `points`."""


@dataclass(frozen=True)
class ConstrainedTarget:
    density: Target
    constraint: Constraint

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            expanded, adjustment = self.constraint.expand(points)
        is_finite = np.isfinite(adjustment) & np.isfinite(expanded).all(axis=1)
        log_density = self.density.compute_log_density(np.where(is_finite[:, None], expanded, 0))
        return np.where(is_finite, log_density + adjustment, -np.inf)

    def compute_gradients(self, points: np.ndarray) -> np.ndarray:
        """Chain Stan's gradient with central differences of the map."""
        count, dimension = points.shape
        offsets = JACOBIAN_STEP * np.vstack([np.zeros(dimension), np.eye(dimension), -np.eye(dimension)])
        with np.errstate(all="ignore"):
            expanded, adjustment = self.constraint.expand((offsets[:, None] + points).reshape(-1, dimension))
        if not np.isfinite(expanded).all():
            return np.full(points.shape, np.nan)
        expanded = expanded.reshape(len(offsets), count, -1)
        linearised = np.vecdot(expanded - expanded[0], self.density.compute_gradients(expanded[0]))
        forward, backward = np.split((linearised + adjustment.reshape(-1, count))[1:], 2)
        return (forward - backward).T / (2 * JACOBIAN_STEP)


@dataclass(frozen=True)
class FixedCoefficients(Constraint):
    """The regression coefficients at `coordinates` are 0."""

    dimension: int
    coordinates: np.ndarray

    def expand(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expanded = np.zeros((len(points), self.dimension))
        expanded[:, np.delete(np.arange(self.dimension), self.coordinates)] = points
        return expanded, np.full(len(points), -len(self.coordinates) * compute_normal_log_density(0.0))

    def reduce(self, points: np.ndarray) -> np.ndarray:
        return np.delete(points, self.coordinates, axis=1)


@dataclass(frozen=True)
class ProjectedCoefficients(Constraint):
    """The coefficients at `coordinates` are 0, and the other coordinates follow by their regression on those.

    The coefficients before the projection are auxiliary variables, Normal(`mean`, `root` @ `root`.T).
    """

    coordinates: np.ndarray
    slopes: np.ndarray
    """(coefficients, dimension)"""
    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def from_draws(cls, points: np.ndarray, coordinates: np.ndarray, width: float) -> Self:
        """Return the projection that suits posterior `points`. The auxiliary SDs are `width` times their own."""
        covariance = np.cov(points.T)[coordinates]
        own = covariance[:, coordinates]
        mean, root = points[:, coordinates].mean(axis=0), width * np.linalg.cholesky(own)
        return cls(coordinates, np.linalg.solve(own, covariance), mean, root)

    def expand(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        standardised = np.linalg.solve(self.root, (points[:, self.coordinates] - self.mean).T).T
        log_ratio = -0.5 * standardised**2 - np.log(np.diag(self.root))  # Over the prior's density at 0.
        return points - points[:, self.coordinates] @ self.slopes, log_ratio.sum(axis=1)

    def reduce(self, points: np.ndarray) -> np.ndarray:
        return points


class MergedConditions(Constraint):
    """Several conditions have the same shares, with the prior of one of them.

    Args:
        space: The model's space, whose one Dirichlet parameter has a simplex for each condition.
        conditions: The conditions to merge.
        order: The baseline condition and the larger class, under an order constraint.
    """

    def __init__(self, space: ParameterSpace, conditions: tuple[int, ...], order: tuple[int, int] | None) -> None:
        name = space.simplexes[0].name
        coordinates = space.get_sticks(np.arange(space.dimension), name)
        kept, *others = sorted(conditions, key=lambda g: not order or g != order[0])
        self.kept, self.removed = coordinates[kept], coordinates[others]
        self.dimension, self.concentration = space.dimension, space.get_concentration(name)
        # A condition equals the baseline if it keeps all of the baseline's share of the smaller class.
        self.fixed = CERTAIN_STICK * (2 * order[1] - 1) if order and kept == order[0] else None

    def expand(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expanded = np.empty((len(points), self.dimension))
        expanded[:, np.delete(np.arange(self.dimension), self.removed)] = points
        expanded[:, self.removed] = self.fixed or expanded[:, None, self.kept]
        return expanded, -compute_simplex_log_density(expanded[:, self.removed], self.concentration).sum(axis=1)

    def reduce(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        if not self.fixed:
            points[:, self.kept] = points[:, np.vstack([self.kept, self.removed])].mean(axis=1)
        return np.delete(points, self.removed, axis=1)


class ShareTilt:
    """Moves a contrast of shares by exponential tilting: class k's probability times exp(tilt * sign[k]).

    The contrast increases with the tilt, through its whole range. In log-ratio coordinates a tilt is a translation.
    """

    def __init__(self, space: ParameterSpace, membership: MembershipModel, test: Hypothesis) -> None:
        self.space, self.membership, self.test = space, membership, test
        signs = test.build_signs(len(membership.classes))
        self.directions = {parameter.name: np.zeros(parameter.shape) for parameter in space.simplexes}
        tilted = dict(zip(test.conditions, (1, -1), strict=False))
        if len({g // membership.dataset.level_count for g in tilted}) < len(tilted):
            del tilted[min(tilted)]  # Tilting a participant's earlier level would move the later one too.
        for condition, sign in tilted.items():
            name, index = membership.locate_simplexes(condition)
            self.directions[name][index] = sign * signs

    def _get_simplexes(self, points: np.ndarray) -> Values:
        return {name: constrain_simplex(self.space.get_sticks(points, name)) for name in self.directions}

    def _apply_tilt(self, simplexes: Values, tilt: np.ndarray) -> Values:
        tilted = dict(simplexes)
        for name, direction in self.directions.items():
            if direction.any():
                weight = simplexes[name] * np.exp(np.multiply.outer(tilt, direction))
                tilted[name] = weight / np.einsum("...k->...", weight)[..., None]
        return tilted

    def _compute_contrast(self, simplexes: Values, tilt: np.ndarray) -> np.ndarray:
        tilted = self._apply_tilt(simplexes, tilt)
        return self.test.compute_contrast((tilted | self.membership.derive_values(tilted))["share"])

    def find_distance(self, points: np.ndarray) -> np.ndarray:
        """Return the tilt that leads from the null hypothesis to each point. It has the sign of the contrast."""
        simplexes, tilt = self._get_simplexes(points), np.zeros(len(points))
        for width in MAX_TILT / 2.0 ** np.arange(1, BISECTION_STEPS + 1):
            tilt = tilt - width * np.sign(self._compute_contrast(simplexes, tilt))
        previous = tilt + width
        previous_contrast = self._compute_contrast(simplexes, previous)
        for _ in range(SECANT_STEPS):
            contrast = self._compute_contrast(simplexes, tilt)
            change = contrast - previous_contrast
            step = np.divide(contrast * (tilt - previous), change, out=np.zeros(len(tilt)), where=change != 0)
            previous, previous_contrast, tilt = tilt, contrast, tilt - step.clip(-width, width)
        return -tilt

    def compute_slope(self, points: np.ndarray) -> np.ndarray:
        """Return the derivative of the contrast with respect to the tilt."""
        simplexes, step = self._get_simplexes(points), np.full(len(points), 1e-3)
        return (self._compute_contrast(simplexes, step) - self._compute_contrast(simplexes, -step)) / (2 * step)

    def move(self, points: np.ndarray, tilt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tilted points, and the log ratio of the volume elements in log-ratio coordinates."""
        before, moved, log_ratio = self._get_simplexes(points), points.copy(), np.zeros(len(points))
        for name, after in self._apply_tilt(before, tilt).items():
            old_sticks, new_sticks = self.space.get_sticks(points, name), unconstrain_simplex(after)
            moved[:, self.space.slices[name]] = new_sticks.reshape(len(points), -1)
            change = compute_simplex_log_density(old_sticks, 1) - compute_simplex_log_density(new_sticks, 1)
            log_ratio += (change + np.log(after / before[name]).sum(axis=-1)).reshape(len(points), -1).sum(axis=1)
        return moved, log_ratio


@dataclass(frozen=True)
class TiltedContrast(Constraint):
    """The contrast is 0 or, if `side` is 1 or -1, has that sign.

    The null's integral is the model's marginal likelihood times the contrast's posterior density at 0. A point's
    distance from the null is then an auxiliary variable, Normal(`centre`, `width`). A side's integral is the marginal
    likelihood times its posterior probability; the distance is mapped to one that is exponential with mean `depth`.
    """

    tilt: ShareTilt
    centre: float
    width: float
    side: int = 0
    depth: float = 0

    def expand(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distance = self.tilt.find_distance(points)
        log_normal = compute_normal_log_density(distance - self.centre, self.width)
        if self.side:
            log_tail = log_ndtr(-self.side * (distance - self.centre) / self.width)
            moved, log_ratio = self.tilt.move(points, -self.side * self.depth * log_tail - distance)
            return moved, log_ratio + np.log(self.depth) + log_normal - log_tail
        moved, log_ratio = self.tilt.move(points, -distance)
        return moved, log_ratio + log_normal - np.log(self.tilt.compute_slope(moved))

    def reduce(self, points: np.ndarray) -> np.ndarray:
        return self.tilt.move(points, self.centre - self.tilt.find_distance(points))[0]
