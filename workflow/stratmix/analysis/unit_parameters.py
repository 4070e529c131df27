"""Tables of each participant's own parameters, and of what those predict in each trial."""

import numpy as np
import polars as pl

from stratmix.analysis.classification import identify_units
from stratmix.inference.result import Scores
from stratmix.inference.unit_posteriors import UNIT_STATISTICS
from stratmix.model.mixture import MixtureModel


def tabulate_participant_parameters(model: MixtureModel, scores: Scores) -> pl.DataFrame | None:
    """Return each unit's parameters given each class, with that class's probability, or None if there are none."""
    if not ((family := model.parametric_family) and (columns := family.population.columns)):
        return None
    units = pl.DataFrame(identify_units(model.dataset, with_condition=bool(model.dataset.levels)))
    names = pl.DataFrame(
        {"class": model.classes[k], "parameter": family.population.unit_parameters[index].name} for k, index in columns
    )
    statistics = dict(zip(UNIT_STATISTICS, scores.unit_summary.reshape(-1, len(UNIT_STATISTICS)).T, strict=True))
    probability = scores.class_probability[:, [k for k, _ in columns]].ravel().round(6)
    return units.join(names, how="cross", maintain_order="left_right").with_columns(**statistics, p_class=probability)


def tabulate_trial_values(model: MixtureModel, scores: Scores) -> pl.DataFrame | None:
    """Return the posterior means of each trial's states and predictions, in its unit's most probable class.

    There is one row for each observation, in the dataset's order. None without participant-level parameters.
    """
    if not (family := model.parametric_family):
        return None
    observations, unit = model.dataset.observations, model.dataset.observation_unit
    modal_class, columns = scores.class_probability.argmax(axis=1), dict[str, np.ndarray]()
    for class_index in np.unique(modal_class).tolist():
        units = np.flatnonzero(modal_class == class_index)
        linked = family.population.select_class(class_index, scores.unit_draws)[units].astype(float)
        for name, values in family.predict_trials(class_index, units, linked).items():
            columns[name] = np.where(modal_class[unit] == class_index, values, columns.get(name, np.nan))
    trial = pl.col("time") if observations["time"].n_unique() > 1 else pl.int_range(1, pl.len() + 1).over("unit")
    table = pl.DataFrame(identify_units(model.dataset, with_condition=bool(model.dataset.levels)))[unit].hstack(
        observations.select(pl.selectors.by_name("block", require_all=False), trial=trial)
    )
    if (table["trial"] % 1 == 0).all() and (table["trial"].abs() < 2**53).all():
        table = table.cast({"trial": pl.Int64})
    return table.with_columns(
        pl.Series("class", model.all_classes).gather(modal_class[unit]),
        *(pl.Series(name, values, nan_to_null=True).round_sig_figs(6) for name, values in columns.items()),
    )
