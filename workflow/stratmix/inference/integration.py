"""Measure the error of the nodes' integrals, and adapt and add nodes until it is small.

The error is the SD, over the posterior, of the error in the log density. A constant error would change no result.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from stratmix.inference.components import compute_component_weights
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.laplace import Mode, refine_modes, select_major_modes
from stratmix.inference.node_proposal import MAX_BLOCK_COUNT
from stratmix.inference.nodes import Nodes
from stratmix.inference.result import select_evenly

INTENDED_ERROR, MAX_ERROR = 0.1, 0.3
"""No posterior mean can move by more than about this many posterior SDs, and most move far less."""
CHEAP_BLOCK_COUNT, MAX_TOTAL_BLOCK_COUNT = 1000, 4000
"""Beyond the first total, nodes are added only to stay well below `MAX_ERROR`. Beyond the second, none are."""
MAX_GROWTH = 4
MAX_REFINEMENTS = 6
POINT_COUNT, ADAPTATION_DRAW_COUNT = 100, 400
MAX_MODE_MOVE = 1
"""A mean squared distance in posterior SDs, within which the nodes still suit a mode that has moved."""


@dataclass(frozen=True)
class IntegrationError:
    total: float
    by_component: np.ndarray
    """Each of the family's components' part of the squared error, if their errors are independent."""


def measure_error(density: PosteriorDensity, draws: np.ndarray) -> IntegrationError:
    """Compare the density with that of independent nodes, at some of the (count, dimension) `draws`."""
    assert density.nodes
    points, other = draws[select_evenly(len(draws), POINT_COUNT)], replace(density, nodes=density.nodes.replicate)
    first, second = (compute_component_weights(each, points) for each in (density, other))
    # The change in a unit's log likelihood if only this component had the other nodes.
    difference = second.outputs.component_log_likelihood - first.outputs.component_log_likelihood
    probability = first.joint_probability.clip(0, 1 - 1e-15)
    with np.errstate(divide="ignore"):
        change = np.logaddexp(np.log1p(-probability), np.log(probability) + difference)
    by_component = change.var(axis=0) / 2
    # One pair of sets gives a noisy total, so it is averaged with the sum of many independent parts.
    return IntegrationError(float(np.sqrt((change.sum(axis=1).var() / 2 + by_component.sum()) / 2)), by_component)


def _add_nodes(nodes: Nodes, error: IntegrationError) -> Nodes | None:
    """Return more nodes where they reduce the error most, or None if they are not needed or cost too much."""
    counts = nodes.block_counts
    intended = INTENDED_ERROR if counts.sum() < CHEAP_BLOCK_COUNT else 0.6 * MAX_ERROR
    if error.total <= intended or counts.sum() > max(MAX_TOTAL_BLOCK_COUNT, 8 * np.count_nonzero(counts)):
        return None
    # A variance that falls as 1 / count is least, for a given total, with counts in proportion to these.
    sizes = np.sqrt(error.by_component * counts)
    needed = sizes * sizes.sum() / error.by_component.sum() * min((error.total / intended) ** 2, MAX_GROWTH)
    larger = np.clip(2 ** np.ceil(np.log2(np.maximum(needed, 1))), counts, MAX_BLOCK_COUNT).astype(int) * (counts > 0)
    return nodes.with_block_counts(larger) if (larger > counts).any() else None


def improve_nodes(density: PosteriorDensity, draws: np.ndarray, rng: np.random.Generator) -> PosteriorDensity:
    """Return the density with nodes that are adapted to the (count, dimension) `draws`, and numerous enough there."""
    values = density.space.constrain(draws[select_evenly(len(draws), ADAPTATION_DRAW_COUNT)])
    density = density.adapt_nodes(values, rng)
    for _ in range(MAX_REFINEMENTS):
        assert density.nodes
        error = measure_error(density, draws)
        if not (nodes := _add_nodes(density.nodes, error)):
            break
        density = replace(density, nodes=nodes)
    return density


def adapt_nodes_to_modes(
    density: PosteriorDensity, modes: list[Mode], rng: np.random.Generator
) -> tuple[PosteriorDensity, list[Mode]]:
    """Return the exact density with nodes that suit the posterior, and its modes, from those of a smoothed one."""
    for _ in range(MAX_REFINEMENTS):
        major = select_major_modes(modes)
        density = density.adapt_nodes(density.space.constrain(_sample_modes(major, rng)), rng)
        modes = refine_modes(density, np.array([mode.point for mode in major])) or modes
        if min(mode.compute_squared_distance(modes[0].point) for mode in major) < MAX_MODE_MOVE * density.dimension:
            break
    return improve_nodes(replace(density, is_smoothed=False), _sample_modes(modes, rng), rng), modes


def _sample_modes(modes: list[Mode], rng: np.random.Generator) -> np.ndarray:
    """Return draws from the Laplace approximations."""
    counts = rng.multinomial(ADAPTATION_DRAW_COUNT, softmax([mode.log_mass for mode in modes]))
    return np.concatenate([rng.multivariate_normal(m.point, m.covariance, n) for m, n in zip(modes, counts, strict=True)])
