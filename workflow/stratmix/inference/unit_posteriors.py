"""Each unit's posterior of its own parameters, given each class."""

import numpy as np

from stratmix.inference.intervals import HDI_PROBABILITY
from stratmix.inference.nodes import Nodes
from stratmix.model.parameters import Values

UNIT_STATISTICS = ("median", "hdi_low", "hdi_high", "link_mean")
UNIT_DRAW_COUNT = 40
QUANTILE_COUNT = 400
"""The HDI is the shortest interval between these."""


def summarise_units(
    nodes: Nodes, values: Values, class_probability: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (units, columns, `UNIT_STATISTICS`) and (draws, units, columns) link-scale draws: see `Population`.

    Args:
        nodes: Adapted to the posterior.
        values: The populations, with one leading dimension of draws.
        class_probability: (draws, units, classes), at those.
        rng: The random number generator.
    """
    population, unit_count = nodes.family.population, nodes.family.unit_count
    summary = np.empty((unit_count, len(population.columns), len(UNIT_STATISTICS)))
    draws = np.empty((UNIT_DRAW_COUNT, unit_count, len(population.columns)), np.float32)
    if not population.columns:
        return summary, draws
    locations = population.compute_locations(values) - population.prior_mean
    for k, weighted in nodes.by_class.items():
        own, edges = population.class_parameters[k], np.searchsorted(weighted.unit, np.arange(unit_count + 1))
        columns = [population.columns.index((k, index)) for index in own]
        own_locations, precision = np.take(locations, own, axis=2), np.take(values["spread"], own, axis=1) ** -2
        for unit in range(unit_count if own else 0):
            blocks = slice(edges[unit], edges[unit + 1])
            points = weighted.points[blocks].reshape(-1, len(own))
            centred = points - population.prior_mean[own]
            log_density = (own_locations[:, unit] * precision) @ centred.T - 0.5 * precision @ (centred**2).T
            # A draw counts as much as it makes the class probable. The floor serves a class that is impossible.
            log_density += weighted.log_weight[blocks].ravel()
            log_density -= log_density.max(axis=1, keepdims=True)
            density = np.exp(log_density, dtype=np.float32)  # Several times as fast as in double precision.
            weight = (np.maximum(class_probability[:, unit, k], 1e-300) / density.sum(axis=1)) @ density
            weight /= weight.sum()
            draws[:, unit, columns] = rng.choice(points, UNIT_DRAW_COUNT, p=weight)
            for column, index, linked in zip(columns, own, points.T, strict=True):
                quantiles = population.unit_parameters[index].invert_link(_compute_quantiles(linked, weight))
                inside = round(HDI_PROBABILITY * QUANTILE_COUNT)
                start = int(np.argmin(quantiles[inside:] - quantiles[:-inside]))
                summary[unit, column] = *quantiles[[QUANTILE_COUNT // 2, start, start + inside]], weight @ linked
    return summary, draws


def _compute_quantiles(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return `QUANTILE_COUNT` + 1 quantiles at about even probabilities, of which the middle one is the median."""
    order = values.argsort()
    probability = np.linspace(0, 1, QUANTILE_COUNT + 1).clip(0.25 / QUANTILE_COUNT, 1 - 0.25 / QUANTILE_COUNT)
    return np.interp(probability, weight[order].cumsum() - weight[order] / 2, values[order])
