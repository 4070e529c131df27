"""Keep stimulus names and participants' ids out of the archive's data and config, without changing any likelihood."""

from dataclasses import replace
from typing import Any

import polars as pl

from stratmix.config.loader import dump_spec, parse_spec
from stratmix.data.dataset import PREDICTOR_PREFIX, VARIABLE_PREFIX, Dataset
from stratmix.data.expressions import parse_expression
from stratmix.data.labels import normalize_label
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.archive.redaction import DIRECTORY_PATTERN, map_texts

# The prefixes of a predictor's column in `Dataset.observations`. If a text has both, the reader stores the numbers.
PREDICTOR_PREFIXES = (PREDICTOR_PREFIX, "label:")
GROUPING_KEY = "saturated_by"
"""The one key of a class whose labels only group the trials. The others' labels are response options."""


def encode_identifiers(models: list[MixtureModel]) -> list[MixtureModel]:
    """Return an analysis's models with codes for items and blocks, and a column for each expression of private text.

    Such an expression may quote that text, or depend on its order or its digits, so it cannot read the codes.
    """
    private_columns = {normalize_label(name) for model in models for name in _list_private_columns(model)}
    expressions = dict.fromkeys(
        text
        for model in models
        for text, columns in _map_predictor_columns(model).items()
        if columns != [text]
        and (private_columns.intersection(map(normalize_label, columns)) or DIRECTORY_PATTERN.search(text))
    )
    variables = {normalize_label(name) for model in models for name in _list_variables(model.dataset)}
    names = {}
    for number, text in enumerate(expressions, 1):
        names[text] = f"expression_{number}"
        while names[text] in variables:
            names[text] += "_"
    items = [model.dataset.observations["item"] for model in models if _has_text(model.dataset, "item")]
    item_codes = _assign_ordered_codes(pl.concat(items), "item") if items else {}
    return [_encode_model(model, names, private_columns, item_codes) for model in models]


def _encode_model(
    model: MixtureModel, names: dict[str, str], private_columns: set[str], item_codes: dict[str, str]
) -> MixtureModel:
    """`names` maps each expression to the column that replaces it."""
    observations, predictors = model.dataset.observations, _map_predictor_columns(model)
    if _has_text(model.dataset, "item"):
        observations = observations.with_columns(pl.col("item").replace_strict(item_codes))
    if _has_text(model.dataset, "block"):  # A block's name, such as that of its file, may hold the participant's id.
        codes = _assign_ordered_codes(observations["block"], "block")
        observations = observations.with_columns(pl.col("block").replace_strict(codes))
    read_columns = {name for text, columns in predictors.items() if text not in names for name in columns}
    unread_columns = {name for columns in predictors.values() for name in columns} - read_columns
    observations = observations.drop(VARIABLE_PREFIX + name for name in unread_columns)
    for text in predictors:
        name = names.get(text, text)
        columns = [prefix + text for prefix in PREDICTOR_PREFIXES if prefix + text in observations.columns]
        is_private = text in names or normalize_label(text) in private_columns
        if is_private and _list_class_keys(model, text) == {GROUPING_KEY}:
            labels = observations[columns[0]]
            codes = item_codes if item_codes.keys() >= set(labels.unique()) else _assign_ordered_codes(labels, "value")
            observations = observations.with_columns(labels.replace_strict(codes))
        elif text not in names:
            continue
        observations = observations.with_columns(observations[columns[0]].alias(VARIABLE_PREFIX + name))
        observations = observations.rename({column: column.removesuffix(text) + name for column in columns})
    spec = parse_spec(map_texts(dump_spec(model.spec), lambda text: names.get(text, text))) if names else model.spec
    return MixtureModel(spec, replace(model.dataset, observations=observations))


def _list_private_columns(model: MixtureModel) -> list[str]:
    """Return the columns of ids and of text items, and those that the classes read and that may hold a path."""
    observations, data = model.dataset.observations, model.spec.data
    roles = [data.participant, data.item if _has_text(model.dataset, "item") else None] if data else []
    with_separators = [
        values.name.removeprefix(VARIABLE_PREFIX)
        for values in observations.select(pl.selectors.starts_with(VARIABLE_PREFIX) & pl.selectors.string())
        if values.str.contains(r"[\\/]").any()
    ]
    return [*filter(None, roles), *with_separators]


def _map_predictor_columns(model: MixtureModel) -> dict[str, list[str]]:
    """Return each column or expression of the classes -> the columns that it reads."""
    layout, columns = model.spec.data_layout, model.dataset.observations.columns
    return {
        text: [text] if VARIABLE_PREFIX + text in columns else parse_expression(text).names
        for text in (*layout.numeric_predictors, *layout.label_predictors)
    }


def _list_variables(dataset: Dataset) -> list[str]:
    columns = (*dataset.participants.columns, *dataset.observations.columns)
    return [name.removeprefix(VARIABLE_PREFIX) for name in columns if name.startswith(VARIABLE_PREFIX)]


def _list_class_keys(model: MixtureModel, text: str) -> set[str]:
    """Return the keys under which the classes give the predictor `text`."""
    definitions: list[Any] = list(model.spec.classes.values())
    return {key for each in definitions for key, value in each if value == text and key not in ("before", "after")}


def _has_text(dataset: Dataset, column: str) -> bool:
    """Return whether the observations have `column`, with a label that is not a number."""
    labels = dataset.observations.get_column(column, default=pl.Series([""])).unique()
    return labels.filter(labels != "").cast(pl.Float64, strict=False).has_nulls()


def _assign_ordered_codes(labels: pl.Series, prefix: str) -> dict[str, str]:
    """Return label -> code. The codes sort as the labels do, because trajectories are sorted by item."""
    distinct = labels.unique().sort()
    width = len(str(len(distinct)))
    return {label: f"{prefix}-{number:0{width}}" for number, label in enumerate(distinct, 1)}
