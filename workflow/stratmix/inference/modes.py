"""Find the posterior's modes by independent searches, and say whether a fit that covers them can be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from stratmix.errors import StratmixError
from stratmix.formatting import format_list
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.laplace import Mode, merge_modes, refine_modes, select_major_modes
from stratmix.inference.neighbours import optimise_from_prior_limits, scan_class_locations
from stratmix.inference.pruning import compute_selection_weights, restore_plausible_components
from stratmix.inference.starts import SearchLimits, build_search_density, search_optima

MAX_SEARCH_COUNT = 5
CANDIDATE_GAP = 25
"""An optimum that is this many nats below the best one, for the participants of a search, is not refined."""
MIN_PRUNED_COUNT, MIN_PRUNED_FRACTION = 300, 0.25
"""Pruning less than this saves too little to be worth the risk of another attempt."""
MAX_SIMILAR_MODES = 3
"""With more modes of similar mass, there are probably others that the searches missed."""
MIN_SWITCHED_PROBABILITY = 0.05
"""A mode with less of the mass stays outside the 95% intervals."""


@dataclass(frozen=True)
class PosteriorModes:
    density: PosteriorDensity
    """Pruned, centred and with a quadrature for sampling."""
    modes: list[Mode]
    """Every mode that was refined, by decreasing mass."""
    search_count: int
    problems: list[str]


def find_posterior_modes(density: PosteriorDensity, rng: np.random.Generator, limits: SearchLimits) -> PosteriorModes:
    """Search until two independent searches, each on its own sample of the participants, agree on the largest mode."""
    searches: list[list[Mode]] = []
    modes: list[Mode] = []
    neighbours: list[tuple[Mode, list[Mode]]] = []
    agreement_count = 0

    def find_neighbours(mode: Mode) -> list[Mode]:
        """They depend on little but the mode, so searches that agree share them."""
        for known, found in neighbours:
            if known.is_same(mode):
                return found
        found = _refine_optima(density, scan_class_locations(density, mode.point), 1, mode)
        if limits.has_neighbours and density.model.family.has_local_modes:
            found += _refine_optima(density, optimise_from_prior_limits(search_density, mode.point), fraction)
        neighbours.append((mode, found))
        return found

    while agreement_count < 2 and len(searches) < MAX_SEARCH_COUNT:
        search_density, fraction = build_search_density(density, rng)
        found, best = _refine_optima(density, search_optima(search_density, rng, limits), fraction), None
        while found and found[0] is not best:
            best = found[0]
            found = merge_modes(found + find_neighbours(best))
        searches.append(found)
        modes = merge_modes(modes + found)
        agreement_count = sum(any(map(modes[0].is_same, each)) for each in searches) if modes else 0
    if not modes:
        raise StratmixError("The log density or its gradient is not finite at any start. Check the priors' units.")

    problems = []
    if agreement_count < 2:
        problems.append(f"only one of {len(searches)} searches found the largest mode, so there may be a larger one")
    if (count := sum(mode.log_mass > modes[0].log_mass - 1 for mode in modes)) > MAX_SIMILAR_MODES:
        problems.append(f"the posterior has at least {count} modes of similar mass, so classes can swap")
    return PosteriorModes(*_prepare_density(density, modes, rng), len(searches), problems)


def detect_label_switching(density: PosteriorDensity, modes: list[Mode]) -> list[str]:
    """Return a problem if classes exchange their units between probable modes, so that their shares are blends."""
    mass = softmax([mode.log_mass for mode in modes])
    points = np.array([mode.point for mode in modes])[mass > MIN_SWITCHED_PROBABILITY]
    if len(points) < 2:
        return []
    classes = density.model.classes
    first, *others = density.compute_unit_outputs(points).class_probability[:, density.unit_row, : len(classes)]
    for other in others:
        overlap = first.T @ other
        destination = overlap.argmax(axis=1)
        has_moved = (destination != np.arange(len(classes))) & (overlap.max(axis=1) > 1)
        if len(replaced := np.unique(destination[has_moved & has_moved[destination]])) > 1:
            names = format_list(f"'{classes[index]}'" for index in replaced)
            return [f"the classes {names} swap their participants (label switching), because their priors overlap"]
    return []


def _adapt_quadrature(density: PosteriorDensity, points: np.ndarray) -> PosteriorDensity:
    """Return the density with enough quadrature nodes for each of the (count, dimension) `points`."""
    adapted = (density.adapt_quadrature(density.space.constrain(point[None])) for point in points)
    return max(adapted, key=lambda each: each.node_count)


def _prune_components(density: PosteriorDensity, points: np.ndarray) -> PosteriorDensity:
    """Return the density with only the components that are plausible at `points`, if that saves enough."""
    if len(density.selected) <= MIN_PRUNED_COUNT:
        return density
    weights = compute_selection_weights(density, points)
    pruned = restore_plausible_components(density.select_components(np.empty(0, int)), weights)
    saved_count = len(density.selected) - len(pruned.selected)
    is_worthwhile = saved_count >= max(MIN_PRUNED_COUNT, MIN_PRUNED_FRACTION * len(density.selected))
    return pruned if is_worthwhile else pruned.select_components()


def _refine_optima(
    density: PosteriorDensity, optima: np.ndarray, fraction: float, known: Mode | None = None
) -> list[Mode]:
    """Return the modes near the best `optima` of a search on `fraction` of the participants, judged on all of them.

    Optima far below a `known` mode are ignored.
    """
    if not len(optima):
        return []
    log_density = _adapt_quadrature(density, optima).compute_log_density(optima)
    highest = max(log_density.max(), known.log_density if known else -np.inf)
    count = np.sum(log_density > highest - CANDIDATE_GAP / fraction)
    if not len(candidates := optima[np.argsort(-log_density)[:count]]):
        return []
    return refine_modes(_prune_components(_adapt_quadrature(density, candidates), candidates), candidates, fraction)


def _prepare_density(
    density: PosteriorDensity, modes: list[Mode], rng: np.random.Generator
) -> tuple[PosteriorDensity, list[Mode]]:
    """Return the density to sample, and `modes` in its space."""
    major = select_major_modes(modes)
    density = _adapt_quadrature(density, np.array([mode.point for mode in major]))
    # Which components matter varies over the posterior, the more so in a small study.
    spread = [rng.multivariate_normal(mode.point, 1.2 * mode.covariance, 20, method="eigh") for mode in major]
    density = _prune_components(density, np.concatenate(spread))
    if density.space.is_random_effect.any():
        centred = density.with_centring(density.space.estimate_centring(modes[0].point, np.diag(modes[0].precision)))
        starts = centred.space.unconstrain(density.space.constrain(np.array([mode.point for mode in modes])))
        if centred_modes := refine_modes(centred, starts):
            return centred, centred_modes
    return density, modes
