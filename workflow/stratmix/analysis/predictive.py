"""Posterior predictive checks: studies simulated from a fit, compared with the observed one."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from stratmix.inference.result import Fit
from stratmix.model.families.base import TestStatistic
from stratmix.model.families.parametric.population import FITTED_UNIT_VALUES
from stratmix.model.membership.base import sample_categorical
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

MISFIT_QUANTILE = 0.999
"""A unit fits no class if its distance exceeds this quantile of the replicated units' distances."""
TAIL_THRESHOLD = 0.01
"""The threshold of a pooled check. A check within one condition divides it by the number of conditions."""
USUAL_STATISTIC_COUNT = 6
"""With more statistics, the threshold falls in proportion."""
MIN_REPLICATES, MAX_REPLICATES = 100, 400
MAX_REPLICATED_OBSERVATIONS = 400_000
# Larger data are checked on a random sample of participants, which bounds the cost.
MIN_CHECKED_PARTICIPANTS, MAX_CHECKED_PARTICIPANTS = 200, 2000
MAX_CHECKED_OBSERVATIONS = 40_000
MIN_CHECKED_PER_ARM = 20
MAX_BATCH_RESPONSES = 1_000_000
"""A batch of replicates has at most this many response values, or else one replicate. It bounds the memory."""
SCHEMA = {
    "discrepancy": pl.String,
    "condition": pl.String,
    **dict.fromkeys(("observed", "replicated_low", "replicated_high", "tail_probability"), pl.Float64),
    "flag": pl.String,
}


@dataclass(frozen=True)
class PredictiveCheck:
    """The outcome of `run_predictive_checks`."""

    table: pl.DataFrame
    """The rows of checks.csv."""
    distance_threshold: float
    """See `MISFIT_QUANTILE`. Infinite if the family has no distances."""


