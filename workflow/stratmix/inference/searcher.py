"""One search for modes: multistart optimisation, refinement on all participants, and each mode's neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from stratmix.inference.centring import centre_random_effects, convert_points
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.laplace import Mode, find_mode, merge_modes, select_probable_modes
from stratmix.inference.neighbours import optimise_from_prior_limits, scan_class_locations, try_unit_locations
from stratmix.inference.pruning import prune_components
from stratmix.inference.starts import SearchLimits, build_search_density, optimise_starts, search_optima

CANDIDATE_GAP = 25
"""An optimum that is this many nats below the best one, for the participants of a search, is not refined."""
SAME_OPTIMUM_DISTANCE = 9
"""A squared Mahalanobis distance, under the posterior of the participants of a search."""
MAX_EXPLORED_MODES = 8


@dataclass
class ModeSearcher:
    """Runs searches, each from its own starts and on its own sample of the participants."""

    density: PosteriorDensity
    rng: np.random.Generator
    limits: SearchLimits
    centred: PosteriorDensity | None = None
    """The density in whose space the modes are. The searches themselves start from the priors, without centring."""
    known: list[Mode] = field(default_factory=list)
    """Every mode that has been refined, so that no Hessian is computed twice."""
    neighbours: list[tuple[Mode, list[Mode]]] = field(default_factory=list)
    """Each explored mode, with the modes that it leads to. No random start bears on these, so searches share them."""

    def run_searches(self, count: int) -> Iterator[list[Mode]]:
        """Yield the modes of each of `count` searches, by decreasing mass. Their multistart stages run in parallel."""
        program = self.density.program
        density = replace(self.density, program=replace(program, threads=max(program.threads // count, 1)))

        def run_multistart(rng: np.random.Generator) -> tuple[PosteriorDensity, float, np.ndarray]:
            sample, fraction = build_search_density(density, rng)
            return replace(sample, program=program), fraction, search_optima(sample, rng, self.limits)

        for result in program.map_parallel(run_multistart, self.rng.spawn(count)):
            yield self._explore_optima(*result)

    def _explore_optima(self, sample: PosteriorDensity, fraction: float, optima: np.ndarray) -> list[Mode]:
        """Return the modes near `optima`, and those that the probable ones lead to."""
        modes = self._refine_optima(optima, fraction)
        explored: list[Mode] = []
        while len(explored) < MAX_EXPLORED_MODES:
            if not (pending := [mode for mode in select_probable_modes(modes) if not mode.is_among(explored)]):
                break
            explored.append(pending[0])
            modes = merge_modes(modes + self._find_neighbours(pending[0], sample, fraction))
        return modes

    def _find_neighbours(self, mode: Mode, sample: PosteriorDensity, fraction: float) -> list[Mode]:
        for explored, found in self.neighbours:
            if explored is mode:
                return found
        assert self.centred
        point = convert_points(mode.point, self.centred, self.density)
        peaks = np.vstack([scan_class_locations(self.density, point), try_unit_locations(self.density, point)])
        found = self._refine_optima(peaks, 1, point)
        if self.limits.has_neighbours and self.density.model.family.has_local_modes:
            found += self._refine_optima(optimise_from_prior_limits(sample, point), fraction)
        self.neighbours.append((mode, found))
        return found

    def _refine_optima(self, optima: np.ndarray, fraction: float, known_point: np.ndarray | None = None) -> list[Mode]:
        """Return the modes near the best `optima` of a search on `fraction` of the participants, judged on them all.

        Optima far below `known_point` are ignored too.
        """
        if not len(optima):
            return []
        points = optima if known_point is None else np.vstack([optima, known_point])
        log_density = self.density.adapt_quadrature_to_points(points).compute_log_density(points)
        threshold, log_density = log_density.max() - CANDIDATE_GAP / fraction, log_density[: len(optima)]
        count = np.sum(log_density > threshold)
        if not len(candidates := optima[np.argsort(-log_density)[:count]]):
            return []
        density = prune_components(self.density.adapt_quadrature_to_points(candidates), candidates)
        # Without centring, a well-determined random effect makes a curved ridge, on which one mode passes for several.
        if not self.centred:
            self.centred = replace(self.density, space=centre_random_effects(density, candidates[0]).space)
        candidates = convert_points(candidates, density, self.centred)
        density = density.with_centring(self.centred.space.centring)
        refined: list[tuple[np.ndarray, Mode]] = []
        for point in candidates:
            distances = (mode.compute_squared_distance(mode.point + point - start) for start, mode in refined)
            is_new = all(fraction * distance > SAME_OPTIMUM_DISTANCE for distance in distances)
            if is_new and (mode := self._find_mode(density, point, [each for _, each in refined])):
                refined.append((point, mode))
        return merge_modes([mode for _, mode in refined])

    def _find_mode(self, density: PosteriorDensity, start: np.ndarray, rivals: list[Mode]) -> Mode | None:
        """Return the mode that `start` leads to, unless it is far below one of `rivals`, or not finite."""
        (log_density,), (point,) = optimise_starts(density, start[None])
        if any(mode.log_density > log_density + CANDIDATE_GAP for mode in rivals):
            return None
        if not any(mode.is_near(point) for mode in self.known):
            if not (found := find_mode(density, point)):
                return None
            point, self.known = found.point, merge_modes([*self.known, found])
        return next(mode for mode in self.known if mode.is_near(point))
