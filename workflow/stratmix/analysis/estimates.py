"""Tables of the sample and of the population parameters."""

from itertools import combinations
from typing import Any, cast

import numpy as np
import polars as pl

from stratmix.analysis.exceedance import Exceedance
from stratmix.config.analysis import CONTAMINANT
from stratmix.data.dataset import Dataset
from stratmix.inference.intervals import summarise_interval
from stratmix.inference.result import Fit
from stratmix.model.membership.regression import RegressionMembership
from stratmix.model.mixture import MixtureModel

PARAMETER_STATISTICS = ("mean", "sd", "hdi_low", "hdi_high", "ess_bulk", "ess_tail", "r_hat")


def summarise_draws(draws: np.ndarray, *statistics: str) -> dict[str, float]:
    """Return the mean, the given `statistics` (`sd`, `median`) and the 95% HDI of one quantity's draws."""
    summary = {"mean": draws.mean(), "sd": draws.std(ddof=1)} | summarise_interval(draws)
    return {name: float(summary[name]) for name in ("mean", *statistics, "hdi_low", "hdi_high")}


def tabulate_participants(dataset: Dataset) -> pl.DataFrame:
    """Return the number of participants in each combination of study, recorded arm and condition."""
    participants = dataset.participants[dataset.unit_participant]
    columns = {}
    if dataset.studies:
        columns["study"] = pl.Series(dataset.studies).gather(participants["study"])
    if "recorded_as" in participants.columns:
        columns["recorded_as"] = participants["recorded_as"]
    columns["condition"] = pl.Series(dataset.conditions).gather(dataset.unit_condition)
    return pl.DataFrame(columns).group_by(*columns, maintain_order=True).agg(participants=pl.len().cast(pl.Int64))


def tabulate_shares(model: MixtureModel, fit: Fit) -> pl.DataFrame:
    """Return each class's and group's share in each condition, and the contaminant rate."""
    share, exceedance = fit.get_draws("share"), Exceedance(model, fit)
    rows: list[dict[str, Any]] = []
    for index, condition in enumerate(model.dataset.conditions):
        probabilities = exceedance.compute_probabilities(index, model.classes)
        protected = exceedance.compute_protected_probabilities(index, model.classes)
        p_largest = dict(zip(model.classes, probabilities.tolist(), strict=True))
        p_protected = dict(zip(model.classes, protected.tolist(), strict=True))
        draws = {
            name: share[:, index, model.spec.get_class_indices(name)].sum(axis=1)
            for name in [*model.classes, *model.spec.groups]
        }
        if model.spec.has_contaminant:
            draws[CONTAMINANT] = fit.get_draws("contaminant_rate")[:, index]
        rows += [
            {"condition": condition, "class": name, **summarise_draws(each, "median")}
            | {"p_largest": p_largest.get(name), "p_largest_protected": p_protected.get(name)}
            for name, each in draws.items()
        ]
    return pl.DataFrame(rows)


def tabulate_parameters(fit: Fit) -> pl.DataFrame:
    """Return parameters.csv."""
    return pl.DataFrame(
        fit.parameter_summary, {"parameter": pl.String, **dict.fromkeys(PARAMETER_STATISTICS, pl.Float64)}
    )


def tabulate_published_parameters(model: MixtureModel, fit: Fit) -> pl.DataFrame | None:
    """Return a paper's intervals beside the fit's, or None if the config has none."""
    if not (model.spec.published and model.spec.published.parameters):
        return None
    rows = [(label, *interval) for label, interval in model.spec.published.parameters.items()]
    published = pl.DataFrame(rows, ["parameter", "published_hdi_low", "published_hdi_high"], orient="row")
    fitted = tabulate_parameters(fit).select("parameter", "hdi_low", "hdi_high")
    return published.join(fitted, "parameter", maintain_order="left")


def tabulate_log_odds(model: MixtureModel, fit: Fit) -> pl.DataFrame | None:
    """Return each design column's effect on the log odds of each pair of classes, or None without a regression."""
    if not model.spec.class_regression:
        return None
    regression, beta = cast(RegressionMembership, model.membership), fit.get_draws("beta")
    return pl.DataFrame(
        {"term": term, "column": regression.column_names[column], "class": name, "versus": other_name}
        | summarise_draws(beta[:, column, index] - beta[:, column, other_index], "sd")
        for term, columns in regression.term_columns.items()
        for column in columns
        for (index, name), (other_index, other_name) in combinations(enumerate(model.classes), 2)
    )


def tabulate_transitions(model: MixtureModel, fit: Fit) -> pl.DataFrame | None:
    """Return P(to_class | from_class) between consecutive levels in each arm, or None without levels."""
    dataset, classes = model.dataset, model.classes
    if "transition" not in fit.posterior:
        return None
    transition = fit.get_draws("transition")
    return pl.DataFrame(
        {"condition": dataset.arms[arm], "from_level": dataset.levels[level], "to_level": dataset.levels[level + 1]}
        | {"from_class": classes[source], "to_class": classes[target]}
        | summarise_draws(transition[:, arm, level, source, target])
        for arm, level, source, target in np.ndindex(transition.shape[1:])
    )
