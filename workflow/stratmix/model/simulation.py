"""Datasets simulated from the values that a config declares."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from stratmix.config.analysis import CONTAMINANT, AnalysisSpec
from stratmix.config.data import Data
from stratmix.config.studies import Population, Sample
from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError, format_suggestion, prefix_errors
from stratmix.model.families import FAMILIES
from stratmix.model.families.base import ResponseFamily
from stratmix.model.families.parametric.assumptions import list_value_keys, resolve_population
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.families.parametric.population import IS_DECLARED
from stratmix.model.membership.base import sample_categorical
from stratmix.model.parameters import BetaOne, Exponential, HalfNormal, Parameter, RandomEffect, Uniform, Values
from stratmix.model.simulation_design import build_design

UNROUNDED_STEP = 1e-6
"""What responses are rounded to if the config gives neither `rounding` nor `resolution`."""


def simulate_dataset(spec: AnalysisSpec, rng: np.random.Generator) -> tuple[Dataset, Data, list[str]]:
    """Return a dataset with exactly the counts of `spec.simulate`, its `data` section and each unit's true class."""
    assert spec.simulate
    counts, names = spec.simulate.counts, list_simulated_classes(spec)
    with prefix_errors("simulate"):
        _require_classes((name for by_class in counts.values() for name in by_class), names, "counts")
        sizes = {condition: sum(by_class.values()) for condition, by_class in counts.items()}
        participants = _assign_samples(spec.simulate.samples) if spec.simulate.samples else _assign_conditions(sizes)
        classes = np.empty(len(participants), int)
        for condition, by_class in counts.items():
            members = np.repeat([names.index(name) for name in by_class], list(by_class.values()))
            classes[(participants["condition"] == condition).to_numpy()] = rng.permutation(members)
        dataset, data, classes = _simulate_study(spec, spec.simulate, participants, list(counts), classes, rng)
    return dataset, data, [names[index] for index in classes]


def simulate_planned_study(
    spec: AnalysisSpec, size: int, rng: np.random.Generator, template: Dataset | None = None
) -> tuple[Dataset, Data]:
    """Return a dataset from `spec.planning` with `size` participants in each condition, and its `data` section.

    With a `template`, each unit gets the trials of a random unit of that dataset.
    """
    assert spec.planning
    plan = spec.planning
    with prefix_errors("planning"):
        classes = sample_categorical(np.repeat(build_assumed_shares(spec), size, axis=0), rng)
        classes[rng.random(len(classes)) < plan.contaminant_rate] = len(spec.classes)
        participants = _assign_conditions(dict.fromkeys(plan.shares, size))
        return _simulate_study(spec, plan, participants, list(plan.shares), classes, rng, template)[:2]


def list_simulated_classes(spec: AnalysisSpec) -> list[str]:
    """Return the configured classes, and the contaminant class if the kind has one."""
    has_contaminant = spec.model_copy(update={"contaminant": True}).has_contaminant
    return [*spec.classes, CONTAMINANT] if has_contaminant else list(spec.classes)


def build_assumed_shares(spec: AnalysisSpec) -> np.ndarray:
    """Return `planning.shares` as (between-participant conditions, classes)."""
    assert spec.planning
    return np.array([[shares.get(name, 0) for name in spec.classes] for shares in spec.planning.shares.values()], float)


def build_transition_matrix(population: Population, classes: list[str]) -> np.ndarray:
    """Return the probability of each class at the next level (columns), given each class (rows)."""
    _require_classes(
        [name for key, row in population.transitions.items() for name in (key, *row)], classes, "transitions"
    )
    rows = (population.transitions.get(name, {name: 1}) for name in classes)
    return np.array([[row.get(name, 0) for name in classes] for row in rows], float)


