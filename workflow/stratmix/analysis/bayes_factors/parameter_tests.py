"""Tests of what changes the participant-level parameters: parameter_effects.csv."""

from dataclasses import dataclass, replace

import numpy as np

from stratmix.analysis.bayes_factors.estimate import LOG_10, BayesFactor
from stratmix.inference.result import Fit
from stratmix.model.families.parametric.population import Population
from stratmix.model.mixture import MixtureModel

CENTER = "center"
MIN_DESIGN_EFFECT = 0.05
"""Keeps the correction finite where the estimated errors of a participant's levels cancel by chance."""


@dataclass(frozen=True)
class ParameterTest:
    """The null hypothesis that a term has no effect on a unit parameter, or that its center is the prior's."""

    population: Population
    index: int
    """Into `population.unit_parameters`."""
    term: str
    columns: list[int]
    """The term's design columns; none for the center."""

    @property
    def key(self) -> dict[str, str]:
        parameter = self.population.unit_parameters[self.index]
        return {"class": parameter.owner, "parameter": parameter.name, "term": self.term}

    @property
    def column_names(self) -> list[str]:
        return [self.population.design.column_names[column] for column in self.columns] or [""]

    @property
    def prior_sd(self) -> float:
        return float(self.population.prior_sd[self.index]) / (2 if self.columns else 1)

    def select_coefficients(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        """Return (..., coefficients) from arrays that end in the shapes of the parameters."""
        return arrays["effect"][..., self.index, self.columns] if self.columns else arrays[CENTER][..., [self.index]]


def list_parameter_tests(model: MixtureModel) -> list[ParameterTest]:
    """Return each unit parameter's test of its center, if the config asks for one, and of each term."""
    if not (family := model.parametric_family):
        return []
    population = family.population
    return [
        ParameterTest(population, index, *term)
        for index, parameter in enumerate(population.unit_parameters)
        for term in [*([(CENTER, [])] if parameter.prior.test else []), *population.design.term_columns.items()]
    ]


def estimate_design_effect(test: ParameterTest, fit: Fit) -> float:
    """Return the ratio of the coefficients' variance to that which the model gives, by a cluster-robust estimate.

    The model draws a participant's parameters anew at each level. If they are in fact stable, it overstates the
    precision of a difference between participants, and understates that of a difference between levels.
    """
    population, scores = test.population, fit.scores
    assert scores
    location = population.compute_locations(fit.posterior_means)[:, test.index]
    residual = sum(
        scores.class_probability[:, k] * (scores.unit_summary[:, column, -1] - location)
        for column, (k, index) in enumerate(population.columns)
        if index == test.index
    )
    design = population.design.matrix[:, test.columns] if test.columns else np.ones((len(location), 1))
    score, participant = design.T * residual, population.dataset.unit_participant
    totals = np.array([np.bincount(participant, each) for each in score])
    return max(float((totals**2).sum() / max((score**2).sum(), 1e-300)), MIN_DESIGN_EFFECT)


def adjust_for_levels(
    test: ParameterTest, fit: Fit, factor: BayesFactor | None
) -> tuple[np.ndarray, BayesFactor | None]:
    """Return the (draws, coefficients) draws and the Bayes factor, with the likelihood to the power 1 / design effect.

    The change in both is that of a normal or t approximation to the coefficients' marginal likelihood.
    """
    draws = test.select_coefficients(fit.select_draws(slice(None)))
    if test.population.dataset.level_count == 1:
        return draws, factor
    null_value = 0 if test.columns else test.population.prior_mean[test.index]
    standardised, power = (draws - null_value) / test.prior_sd, 1 / estimate_design_effect(test, fit)
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(standardised.T)))
    rotated = standardised @ axes
    # The likelihood's precision and precision-weighted mean, along axes on which the prior is standard normal too.
    precision, weighted_mean = np.maximum(1 / variance - 1, 0), rotated.mean(axis=0) / variance

    def approximate_log10(weight: float, count: int, scale: float) -> float:
        """Return log10 BF10 for the likelihood to the power `weight`, and a prior with `scale` times the SD."""
        shrinkage = 1 + weight * scale**2 * precision
        chi_squared = ((weight * scale * weighted_mean) ** 2 / shrinkage).sum()
        # As in a t test, the variance is estimated from `count` independent values.
        return float(count * np.log1p(chi_squared / count) - np.log(shrinkage).sum()) / 2 / LOG_10

    def compute_change(scale: float = 1) -> float:
        dataset = test.population.dataset
        adjusted = approximate_log10(power, len(dataset.participants), scale)
        return adjusted - approximate_log10(1, len(dataset.units), scale)

    adjusted_precision = 1 + power * precision
    rotated = (rotated - rotated.mean(axis=0)) * np.sqrt((1 + precision) / adjusted_precision)
    draws = null_value + test.prior_sd * (rotated + power * weighted_mean / adjusted_precision) @ axes.T
    if not factor:
        return draws, None
    sensitivity = {sd: log10 + compute_change(sd / test.prior_sd) for sd, log10 in factor.sensitivity.items()}
    return draws, replace(factor, log10=factor.log10 + compute_change(), sensitivity=sensitivity)
