"""The paths that trajectory classes follow, at each distinct set of times."""

from dataclasses import dataclass

import numpy as np

from stratmix.config.data import Data
from stratmix.config.families.trajectory import TrajectorySpec
from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError

MAX_SHARED_TIMES = 200
MIN_SHARED_FILL = 1 / 3
"""Times count as shared if the units have responses at this proportion of all of them, on average."""
MAX_COMPONENTS = 1_000_000
MAX_BASIS_ROWS = 20_000_000
NO_CLASS = -1


@dataclass(frozen=True)
class Paths:
    """One path for each line or curve, and one for each change point of a class that changes.

    Units with equal times, items and curves share a pattern. Arrays are padded to the longest unit's length.
    """

    is_observed: np.ndarray
    """(units, length): False in the padding. Indexing with it gives the dataset's observations in order."""
    pattern: np.ndarray
    """Each unit's pattern."""
    time: np.ndarray
    """(patterns, length), from `time_origin`."""
    item: np.ndarray
    """(patterns, length): an index for each item; -1 in the padding."""
    basis: np.ndarray
    """(patterns, paths, length, 3): what multiplies the coefficients before, at and after a change."""
    coefficient_class: np.ndarray
    """(paths, 3): the classes of those coefficients, or `NO_CLASS`."""
    class_index: np.ndarray
    """Each path's class."""
    probability: np.ndarray
    """(patterns, paths): the probability within the class; 0 for a change point that the pattern lacks."""
    change_time: np.ndarray
    """(patterns, paths): the first time after the change, as in the data unless the origin is `first`; or NaN."""

    def pad(self, observations: np.ndarray) -> np.ndarray:
        """Return one number for each observation as (units, length), with 0 in the padding."""
        return _pad(observations, self.is_observed, 0)

    def evaluate(self, path: np.ndarray | int, coefficients: np.ndarray) -> np.ndarray:
        """Return (units, length) values of each unit's `path`, given its (units, 3) `coefficients`."""
        if len(self.basis) == 1 and np.isscalar(path):  # One matrix product, as in every predictive replicate.
            return coefficients @ self.basis[0, path].T
        return np.matvec(self.basis[self.pattern, path], coefficients)


def _pad(observations: np.ndarray, is_observed: np.ndarray, fill: float) -> np.ndarray:
    padded = np.full(is_observed.shape, float(fill))
    padded[is_observed] = observations
    return padded


def get_time_origin(spec: TrajectorySpec) -> float | None:
    """Return `time_origin` in the data's unit of time, or None if each unit has its own."""
    if isinstance(spec.time_origin, int | float):
        return spec.time_origin
    return None if spec.time_origin == "first" else (spec.data or Data()).convert_datetime(spec.time_origin)


def has_shared_times(spec: TrajectorySpec, reference: Dataset) -> bool:
    """Return whether a change can fall on any time of the study, and not only on the unit's own times."""
    if spec.data_layout.numeric_predictors or get_time_origin(spec) is None or len(reference.times) > MAX_SHARED_TIMES:
        return False
    fill = len(reference.observations) / (len(reference.units) * len(reference.times))
    return fill >= MIN_SHARED_FILL or not spec.robust


def _evaluate_shapes(spec: TrajectorySpec, dataset: Dataset, reference: Dataset, time: np.ndarray) -> list[np.ndarray]:
    """Return each class's line or curve at each observation, whose `time` is from the origin."""
    shapes = []
    for name, shape in spec.classes.items():
        if isinstance(shape.curve, str):
            shapes.append(dataset.get_numeric_predictor(shape.curve))
        elif shape.curve is None:
            shapes.append(time)
        elif len(shape.curve) != len(reference.times):
            raise StratmixError(
                f"classes.{name}.curve has {len(shape.curve)} values, but there are {len(reference.times)} times. "
                "Give one value for each time, or a column or expression."
            )
        else:
            shapes.append(np.interp(dataset.observations["time"].to_numpy(), reference.times, shape.curve))
    return shapes


