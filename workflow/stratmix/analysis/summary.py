"""Every table and warning of one converged model."""

from collections.abc import Callable

import numpy as np

from stratmix.analysis import classification, estimates
from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.analysis.findings import list_findings
from stratmix.analysis.outcomes import tabulate_outcomes
from stratmix.analysis.predictive import detect_misfits, run_predictive_checks
from stratmix.analysis.result import AnalysisResult
from stratmix.analysis.sensitivity import tabulate_sensitivity
from stratmix.analysis.unit_parameters import tabulate_participant_parameters, tabulate_trial_values
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel


def analyse_fit(
    program: StanProgram,
    model: MixtureModel,
    fit: Fit,
    rng: np.random.Generator,
    log_progress: Callable[[str], None] = lambda text: None,
) -> AnalysisResult:
    """Return the tables and findings of a converged `fit`. Bayes factors may run extra fits with `program`."""
    assert fit.scores, "the fit did not converge"
    # Separate streams keep each result independent of the settings of the others.
    check_rng, outcome_rng, bayes_factor_rng = rng.spawn(3)
    probability = fit.scores.class_probability
    check = run_predictive_checks(model, fit, check_rng)
    is_misfit = detect_misfits(model, fit, probability, check.distance_threshold)
    test_tables, test_findings = tabulate_bayes_factors(program, model, fit, bayes_factor_rng, log_progress)
    candidates = {
        "participants": estimates.tabulate_participants(model.dataset),
        "shares": estimates.tabulate_shares(model, fit),
        **test_tables,
        "log_odds": estimates.tabulate_log_odds(model, fit),
        "transitions": estimates.tabulate_transitions(model, fit),
        "outcomes": tabulate_outcomes(model, probability, outcome_rng),
        "classification": classification.tabulate_classification(model, probability, is_misfit),
        "log_evidence": classification.tabulate_log_evidence(model, fit.scores),
        "change_points": classification.tabulate_change_points(model, fit.scores),
        "participant_parameters": tabulate_participant_parameters(model, fit.scores),
        "trial_values": tabulate_trial_values(model, fit.scores),
        "parameters": estimates.tabulate_parameters(fit),
        "published_parameters": estimates.tabulate_published_parameters(model, fit),
        "quality": classification.tabulate_quality(probability),
        "mean_probabilities": classification.tabulate_mean_probabilities(model.all_classes, probability),
        "checks": check.table,
        "sensitivity": tabulate_sensitivity(model, fit),
    }
    tables = {name: table for name, table in candidates.items() if table is not None}
    return AnalysisResult(model, fit, tables, [*list_findings(model, fit, tables), *test_findings])
