"""The fitted populations of the participant-level parameters."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from stratmix.analysis.result import AnalysisResult
from stratmix.inference.intervals import summarise_interval
from stratmix.inference.result import select_evenly
from stratmix.model.families.parametric.population import Population, UnitParameter
from stratmix.model.membership.regression import RegressionMembership
from stratmix.model.mixture import MixtureModel
from stratmix.model.transforms import compute_normal_log_density

MIN_CLASS_SIZE, MIN_CLASS_FRACTION = 5, 0.25
"""A class that is expected to have fewer participants than both limits says little about its parameters."""
GRID_SIZE, GRID_Z_SCORE = 120, 3
MAX_DENSITY_COMPONENTS = 200


@dataclass(frozen=True)
class ParameterDistribution:
    """One parameter in each condition, on the link scale."""

    parameter: UnitParameter
    grid: np.ndarray
    density: np.ndarray
    """(conditions, grid), at the posterior means of the population's parameters."""
    members: list[np.ndarray]
    """For each condition, the posterior means of the units whose most probable class has the parameter."""


def get_population(model: MixtureModel) -> Population | None:
    """Return the model's populations, or None if it has no participant-level parameter."""
    family = model.parametric_family
    return family.population if family and family.population.unit_parameters else None


def has_only_parameters(model: MixtureModel) -> bool:
    """Return whether the model has a single class, whose parameters are then the results, in place of shares."""
    return len(model.classes) == 1 and get_population(model) is not None


def list_sparse_parameters(result: AnalysisResult) -> list[UnitParameter]:
    """Return the parameters that only classes with almost no members have."""
    population, dataset = get_population(result.model), result.model.dataset
    assert population and result.fit.scores
    class_sizes = result.fit.scores.class_probability.sum(axis=0) / dataset.level_count
    limit = min(MIN_CLASS_SIZE, MIN_CLASS_FRACTION * len(dataset.participants))
    return [
        parameter
        for index, parameter in enumerate(population.unit_parameters)
        if sum(class_sizes[k] for k, own in population.columns if own == index) < limit
    ]


def summarise_medians(result: AnalysisResult, index: int) -> list[dict[str, float]]:
    """Return the posterior median and HDI of each condition's median of the unit parameter `index`."""
    return list(map(summarise_interval, result.fit.get_draws("median")[:, index].T))


def compute_term_medians(result: AnalysisResult, index: int, term: str) -> dict[str, float]:
    """Return each level of `term`, as a phrase, -> the unit parameter's median there, on its own scale."""
    population = get_population(result.model)
    assert population
    rows = _build_term_rows(population, term)
    draws = {name: result.fit.get_draws(name)[:, [index]] for name in ("center", "effect")}
    linked = np.median(population.compute_locations(draws, np.array(list(rows.values())))[..., 0], axis=0)
    return dict(zip(rows, population.unit_parameters[index].invert_link(linked).tolist(), strict=True))


def _build_term_rows(population: Population, term: str) -> dict[str, np.ndarray]:
    """Return the design row at each level of `term`, averaged over the other variables. A covariate is at ±1 SD."""
    spec, dataset = population.spec, population.dataset
    if not spec.membership:
        rows = population.design.condition_rows.reshape(len(dataset.arms), dataset.level_count, -1)
        main_effects = {
            dataset.column_names.get("condition", "condition"): (dataset.arms, rows.mean(axis=1)),
            dataset.column_names.get("level", "level"): (dataset.levels, rows.mean(axis=0)),
        }
        labels, rows = main_effects.get(term, (dataset.conditions, np.concatenate(rows)))
        return {f"in “{label}”": row for label, row in zip(labels, rows, strict=True)}
    regression = RegressionMembership(spec, dataset, dataset)
    names = next(each for each in spec.membership.terms if ":".join(each) == term)
    levels: list[list[tuple[str, float]]] = []
    for name in names:
        if name in regression.factor_levels:
            levels.append([(f"in “{label}”", value) for value, label in enumerate(regression.factor_levels[name])])
        else:
            mean, sd = regression.variables[name].mean(), regression.variables[name].std(ddof=1)
            levels.append([(f"at {name} = {value:.4g}", value) for value in (mean - sd, mean + sd)])
    by_cell = {}
    for cell in product(*levels):
        fixed = {name: np.full(len(regression.design), value) for name, (_, value) in zip(names, cell, strict=True)}
        by_cell[" ".join(label for label, _ in cell)] = regression.build_design(regression.variables | fixed).mean(0)
    return by_cell


def compute_distribution(result: AnalysisResult, index: int) -> ParameterDistribution:
    """Return the population of the unit parameter `index`. With covariates, it is a mixture over their values."""
    population, scores, dataset = get_population(result.model), result.fit.scores, result.model.dataset
    assert population and scores
    means = result.fit.posterior_means
    location, spread = population.compute_locations(means)[:, index], means["spread"][index]
    linked, modal_class = np.full(len(location), np.nan), scores.class_probability.argmax(axis=1)
    for column, (class_index, own) in enumerate(population.columns):
        if own == index:
            np.copyto(linked, scores.unit_summary[:, column, -1], where=modal_class == class_index)
    extent = np.concatenate([location - GRID_Z_SCORE * spread, location + GRID_Z_SCORE * spread, linked])
    grid = np.linspace(np.nanmin(extent), np.nanmax(extent), GRID_SIZE)
    density, members = np.zeros((len(dataset.conditions), GRID_SIZE)), []
    for condition in range(len(dataset.conditions)):
        in_condition = dataset.unit_condition == condition
        members.append(linked[in_condition & ~np.isnan(linked)])
        if len(centers := np.sort(location[in_condition])):
            z_score = (grid - centers[select_evenly(len(centers), MAX_DENSITY_COMPONENTS), None]) / spread
            density[condition] = np.exp(compute_normal_log_density(z_score)).mean(axis=0) / spread
    return ParameterDistribution(population.unit_parameters[index], grid, density, members)
