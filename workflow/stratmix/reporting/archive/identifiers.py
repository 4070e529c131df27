"""Keep stimulus names and participants' ids out of the archive's data and config, without changing any likelihood."""

from dataclasses import replace
from typing import Any

import polars as pl

from stratmix.config.families.parameters import list_texts
from stratmix.config.families.trials import TrialSpec
from stratmix.config.loader import dump_spec, parse_spec
from stratmix.data.dataset import PREDICTOR_PREFIX, VARIABLE_PREFIX, Dataset
from stratmix.data.expressions import parse_expression
from stratmix.data.labels import normalize_label
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.archive.formulas import FormulaEncoder
from stratmix.reporting.archive.redaction import DIRECTORY_PATTERN, map_texts

# The prefixes of a predictor's column in `Dataset.observations`. If a text has both, the reader stores the numbers.
PREDICTOR_PREFIXES = (PREDICTOR_PREFIX, "label:")
CODED_ROLES = ("item", "block")
"""Besides the participants, these get codes if their labels are text."""
GROUPING_KEY = "saturated_by"
"""The one key of a class whose labels only group the trials. The others' labels are response options."""


def encode_identifiers(models: list[MixtureModel]) -> list[MixtureModel]:
    """Return an analysis's models with codes for items and blocks, and a column for each expression of private text.

    Such an expression may quote that text, or depend on its order or its digits, so it cannot read the codes. In a
    formula with parameters or states, only the parts without those become columns.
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
    variables |= {normalize_label(name) for model in models for name in model.spec.data_layout.symbols}
    all_names: dict[str, str] = {}

    def name_column(text: str) -> str:
        name = f"expression_{len(all_names) + 1}"
        while name in variables:
            name += "_"
        return all_names.setdefault(text, name)

    names = {text: name_column(text) for text in expressions}
    private_labels = {normalize_label(label) for model in models for label in _list_private_labels(model.dataset)}
    label_codes: dict[float, str] = {}
    encoders = [FormulaEncoder(model, private_columns, private_labels, name_column, label_codes) for model in models]
    formulas = {text: each.encode_formula(text) for each in encoders for text in _list_formulas(each.model)}
    replacements = {text: encoded for text, encoded in formulas.items() if encoded != text} | names
    items = [model.dataset.observations["item"] for model in models if _has_text(model.dataset, "item")]
    item_codes = _assign_ordered_codes(pl.concat(items), "item") if items else {}
    return [_encode_model(each, names, replacements, item_codes) for each in encoders]


def _encode_model(
    encoder: FormulaEncoder, names: dict[str, str], replacements: dict[str, str], item_codes: dict[str, str]
) -> MixtureModel:
    """`names` maps each expression to the column that replaces it. `replacements` also has the rewritten formulas."""
    model, spec = encoder.model, encoder.model.spec
    if replacements:
        spec = parse_spec(map_texts(dump_spec(spec), lambda text: replacements.get(text, text)))
    observations, predictors = model.dataset.observations, _map_predictor_columns(model)
    if _has_text(model.dataset, "item"):
        observations = observations.with_columns(pl.col("item").replace_strict(item_codes))
    if _has_text(model.dataset, "block"):  # A block's name, such as that of its file, may hold the participant's id.
        codes = _assign_ordered_codes(observations["block"], "block")
        observations = observations.with_columns(pl.col("block").replace_strict(codes))
    read_columns = {name for text, columns in predictors.items() if text not in names for name in columns}
    former_columns = {*model.spec.data_layout.variables, *(name for each in predictors.values() for name in each)}
    unread_columns = former_columns - read_columns - set(spec.data_layout.variables)
    observations = observations.drop(VARIABLE_PREFIX + name for name in unread_columns)
    observations = observations.with_columns(*encoder.columns.values())
    for text in predictors:
        name = names.get(text, text)
        columns = [prefix + text for prefix in PREDICTOR_PREFIXES if prefix + text in observations.columns]
        is_private = text in names or normalize_label(text) in encoder.private_columns
        if is_private and _list_class_keys(model, text) == {GROUPING_KEY}:
            labels = observations[columns[0]]
            codes = item_codes if item_codes.keys() >= set(labels.unique()) else _assign_ordered_codes(labels, "value")
            observations = observations.with_columns(labels.replace_strict(codes))
        elif text not in names:
            continue
        observations = observations.with_columns(observations[columns[0]].alias(VARIABLE_PREFIX + name))
        observations = observations.rename({column: column.removesuffix(text) + name for column in columns})
    return MixtureModel(spec, replace(model.dataset, observations=observations))


def _list_private_columns(model: MixtureModel) -> list[str]:
    """Return the columns of ids and of text items and blocks, and those of the classes that may hold a path."""
    observations, data = model.dataset.observations, model.spec.data
    text_roles = [role for role in CODED_ROLES if _has_text(model.dataset, role)]
    roles = [getattr(data, role) for role in ("participant", *text_roles)] if data else []
    with_separators = [
        values.name.removeprefix(VARIABLE_PREFIX)
        for values in observations.select(pl.selectors.starts_with(VARIABLE_PREFIX) & pl.selectors.string())
        if values.str.contains(r"[\\/]").any()
    ]
    return [*filter(None, roles), *with_separators]


def _list_private_labels(dataset: Dataset) -> list[str]:
    """Return the ids, also of excluded participants, and the labels that get codes."""
    labels = [*dataset.participants["id"], *(participant for participant, _ in dataset.excluded)]
    return labels + [x for role in CODED_ROLES if _has_text(dataset, role) for x in dataset.observations[role].unique()]


def _list_formulas(model: MixtureModel) -> list[str]:
    """Return the formulas of the classes with parameters or states, and of any payoffs."""
    if not isinstance(spec := model.spec, TrialSpec):
        return []
    payoffs = list_texts(*(getattr(spec, "payoffs", None) or {}).values())
    return [*(text for name in spec.parametric_classes for text in spec.classes[name].list_formulas()), *payoffs]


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
