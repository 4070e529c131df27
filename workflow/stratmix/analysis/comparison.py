"""An analysis's models side by side: PSIS-LOO, and each test under every model."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.datatree import build_loo_datatree
from stratmix.analysis.result import AnalysisResult, ComparisonResult, Finding
from stratmix.errors import StratmixError
from stratmix.formatting import format_count
from stratmix.inference.fit import run_short_fit
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanError, StanProgram
from stratmix.model.mixture import MixtureModel

ONE_CLASS = "one-class"
MIN_ELPD_DIFFERENCE = 4
MIN_STANDARD_ERRORS = 2
"""An ELPD difference decides nothing unless it exceeds both limits."""
MAX_FULL_LOO_PARTICIPANTS = 2000
LOO_SUBSAMPLE_SIZE = 1000
"""Smoothing costs milliseconds for each participant, and in a large sample it hardly changes their terms."""
MAX_CONSTANT_RANGE = 1e-3
"""A log likelihood that varies less over the draws gives equal weights, so its LOO term is exact whatever its k."""
MODERATE_LOG10_BF = np.log10(3)
CONTRAST_COLUMNS = ("contrast", "condition", "versus", "alternative")
TEST_COLUMNS = (*CONTRAST_COLUMNS, "term")
FACTOR_COLUMNS = ("bf10", "log10_bf10", "log10_error")
SCHEMA = {
    "model": pl.String,
    **dict.fromkeys(("elpd", "elpd_diff", "se_diff"), pl.Float64),
    "high_pareto_k": pl.Int64,
    "status": pl.String,
}
CONTRAST_SCHEMA = {
    **dict.fromkeys(("model", *CONTRAST_COLUMNS), pl.String),
    **dict.fromkeys(("median", "hdi_low", "hdi_high"), pl.Float64),
    "bf10": pl.String,
    **dict.fromkeys(("log10_bf10", "log10_error"), pl.Float64),
    **dict.fromkeys(("bound", "term"), pl.String),
}


def build_one_class_model(model: MixtureModel) -> MixtureModel | None:
    """Return the model without classes to compare with, or None if the family has none or `model` has one class."""
    spec = model.family.build_one_class_spec() if len(model.classes) > 1 else None
    return MixtureModel(spec, model.dataset) if spec else None


def fit_one_class_model(program: StanProgram, model: MixtureModel, rng: np.random.Generator) -> Fit | None:
    """Return a short fit of the one-class model, which may have `problems`; None if there is none."""
    one_class = build_one_class_model(model)
    try:
        return run_short_fit(program, one_class, rng) if one_class else None
    except StanError:
        raise
    except StratmixError:  # The comparison reports the failure, and the configured models' results stand.
        return None


def compare_models(
    results: dict[str, AnalysisResult | None], one_class: Fit | None, omit_one_class: bool = False
) -> ComparisonResult:
    """Return the tables `comparison` and `contrasts`, with their findings.

    Args:
        results: Model name -> its result, or None if it did not converge. `main` is first.
        one_class: The result of `fit_one_class_model` for `main`.
        omit_one_class: Whether that fit crashed, and so has no row.
    """
    converged = {name: result for name, result in results.items() if result}
    reference = next(iter(converged.values()), None)
    status = {name: "not comparable" if result else "failed" for name, result in results.items()}
    fits = {
        name: (result.model, result.fit)
        for name, result in converged.items()
        if reference and _has_same_responses(result.model, reference.model)
    }
    one_class_name = f"{ONE_CLASS} (automatic)" if ONE_CLASS in results else ONE_CLASS
    if (
        "main" in converged
        and not omit_one_class
        and (one_class_model := build_one_class_model(converged["main"].model))
    ):
        status[one_class_name] = "failed"
        if one_class and one_class.scores:
            fits[one_class_name] = (one_class_model, one_class)
    loos = {name: compute_loo(model, fit) for name, (model, fit) in fits.items()}

    rows: list[dict[str, Any]] = [
        {
            "model": name,
            "elpd": row["elpd"],
            "elpd_diff": row["elpd_diff"],
            "se_diff": row["dse"],
            "status": "converged",
        }
        | {"high_pareto_k": _count_unreliable_terms(loos[name], fits[name][1])}
        for name, row in _compare_loos(loos).items()
    ]
    rows += [{"model": name, "status": text} for name, text in status.items() if name not in loos]
    contrasts = _tabulate_contrasts(converged)
    findings = [
        *_describe_ranking(loos, one_class_name),
        *(
            Finding(f"The model '{row['model']}' did not converge, and has no results.")
            for row in rows
            if row["status"] == "failed"
        ),
        *_describe_disagreement(contrasts),
    ]
    return ComparisonResult({"comparison": pl.DataFrame(rows, SCHEMA), "contrasts": contrasts}, findings)


def compute_loo(model: MixtureModel, fit: Fit) -> Any:
    """Return ArviZ's pointwise PSIS-LOO of a converged fit, as it computes it from posterior.nc."""
    from arviz_stats import loo, loo_subsample

    tree = build_loo_datatree(model, fit)
    with warnings.catch_warnings(action="ignore"):  # The table counts the high Pareto k values.
        if len(model.dataset.participants) > MAX_FULL_LOO_PARTICIPANTS:
            # A fixed seed gives every model the same subsample, which the standard errors of differences need.
            return loo_subsample(tree, LOO_SUBSAMPLE_SIZE, pointwise=True, seed=1)
        return loo(tree, pointwise=True)


