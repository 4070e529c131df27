"""Design analysis: the probability that a study of a given size gives a decisive or a misleading Bayes factor."""

from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.bayes_factors.hypotheses import Hypothesis, list_hypotheses
from stratmix.analysis.bayes_factors.parameter_tests import CENTER, list_parameter_tests
from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.config.analysis import AnalysisSpec
from stratmix.config.membership import Term
from stratmix.data.cleaning import load_dataset
from stratmix.inference.fit import run_short_fit
from stratmix.inference.stan import StanProgram
from stratmix.model.families.parametric.assumptions import resolve_population
from stratmix.model.membership.coding import assign_subterms
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import (
    build_assumed_shares,
    build_transition_matrix,
    flatten_values,
    list_simulated_classes,
    simulate_planned_study,
)
from stratmix.model.simulation_design import list_factors, split_condition

NULL_TOLERANCE = 1e-9
"""An assumed effect that is smaller than this is rounding error."""
MAX_VALIDATED_SIZE = 50
"""A study of at most this size shows the design of a plan."""
SCORED_DRAWS = 20
"""Nobody is classified, so these only check the pruning."""


def simulate_planned_model(spec: AnalysisSpec, size: int, rng: np.random.Generator) -> MixtureModel:
    """Return the model of one simulated study with `size` participants in each between-participant condition."""
    assert spec.planning
    layout, template = spec.data_layout, None
    if spec.has_trials and spec.data and not spec.planning.items:
        template = load_dataset(spec.data, layout.__replace__(formula_columns=(), outcome_columns=()))
    spec = spec.model_copy(update={"outcomes": [], "published": None, "simulate": None})
    dataset, data = simulate_planned_study(spec, size, rng, template)
    return MixtureModel(spec.model_copy(update={"data": data}), dataset)


def run_study(
    program: StanProgram, spec: AnalysisSpec, size: int, rng: np.random.Generator
) -> list[dict[str, Any]] | None:
    """Simulate and fit one study. Return each test's `log10_bf10` and any `bound`, or None if the fit failed."""
    model = simulate_planned_model(spec, size, rng)
    fit = run_short_fit(program, model, rng, SCORED_DRAWS)
    if fit.problems:
        return None
    tables, _ = tabulate_bayes_factors(program, model, fit, rng, lambda text: None, robustness=False)
    frames = [tables["effects" if spec.class_regression else "bayes_factors"]]
    if "parameter_effects" in tables:
        frames.append(tables["parameter_effects"].unique(["class", "parameter", "term"], maintain_order=True))
    columns = pl.selectors.by_name("log10_bf10", "bound", require_all=False)
    return [row for frame in frames for row in frame.select(columns).to_dicts()]


def summarise_planning(spec: AnalysisSpec, studies: dict[int, list[Any]]) -> pl.DataFrame:
    """Return planning.csv from each size's results of `run_study`.

    A regression has a row for each term, with its name under `contrast` and `term`. A test of a
    participant-level parameter has `PARAMETER: TERM` there.
    """
    assert spec.planning
    threshold, rows = np.log10(spec.planning.threshold), []
    for index, (key, is_alternative) in enumerate([*_list_share_tests(spec), *_list_assumed_parameter_tests(spec)]):
        for size, results in sorted(studies.items()):
            tests = (study[index] for study in results if study)
            log10_bf = np.array([test["log10_bf10"] for test in tests if _has_known_outcome(test, threshold)])
            support = log10_bf if is_alternative else -log10_bf
            rows.append(
                key
                | {"size": size, "true": "H1" if is_alternative else "H0", "studies": len(results)}
                | {"decisive": np.sum(support > threshold) / len(results)}
                | {"misleading": np.sum(support < -threshold) / len(results)}
                | {"not_converged": len(results) - len(support)}
            )
    return pl.DataFrame(rows, infer_schema_length=None)


def _has_known_outcome(test: dict[str, Any], log10_threshold: float) -> bool:
    """Return whether the test's side of the threshold is known. A lower bound shows it only by being above."""
    return test["log10_bf10"] is not None and (not test.get("bound") or test["log10_bf10"] > log10_threshold)


