"""The design of a simulated study: a raw frame with placeholder responses, read like a user's file."""

from typing import Any

import numpy as np
import polars as pl

from stratmix.config.analysis import AnalysisSpec
from stratmix.config.data import Data, DataLayout
from stratmix.config.studies import Population
from stratmix.data.cleaning import load_dataset
from stratmix.data.dataset import LABEL_SEPARATOR, VARIABLE_PREFIX, Dataset
from stratmix.data.labels import format_numbers, list_distinct, match_labels, normalize_label, require_labels
from stratmix.data.layouts import get_row_layout
from stratmix.errors import StratmixError

RESERVED_COLUMNS = ("participant", "study", "recorded_as", "level", "time", "count", "response", "data", "true_class")
TEMPLATE_INDEX = "\0template"
"""A temporary column whose name no user's column has."""


def list_factors(spec: AnalysisSpec, population: Population) -> list[str]:
    """Return the columns whose levels make up the conditions: as declared, or as in the data file."""
    return population.factors or (spec.data.condition_columns if spec.data and spec.membership else []) or ["condition"]


def split_condition(condition: str, factors: list[str]) -> list[str]:
    """Return the level of each of the `factors` in a condition that the config declares."""
    levels = condition.split(LABEL_SEPARATOR) if len(factors) > 1 else [condition]
    if len(levels) != len(factors):
        raise StratmixError(
            f"the condition '{condition}' needs one level for each of {', '.join(factors)}, "
            f"joined by '{LABEL_SEPARATOR}'."
        )
    return levels


def build_design(
    spec: AnalysisSpec,
    population: Population,
    participants: pl.DataFrame,
    conditions: list[str],
    rng: np.random.Generator,
    template: Dataset | None = None,
) -> tuple[Dataset, Data]:
    """Return a dataset with placeholder responses, and the `data` section that describes it.

    Args:
        spec: The analysis.
        population: The declared design.
        participants: One row each: `condition`, any covariates, and optionally `study` and `recorded_as`.
        conditions: The order of the between-participant conditions.
        rng: The random number generator.
        template: If given, each unit gets the trials of a random unit of this dataset, in place of `items`.
    """
    layout, factors = spec.data_layout, list_factors(spec, population)
    _validate_columns(layout, population, factors)
    levels = {condition: split_condition(condition, factors) for condition in conditions}
    frame = participants.drop("condition").hstack(
        pl.DataFrame([levels[condition] for condition in participants["condition"]], factors, orient="row")
    )
    width = len(str(len(frame)))
    frame = frame.with_columns(participant=pl.Series([f"sim{index + 1:0{width}}" for index in range(len(frame))]))
    if population.levels:
        frame = frame.join(pl.DataFrame({"level": population.levels}), how="cross", maintain_order="left_right")
    if layout.keeps_role_names and spec.data:
        frame = frame.with_columns(_build_role_columns(spec.data, layout, frame, factors))
    if template:
        trials, keys = _extract_trials(template, layout, frame.columns)
        if layout.keeps_role_names and spec.data:
            trials = _drop_design_columns(trials, frame, spec.data, population)
        frame = frame.with_columns(pl.Series(TEMPLATE_INDEX, rng.integers(len(template.units), size=len(frame))))
        frame = frame.drop(set(trials.columns) - {TEMPLATE_INDEX}, strict=False)
        frame = frame.join(trials, TEMPLATE_INDEX, maintain_order="left_right").drop(TEMPLATE_INDEX)
    else:
        trials = _build_trials(layout, population, spec.data.block if spec.data else None)
        keys = {role: role for role in get_row_layout(layout).roles if role in trials.columns}
        frame = frame.drop(trials.columns, strict=False).join(trials, how="cross", maintain_order="left_right")
        frame = frame.with_columns(_build_placeholders(spec, len(frame)))
        if layout.keeps_role_names and spec.data and spec.data.response != "response":  # A formula may name it.
            keys["response"] = name = str(spec.data.response)
            _require_unused_name(name, frame.columns)
            frame = frame.rename({"response": name})

    keys |= {role: role for role in ("study", "response") if role in frame.columns and role not in keys}
    keys |= {"condition": factors[0] if len(factors) == 1 else factors}
    if "recorded_as" in frame.columns and factors == ["condition"]:
        keys |= {
            "condition": "recorded_as",
            "rename": dict(frame.select("recorded_as", "condition").unique(maintain_order=True).rows()),
        }
    if population.levels:
        keys |= {"within": "level", "levels": population.levels}
    data = Data(simulated=True, decimal=".", participant="participant", conditions=conditions, **keys)
    # A variant may use columns that the main model does not, so the dataset keeps every declared column.
    layout = layout.__replace__(
        label_predictors=(*layout.label_predictors, *(c for c in population.items if c not in layout.label_predictors)),
        outcome_columns=tuple(column for column in population.covariates if column not in layout.formula_columns),
    )
    dataset = load_dataset(data, layout, frame)
    # With samples, `data.condition` is the column of their arms, which is no factor's name.
    return dataset.__replace__(column_names=dataset.column_names | {"condition": LABEL_SEPARATOR.join(factors)}), data


