"""Fit a model: find its modes, sample until the diagnostics pass, and score its units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stratmix.config.analysis import SamplerSettings
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.diagnostics import list_convergence_problems, summarise_parameters
from stratmix.inference.initialization import find_posterior_modes
from stratmix.inference.pruning import MAX_PRUNED_MASS, restore_plausible_components, survey_components
from stratmix.inference.result import Fit
from stratmix.inference.samplers import SAMPLERS, Chains
from stratmix.inference.scoring import score_points
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

SCORE_BUDGET = 300_000
"""Draws times participants, for LOO."""
MIN_SCORED_DRAWS, MAX_SCORED_DRAWS = 100, 1000
SHORT_FIT_LENIENCY = 4
MAX_SIMILAR_MODES = 3
"""With more modes of similar mass, there are probably others that the search missed."""
MIN_ATTEMPTS = 2
"""A first attempt can fail badly because it found a better region, which the second then samples."""


@dataclass(frozen=True)
class Effort:
    """What a short fit saves on, besides its draws."""

    leniency: float = 1
    """See `list_convergence_problems`."""
    is_thorough: bool = True
    """Whether the search for modes has its full number of starts."""
    max_scored_draws: int = MAX_SCORED_DRAWS


def fit_model(
    program: StanProgram,
    model: MixtureModel,
    rng: np.random.Generator,
    log_progress: Callable[[str], None] = lambda text: None,
) -> Fit:
    """Return the fit, converged or not, with the settings of `model.spec.sampler`."""
    return _fit_with_settings(program, model, model.spec.sampler, rng, log_progress, Effort())


def run_short_fit(
    program: StanProgram, model: MixtureModel, rng: np.random.Generator, max_scored_draws: int = MAX_SCORED_DRAWS
) -> Fit:
    """Return a fit that is one of many, with fewer draws and limits to match. Fewer scored draws save time."""
    settings = SamplerSettings(method=model.spec.sampler.method, chains=2, warmup=100, draws=400)
    effort = Effort(SHORT_FIT_LENIENCY, False, max_scored_draws)
    return _fit_with_settings(program, model, settings, rng, lambda _: None, effort)


def restore_density(program: StanProgram, model: MixtureModel, fit: Fit) -> PosteriorDensity:
    """Return the density that `fit` was drawn from."""
    density = PosteriorDensity.from_model(program, model)
    density.model.family.adapt_to_values(fit.scored_values)
    return density.select_components(fit.tuning["selected"]).with_centring(fit.tuning["centring"])


def _fit_with_settings(
    program: StanProgram,
    model: MixtureModel,
    settings: SamplerSettings,
    rng: np.random.Generator,
    log_progress: Callable[[str], None],
    effort: Effort,
) -> Fit:
    density = PosteriorDensity.from_model(program, model)
    density, modes = find_posterior_modes(density, rng, effort.is_thorough)
    attempt_count, sampler_types = 0, SAMPLERS[settings.method]
    for sampler_type in sampler_types:
        sampler = sampler_type(modes, settings, rng)
        if sampler_type is not sampler_types[-1] and density.dimension > sampler.max_dimension:
            continue
        for attempt in range(settings.attempts):
            if attempt >= MIN_ATTEMPTS and not sampler.is_promising():
                break
            chains, attempt_count = sampler.sample(density, attempt), attempt_count + 1
            sampling = {"method": sampler.name, "attempts": attempt_count, "modes": len(modes)}
            sampling["used_fallback"] = sampler_type is not sampler_types[0]
            fit = _build_fit(model, density, replace(chains, sampling=sampling | chains.sampling), effort.leniency)
            if (count := sum(mode.log_mass > modes[0].log_mass - 1 for mode in modes)) > MAX_SIMILAR_MODES:
                problem = f"the posterior has at least {count} modes of similar mass, so classes can swap"
                return replace(fit, problems=[problem, *fit.problems])
            if not fit.problems:
                fit, density = _score_fit(fit, density, chains, effort.max_scored_draws)
            if not fit.problems:
                return fit
            log_progress(f"attempt {attempt_count} ({sampler.name}) has not converged: {fit.problems[0]}")
    return fit


def _build_fit(model: MixtureModel, density: PosteriorDensity, chains: Chains, leniency: float) -> Fit:
    posterior = model.add_derived_values(density.space.constrain(chains.points))
    summary = summarise_parameters(model, posterior)
    problems = chains.problems + list_convergence_problems(summary, chains.sample_stats, leniency)
    sampling = chains.sampling | {"chains": chains.points.shape[0], "draws": chains.points.shape[1]}
    tuning = {"selected": density.selected, "centring": density.space.centring}
    tuning["log_integral"] = np.array(chains.log_integral or [])
    return Fit(posterior, summary, problems, sampling, chains.sample_stats, chains.class_counts, tuning=tuning)


def _score_fit(fit: Fit, density: PosteriorDensity, chains: Chains, max_draws: int) -> tuple[Fit, PosteriorDensity]:
    """Return the fit with its scores or, if pruning omitted too much, with that problem and a fuller density."""
    chain_count, draw_count, dimension = chains.points.shape
    affordable = max(SCORE_BUDGET // len(density.participant_row), MIN_SCORED_DRAWS)
    per_chain = min(min(affordable, max_draws) // chain_count, draw_count)
    scored_draws = np.linspace(0, draw_count - 1, per_chain).astype(int)
    points = chains.points[:, scored_draws].reshape(-1, dimension)
    survey = survey_components(density, points)
    if (mass := survey.compute_pruned_mass(density.selected)) > MAX_PRUNED_MASS:
        problem = f"the pruned components hold {mass:.2g} participants, above {MAX_PRUNED_MASS}"
        return replace(fit, problems=[problem]), restore_plausible_components(density, survey)
    return replace(fit, scored_draws=scored_draws, scores=score_points(density, points, survey)), density
