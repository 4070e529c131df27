"""Draw the figures. Each function returns figures by the names in `reporting.outputs`, and only those that apply."""

from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
import polars as pl

from stratmix.analysis.plot_data.classes import build_family_figures
from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.analysis.plot_data.replicates import simulate_plot_replicates
from stratmix.analysis.result import AnalysisResult, ComparisonResult
from stratmix.config.analysis import AnalysisSpec
from stratmix.inference.result import Fit
from stratmix.model.families.views import Heatmap
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.figures import (
    bayes_factors,
    chains,
    membership,
    parameters,
    predictive,
    recovery,
    results,
    studies,
    views,
)
from stratmix.reporting.figures.style import STYLE, StyledFigure, save_figure

if TYPE_CHECKING:
    from stratmix.analysis.calibration import CalibrationResult
    from stratmix.analysis.recovery import RecoveryResult

__all__ = [
    "draw_calibration_figure",
    "draw_chain_figures",
    "draw_check_figures",
    "draw_comparison_figure",
    "draw_planning_figure",
    "draw_recovery_figures",
    "draw_result_figures",
    "save_figure",
]


@mpl.rc_context(STYLE)
def draw_chain_figures(model: MixtureModel, fit: Fit) -> dict[str, StyledFigure]:
    """Return the trace and rank plots, which a failed `fit` has too."""
    return chains.draw_chains(model, fit)


@mpl.rc_context(STYLE)
def draw_result_figures(result: AnalysisResult) -> dict[str, StyledFigure]:
    """Return the figures of the shares, the classification, the parameters, the tests and the membership model."""
    spec, dataset, tables = result.model.spec, result.model.dataset, result.tables
    figures = {
        "parameters": parameters.draw_parameters(result),
        "parameter_effects": bayes_factors.draw_parameter_tests(result),
        "bayes_factors": bayes_factors.draw_test_summary(result),
        "contrasts": bayes_factors.draw_contrasts(result),
    }
    if has_shares := not has_only_parameters(result.model):
        figures["shares"] = results.draw_shares(result)
        figures["classification"] = results.draw_classification(result)
    if "robustness" in tables:
        figures["robustness"] = bayes_factors.draw_prior_sensitivity(
            tables["robustness"], "concentration", spec.concentration, dataset.simulated
        )
    if spec.class_regression:
        figures["membership"] = membership.draw_membership(result)
    if spec.class_regression and "scale_sensitivity" in tables:
        figures["scale_sensitivity"] = bayes_factors.draw_prior_sensitivity(
            tables["scale_sensitivity"], "scale", spec.class_regression.scale, dataset.simulated
        )
    if "transitions" in tables and has_shares:
        figures["transitions"] = membership.draw_transitions(result)
    if "outcomes" in tables:
        figures["outcomes"] = membership.draw_outcomes(result)
    return {name: figure for name, figure in figures.items() if figure}


@mpl.rc_context(STYLE)
def draw_check_figures(result: AnalysisResult, rng: np.random.Generator) -> dict[str, StyledFigure]:
    """Return the prior and posterior predictive figures, if there are responses, and the family's own figures."""
    figures = {"learning_curves": parameters.draw_learning_curves(result)}
    if result.model.family.has_responses:
        replicates = simulate_plot_replicates(result, rng)
        figures["predictive_paths"] = predictive.draw_predictive_paths(result, replicates)
        figures["predictive_answers"] = predictive.draw_predictive_answers(result, replicates)
        if not result.model.family.simulation_obstacle:
            figures["prior_predictive"] = predictive.draw_prior_predictive(result.model, rng)
    for name, description in build_family_figures(result).items():
        view = description.view
        figures[name] = (
            views.draw_heatmap(view, result) if isinstance(view, Heatmap) else views.draw_scatter(view, result)
        )
    return {name: figure for name, figure in figures.items() if figure}


@mpl.rc_context(STYLE)
def draw_comparison_figure(comparison: ComparisonResult, simulated: bool) -> StyledFigure:
    """Return each model's ELPD, and each test under every model."""
    return bayes_factors.draw_comparison(comparison, simulated)


@mpl.rc_context(STYLE)
def draw_calibration_figure(calibration: CalibrationResult) -> StyledFigure:
    """Return the rank histograms and the reliability curve."""
    return studies.draw_calibration(calibration)


@mpl.rc_context(STYLE)
def draw_recovery_figures(result: RecoveryResult) -> dict[str, StyledFigure]:
    """Return the confusion matrix, and the recovered against the true parameters."""
    return {"confusion": recovery.draw_confusion(result), "recovery": recovery.draw_recovered_values(result)}


@mpl.rc_context(STYLE)
def draw_planning_figure(frame: pl.DataFrame, spec: AnalysisSpec) -> StyledFigure:
    """Return the figure of a frame with the columns of planning.csv, for a `spec` with `planning`."""
    assert spec.planning
    return studies.draw_planning(frame, spec.planning.threshold)
