"""Per-participant noise SDs from a normal that is truncated at 0. stan/shared/noise.stan integrates them out."""

import numpy as np
from scipy.special import ndtr, ndtri

from stratmix.model.parameters import Values

MIN_NODES = 14
SEARCH_NODES = 20
MAX_NODES = 400
NODE_SPACING = 1.5
"""In SDs of the integrand. The midpoint rule's relative error for a normal integrand is then 3e-4."""


def choose_node_count(values: Values | None, rounding_sd: float, response_count: int) -> int:
    """Return how many quadrature nodes resolve the noise of a unit with `response_count` responses.

    `values` has draws of `noise_mean` and `noise_sd`. Without it, the count is that of a rough search.
    """
    if values is None:
        return SEARCH_NODES
    noise_mean, noise_sd = np.median(values["noise_mean"]), np.median(values["noise_sd"])
    low, high = np.arcsinh(np.array([max(noise_mean - 7 * noise_sd, 0), noise_mean + 7 * noise_sd]) / rounding_sd)
    # The precision of log(noise): 2 for each response, plus that of the population in its upper tail.
    precision = 2 * response_count + ((np.hypot(noise_mean + 3 * noise_sd, rounding_sd)) / noise_sd) ** 2
    return int(np.clip(np.ceil((high - low) * np.sqrt(precision) / NODE_SPACING), MIN_NODES, MAX_NODES))


def sample_noise(noise_mean: float, noise_sd: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` noise SDs."""
    if noise_sd == 0:
        return np.full(size, float(noise_mean))
    return noise_mean - noise_sd * ndtri((1 - rng.random(size)) * ndtr(noise_mean / noise_sd))
