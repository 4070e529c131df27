"""Warnings about one model's data, fit and classes."""

from itertools import combinations

import numpy as np
import polars as pl

from stratmix.analysis.classification import MISFIT_FLAG
from stratmix.analysis.plot_data.parameters import get_population
from stratmix.analysis.predictive import MISFIT_QUANTILE
from stratmix.analysis.result import Finding
from stratmix.config.analysis import CONTAMINANT
from stratmix.formatting import format_count, format_number
from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel

MAX_CLASS_SIMILARITY = 0.5
"""The limit on the cosine between two classes' probabilities over the units."""
MAX_CENTER_CORRELATION = 0.97
"""Above this posterior correlation, a center's SD is over four times what it would be if the other were known."""
MAX_SHARE_CHANGE = 0.05
MAX_CONTAMINANT_RATE = 0.2
MAX_MISFIT_RATE = 0.05
"""If more units than this fit no class, the shares describe the sample poorly."""
MAX_LISTED_NAMES = 5


def list_findings(model: MixtureModel, fit: Fit, tables: dict[str, pl.DataFrame]) -> list[Finding]:
    """Return every warning but those about Bayes factors, from a converged fit and its `tables`."""
    assert fit.scores
    return [
        *_describe_sample(model),
        *_describe_predictive_checks(tables["checks"]),
        *_describe_unclassified_units(model, tables),
        *_describe_similar_classes(model.classes, fit.scores.class_probability),
        *_describe_confounded_parameters(model, fit),
        *(Finding(text, limits_claims=True) for text in model.checks.detect_prior_data_conflicts(fit.posterior_means)),
        *_describe_sensitivity(tables["sensitivity"]),
        *_describe_sampling(fit),
    ]


def _format_names(names: list[str]) -> str:
    rest = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + rest


def _describe_sample(model: MixtureModel) -> list[Finding]:
    findings = []
    if model.dataset.simulated:
        findings.append(Finding("The data are simulated. These results say nothing about real people."))
    if excluded := model.dataset.excluded:
        findings.append(
            Finding(f"Left out: {format_count(len(excluded), 'participant')}. cleaning.csv says who, and why.")
        )
    return findings


def _describe_predictive_checks(checks: pl.DataFrame) -> list[Finding]:
    failed = checks.filter(pl.col("flag") != "").group_by("discrepancy", maintain_order=True).agg("condition")
    features = [
        f"“{name}”" if "" in conditions else f"“{name}” in {_format_names(conditions)}"
        for name, conditions in failed.rows()
    ]
    text = f"The model does not reproduce these features of the data: {'; '.join(features)}."
    return [Finding(text, limits_claims=True)] if features else []


def _describe_unclassified_units(model: MixtureModel, tables: dict[str, pl.DataFrame]) -> list[Finding]:
    findings, classification = [], tables["classification"]
    if len(flagged := classification.filter(pl.col("flag") == MISFIT_FLAG)):
        text = (
            f"No class fits {format_count(flagged['participant'].n_unique(), 'participant')}, flagged in "
            "classification.csv. Chance alone would flag about "
            f"{format_number(len(classification) * (1 - MISFIT_QUANTILE), 1)}."
        )
        findings.append(Finding(text, limits_claims=len(flagged) > MAX_MISFIT_RATE * len(classification)))
    high_rates = tables["shares"].filter(pl.col("class") == CONTAMINANT, pl.col("mean") > MAX_CONTAMINANT_RATE)
    if model.spec.has_contaminant and len(high_rates):
        rates = [f"{rate:.0%} in {condition}" for condition, rate in high_rates.select("condition", "mean").rows()]
        text = f"Many participants follow none of the strategies: {_format_names(rates)}. The results are for the rest."
        findings.append(Finding(text, limits_claims=True))
    return findings


def _describe_similar_classes(classes: list[str], class_probability: np.ndarray) -> list[Finding]:
    gram = class_probability.T @ class_probability
    occupied = np.flatnonzero(class_probability.sum(axis=0)[: len(classes)] > 1)
    return [
        Finding(f"The responses can hardly tell '{classes[first]}' from '{classes[second]}'.", limits_claims=True)
        for first, second in combinations(occupied, 2)
        if gram[first, second] > MAX_CLASS_SIMILARITY * np.sqrt(gram[first, first] * gram[second, second])
    ]


def _describe_confounded_parameters(model: MixtureModel, fit: Fit) -> list[Finding]:
    if not (population := get_population(model)):
        return []
    labels = [each.label for each in population.unit_parameters]
    correlation = np.corrcoef(fit.get_draws("center"), rowvar=False)
    return [
        Finding(
            f"The responses can hardly tell {labels[first]} from {labels[second]}: their centers have a posterior "
            f"correlation of {correlation[first, second]:.2f}. Each estimate depends on the priors of both.",
            limits_claims=True,
        )
        for first, second in combinations(range(len(labels)), 2)
        if abs(correlation[first, second]) > MAX_CENTER_CORRELATION
    ]


def _describe_sensitivity(sensitivity: pl.DataFrame) -> list[Finding]:
    findings, change = [], pl.col("largest_share_change")
    if priors := sensitivity.filter(change > MAX_SHARE_CHANGE)["prior"].unique(maintain_order=True).to_list():
        text = f"A share moves by more than {MAX_SHARE_CHANGE} with the prior of: {_format_names(priors)}."
        findings.append(Finding(text, limits_claims=True))
    if priors := sensitivity.filter(change.is_null())["prior"].unique(maintain_order=True).to_list():
        findings.append(
            Finding(f"The influence of these priors cannot be judged without a refit: {_format_names(priors)}.")
        )
    return findings


def _describe_sampling(fit: Fit) -> list[Finding]:
    findings = []
    if switching := fit.sampling.get("label_switching"):
        findings.append(Finding(f"The results blend two labellings: {switching}.", limits_claims=True))
    if divergences := fit.sampling.get("divergences"):
        findings.append(
            Finding(f"The sampler had {format_count(divergences, 'divergent transition')}, at most 1 in 1,000.")
        )
    return findings
