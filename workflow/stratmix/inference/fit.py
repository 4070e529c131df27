"""Fit a model: find its modes, sample until the diagnostics pass, and score its units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stratmix.config.analysis import SamplerSettings
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.diagnostics import list_convergence_problems, summarise_parameters
from stratmix.inference.integration import MAX_ERROR, create_search_nodes, double_nodes, improve_nodes, measure_error
from stratmix.inference.label_switching import detect_label_switching
from stratmix.inference.laplace import select_major_modes
from stratmix.inference.modes import PosteriorModes, find_posterior_modes
from stratmix.inference.node_proposal import BLOCK_SIZE
from stratmix.inference.nodes import Nodes
from stratmix.inference.pruning import MAX_PRUNED_MASS, check_pruning
from stratmix.inference.result import Fit, select_evenly
from stratmix.inference.samplers import SAMPLERS, Chains
from stratmix.inference.scoring import score_points
from stratmix.inference.stan import StanProgram
from stratmix.inference.starts import SearchLimits
from stratmix.model.mixture import MixtureModel

SCORE_BUDGET = 300_000
"""Draws times participants, for LOO."""
MIN_SCORED_DRAWS, MAX_SCORED_DRAWS = 100, 1000
MIN_ATTEMPTS = 2
"""A first attempt can fail badly because it found a better region, which the second then samples."""


@dataclass(frozen=True)
class FitOptions:
    """What a short fit saves on, besides its draws."""

    search: SearchLimits
    threshold_factor: float = 1
    """See `list_convergence_problems`."""
    is_short: bool = False
    """A short fit's classes are not reported, so their labels may switch, and fewer draws score them."""
    max_scored_draws: int = MAX_SCORED_DRAWS


FULL_FIT = FitOptions(SearchLimits(batch_size=6, max_batch_count=5, min_hit_count=3, has_neighbours=True))
SHORT_FIT = FitOptions(
    SearchLimits(batch_size=4, max_batch_count=2, min_hit_count=2, has_neighbours=False),
    threshold_factor=4,
    is_short=True,
)


def fit_model(
    program: StanProgram,
    model: MixtureModel,
    rng: np.random.Generator,
    log_progress: Callable[[str], None] = lambda text: None,
) -> Fit:
    """Return the fit, converged or not, with the settings of `model.spec.sampler`."""
    return _fit_with_settings(program, model, model.spec.sampler, rng, log_progress, FULL_FIT)


def run_short_fit(
    program: StanProgram, model: MixtureModel, rng: np.random.Generator, max_scored_draws: int = MAX_SCORED_DRAWS
) -> Fit:
    """Return a fit that is one of many, with fewer draws and limits to match. Fewer scored draws save time."""
    settings = SamplerSettings(method=model.spec.sampler.method, chains=2, warmup=100, draws=400)
    options = replace(SHORT_FIT, max_scored_draws=max_scored_draws)
    return _fit_with_settings(program, model, settings, rng, lambda _: None, options)


def restore_density(program: StanProgram, model: MixtureModel, fit: Fit) -> PosteriorDensity:
    """Return the density that `fit` was drawn from."""
    density = PosteriorDensity.from_model(program, model)
    density = replace(density, selected=fit.tuning["selected"], node_count=int(fit.tuning["node_count"]))
    if family := model.parametric_family:
        density = replace(density, nodes=Nodes.from_arrays(family, fit.tuning))
    return density.with_centring(fit.tuning["centring"])