def _validate_columns(layout: DataLayout, population: Population, factors: list[str]) -> None:
    declared = [*factors, *population.covariates, *population.items]
    for column in declared:
        is_reserved = column in RESERVED_COLUMNS or (column in ("item", "trial") and column not in population.items)
        if is_reserved or declared.count(column) > 1:
            raise StratmixError(f"the column name '{column}' is already in use in the simulated data. Choose another.")
    for column in layout.formula_columns:
        if column not in [*factors, *population.covariates]:
            raise StratmixError(f"the formula uses '{column}'. Add it to `factors` or `covariates`.")
    for column in layout.outcome_columns:
        if column not in population.covariates:
            raise StratmixError(f"`outcomes` has '{column}'. Give its mean in each class under `covariates`.")


def _require_unused_name(response: str, columns: list[str]) -> None:
    if normalize_label(response) in map(normalize_label, columns):
        raise StratmixError(f"the name of data.response, '{response}', is in use in the simulated data. Rename it.")


def _build_role_columns(data: Data, layout: DataLayout, frame: pl.DataFrame, factors: list[str]) -> list[pl.Series]:
    """Return the simulated conditions and levels, under the names by which formulas read those of the data file."""
    names = {normalize_label(name): name for name in layout.variables}
    roles = {}
    if data.within and "level" in frame.columns:
        roles[data.within] = frame["level"]
    if factors == ["condition"] and any(normalize_label(each) in names for each in data.condition_columns):
        levels = [split_condition(condition, data.condition_columns) for condition in frame["condition"]]
        roles |= pl.DataFrame(levels, data.condition_columns, orient="row").to_dict()
    present = set(map(normalize_label, frame.columns))
    return [
        values.alias(names[key])
        for role, values in roles.items()
        if (key := normalize_label(role)) in names and key not in present
    ]


def _drop_design_columns(trials: pl.DataFrame, frame: pl.DataFrame, data: Data, population: Population) -> pl.DataFrame:
    """Return a template's `trials` without the columns for which a unit has its own value in `frame`."""
    design = {normalize_label(values.name): values for values in frame}
    factors = set(map(normalize_label, [*data.condition_columns, *population.factors, data.within or ""]))
    others = set(map(normalize_label, [*population.covariates, str(data.participant)]))
    for values in trials.get_columns():
        if (key := normalize_label(values.name)) not in design:
            continue
        if key in factors:  # A formula that tests for one of the file's labels would never find it.
            labels = list_distinct(format_numbers(values) if values.dtype == pl.Float64 else values.drop_nulls())
            planned = list_distinct(design[key])
            unknown = [label for label in planned if label not in match_labels(planned, labels)]
            require_labels(unknown, labels, f"a formula uses '{values.name}', which in the data file is never")
        elif key not in others:
            raise StratmixError(f"the column name '{values.name}' is already in use in the simulated data. Rename it.")
        trials = trials.drop(values.name)
    return trials