def _count_unreliable_terms(loo: Any, fit: Fit) -> int:
    """Return how many participants have a Pareto k that is high, or NaN because ArviZ could not fit it."""
    assert fit.scores
    is_constant = np.ptp(fit.scores.log_likelihood, axis=0) <= MAX_CONSTANT_RANGE
    is_reliable = is_constant | (loo.pareto_k.to_numpy() <= loo.good_k)
    is_evaluated = getattr(loo, "subsample_size", None) is None or loo.elpd_i.notnull().to_numpy()
    return int((is_evaluated & ~is_reliable).sum())


def _compare_loos(loos: dict[str, Any], reference: str | None = None) -> dict[str, dict[str, Any]]:
    """Return the rows of `arviz.compare`, best first, with differences from `reference` or else from the best."""
    from arviz_stats import compare

    if not loos:
        return {}
    with warnings.catch_warnings(action="ignore"):
        # The weights are not reported, so take the method that needs no optimisation.
        return compare(loos, method="pseudo-BMA", reference=reference, round_to="none").to_dict("index")


def _has_same_responses(model: MixtureModel, other: MixtureModel) -> bool:
    """Return whether two models' likelihoods are comparable. A spike's density depends on the resolution."""
    columns = [name for name in ("unit", "count", "response") if name in model.dataset.observations.columns]
    return (
        model.family.resolution == other.family.resolution
        and model.dataset.participants["id"].equals(other.dataset.participants["id"])
        and np.array_equal(model.dataset.unit_participant, other.dataset.unit_participant)
        # Sorted, because a variant may order a unit's responses by another item or trial column.
        and model.dataset.observations[columns].sort(columns).equals(other.dataset.observations[columns].sort(columns))
    )


def _tabulate_contrasts(results: dict[str, AnalysisResult]) -> pl.DataFrame:
    """Return each model's Bayes factors of regression terms, contrasts and parameters, grouped by test."""
    tests: dict[tuple, list[dict[str, Any]]] = {}
    for name, result in results.items():
        frames = [result.tables[key] for key in ("effects", "bayes_factors") if key in result.tables]
        if "parameter_effects" in result.tables:
            label = pl.concat_str(pl.col("class").replace("", None), "parameter", separator=".", ignore_nulls=True)
            effects = result.tables["parameter_effects"].select(
                pl.format("{}: {}", label, "term").alias("term"), *FACTOR_COLUMNS
            )
            frames.append(effects.unique("term", maintain_order=True))
        for row in (row for frame in frames for row in frame.to_dicts()):
            tests.setdefault(tuple(map(row.get, TEST_COLUMNS)), []).append(row | {"model": name})
    return pl.DataFrame([row for rows in tests.values() for row in rows], CONTRAST_SCHEMA)


def _describe_ranking(loos: dict[str, Any], one_class_name: str) -> list[Finding]:
    if "main" not in loos:
        return []
    findings, rows = [], _compare_loos(loos, "main")
    margins = {name: max(MIN_STANDARD_ERRORS * row["dse"], MIN_ELPD_DIFFERENCE) for name, row in rows.items()}
    sizes = {name: f"ELPD difference {row['elpd_diff']:z.0f}, SE {row['dse']:.0f}" for name, row in rows.items()}
    if (row := rows.pop(one_class_name, None)) and row["elpd_diff"] >= -margins[one_class_name]:
        verb = "better than" if row["elpd_diff"] > margins[one_class_name] else "as well as"
        text = (
            f"The data show no classes: a model with one class predicts them {verb} the main model "
            f"({sizes[one_class_name]}). The shares and the classification may not describe distinct strategies."
        )
        findings.append(Finding(text, limits_claims=True, is_leading=True))
    if better := [name for name, row in rows.items() if row["elpd_diff"] > margins[name]]:
        text = f"The model '{better[0]}' predicts the data better than the main one ({sizes[better[0]]})."
        findings.append(Finding(text, limits_claims=True))
    return findings


def _describe_disagreement(contrasts: pl.DataFrame) -> list[Finding]:
    log10_bf, is_exact = pl.col("log10_bf10"), pl.col("bound").fill_null("") == ""
    is_split = (log10_bf > MODERATE_LOG10_BF).any() & (is_exact & (log10_bf < -MODERATE_LOG10_BF)).any()
    count = int(contrasts.group_by(TEST_COLUMNS).agg(is_split=is_split)["is_split"].sum())
    text = f"The models disagree on {format_count(count, 'test')}: see the table of each test under every model."
    return [Finding(text, limits_claims=True)] if count else []