def simulate_replicates(
    model: MixtureModel, values: Values, rng: np.random.Generator, step: float | None, classes: np.ndarray | None = None
) -> Iterator[tuple[Values, np.ndarray, np.ndarray]]:
    """Yield each draw's parameter values, each unit's class and new responses for the model's design.

    Args:
        model: The design.
        values: The parameters, including derived ones, with one leading dimension of draws.
        rng: The random number generator.
        step: What numeric responses are rounded to: see `ResponseFamily.simulate_responses`.
        classes: (draws, units) class indices. By default, they are drawn from the membership model.
    """
    batch_size = max(MAX_BATCH_RESPONSES // model.family.responses.size, 1)
    for start in range(0, len(values["share"]), batch_size):
        batch = slice(start, start + batch_size)
        batch_values = {name: each[batch] for name, each in values.items()}
        draws = [dict(zip(batch_values, draw, strict=True)) for draw in zip(*batch_values.values(), strict=True)]
        batch_classes = (
            np.array([model.sample_classes(draw, rng) for draw in draws]) if classes is None else classes[batch]
        )
        responses = model.family.simulate_replicates(batch_values, batch_classes, rng, step)
        yield from zip(draws, batch_classes, responses, strict=True)


def simulate_posterior_replicates(
    model: MixtureModel, fit: Fit, rng: np.random.Generator, max_count: int
) -> Iterator[tuple[Values, np.ndarray, np.ndarray]]:
    """Yield the parameter values, each unit's new class and new responses at evenly spaced draws.

    There are `max_count` replicates, or on large data as few as `MIN_REPLICATES`.
    """
    count = min(max_count, max(MIN_REPLICATES, MAX_REPLICATED_OBSERVATIONS // len(model.dataset.observations)))
    return simulate_from_fit(model, fit, fit.select_draws(np.linspace(0, fit.draw_count - 1, count).astype(int)), rng)


def simulate_from_fit(
    model: MixtureModel, fit: Fit, values: Values, rng: np.random.Generator
) -> Iterator[tuple[Values, np.ndarray, np.ndarray]]:
    """Return `simulate_replicates` at the draws `values` of `fit`, for a `model` of all or some of its participants."""
    if not model.family.has_fitted_replicates:
        return simulate_replicates(model, values, rng, model.family.resolution)
    assert fit.scores
    fitted, count = model.family.reference, len(values["share"])
    is_kept = fitted.participants["id"].is_in(model.dataset.participants["id"].implode()).to_numpy()
    units = np.flatnonzero(is_kept[fitted.unit_participant])
    classes = np.array([sample_categorical(fit.scores.class_probability[units], rng) for _ in range(count)])
    draws = fit.scores.unit_draws[rng.integers(len(fit.scores.unit_draws), size=(count, len(units))), units]
    return simulate_replicates(model, values | {FITTED_UNIT_VALUES: draws.astype(float)}, rng, None, classes)


def run_predictive_checks(
    model: MixtureModel, fit: Fit, rng: np.random.Generator, max_count: int = MAX_REPLICATES
) -> PredictiveCheck:
    """Compare each of the family's test statistics with its replicates, pooled and in each condition."""
    model = _sample_participants(model, rng)
    checks, dataset, observed_responses = model.checks, model.dataset, model.family.responses
    first = checks.compute_discrepancies(fit.posterior_means, observed_responses)
    if not first.statistics and first.distance is None:
        return PredictiveCheck(pl.DataFrame(schema=SCHEMA), np.inf)
    names = list(first.statistics)
    conditions = dataset.conditions if len(dataset.conditions) > 1 else []
    subsets = [
        np.arange(len(dataset.units)),
        *(np.flatnonzero(dataset.unit_condition == c) for c in range(len(conditions))),
    ]

    pairs, distances = [], []
    for values, classes, responses in simulate_posterior_replicates(model, fit, rng, max_count):
        both = [checks.compute_discrepancies(values, each) for each in (observed_responses, responses)]
        pairs.append([[_reduce_subsets(each.statistics.get(name), subsets) for name in names] for each in both])
        if (distance := both[1].distance) is not None:
            distances.append(distance[classes < len(model.classes)])  # Contaminants fit no class by definition.

    rows = []
    statistics = np.array(pairs).reshape(len(pairs), 2, len(names), len(subsets))
    for subset_index, condition in enumerate(["", *conditions]):
        threshold = (
            TAIL_THRESHOLD / max(len(names) / USUAL_STATISTIC_COUNT, 1) / (len(conditions) if subset_index else 1)
        )
        for name_index, name in enumerate(names):
            pair = statistics[:, :, name_index, subset_index]
            observed, replicated = pair[np.isfinite(pair).all(axis=1)].T
            if len(observed) > len(pair) / 2:
                tail = compute_tail_probability(observed, replicated)
                low, high = np.quantile(replicated, [0.025, 0.975])
                rows.append((name, condition, observed.mean(), low, high, tail, "misfit" if tail < threshold else ""))
    distance_threshold = np.nanquantile(np.concatenate(distances), MISFIT_QUANTILE) if distances else np.inf
    return PredictiveCheck(pl.DataFrame(rows, SCHEMA, orient="row"), float(distance_threshold))


def compute_tail_probability(observed: np.ndarray, replicated: np.ndarray) -> float:
    """Return the smaller tail probability of a statistic, from its two values at each replicate.

    Where no replicate reaches the observed value, a normal approximation extrapolates below 1 / (replicates + 1),
    so that the result can be compared with a threshold that is adjusted for many conditions.
    """
    difference = replicated - observed
    difference[np.isclose(replicated, observed, rtol=1e-9, atol=0)] = 0
    if tail := min(np.mean(difference >= 0), np.mean(difference <= 0)):
        return float(tail)
    spread = difference.std()
    return min(NormalDist().cdf(-abs(difference.mean()) / spread) if spread else 0, 1 / (len(difference) + 1))


def detect_misfits(model: MixtureModel, fit: Fit, class_probability: np.ndarray, threshold: float) -> np.ndarray:
    """Return whether each unit is further than `threshold` from every class, and is not a contaminant."""
    distance = model.checks.compute_discrepancies(fit.posterior_means, model.family.responses).distance
    if distance is None:
        return np.zeros(len(class_probability), bool)
    return (distance > threshold) & (class_probability.argmax(axis=1) < len(model.classes))


def _reduce_subsets(statistic: TestStatistic | None, subsets: list[np.ndarray]) -> list[float]:
    if statistic is None:
        return [np.nan] * len(subsets)
    is_defined = ~np.isnan(statistic.values)
    parts = (statistic.values[subset[is_defined[subset]]] for subset in subsets)
    return [statistic.reduce(part) if len(part) else np.nan for part in parts]


def _sample_participants(model: MixtureModel, rng: np.random.Generator) -> MixtureModel:
    """Return the model of a random sample of participants, stratified by arm, if the data are large."""
    dataset = model.dataset
    participant_count = len(dataset.participants)
    affordable = MAX_CHECKED_OBSERVATIONS * participant_count // len(dataset.observations)
    fraction = np.clip(affordable, MIN_CHECKED_PARTICIPANTS, MAX_CHECKED_PARTICIPANTS) / participant_count
    if fraction >= 1:
        return model
    arm = dataset.participants["arm"].to_numpy()
    members = (rng.permutation(np.flatnonzero(arm == index)) for index in range(len(dataset.arms)))
    selected = [each[: max(round(fraction * len(each)), MIN_CHECKED_PER_ARM)] for each in members]
    return model.with_dataset(dataset.select_participants(np.sort(np.concatenate(selected))))