def _list_assumed_parameter_tests(spec: AnalysisSpec) -> list[tuple[dict[str, Any], bool]]:
    """Like `_list_share_tests`, for the tests of participant-level parameters."""
    assert spec.planning
    model = simulate_planned_model(spec, min(*spec.planning.sizes, MAX_VALIDATED_SIZE), np.random.default_rng(0))
    if not (tests := list_parameter_tests(model)):
        return []
    population, rows = tests[0].population, []
    values = resolve_population(population, flatten_values(spec.planning.values))
    values[CENTER] -= population.prior_mean
    for test in tests:
        name = f"{population.unit_parameters[test.index].label}: {test.term}"
        key = {"contrast": name, "condition": "", "versus": "", "alternative": "two-sided", "term": name}
        rows.append((key, bool(np.abs(test.select_coefficients(values)).max() > NULL_TOLERANCE)))
    return rows


def _list_share_tests(spec: AnalysisSpec) -> list[tuple[dict[str, Any], bool]]:
    """Return each test's key columns, and whether the assumed population satisfies its alternative."""
    assert spec.planning
    if spec.class_regression:
        key = {"condition": "", "versus": "", "alternative": "two-sided"}
        return [
            ({"contrast": ":".join(term), **key, "term": ":".join(term)}, _has_assumed_term(spec, term))
            for term in spec.class_regression.terms
        ]
    class_count, by_level = len(spec.classes), [build_assumed_shares(spec)]
    transition = build_transition_matrix(spec.planning, list_simulated_classes(spec))[:class_count, :class_count]
    for _ in spec.planning.levels[1:]:
        by_level.append(by_level[-1] @ transition)
    share = np.stack(by_level, axis=1).reshape(-1, class_count)
    share /= share.sum(axis=1, keepdims=True)
    hypotheses = list_hypotheses(simulate_planned_model(spec, 1, np.random.default_rng(0)))
    return [(hypothesis.key, _satisfies_alternative(hypothesis, share)) for hypothesis in hypotheses]


def _satisfies_alternative(hypothesis: Hypothesis, share: np.ndarray) -> bool:
    value = np.ptp(share, axis=0).max() if hypothesis.is_omnibus else hypothesis.compute_contrast(share[None])[0]
    return bool({"greater": value, "less": -value}.get(hypothesis.key["alternative"], abs(value)) > NULL_TOLERANCE)


def _has_assumed_term(spec: AnalysisSpec, term: Term) -> bool:
    """Return whether the assumed population has an effect of `term`, or of a lower-order term that it spans."""
    assert spec.planning and spec.membership
    if spec.membership.contrasts_only:
        return _has_assumed_effect(spec, term)
    subterms = assign_subterms(spec.membership.terms, list_factors(spec, spec.planning))[term]
    return any(_has_assumed_effect(spec, subterm) for subterm in subterms)


def _has_assumed_effect(spec: AnalysisSpec, term: Term) -> bool:
    """Return whether the assumed population has a non-zero coefficient for a term of the regression."""
    assert spec.planning
    covariates, factors = spec.planning.covariates, list_factors(spec, spec.planning)
    if any(column in covariates for column in term):
        # A covariate that is normal within each class has a linear effect on the log odds, and no interaction.
        return len(term) == 1 and len({covariates[term[0]].get(name, 0) for name in spec.classes}) > 1
    cells = [split_condition(condition, factors) for condition in spec.planning.shares]
    level_index = tuple(np.unique(levels, return_inverse=True)[1] for levels in zip(*cells, strict=True))
    effect = np.full([*(index.max() + 1 for index in level_index), len(spec.classes)], np.nan)
    effect[level_index] = np.log(np.maximum(build_assumed_shares(spec), 1e-300))
    # The analysis of variance of the log shares: average over the other factors, and centre over the term's.
    effect = np.nanmean(effect, tuple(axis for axis, name in enumerate(factors) if name not in term))
    for axis in range(effect.ndim):
        effect = effect - effect.mean(axis, keepdims=True)
    return bool(np.abs(effect).max() > NULL_TOLERANCE)
