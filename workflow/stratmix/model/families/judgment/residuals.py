"""The table of distinct residuals, whose log densities Stan computes once for all participants."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stratmix.model.families.trials import Splits, index_distinct_rows

MAX_EXACT_RESIDUALS = 1000
"""With more distinct fixed residuals than this, their log densities are interpolated."""
GRID_STEP = 0.05
"""In asinh(residual / rounding SD). Cubic interpolation of a log density is then accurate to about 0.001."""


@dataclass(frozen=True)
class Residuals:
    """Residuals on the link scale: `offset - intercept - coefficient * prediction`. One element for each."""

    offset: np.ndarray
    prediction: np.ndarray
    scaled_class: np.ndarray
    """The index of the class whose intercept and coefficient apply; -1 for a fixed residual."""
    side: np.ndarray
    """-1 or 1 if the response is censored at the lower or upper bound, and otherwise 0."""
    lapse_density: np.ndarray

    @property
    def columns(self) -> list[np.ndarray]:
        return list(vars(self).values())

    def select(self, indices: np.ndarray) -> Residuals:
        return Residuals(*(column[indices] for column in self.columns))

    @staticmethod
    def concatenate(parts: list[Residuals]) -> Residuals:
        return Residuals(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))


@dataclass(frozen=True)
class ResidualTable:
    """Each observation's log density under each rule, as a weighted sum over a few `residuals`."""

    residuals: Residuals
    distinct_index: dict[int, np.ndarray]
    """Class index -> each observation's row of `weights`."""
    weights: Any
    """A sparse array of distinct residuals by `residuals`: the identity, or interpolation weights."""

    def count_residuals(self, splits: Splits, before: int, after: int) -> tuple[Any, np.ndarray]:
        """Return the sparse (splits, residuals) weights of components, and whether each adds to the previous one.

        A unit's later switch point has only the change from its earlier one, so the size is linear in the trials.
        """
        from scipy import sparse

        is_increment = np.diff(splits.unit, prepend=-1) == 0
        start = np.where(is_increment, np.roll(splits.split, 1), splits.start)
        terms = (
            (before, 1, start, splits.split),
            (after, -1, start, np.where(is_increment, splits.split, start)),
            (after, 1, splits.split, np.where(is_increment, splits.split, splits.stop)),
        )
        counts = sparse.csr_array((len(start), self.weights.shape[0]))
        for class_index, sign, first, stop in terms:
            component = np.repeat(np.arange(len(first)), stop - first)
            observation = np.arange(len(component)) + (stop - np.cumsum(stop - first))[component]
            position = (component, self.distinct_index[class_index][observation])
            counts += sparse.csr_array((np.full(len(component), float(sign)), position), shape=counts.shape)
        return counts @ self.weights, is_increment


def build_residual_table(by_class: dict[int, Residuals], rounding_sd: float) -> ResidualTable:
    """Return the table of each class's residuals, which have one element for each observation."""
    from scipy import sparse

    combined = Residuals.concatenate(list(by_class.values()))
    first, inverse = index_distinct_rows(*combined.columns)
    distinct = combined.select(first)
    distinct_index = dict(zip(by_class, inverse.reshape(len(by_class), -1), strict=True))
    weights = sparse.eye_array(len(first), format="csr")
    is_fixed = (distinct.scaled_class < 0) & (distinct.side == 0) & (distinct.lapse_density > 0)
    # The grid has one lapse density, that of the uniform part.
    is_fixed &= distinct.lapse_density == distinct.lapse_density[is_fixed].max(initial=0)
    if is_fixed.sum() <= MAX_EXACT_RESIDUALS:
        return ResidualTable(distinct, distinct_index, weights)

    rows = np.flatnonzero(is_fixed)
    cell, t = np.divmod(np.arcsinh(distinct.offset[rows] / rounding_sd) / GRID_STEP, 1)
    lagrange = np.array(
        [-t * (t - 1) * (t - 2), 3 * (t * t - 1) * (t - 2), -3 * t * (t + 1) * (t - 2), t * (t * t - 1)]
    )
    # The log density is even in the residual, so the node before the first is the second.
    node = np.abs(cell.astype(int) + np.arange(-1, 3)[:, None])
    node_count = node.max() + 1
    interpolation = sparse.csr_array((lagrange.ravel() / 6, (np.tile(rows, 4), node.ravel())), (len(first), node_count))
    grid = distinct.select(np.full(node_count, rows[0]))
    grid = grid.__replace__(offset=rounding_sd * np.sinh(GRID_STEP * np.arange(node_count)))
    return ResidualTable(
        Residuals.concatenate([grid, distinct.select(~is_fixed)]),
        distinct_index,
        sparse.hstack([interpolation, weights[:, ~is_fixed]], format="csr"),
    )
