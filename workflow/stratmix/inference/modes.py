"""Find the posterior's modes by independent searches, and say whether a fit that covers them can be trusted."""

from dataclasses import dataclass, field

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
MAX_MAJOR_MODES = 8
"""With more modes, there are probably others that the searches missed."""
MIN_MODE_PROBABILITY = 0.05
"""A mode with less of the mass stays outside the 95% intervals."""


@dataclass(frozen=True)
class PosteriorModes:
    density: PosteriorDensity
    """Pruned, centred and with a quadrature for sampling."""
    modes: list[Mode]
    """Every mode that was refined, by decreasing mass."""
    search_count: int
    problems: list[str]


@dataclass
class ModeSearcher:
    """Runs searches, each from its own starts and on its own sample of the participants."""

    density: PosteriorDensity
    rng: np.random.Generator
    limits: SearchLimits
    neighbours: list[tuple[Mode, list[Mode]]] = field(default_factory=list)
    """Each explored mode, with the modes that it leads to. No random start bears on these, so searches share them."""

    def run_search(self) -> list[Mode]:
        """Return the modes of a multistart search, and those that the major ones lead to, by decreasing mass."""
        sample, fraction = build_search_density(self.density, self.rng)
        modes = _refine_optima(self.density, search_optima(sample, self.rng, self.limits), fraction)
        explored: list[Mode] = []
        while len(major := select_major_modes(modes)) <= MAX_MAJOR_MODES:
            if not (pending := [mode for mode in major if not any(map(mode.is_same, explored))]):
                break
            explored.append(pending[0])
            modes = merge_modes(modes + self._find_neighbours(pending[0], sample, fraction))
        return modes

    def _find_neighbours(self, mode: Mode, sample: PosteriorDensity, fraction: float) -> list[Mode]:
        for known, found in self.neighbours:
            if known.is_same(mode):
                return found
        found = _refine_optima(self.density, scan_class_locations(self.density, mode.point), 1, mode)
        if self.limits.has_neighbours and self.density.model.family.has_local_modes:
            found += _refine_optima(self.density, optimise_from_prior_limits(sample, mode.point), fraction)
        self.neighbours.append((mode, found))
        return found


def find_posterior_modes(density: PosteriorDensity, rng: np.random.Generator, limits: SearchLimits) -> PosteriorModes:
    """Search until two searches have found every probable mode."""
    searcher, problems = ModeSearcher(density, rng, limits), []
    searches: list[list[Mode]] = []
    while len(searches) < MAX_SEARCH_COUNT:
        searches.append(searcher.run_search())
        if not (modes := merge_modes([mode for found in searches for mode in found])):
            continue
        if (count := len(select_major_modes(modes))) > MAX_MAJOR_MODES:
            problems.append(f"the posterior has at least {count} modes, so the classes are not identified")
            break
        if all(sum(any(map(mode.is_same, found)) for found in searches) > 1 for mode in _select_probable_modes(modes)):
            break
    else:
        if not modes:
            raise StratmixError("The log density or its gradient is not finite at any start. Check the priors' units.")
        problems.append(f"only one of {len(searches)} searches found a probable mode, so there may be others")
    return PosteriorModes(*_prepare_density(density, modes, rng), len(searches), problems)


def _select_probable_modes(modes: list[Mode]) -> list[Mode]:
    mass = softmax([mode.log_mass for mode in modes])
    return [mode for mode, own in zip(modes, mass, strict=True) if own > MIN_MODE_PROBABILITY]


def detect_label_switching(density: PosteriorDensity, modes: list[Mode]) -> list[str]:
    """Return a problem if classes exchange their units between probable modes, so that their shares are blends."""
    points = np.array([mode.point for mode in _select_probable_modes(modes)])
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