def _require_classes(names: Iterable[str], known: list[str], key: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise StratmixError(f"{key}: there is no class '{unknown[0]}'. {format_suggestion(unknown[0], known)}")


def _assign_conditions(sizes: dict[str, int]) -> pl.DataFrame:
    return pl.DataFrame({"condition": [condition for condition, size in sizes.items() for _ in range(size)]})


def _assign_samples(samples: list[Sample]) -> pl.DataFrame:
    rows, arm_count = [], Counter[str]()
    for sample in samples:
        arm_count[sample.study] += 1
        rows += [(sample.condition, sample.study, f"Study {sample.study}, arm {arm_count[sample.study]}")] * sample.size
    return pl.DataFrame(rows, ["condition", "study", "recorded_as"], orient="row")


def _simulate_study(
    spec: AnalysisSpec,
    population: Population,
    participants: pl.DataFrame,
    conditions: list[str],
    first_classes: np.ndarray,
    rng: np.random.Generator,
    template: Dataset | None = None,
) -> tuple[Dataset, Data, np.ndarray]:
    """Return the dataset, its `data` section and each unit's class, given the classes at the first level."""
    if obstacle := spec.simulation_obstacle:
        raise StratmixError(obstacle)
    names = list_simulated_classes(spec)
    transition, by_level = build_transition_matrix(population, names), [first_classes]
    for _ in population.levels[1:]:
        by_level.append(sample_categorical(transition[by_level[-1]], rng))
    classes = np.column_stack(by_level).ravel()

    covariates = []
    for column, means in population.covariates.items():
        _require_classes(means, names, f"covariates.{column}")
        mean = np.array([means.get(name, 0) for name in names])[first_classes]
        covariates.append(pl.Series(column, rng.normal(mean).round(4)))
    design, data = build_design(spec, population, participants.with_columns(covariates), conditions, rng, template)

    has_contaminant = bool((classes == len(spec.classes)).any())
    family = _build_simulator(spec, design, has_contaminant, template)
    values = _resolve_values(family, population, rng)
    has_lapses = any(value for label, value in flatten_values(population.values).items() if "lapse_rate" in label)
    if has_lapses and spec.has_numeric_responses and not (spec.bounds or template):
        raise StratmixError("lapses are uniform on the scale, so give the analysis `bounds`.")
    rounding = population.rounding or {family.resolution or UNROUNDED_STEP: 1}
    weight = np.array(list(rounding.values()))
    step = rng.choice(list(rounding), len(participants), p=weight / weight.sum())[design.unit_participant]
    dataset = family.build_dataset(family.simulate_responses(values, classes, rng, step))
    if bounds := spec.data_layout.bounds:
        dataset = dataset.__replace__(observations=dataset.observations.with_columns(pl.col("response").clip(*bounds)))
    return dataset, data, classes


def _build_simulator(
    spec: AnalysisSpec, design: Dataset, has_contaminant: bool, template: Dataset | None
) -> ResponseFamily:
    """Return the family with every robust part, so that `values` may have parameters that the fitted model lacks."""
    changes: dict = {"robust": True, "contaminant": has_contaminant}
    if spec.has_numeric_responses and not template:
        # Placeholder responses say nothing about the scale's step or its ends.
        changes["resolution"] = spec.resolution or UNROUNDED_STEP
        if not spec.bounds:
            changes["censoring"] = False
            if has_contaminant:
                raise StratmixError("contaminants respond uniformly on the scale, so give the analysis `bounds`.")
    changes = {key: value for key, value in changes.items() if key in type(spec).model_fields}
    # The design repeats the template's participants, whose extreme responses would then look like pile-ups.
    reference = template if spec.has_numeric_responses else None
    return FAMILIES[spec.family_name].family(spec.model_copy(update=changes), design, reference)


def _resolve_values(family: ResponseFamily, population: Population, rng: np.random.Generator) -> Values:
    """Return every parameter of the family. Random effects that are not given are drawn with their given SD."""
    given, known, values = flatten_values(population.values), list(family.simulation_settings), {}
    if isinstance(family, ParametricFamily):  # Its parameters are declared as medians, on their own scales.
        parameters = []
        known += list_value_keys(family.population)
        values = resolve_population(family.population, given) | {IS_DECLARED: np.array(True)}
    else:
        parameters = [parameter for parameter in family.parameters if parameter.size and parameter.prior]
        known += [key for each in parameters for key in (each.name, *each.labels)]
    if unknown := sorted(set(given) - set(known)):
        suggestion = format_suggestion(unknown[0], dict.fromkeys(known)) if known else "This kind has none."
        raise StratmixError(f"values: there is no parameter {unknown[0]} to simulate from. {suggestion}")

    is_categorical = family.has_responses and not family.spec.has_numeric_responses
    for name in filter(given.__contains__, family.simulation_settings):
        values[name] = np.array(given[name])
        # A setting is a non-negative number, like a parameter with this prior.
        _validate_support(Parameter(name, Uniform(0, 1)), values[name][None], is_categorical)
    missing: list[str] = []
    sd_names = {parameter.prior.sd for parameter in parameters if isinstance(parameter.prior, RandomEffect)}
    for parameter in sorted(parameters, key=lambda parameter: isinstance(parameter.prior, RandomEffect)):
        default = np.full(parameter.shape, 0 if parameter.name in sd_names else parameter.simulation_default, float)
        if isinstance(parameter.prior, Uniform) and not parameter.is_reported:
            default = np.add(parameter.prior.low, parameter.prior.high) / 2
        elif isinstance(parameter.prior, RandomEffect):
            default = (rng.normal(size=parameter.shape).T * values[parameter.prior.sd]).T
        fallback = np.broadcast_to(given.get(parameter.name, default), parameter.shape).ravel()
        elements = np.array([given.get(label, value) for label, value in zip(parameter.labels, fallback, strict=True)])
        missing += [label for label, value in zip(parameter.labels, elements, strict=True) if np.isnan(value)]
        values[parameter.name] = elements.reshape(parameter.shape)
        _validate_support(parameter, elements, is_categorical)
    if missing:
        raise StratmixError(f"values: give {', '.join(missing)} too.")
    return values | family.derive_values(values)


def flatten_values(values: dict, index: tuple[str, ...] = ()) -> dict[str, float]:
    """Return nested `values` by their labels, such as `coefficient[up]`."""
    flat: dict[str, float] = {}
    for key, value in values.items():
        name, *coordinates = path = (*index, key)
        if isinstance(value, dict):
            flat |= flatten_values(value, path)
        else:
            flat[f"{name}[{', '.join(coordinates)}]" if coordinates else name] = value
    return flat


def _validate_support(parameter: Parameter, elements: np.ndarray, is_categorical: bool) -> None:
    """Refuse an impossible value. One that is merely outside a uniform prior tests a misspecified model."""
    low, high = np.full(parameter.shape, -np.inf), np.full(parameter.shape, np.inf)
    match parameter.prior:
        case HalfNormal() | Exponential():
            low[...] = 0
        case BetaOne():
            low[...], high[...] = 0, 1
        case Uniform(low=prior_low, high=prior_high) if not parameter.is_location:
            low[...] = np.where(np.greater_equal(prior_low, 0), 0, -np.inf)
            if is_categorical:  # The parameters of a categorical response are probabilities.
                high[...] = np.where(np.less_equal(prior_high, 1), 1, np.inf)
    for label, value, minimum, maximum in zip(parameter.labels, elements, low.flat, high.flat, strict=True):
        if value < minimum or value > maximum:
            limits = f"between {minimum:g} and {maximum:g}" if np.isfinite(maximum) else f"at least {minimum:g}"
            raise StratmixError(f"values: {label} must be {limits}, but found {value:g}.")
