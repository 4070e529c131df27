"""Look for further modes that differ from a known one in a single class. Random starts rarely reach those."""

import numpy as np

from stratmix.inference.density import PosteriorDensity
from stratmix.inference.starts import optimise_starts, select_best_components

MAX_SCAN_COORDINATE, PRIOR_LIMIT_COORDINATE = 3.5, 2
"""In prior SDs from the prior's centre."""
SCAN_BUDGET = 500_000
"""Grid points times components."""
MIN_GRID_SIZE, MAX_GRID_SIZE = 40, 800
MAX_PEAK_COUNT = 4
DISTINCT_DECIMALS = 2
"""Points that agree to a hundredth of a prior SD count as one."""


def scan_class_locations(density: PosteriorDensity, mode: np.ndarray) -> np.ndarray:
    """Return the highest other peaks of the density, as each class's location in turn moves across its prior.

    Where the noise is small, a few participants with equal responses make a peak that is too narrow for a gradient
    to lead to it, and that a sample of the participants may lack.
    """
    space = density.space
    locations = (np.r_[space.slices[each.name]] for each in space.scalars if each.is_class_location)
    if not len(coordinates := np.concatenate([np.empty(0, int), *locations])):
        return np.empty((0, len(mode)))
    density = select_best_components(density.adapt_quadrature_to_points(mode[None]), mode)
    size = np.clip(SCAN_BUDGET // (len(coordinates) * len(density.selected)), MIN_GRID_SIZE, MAX_GRID_SIZE)
    grid, step = np.linspace(-MAX_SCAN_COORDINATE, MAX_SCAN_COORDINATE, size, retstep=True)
    points = np.where(np.eye(len(mode), dtype=bool)[coordinates, None], grid[:, None], mode)
    profile = density.compute_log_density(np.concatenate(points)).reshape(len(coordinates), size)
    padded = np.pad(profile, ((0, 0), (1, 1)), constant_values=-np.inf)
    is_peak = (profile > padded[:, :-2]) & (profile > padded[:, 2:]) & (np.abs(grid - mode[coordinates, None]) > step)
    peaks = points[is_peak][np.argsort(-profile[is_peak])[:MAX_PEAK_COUNT]]
    # The shifts of separate conditions concern separate participants, so they can all move to their best peaks at once.
    combined, is_shift = mode.copy(), space.is_random_effect[coordinates]
    is_moved = is_shift & is_peak[np.arange(len(coordinates)), profile.argmax(axis=1)]
    combined[coordinates[is_moved]] = grid[profile.argmax(axis=1)[is_moved]]
    return np.vstack([peaks, combined]) if is_moved.sum() > 1 else peaks


def try_unit_locations(density: PosteriorDensity, mode: np.ndarray) -> np.ndarray:
    """Return the best points at which a class has moved to where it fits a unit of another class.

    A peak that is narrow in two parameters lies on no axis of `scan_class_locations`. It comes from units with small
    residuals, so those are tried first.
    """
    if not (locations := density.model.family.estimate_unit_locations()):
        return np.empty((0, len(mode)))
    density = select_best_components(density.adapt_quadrature_to_points(mode[None]), mode)
    modal_class = density.compute_unit_outputs(mode[None]).class_probability[0].argmax(axis=1)
    size, best = np.clip(SCAN_BUDGET // len(density.selected), MIN_GRID_SIZE, MAX_GRID_SIZE), []
    for each in locations:
        units = np.argsort(each.residual, kind="stable")
        if not len(units := units[modal_class[units] != each.class_index]):
            continue
        values = density.space.constrain(np.tile(mode, (len(units), 1)))
        for (name, element), own in each.values.items():
            values[name][:, element] = own[units]
        points = density.space.unconstrain(values)
        first = np.unique(points.round(DISTINCT_DECIMALS), axis=0, return_index=True)[1]
        points = points[np.sort(first)[:size]]
        best.append(points[np.argsort(-density.compute_log_density(points))[:MAX_PEAK_COUNT]])
    return np.concatenate([np.empty((0, len(mode))), *best])


def optimise_from_prior_limits(density: PosteriorDensity, mode: np.ndarray) -> np.ndarray:
    """Return the optima from `mode`, with each scalar parameter in turn moved to either end of its prior.

    At those, a single class can take other participants in a single condition.
    """
    is_moved = np.eye(density.space.scalar_count, len(mode), dtype=bool)
    starts = np.concatenate([np.where(is_moved, sign * PRIOR_LIMIT_COORDINATE, mode) for sign in (-1, 1)])
    return optimise_starts(density, starts)[1]
