"""Responses simulated from the posterior and from the prior, as bands and histograms."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stratmix.analysis.plot_data.binning import Bins, choose_bins
from stratmix.analysis.predictive import simulate_posterior_replicates, simulate_replicates
from stratmix.analysis.result import AnalysisResult
from stratmix.inference.result import select_evenly
from stratmix.model.families.views import Curves, UnitValues
from stratmix.model.mixture import MixtureModel

REPLICATE_COUNT = 100
MAX_REPLICATED_OBSERVATIONS = 20_000
"""Larger datasets are replicated for a sample of their participants."""
MIN_REPLICATED_PARTICIPANTS = 100
MAX_BAND_TIMES = 25
MIN_BAND_POINTS = 20
BAND_PROBABILITIES = (0.05, 0.5, 0.95)
PRIOR_CURVE_COUNT = 60
PRIOR_DRAW_COUNT = 200
MAX_PRIOR_VALUES = 2_000_000


@dataclass(frozen=True)
class Replicates:
    """Studies simulated from the posterior, for the units of `model`."""

    model: MixtureModel
    classes: list[np.ndarray]
    responses: list[np.ndarray]


@dataclass(frozen=True)
class Band:
    x: np.ndarray
    quantiles: np.ndarray
    """(len(BAND_PROBABILITIES), len(x))."""


@dataclass(frozen=True)
class PredictiveHistogram:
    """Counts in each bin: observed, and the mean and middle 90% over the replicates."""

    observed: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class PriorPredictive:
    """Units simulated at many draws from the prior."""

    classes: np.ndarray
    summary: UnitValues
    curves: Curves | None


def simulate_plot_replicates(result: AnalysisResult, rng: np.random.Generator) -> Replicates:
    model, dataset = result.model, result.model.dataset
    participant_count = len(dataset.participants)
    fraction = MAX_REPLICATED_OBSERVATIONS / len(dataset.observations)
    if (size := max(int(fraction * participant_count), MIN_REPLICATED_PARTICIPANTS)) < participant_count:
        model = model.with_dataset(dataset.select_participants(np.sort(rng.choice(participant_count, size, False))))
    _, classes, responses = zip(*simulate_posterior_replicates(model, result.fit, rng, REPLICATE_COUNT), strict=True)
    return Replicates(model, list(classes), list(responses))


def compute_predictive_bands(replicates: Replicates) -> dict[tuple[int, int], Band]:
    """Return (condition index, index into the spec's `panels`) -> quantiles of the replicated curves over time."""
    model = replicates.model
    class_panel = np.full(len(model.all_classes), -1)
    for index, name in enumerate(model.spec.panels):
        class_panel[model.spec.get_class_indices(name)] = index
    curves = _concatenate_curves(model, replicates.responses)
    assert curves
    edges = np.unique(curves.x)
    if len(edges) > MAX_BAND_TIMES:
        edges = np.quantile(curves.x, np.linspace(0, 1, MAX_BAND_TIMES, endpoint=False))
    points = pl.DataFrame(
        {"x": curves.x, "y": curves.y, "bin": np.searchsorted(edges, curves.x, "right")}
    ).with_columns(
        condition=np.tile(model.dataset.unit_condition, len(replicates.classes))[curves.unit],
        panel=class_panel[np.concatenate(replicates.classes)[curves.unit]],
    )
    quantiles = {f"q{index}": pl.col("y").quantile(p, "linear") for index, p in enumerate(BAND_PROBABILITIES)}
    bins = points.group_by("condition", "panel", "bin").agg(pl.col("x").median(), pl.len(), **quantiles)
    bins = bins.filter(pl.col("panel") >= 0, pl.col("len") >= MIN_BAND_POINTS).sort("condition", "panel", "bin")
    return {
        (key[0], key[1]): Band(frame["x"].to_numpy(), frame[list(quantiles)].to_numpy().T)
        for key, frame in bins.partition_by("condition", "panel", as_dict=True).items()
    }


def compute_predictive_histograms(replicates: Replicates) -> tuple[Bins, str, list[PredictiveHistogram]]:
    """Return the bins, their label, and a histogram for each condition followed by one for all together."""
    checks, dataset = replicates.model.checks, replicates.model.dataset
    observed = checks.summarise_units(replicates.model.family.responses)
    values = np.array([observed.values, *(checks.summarise_units(each).values for each in replicates.responses)])
    if observed.bounds:  # Without censoring, replicates can pass a bound. Those count at the bound.
        values = values.clip(*observed.bounds)
    bins = choose_bins(replace(observed, values=np.append(observed.values, np.nanquantile(values, [0.005, 0.995]))))
    conditions = (dataset.unit_condition == index for index in range(len(dataset.conditions)))
    counts = [np.array([bins.count(study[is_member]) for study in values]) for is_member in conditions]
    histograms = [
        PredictiveHistogram(each[0], each[1:].mean(axis=0), *np.quantile(each[1:], [0.05, 0.95], axis=0))
        for each in (*counts, np.sum(counts, axis=0))
    ]
    return bins, observed.label, histograms


def simulate_prior_predictive(model: MixtureModel, rng: np.random.Generator) -> PriorPredictive:
    """Simulate every class, on the designs of a few of the participants, at each of many draws from the prior."""
    dataset, class_count = model.dataset, len(model.classes)
    has_curves = model.figures.build_curves(model.family.responses) is not None
    draw_count = PRIOR_CURVE_COUNT if has_curves else PRIOR_DRAW_COUNT
    affordable = MAX_PRIOR_VALUES * len(dataset.participants) // (draw_count * len(dataset.observations))
    size = class_count if has_curves else int(np.clip(affordable, 1, 10 * class_count))
    small = model.with_dataset(dataset.select_participants(select_evenly(len(dataset.participants), size)))
    prior = small.sample_prior(rng, (draw_count,))
    classes = np.add.outer(np.arange(draw_count), np.arange(small.family.unit_count)) % class_count
    responses = [each for *_, each in simulate_replicates(small, prior, rng, None, classes)]
    summaries = list(map(small.checks.summarise_units, responses))
    summary = replace(summaries[0], values=np.concatenate([each.values for each in summaries]))
    return PriorPredictive(classes.ravel(), summary, _concatenate_curves(small, responses))


def _concatenate_curves(model: MixtureModel, responses: list[np.ndarray]) -> Curves | None:
    """Return the curves of several studies as one, in which each study's units follow the previous study's."""
    studies = [curves for each in responses if (curves := model.figures.build_curves(each))]
    if not studies:
        return None
    series_count = max(curves.series.max() for curves in studies) + 1
    return Curves(
        np.concatenate([curves.unit + index * model.family.unit_count for index, curves in enumerate(studies)]),
        np.concatenate([curves.series + index * series_count for index, curves in enumerate(studies)]),
        np.concatenate([curves.x for curves in studies]),
        np.concatenate([curves.y for curves in studies]),
    )
