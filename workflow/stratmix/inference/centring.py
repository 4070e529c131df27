"""Choose and change the parameterisation of the random effects: see `ParameterSpace.centring`."""

import numpy as np

from stratmix.inference.density import PosteriorDensity
from stratmix.inference.laplace import find_mode
from stratmix.inference.starts import optimise_starts


def centre_random_effects(density: PosteriorDensity, start: np.ndarray) -> PosteriorDensity:
    """Return a non-centred `density` with the centring that suits the mode near `start`."""
    if density.space.is_random_effect.any() and (
        mode := find_mode(density, optimise_starts(density, start[None])[1][0], 1)
    ):
        return density.with_centring(density.space.estimate_centring(mode.point, np.diag(mode.precision)))
    return density


def convert_points(points: np.ndarray, source: PosteriorDensity, target: PosteriorDensity) -> np.ndarray:
    """Return the points of `target` that have the same parameter values as the `points` of `source`."""
    is_same = np.array_equal(source.space.centring, target.space.centring)
    return points if is_same else target.space.unconstrain(source.space.constrain(points))
