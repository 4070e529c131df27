"""Class probabilities and pointwise log likelihoods at given draws."""

import numpy as np

from stratmix.inference.density import PosteriorDensity
from stratmix.inference.pruning import ComponentSurvey, survey_components
from stratmix.inference.result import Scores
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

PROBABILITY_BUDGET = 250_000
"""Draws times units times classes. In a large study the posterior is narrow, and few draws give the same average."""
MIN_PROBABILITY_DRAWS = 40
MAX_VALUES_IN_MEMORY = 5_000_000


def select_probability_draws(model: MixtureModel, draw_count: int) -> np.ndarray:
    """Return the indices of the draws, out of `draw_count`, that class probabilities are averaged over."""
    affordable = PROBABILITY_BUDGET // (len(model.dataset.units) * (len(model.all_classes) + 1))
    return np.linspace(0, draw_count - 1, min(max(affordable, MIN_PROBABILITY_DRAWS), draw_count)).astype(int)


def score_points(density: PosteriorDensity, points: np.ndarray, survey: ComponentSurvey) -> Scores:
    """Return the scores at (draws, dimension) `points`. `survey` has every component at some of those draws."""
    model = density.model
    size = len(model.dataset.units) * (len(model.all_classes) + 1)
    chosen = points[select_probability_draws(model, len(points))]
    count = len(chosen)
    chunks = np.array_split(chosen, min(1 + count * size // MAX_VALUES_IN_MEMORY, count))
    totals = [density.compute_unit_outputs(chunk).class_probability.sum(axis=0) for chunk in chunks]
    probability = np.sum(totals, axis=0) / count
    log_likelihood = density.compute_log_likelihood(points)[:, density.participant_row]
    by_class = survey.class_log_likelihood
    log_evidence = np.logaddexp.reduce(by_class, axis=0) - np.log(len(by_class))
    rows = density.unit_row
    return Scores(probability[rows], log_likelihood, log_evidence[rows], survey.conditional_probability)


def score_draws(program: StanProgram, model: MixtureModel, values: Values) -> Scores:
    """Return the scores of the model's units, with nothing pruned. `values` has one leading dimension of draws."""
    density, points = _build_complete_density(program, model, values)
    return score_points(density, points, survey_components(density, points))


def compute_total_log_likelihood(program: StanProgram, model: MixtureModel, values: Values) -> np.ndarray:
    """Return the log likelihood of all participants at each draw of `values`."""
    density, points = _build_complete_density(program, model, values)
    return density.compute_log_likelihood(points)[:, density.participant_row].sum(axis=1)


def _build_complete_density(
    program: StanProgram, model: MixtureModel, values: Values
) -> tuple[PosteriorDensity, np.ndarray]:
    density = PosteriorDensity.from_model(program, model)
    density.model.family.adapt_to_values(values)
    return density, density.space.unconstrain(values)
