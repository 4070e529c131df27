"""Class probabilities and pointwise log likelihoods at given draws."""

from dataclasses import replace

import numpy as np

from stratmix.inference.components import compute_component_weights
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.integration import improve_nodes
from stratmix.inference.result import Scores, select_evenly
from stratmix.inference.stan import StanProgram
from stratmix.inference.unit_posteriors import summarise_units
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

PROBABILITY_BUDGET = 350_000
"""Draws times Stan's outputs. In a large study the posterior is narrow, and fewer draws give the same average."""
MIN_PROBABILITY_DRAWS = 100
MAX_VALUES_IN_MEMORY = 20_000_000
JACKKNIFE_BLOCK_COUNT = 10
SCORED_BLOCK_BUDGET = 16_000
"""A unit's own results need more nodes than the sum over all units does, also in a class that it hardly belongs to.
Each component gets at least 2 blocks, and up to 8 within this total."""


def _count_outputs(model: MixtureModel) -> int:
    return len(model.dataset.units) * (len(model.classes) + 1) + len(model.family.components.unit)


def select_probability_draws(model: MixtureModel, draw_count: int) -> np.ndarray:
    """Return the indices of the draws, out of `draw_count`, that each unit's scores are averaged over."""
    return select_evenly(draw_count, max(PROBABILITY_BUDGET // _count_outputs(model), MIN_PROBABILITY_DRAWS))


def score_points(density: PosteriorDensity, points: np.ndarray, is_short: bool = False) -> Scores:
    """Return the scores at (draws, dimension) `points`. Only the pointwise log likelihood omits pruned components.

    With `is_short`, the other scores use the minimum number of draws.
    """
    model, rows = density.model, density.unit_row
    log_likelihood = density.compute_log_likelihood(points)[:, density.participant_row]
    if nodes := density.nodes:
        counts = nodes.block_counts
        least = 2 ** int(np.clip(np.log2(SCORED_BLOCK_BUDGET / len(counts)), 1, 3))
        nodes = nodes.with_block_counts(np.maximum(counts, least))
        density = replace(density, nodes=nodes)
    chosen = points[
        select_evenly(len(points), MIN_PROBABILITY_DRAWS) if is_short else select_probability_draws(model, len(points))
    ]
    block = np.arange(len(chosen)) % JACKKNIFE_BLOCK_COUNT
    probability = np.zeros((len(model.dataset.units), len(model.all_classes)))
    joint = np.zeros(len(model.family.components.unit))
    block_log_sum = np.full((block.max() + 1, *probability.shape), -np.inf)
    by_draw: list[np.ndarray] = []
    chunk_count = min(1 + len(chosen) * _count_outputs(model) // MAX_VALUES_IN_MEMORY, len(chosen))
    for chunk in np.array_split(np.arange(len(chosen)), chunk_count):
        weights = compute_component_weights(density, chosen[chunk])
        probability += weights.outputs.class_probability.sum(axis=0) / len(chosen)
        by_draw += [weights.outputs.class_probability] if nodes else []
        joint += weights.joint_probability.sum(axis=0)
        for index, by_class in zip(block[chunk], weights.class_log_likelihood, strict=True):
            block_log_sum[index] = np.logaddexp(block_log_sum[index], by_class)
    log_evidence, error = _compute_log_mean(block_log_sum, np.bincount(block))
    unit_summary = unit_draws = np.empty(0)
    if nodes:
        values, rng = density.space.constrain(chosen), np.random.default_rng(nodes.seed)
        unit_summary, unit_draws = summarise_units(nodes, values, np.concatenate(by_draw), rng)
    return Scores(
        class_probability=probability[rows],
        log_likelihood=log_likelihood,
        log_evidence=log_evidence[rows],
        component_probability=joint / np.bincount(weights.unit_class, joint)[weights.unit_class],
        log_evidence_error=error[rows],
        unit_summary=unit_summary,
        unit_draws=unit_draws,
    )


def _compute_log_mean(block_log_sum: np.ndarray, block_size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of the mean over all blocks' draws, and its jackknife standard error."""
    log_mean = np.logaddexp.reduce(block_log_sum) - np.log(block_size.sum())
    if len(block_size) == 1:
        return log_mean, np.zeros(log_mean.shape)
    replicates = [
        np.logaddexp.reduce(np.delete(block_log_sum, index, axis=0)) - np.log(block_size.sum() - size) - log_mean
        for index, size in enumerate(block_size)
    ]
    return log_mean, np.std(replicates, axis=0) * np.sqrt(len(block_size) - 1)


def score_draws(program: StanProgram, model: MixtureModel, values: Values) -> Scores:
    """Return the scores of the model's units, with nothing pruned. `values` has one leading dimension of draws."""
    return score_points(*_build_complete_density(program, model, values))


def compute_total_log_likelihood(program: StanProgram, model: MixtureModel, values: Values) -> np.ndarray:
    """Return the log likelihood of all participants at each draw of `values`."""
    density, points = _build_complete_density(program, model, values)
    return density.compute_log_likelihood(points)[:, density.participant_row].sum(axis=1)


def _build_complete_density(
    program: StanProgram, model: MixtureModel, values: Values
) -> tuple[PosteriorDensity, np.ndarray]:
    density = PosteriorDensity.from_model(program, model).adapt_quadrature(values)
    points = density.space.unconstrain(values)
    return improve_nodes(density, points, np.random.default_rng(0)) if model.parametric_family else density, points
