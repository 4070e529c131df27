"""The observed responses beside the predictions of trial_values.csv."""

import numpy as np
import polars as pl

from stratmix.analysis.result import AnalysisResult
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.views import FamilyFigure, Scatter

PROBABILITY_BIN_COUNT = 10
MAX_CURVE_POINTS = 50
PREDICTION_SOURCE = "each participant’s own posterior, which was fitted to the same trials"


def build_prediction_figure(result: AnalysisResult) -> FamilyFigure:
    """Return the observed against the predicted responses, with a panel for each class that has members."""
    model, frame = result.model, result.tables["trial_values"]
    members = {name: (frame["class"] == name).to_numpy() for name in model.classes}
    scope = "Each panel has the participants whose most probable class it is. " if len(members) > 1 else ""
    if not isinstance(family := model.family, ParametricChoiceFamily):
        panels = {
            name: (frame["prediction"].to_numpy()[is_member], family.responses[is_member])
            for name, is_member in members.items()
            if is_member.any()
        }
        caption = f"Responses against their predictions from {PREDICTION_SOURCE}. {scope}"
        return FamilyFigure(Scatter(panels, "Prediction", model.spec.figures.answer_label), caption.strip())

    probability, counts = _read_choices(result, family)
    # The second of two options would only mirror the first.
    options, subject = (slice(1), f"“{family.options[0]}”") if len(family.options) == 2 else (slice(None), "an option")
    panels, sizes = {}, {}
    for name, is_member in members.items():
        if not (is_shown := is_member & ~np.isnan(probability[:, 0])).any():
            continue
        predicted, chosen = probability[is_shown, options], counts[is_shown, options]
        trials = np.broadcast_to(counts[is_shown].sum(axis=1, keepdims=True), predicted.shape)
        bins = np.minimum(predicted * PROBABILITY_BIN_COUNT, PROBABILITY_BIN_COUNT - 1).astype(int).ravel()
        totals = np.array([np.bincount(bins, each.ravel()) for each in (trials, trials * predicted, chosen)])
        sizes[name], expected, observed = totals[:, totals[0] > 0]
        panels[name] = (expected / sizes[name], observed / sizes[name])
    caption = (
        f"The rate of choosing {subject} against its predicted probability, in {PROBABILITY_BIN_COUNT} bins. Larger "
        f"points have more trials. The predictions are one step ahead, from {PREDICTION_SOURCE}. {scope}"
    )
    return FamilyFigure(Scatter(panels, f"Probability of {subject}", "Observed rate", sizes), caption.strip())


def compute_learning_curves(result: AnalysisResult) -> pl.DataFrame | None:
    """Return the rates of choosing the most probable option, or None if no class has a state.

    The columns are `class`, `condition` (an index), `trial` (the mean position within the block of a bin of trials),
    `observed` and `predicted`. Options that tie count equally.
    """
    family, dataset = result.model.family, result.model.dataset
    if not (isinstance(family, ParametricChoiceFamily) and any(each.state for each in family.spec.classes.values())):
        return None
    probability, counts = _read_choices(result, family)
    is_favoured = probability == probability.max(axis=1, keepdims=True)
    position = pl.int_range(pl.len()).over("block")
    trials = pl.DataFrame(
        {
            "class": result.tables["trial_values"]["class"],
            "condition": dataset.unit_condition[dataset.observation_unit],
            "block": dataset.is_block_start.cumsum(),
            "observed": (counts * is_favoured).sum(axis=1) / np.maximum(is_favoured.sum(axis=1), 1),
            "predicted": probability.max(axis=1),
        }
    ).with_columns(trial=position + 1)
    bin_size = -(-trials["trial"].to_numpy().max() // MAX_CURVE_POINTS)
    return (
        trials.filter(pl.col("predicted").is_not_nan(), pl.col("class").is_in(result.model.classes))
        .group_by("class", "condition", bin=(pl.col("trial") - 1) // bin_size)
        .agg(pl.mean("trial", "observed", "predicted"))
        .sort("class", "condition", "bin")
        .drop("bin")
    )


def _read_choices(result: AnalysisResult, family: ParametricChoiceFamily) -> tuple[np.ndarray, np.ndarray]:
    """Return (observations, options) probabilities, which are NaN in a class that gives none, and counts."""
    frame = result.tables["trial_values"]
    missing = pl.repeat(np.nan, len(frame), eager=True)
    probability = np.column_stack([frame.get_column(f"p_{option}", default=missing) for option in family.options])
    return probability, family.fixed.responses
