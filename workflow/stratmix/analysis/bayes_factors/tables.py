"""Estimate every Bayes factor of a model by the cheapest reliable method, and tabulate them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.bayes_factors.count_average import CountAverage
from stratmix.analysis.bayes_factors.estimate import LOG_10, BayesFactor, get_error_limit
from stratmix.analysis.bayes_factors.exact import SharePrior
from stratmix.analysis.bayes_factors.hypotheses import Hypothesis, list_hypotheses, match_published_tests
from stratmix.analysis.bayes_factors.integrals import PosteriorIntegrator
from stratmix.analysis.bayes_factors.marginal_likelihood import MarginalLikelihoodEstimator
from stratmix.analysis.bayes_factors.parameter_tests import ParameterTest, adjust_for_levels, list_parameter_tests
from stratmix.analysis.estimates import summarise_draws
from stratmix.analysis.result import Finding
from stratmix.config.studies import Published
from stratmix.formatting import format_count, format_test_name, split_scientific
from stratmix.inference.fit import restore_density
from stratmix.inference.intervals import summarise_interval
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanProgram
from stratmix.model.membership.regression import RegressionMembership
from stratmix.model.mixture import MixtureModel

DEFAULT_MAX_FITS = 4
MAX_ROBUSTNESS_TESTS = 60
MAX_SHORT_FIT_ERROR = 0.1
"""The error that suffices for one of many simulated studies."""
MAX_CHEAP_COMPONENTS = 1000
TEST_SCHEMA = dict.fromkeys(("contrast", "condition", "versus", "alternative"), str)
INTERVAL_SCHEMA = dict.fromkeys(("median", "hdi_low", "hdi_high"), float)
FACTOR_SCHEMA = {"bf10": str, "log10_bf10": float, "log10_error": float}


def tabulate_bayes_factors(
    program: StanProgram,
    model: MixtureModel,
    fit: Fit,
    rng: np.random.Generator,
    log_progress: Callable[[str], None] = lambda text: None,
    robustness: bool = True,
) -> tuple[dict[str, pl.DataFrame], list[Finding]]:
    """Return the tables of Bayes factors, and warnings about them.

    Without `robustness`, other priors are not tried, and a rougher estimate is accepted in place of an extra fit.
    """
    max_fits = model.spec.sampler.repair_fits

    @cache
    def get_estimator() -> MarginalLikelihoodEstimator:
        integrator = PosteriorIntegrator(restore_density(program, model, fit), fit, rng)
        return MarginalLikelihoodEstimator(model, integrator, DEFAULT_MAX_FITS if max_fits is None else max_fits)

    tests, average = list_hypotheses(model), _build_count_average(model, fit)
    factors: dict[Hypothesis, BayesFactor | None] = {}
    for index, test in enumerate(tests):
        factor = average.estimate_bayes_factor(test) if average else None
        is_usable = factor and not factor.is_bound
        if not (factor and is_usable and factor.error <= _get_max_error(model, factor, robustness)):
            if average:
                log_progress(f"estimating marginal likelihoods for {format_test_name(test.key)}")
            other = get_estimator().estimate_hypothesis(test)
            if other and not (factor and is_usable and factor.error < other.error):
                factors[test] = other
                continue
        if average and factor and is_usable and robustness and index < MAX_ROBUSTNESS_TESTS and not average.prior.order:
            factor = replace(factor, sensitivity=average.vary_concentration(test))
        factors[test] = factor

    share = fit.get_draws("share")
    rows = {
        test: test.key | (summarise_interval(test.compute_contrast(share)) if test.plus else {}) | _describe(factor)
        for test, factor in factors.items()
    }
    schema = TEST_SCHEMA | INTERVAL_SCHEMA | FACTOR_SCHEMA | {"bound": str, "extra_fits": int}
    tables = {"bayes_factors": pl.DataFrame(list(rows.values()), schema)}
    if varied := _list_sensitivity_rows(
        [(test.key, each) for test, each in factors.items()], "concentration", model.spec.concentration
    ):
        tables["robustness"] = pl.DataFrame(varied, TEST_SCHEMA | {"concentration": float, "log10_bf10": float})
    if model.spec.published and model.spec.published.tests:
        tables["published"] = _tabulate_published_tests(model, model.spec.published, rows)
    effects = []
    if isinstance(membership := model.membership, RegressionMembership):
        effects = [({"term": term}, get_estimator().estimate_term(term)) for term in membership.term_columns]
        tables["effects"] = pl.DataFrame(
            [key | _describe(each) for key, each in effects], {"term": str} | FACTOR_SCHEMA
        )
        if varied := _list_sensitivity_rows(effects, "scale", membership.settings.scale):
            tables["scale_sensitivity"] = pl.DataFrame(varied, {"term": str, "scale": float, "log10_bf10": float})
    parameter_factors: list[BayesFactor | None] = []
    if parameter_tests := list_parameter_tests(model):
        max_error = 0 if robustness else MAX_SHORT_FIT_ERROR
        parameter_tables, parameter_factors = _tabulate_parameter_tests(
            parameter_tests, fit, get_estimator(), max_error
        )
        tables |= parameter_tables
    return tables, _list_findings([*factors.values(), *(factor for _, factor in effects), *parameter_factors])


def _tabulate_parameter_tests(
    tests: list[ParameterTest], fit: Fit, estimator: MarginalLikelihoodEstimator, max_error: float
) -> tuple[dict[str, pl.DataFrame], list[BayesFactor | None]]:
    """Return parameter_effects.csv, in which a term's Bayes factor is in each of its columns' rows, and each factor."""
    rows, varied, factors = [], [], []
    for test in tests:
        draws, factor = adjust_for_levels(test, fit, estimator.estimate_parameter_test(test, max_error))
        for column, each in zip(test.column_names, draws.T, strict=True):
            rows.append(test.key | {"column": column} | summarise_draws(each) | _describe(factor))
        varied += _list_sensitivity_rows([(test.key, factor)], "prior_sd", test.prior_sd)
        factors.append(factor)
    key_schema = dict.fromkeys(tests[0].key, str)
    schema = key_schema | {"column": str} | dict.fromkeys(("mean", "hdi_low", "hdi_high"), float) | FACTOR_SCHEMA
    tables = {"parameter_effects": pl.DataFrame(rows, schema)}
    if varied:
        tables["parameter_sensitivity"] = pl.DataFrame(varied, key_schema | {"prior_sd": float, "log10_bf10": float})
    return tables, factors


def _get_max_error(model: MixtureModel, factor: BayesFactor, robustness: bool) -> float:
    """Return the largest error at which an average over the class counts needs no marginal likelihoods."""
    if not robustness:
        return MAX_SHORT_FIT_ERROR
    # Near the limit for a large Bayes factor, the terms have a heavy tail, and an average that misses it understates
    # its error. Where an extra fit is cheap, the limit for a small Bayes factor therefore applies to all.
    return get_error_limit(factor.log10 if len(model.family.components.unit) > MAX_CHEAP_COMPONENTS else 0)


def _build_count_average(model: MixtureModel, fit: Fit) -> CountAverage | None:
    """Return None for a membership model under which the counts give no exact Bayes factor."""
    if model.spec.membership or model.dataset.level_count > 1:
        return None
    distinct_fraction = float((np.diff(fit.sample_stats["lp"]) != 0).mean())
    return CountAverage(SharePrior.from_model(model), np.concatenate(fit.class_counts), distinct_fraction)


def _describe(factor: BayesFactor | None) -> dict[str, Any]:
    if not factor:
        return {"bound": "", "extra_fits": 0}
    return {
        "bf10": "{:g}e{:+d}".format(*split_scientific(factor.log10, 6, round_down=factor.is_bound)),
        "log10_bf10": factor.log10,
        "log10_error": factor.error,
        "bound": "lower" if factor.is_bound else "",
        "extra_fits": factor.extra_fits,
    }


def _list_sensitivity_rows(
    factors: list[tuple[dict[str, str], BayesFactor | None]], setting: str, fitted_value: float
) -> list[dict[str, Any]]:
    return [
        key | {setting: value, "log10_bf10": log10}
        for key, factor in factors
        if factor and factor.sensitivity
        for value, log10 in sorted((factor.sensitivity | {fitted_value: factor.log10}).items())
    ]


def _tabulate_published_tests(
    model: MixtureModel, paper: Published, fitted: dict[Hypothesis, dict[str, Any]]
) -> pl.DataFrame:
    prior, conditions, rows = SharePrior.from_model(model), model.dataset.conditions, []
    counts = np.array([[[paper.counts.get(g, {}).get(k, 0) for k in model.classes] for g in conditions]])
    for entry, test in zip(paper.tests, match_published_tests(paper, list(fitted)), strict=True):
        row = {"published": entry.result, "published_hdi_low": entry.hdi[0], "published_hdi_high": entry.hdi[1]}
        if paper.counts and model.dataset.level_count == 1:
            log_ratio = prior.compute_log_side_ratio(test, counts) - prior.compute_log_bf01(test, counts)
            row["log10_bf10_from_counts"] = log_ratio.item() / LOG_10
        rows.append(fitted[test] | row | {"why": entry.why})
    numbers = "published_hdi_low published_hdi_high log10_bf10_from_counts hdi_low hdi_high log10_bf10 log10_error"
    schema = TEST_SCHEMA | {"published": str} | dict.fromkeys(numbers.split(), float) | {"bound": str, "why": str}
    return pl.DataFrame(rows, schema)


def _list_findings(factors: list[BayesFactor | None]) -> list[Finding]:
    estimated = [factor for factor in factors if factor]
    counts = {
        "could not be estimated reliably, and is not given": len(factors) - len(estimated),
        "is only a lower bound": sum(factor.is_bound for factor in estimated),
        "has a Monte Carlo error above 0.05 in its log₁₀": sum(
            not each.is_bound and each.error > 0.05 for each in estimated
        ),
    }
    advice = "Raising `sampler.draws` or `sampler.repair_fits` may help."
    return [
        Finding(f"For {format_count(count, 'test')}, the Bayes factor {problem}. {advice}")
        for problem, count in counts.items()
        if count
    ]
