"""Each unit's class probabilities, for the fitted participants and for new ones, and how certain they are."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.predictive import MIN_REPLICATES, detect_misfits, run_predictive_checks
from stratmix.config.data import Data
from stratmix.data.cleaning import load_new_participants
from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError
from stratmix.inference.result import Fit, Scores
from stratmix.inference.scoring import score_draws, select_probability_draws
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

MISFIT_FLAG = "fits no class"
MIN_PARTICIPANTS_FOR_UNITS_CHECK = 10
MAX_CHANGE_TIME_COLUMNS = 200
MAX_CHANGE_TIME_CELLS = 5_000_000


def classify_participants(
    program: StanProgram, model: MixtureModel, fit: Fit, source: Path | Any, condition: str | None = None
) -> tuple[pl.DataFrame, Dataset]:
    """Return the classification of new participants, and their cleaned data. They do not update the fit.

    Args:
        program: The family's compiled program.
        model: The fitted model.
        fit: Its converged fit.
        source: A file or a frame with the columns of the fitted one. It needs only those that bear on the class.
        condition: Every new participant's condition, in place of a column.
    """
    new = model.with_dataset(_load_participants(model, source, condition))
    if model.spec.check_units and len(new.dataset.participants) >= MIN_PARTICIPANTS_FOR_UNITS_CHECK:
        new.checks.check_units()
    probability = score_draws(program, new, _select_classification_draws(model, fit)).class_probability
    threshold = run_predictive_checks(model, fit, np.random.default_rng(0), MIN_REPLICATES).distance_threshold
    return tabulate_classification(new, probability, detect_misfits(new, fit, probability, threshold)), new.dataset


def tabulate_classification(model: MixtureModel, class_probability: np.ndarray, is_misfit: np.ndarray) -> pl.DataFrame:
    """Return classification.csv from (units, all classes) probabilities and each unit's misfit flag."""
    probability = class_probability.round(6)
    columns = identify_units(model.dataset, with_condition=True) | {
        "class": pl.Series(model.all_classes).gather(probability.argmax(axis=1)),
        "certainty": probability.max(axis=1),
        **{f"p_{name}": column for name, column in zip(model.all_classes, probability.T, strict=True)},
        "flag": np.where(is_misfit, MISFIT_FLAG, ""),
    }
    return pl.DataFrame(columns)


def tabulate_log_evidence(model: MixtureModel, scores: Scores) -> pl.DataFrame:
    """Return each unit's log likelihood under each class, apart from the shares, and its Monte Carlo error."""
    units = pl.DataFrame(identify_units(model.dataset, with_condition=bool(model.dataset.levels)))
    table = units.join(pl.DataFrame({"class": model.all_classes}), how="cross", maintain_order="left_right")
    return table.with_columns(
        log_evidence=scores.log_evidence.ravel(), log_evidence_error=scores.log_evidence_error.ravel()
    )


def tabulate_quality(class_probability: np.ndarray) -> pl.DataFrame:
    """Return the relative entropy, and the proportions of units whose class is nearly certain."""
    class_count = class_probability.shape[1]
    entropy = -(class_probability * np.log(np.maximum(class_probability, 1e-300))).sum(axis=1).mean()
    measures = {"Relative entropy": 1 - entropy / np.log(class_count) if class_count > 1 else 1.0}
    for threshold in (0.7, 0.8, 0.9):
        measures[f"Share with certainty above {threshold}"] = np.mean(class_probability.max(axis=1) > threshold)
    return pl.DataFrame({"measure": list(measures), "value": np.array(list(measures.values()))})


def tabulate_mean_probabilities(classes: list[str], class_probability: np.ndarray) -> pl.DataFrame:
    """Return the mean class probabilities of the units whose modal class is each class."""
    is_modal = class_probability.argmax(axis=1) == np.arange(len(classes))[:, None]
    size = is_modal.sum(axis=1)
    means = is_modal @ class_probability / np.where(size, size, np.nan)[:, None]
    columns = {f"p_{name}": column for name, column in zip(classes, means.T, strict=True)}
    return pl.DataFrame({"class": classes, "participants": size, **columns}).fill_nan(None)


def tabulate_change_points(model: MixtureModel, scores: Scores) -> pl.DataFrame | None:
    """Return each unit's change point given each class that changes, or None if no class does.

    The `p_at_TIME` columns are omitted where there are too many distinct times, as with personal timestamps.
    """
    points = model.family.estimate_change_points(scores.component_probability)
    if points is None:
        return None
    times, time_index = np.unique(points.time, return_inverse=True)
    keys = ["class_index", "unit"]
    cells = (
        pl.DataFrame(vars(points) | {"time_index": time_index})
        .sort(*keys, "time")
        .with_columns(row=pl.struct(keys).rle_id())
    )
    modes = cells.group_by("row", maintain_order=True).agg(
        pl.col(*keys, "time", "probability").get(pl.col("probability").arg_max())
    )
    unit, class_index = modes["unit"].to_numpy(), modes["class_index"].to_numpy()
    table = pl.DataFrame(identify_units(model.dataset, with_condition=bool(model.dataset.levels)))[unit].with_columns(
        pl.Series("class", model.all_classes).gather(class_index),
        p_class=scores.class_probability[unit, class_index],
        time=modes["time"],
        p_time=modes["probability"].round(6),
    )
    if len(times) > MAX_CHANGE_TIME_COLUMNS or len(times) * len(table) > MAX_CHANGE_TIME_CELLS:
        return table
    by_time = np.zeros((len(times), len(table)))
    by_time[cells["time_index"], cells["row"]] = cells["probability"].round(6)
    labels = [f"{time:g}" for time in times]
    if len(set(labels)) < len(labels):  # Date-times may differ only beyond six significant digits.
        labels = [str(time) for time in times]
    return table.with_columns(pl.Series(f"p_at_{label}", column) for label, column in zip(labels, by_time, strict=True))


def _load_participants(model: MixtureModel, source: Path | Any, condition: str | None) -> Dataset:
    """Read new participants. Only a model with study effects needs their studies, which must be fitted ones."""
    data, studies = model.spec.data or Data(), model.dataset.studies
    has_study_effects = any("study" in parameter.dims for parameter in model.parameters)
    if not has_study_effects:
        data = data.model_copy(update={"study": None})
    dataset = load_new_participants(data, model.spec.data_layout, model.dataset, source, condition)
    if has_study_effects and dataset.studies != studies:
        found = f"not '{dataset.studies[-1]}'" if dataset.studies else f"so it needs the column '{data.study}'"
        raise StratmixError(
            f"This model has coefficients only for the fitted studies, {found}. Use one without `across_studies`."
        )
    return dataset


def _select_classification_draws(model: MixtureModel, fit: Fit) -> Values:
    """Return the draws that classified the fitted participants, so that they would get the same result again."""
    values = fit.scored_values
    indices = select_probability_draws(model, len(values["share"]))
    return {name: draws[indices] for name, draws in values.items()}


def identify_units(dataset: Dataset, with_condition: bool) -> dict[str, Any]:
    columns = {"participant": dataset.participants["id"].gather(dataset.unit_participant)}
    if with_condition:
        columns["condition"] = pl.Series(dataset.conditions).gather(dataset.unit_condition)
    return columns