def _build_trials(layout: DataLayout, population: Population, block_column: str | None) -> pl.DataFrame:
    """Return the rows that every unit gets. `block_column` is the data file's name for the blocks."""
    roles = get_row_layout(layout).roles
    if population.times and "time" not in roles:
        raise StratmixError("`times` applies to trajectories only. Delete it.")
    items = pl.DataFrame(population.items)
    if not roles:
        if population.items:
            raise StratmixError("`items` does not apply to this kind. Delete it.")
        return pl.DataFrame({"data": ["simulated"]})
    if "trial" in roles:
        if block_column in items.columns:
            items = items.with_columns(block=items[block_column])
        trials = pl.concat([items] * population.repetitions)
        trial = pl.int_range(1, pl.len() + 1)
        if "block" in items.columns:
            trial = trial.over("block")
        defaults = {"item": pl.struct(items.columns).rank("dense"), "trial": trial}
        return trials.with_columns(**{name: value for name, value in defaults.items() if name not in items.columns})

    times = population.times or []
    if not population.items and (layout.numeric_predictors or layout.label_predictors):
        raise StratmixError("give `items`: the value at each time of each column that a curve uses.")
    if len(items) % len(times):
        raise StratmixError(f"`items` has {len(items)} values for {len(times)} times. Give a multiple of {len(times)}.")
    series_count = max(len(items) // len(times), 1) * population.repetitions
    trials = pl.DataFrame({"time": times * series_count})
    if series_count > 1:
        trials = trials.with_columns(item=pl.int_range(len(trials)) // len(times) + 1)
    return trials.with_columns(pl.concat([items] * population.repetitions))


def _build_placeholders(spec: AnalysisSpec, row_count: int) -> list[pl.Series]:
    """Return valid cells for whatever the family simulates. Numbers are distinct, so that none looks heaped."""
    layout = spec.data_layout
    if layout.options:  # The config requires them for simulated labels.
        payoffs = [pl.Series(name, np.ones(row_count)) for name in layout.simulated_variables]
        return [pl.Series("response", np.resize(layout.options, row_count)), *payoffs]
    low, high = layout.bounds or (0, 1)
    numbers = np.linspace(low, high, row_count + 2)[1:-1]
    return [
        pl.Series(name, numbers) for name in (["response"] if spec.has_numeric_responses else layout.numeric_predictors)
    ]


def _extract_trials(
    template: Dataset, layout: DataLayout, design_columns: list[str]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return the template's observations as the columns of a raw file, and the keys of `data` that name those.

    Its responses are the placeholders. `design_columns` are those that the file has for each unit.
    """
    observations = template.observations
    stimuli = {
        values.name.removeprefix(VARIABLE_PREFIX): values
        for values in observations
        if values.name.startswith(VARIABLE_PREFIX)
    }
    roles = {"response": observations["response"]}
    for role, column, default in (
        ("item", "item", ""),
        ("block", "block", ""),
        ("trial", "time", 0),
        ("count", "count", 1),
    ):
        if column in observations.columns and (observations[column] != default).any():
            roles[role] = observations[column]
    keys = {}
    if layout.keeps_role_names:  # A formula may name the response.
        keys["response"] = name = template.column_names["response"]
        _require_unused_name(name, design_columns)
    reserved = set(map(normalize_label, [*stimuli, *design_columns, *layout.symbols, *keys.values()]))
    for role in roles:
        name = role
        while normalize_label(name) in reserved:
            name += "_"
        keys.setdefault(role, name)
    columns = {keys[role]: values for role, values in roles.items()}
    return pl.DataFrame({TEMPLATE_INDEX: observations["unit"]} | columns | stimuli), keys
