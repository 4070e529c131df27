"""Find the posterior's modes by independent searches, and say whether a fit that covers them can be trusted."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from stratmix.errors import StratmixError
from stratmix.inference.centring import centre_random_effects, convert_points
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.integration import adapt_nodes_to_modes
from stratmix.inference.laplace import Mode, merge_modes, refine_modes, select_major_modes, select_probable_modes
from stratmix.inference.pruning import prune_components
from stratmix.inference.searcher import ModeSearcher
from stratmix.inference.starts import SearchLimits

MAX_MAJOR_MODES = 8
MIN_CONFIRMED_MASS = 0.5
"""The fraction that must be in modes that two searches found. With less, a further search might find a larger mode."""
SEARCH_ROUNDS = (2, 1, 1, 1)
"""The number of searches that each round starts."""


@dataclass(frozen=True)
class PosteriorModes:
    density: PosteriorDensity
    """Pruned, centred and with a quadrature for sampling."""
    modes: list[Mode]
    """Every mode that was refined, by decreasing mass."""
    search_count: int
    problems: list[str]
    is_fragmented: bool
    """Whether there are so many modes that others were probably missed, which no proposal would cover."""


def find_posterior_modes(density: PosteriorDensity, rng: np.random.Generator, limits: SearchLimits) -> PosteriorModes:
    """Search until two searches have found every probable mode, or the searches run out."""
    searcher = ModeSearcher(density, rng, limits)
    searches: list[list[Mode]] = []
    for result in chain.from_iterable(map(searcher.run_searches, SEARCH_ROUNDS)):
        searches.append(result)
        modes = merge_modes([mode for found in searches for mode in found])
        confirmed = [mode for mode in modes if sum(map(mode.is_among, searches)) > 1]
        if modes and all(mode.is_among(confirmed) for mode in select_probable_modes(modes)):
            break
    if not modes:
        raise StratmixError("The log density or its gradient is not finite at any start. Check the priors' units.")
    log_confirmed, log_total = (np.logaddexp.reduce([mode.log_mass for mode in each]) for each in (confirmed, modes))
    is_unconfirmed = log_confirmed - log_total < np.log(MIN_CONFIRMED_MASS)
    density, modes = _prepare_density(searcher.centred or density, modes, rng)
    is_fragmented, problems = len(select_major_modes(modes)) > MAX_MAJOR_MODES, []
    if is_unconfirmed and density.nodes:
        is_fragmented = True  # A small class has a mode for each set of members. R-hat shows whether they connect.
    elif is_unconfirmed:
        problems.append(f"most of the mass is in modes that only one of {len(searches)} searches found")
    return PosteriorModes(density, modes, len(searches), problems, is_fragmented)


def _prepare_density(
    density: PosteriorDensity, modes: list[Mode], rng: np.random.Generator
) -> tuple[PosteriorDensity, list[Mode]]:
    """Return the density to sample, and `modes` in its space."""
    if density.nodes:
        density, modes = adapt_nodes_to_modes(density, modes, rng)
    major = select_major_modes(modes)
    density = density.adapt_quadrature_to_points(np.array([mode.point for mode in major]))
    # Which components matter varies over the posterior, the more so in a small study.
    spread = [rng.multivariate_normal(mode.point, 1.2 * mode.covariance, 20, method="eigh") for mode in major]
    density = prune_components(density, np.concatenate(spread))
    if len(modes) > 1 and density.space.is_random_effect.any():  # The centring may be that of another mode.
        plain = density.with_centring(0 * density.space.centring)
        starts = convert_points(np.array([mode.point for mode in major]), density, plain)
        centred = centre_random_effects(plain, starts[0])
        if centred_modes := refine_modes(centred, convert_points(starts, plain, centred)):
            return centred, centred_modes
    return density, modes