def build_paths(spec: TrajectorySpec, dataset: Dataset, reference: Dataset) -> Paths:
    """Return the paths of the classes of `spec` for `dataset`. `reference` has the times of the fitted study."""
    counts = np.bincount(dataset.observation_unit, minlength=len(dataset.units))
    is_observed = np.arange(counts.max(initial=2)) < counts[:, None]
    time, origin = dataset.observations["time"].to_numpy(), get_time_origin(spec)
    time = time - (_pad(time, is_observed, np.inf).min(axis=1)[dataset.observation_unit] if origin is None else origin)
    item = _pad(dataset.observations["item"].rank("dense").to_numpy() - 1.0, is_observed, -1)
    shapes = _evaluate_shapes(spec, dataset, reference, time)
    columns = [time, *(dataset.get_numeric_predictor(text) for text in spec.data_layout.numeric_predictors)]
    key = np.hstack([item, *(_pad(column, is_observed, 0) for column in columns)])
    first_unit, pattern = index_distinct_rows(key)
    pattern_time, in_pattern = _pad(time, is_observed, 0)[first_unit], is_observed[first_unit]
    bases = [_pad(shape, is_observed, 0)[first_unit] for shape in shapes]

    # The grid of a change: `grid_time[:, y]` is the first time after it, for y from 1.
    grid_time, grid_bases = np.where(in_pattern, pattern_time, np.nan), bases
    if has_shared_times(spec, reference):
        shared = np.array(reference.times) - (origin or 0)
        grid_time = np.tile(shared, (len(first_unit), 1))
        curves = (shape.curve if isinstance(shape.curve, list) else shared for shape in spec.classes.values())
        grid_bases = [np.tile(curve, (len(first_unit), 1)) for curve in curves]
    sizes = [grid_time.shape[1] - 1 if shape.jump else 1 for shape in spec.classes.values()]
    _check_size(len(counts) * sum(sizes), in_pattern.size * sum(sizes))

    names, class_index = list(spec.classes), np.repeat(np.arange(len(sizes)), sizes)
    basis = np.zeros((len(first_unit), len(class_index), in_pattern.shape[1], 3))
    coefficient_class = np.full((len(class_index), 3), NO_CLASS)
    probability, change_time = np.ones(basis.shape[:2]), np.full(basis.shape[:2], np.nan)
    for k, shape in enumerate(spec.classes.values()):
        own = class_index == k
        if not (shape.before and shape.after):
            basis[:, own, :, 0], coefficient_class[own, 0] = bases[k], k
            continue
        before, after = names.index(shape.before), names.index(shape.after)
        is_after = (pattern_time[:, None] >= grid_time[:, 1:, None]) & in_pattern[:, None]
        before_part = np.where(is_after, grid_bases[before][:, :-1, None], bases[before][:, None])
        after_part = is_after * (bases[after][:, None] - grid_bases[after][:, 1:, None])
        basis[:, own], coefficient_class[own] = np.stack([before_part, is_after, after_part], -1), (before, k, after)
        is_possible = ~np.isnan(grid_time[:, 1:])
        is_possible[:, 0] = True  # A unit with one response follows `before` until then.
        probability[:, own] = is_possible / is_possible.sum(axis=1, keepdims=True)
        change_time[:, own] = grid_time[:, 1:] + (origin or 0)
    return Paths(
        is_observed,
        pattern,
        pattern_time,
        item[first_unit].astype(int),
        basis,
        coefficient_class,
        class_index,
        probability,
        change_time,
    )


def index_distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one instance of each distinct row, and each row's index among those."""
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def _check_size(component_count: int, basis_rows: int) -> None:
    advice = "Use fewer classes that change, or fewer times."
    if component_count > MAX_COMPONENTS:
        raise StratmixError(
            f"The model has {component_count:,} participant paths, and the limit is {MAX_COMPONENTS:,}. {advice}"
        )
    if basis_rows > MAX_BASIS_ROWS:
        raise StratmixError(
            f"The model has {basis_rows:,} distinct path values, and the limit is {MAX_BASIS_ROWS:,}. {advice}"
        )


def centre_rows(padded: np.ndarray, is_observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's mean of a (units, length) array, and the array less that mean, with 0 in the padding."""
    level = (padded * is_observed).sum(axis=1) / is_observed.sum(axis=1)
    return level, (padded - level[:, None]) * is_observed