def _fit_with_settings(
    program: StanProgram,
    model: MixtureModel,
    settings: SamplerSettings,
    rng: np.random.Generator,
    log_progress: Callable[[str], None],
    options: FitOptions,
) -> Fit:
    density = PosteriorDensity.from_model(program, model)
    if model.parametric_family:
        density = create_search_nodes(density, rng)
    search = find_posterior_modes(density, rng, options.search)
    density, modes = search.density, select_major_modes(search.modes)
    attempt_count, sampler_types = 0, SAMPLERS[settings.method]
    for sampler_type in sampler_types:
        sampler, problems = sampler_type(modes, settings, rng), search.problems
        if sampler_type is not sampler_types[-1] and density.dimension > sampler.max_dimension:
            continue
        if search.is_fragmented and not sampler.explores:
            if sampler_type is not sampler_types[-1]:
                continue
            problems = [*problems, f"the posterior has at least {len(modes)} modes, which needs `sampler.method: nuts`"]
        for attempt in range(settings.attempts):
            if attempt >= MIN_ATTEMPTS and not sampler.can_converge():
                break
            chains, attempt_count = sampler.sample(density, attempt), attempt_count + 1
            sampling = {"method": sampler.name, "attempts": attempt_count, "modes": len(modes)}
            sampling |= {"searches": search.search_count, "used_fallback": sampler_type is not sampler_types[0]}
            chains = replace(chains, sampling=sampling | chains.sampling)
            fit = _build_fit(model, replace(search, density=density), chains, options.threshold_factor)
            draws = np.concatenate(chains.points)
            if (
                len(modes) > 1
                and not options.is_short
                and (switching := detect_label_switching(density, modes[0].point, draws))
            ):
                fit = replace(fit, sampling=fit.sampling | {"label_switching": switching.describe()})
                problems = [switching.describe(), *problems] if switching.is_severe else problems
            if problems:  # A longer run cannot remove these.
                return replace(fit, problems=problems + fit.problems)
            if density.nodes:
                fit, density = _check_integration(fit, density, draws, rng)
            if not fit.problems:
                mass, density = check_pruning(density, draws)
                if mass <= MAX_PRUNED_MASS:
                    return _score_fit(fit, density, chains, options)
                problem = f"the pruned components hold {mass:.2g} participants, above {MAX_PRUNED_MASS}"
                fit = replace(fit, problems=[problem])
            log_progress(f"attempt {attempt_count} ({sampler.name}) has not converged: {fit.problems[0]}")
    return fit


def _check_integration(
    fit: Fit, density: PosteriorDensity, draws: np.ndarray, rng: np.random.Generator
) -> tuple[Fit, PosteriorDensity]:
    """Return the fit with its integration error and, if that is too large, a problem and a density with new nodes."""
    assert density.nodes
    result = measure_error(density, draws, fit.sample_stats["lp"].ravel())
    sampling = {"integration_error": result.error, "integration_shift": result.shift}
    fit = replace(fit, sampling=fit.sampling | sampling | {"nodes": BLOCK_SIZE * int(density.nodes.block_counts.sum())})
    # Too few effective draws overstate the shift, and new nodes would discard what the sampler has learned.
    if result.excess <= 1 or (fit.problems and result.error <= MAX_ERROR):
        return fit, density
    improved = improve_nodes(double_nodes(density), draws, rng)
    return replace(fit, problems=[result.describe(), *fit.problems]), improved


def _build_fit(model: MixtureModel, search: PosteriorModes, chains: Chains, threshold_factor: float) -> Fit:
    density = search.density
    posterior = model.add_derived_values(density.space.constrain(chains.points))
    summary = summarise_parameters(model, posterior)
    problems = chains.problems + list_convergence_problems(summary, chains.sample_stats, threshold_factor)
    sampling = chains.sampling | {"chains": chains.points.shape[0], "draws": chains.points.shape[1]}
    tuning = {
        "selected": density.selected,
        "centring": density.space.centring,
        "node_count": np.array(density.node_count),
        "modes": np.array([mode.point for mode in search.modes]),
        "log_integral": np.array(chains.log_integral or []),
        **(density.nodes.to_arrays() if density.nodes else {}),
    }
    return Fit(posterior, summary, problems, sampling, chains.sample_stats, chains.class_counts, tuning=tuning)


def _score_fit(fit: Fit, density: PosteriorDensity, chains: Chains, options: FitOptions) -> Fit:
    chain_count, draw_count, _ = chains.points.shape
    affordable = max(SCORE_BUDGET // len(density.participant_row), MIN_SCORED_DRAWS)
    scored_draws = select_evenly(draw_count, min(affordable, options.max_scored_draws) // chain_count)
    scores = score_points(density, np.concatenate(chains.points[:, scored_draws]), options.is_short)
    return replace(fit, scored_draws=scored_draws, scores=scores)
