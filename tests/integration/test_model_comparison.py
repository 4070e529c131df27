"""Model comparison, and posterior.nc as ArviZ reads it."""

from dataclasses import replace

import arviz_stats
import numpy as np
import polars as pl
import pytest
import xarray as xr
from scipy import stats
from support.analyses import (
    ESTIMATE,
    EVIDENCE,
    KINDS,
    POPULATIONS,
    analyse_model,
    build_model,
    fit_converged,
    get_program,
    join_findings,
    simulate_model,
)

from stratmix.analysis.comparison import compare_models, compute_loo, fit_one_class_model
from stratmix.analysis.datatree import build_datatree
from stratmix.reporting.figures import draw_comparison_figure
from stratmix.reporting.tables import build_comparison_tables

ARMS = np.tile(["A", "B"], 40)
BIMODAL = np.random.default_rng(1).normal(np.repeat([20, 75], 40), np.repeat([2, 9], 40)).round()


def fit_one_class(result):
    return fit_one_class_model(get_program(result.model), result.model, np.random.default_rng(1))


def round_trip(model, fit, path):
    build_datatree(model, fit, np.random.default_rng(1)).to_netcdf(path, engine="h5netcdf")
    return xr.load_datatree(path, engine="h5netcdf")


@pytest.fixture(scope="module")
def main():
    return analyse_model(build_model(ESTIMATE, BIMODAL, ARMS, robust=False, contrasts=[{"share": "low"}]))


def test_models_are_ranked_and_the_rest_are_listed(main):
    classes = {"high": {"noise": {"between": [0, 30]}}}
    results = {
        "main": main,
        "class-noise": analyse_model(build_model(ESTIMATE, BIMODAL, ARMS, robust=False, classes=classes)),
        "coarse": replace(main, model=build_model(ESTIMATE, BIMODAL, ARMS, robust=False, resolution=5)),
        "other-data": replace(main, model=build_model(ESTIMATE, BIMODAL + 1, ARMS, robust=False)),
        "one-class": None,
    }
    comparison = compare_models(results, fit_one_class(main))
    table = comparison.tables["comparison"]
    assert table.select("model", "status").rows() == [
        ("class-noise", "converged"),
        ("main", "converged"),
        ("one-class (automatic)", "converged"),
        ("coarse", "not comparable"),
        ("other-data", "not comparable"),
        ("one-class", "failed"),
    ]
    difference = np.subtract(
        *(compute_loo(results[n].model, results[n].fit).elpd_i.values for n in ("main", "class-noise"))
    )
    assert table.select("elpd_diff", "se_diff").row(1) == pytest.approx(
        (difference.sum(), difference.std() * np.sqrt(80)), rel=0.01
    )
    assert "'class-noise' predicts the data better" in join_findings(comparison)
    assert "'one-class' did not converge" in join_findings(comparison)
    assert not any(finding.is_leading for finding in comparison.findings)


def test_unimodal_data_show_no_classes():
    responses = np.random.default_rng(2).normal(np.tile([42, 58], 40), 9).round()
    result = analyse_model(build_model(ESTIMATE, responses, ARMS, robust=False))
    finding = compare_models({"main": result}, fit_one_class(result)).findings[0]
    assert finding.is_leading and finding.limits_claims and finding.text.startswith("The data show no classes")


def test_failed_fits_leave_a_comparison(main):
    assert compare_models({"main": main}, None).tables["comparison"].row(1) == ("one-class", *[None] * 4, "failed")
    table = compare_models({"main": None, "other": main}, None).tables["comparison"]
    assert table.select("model", "status").rows() == [("other", "converged"), ("main", "failed")]
    assert compare_models({"main": None}, None).tables["contrasts"].is_empty()


@pytest.mark.parametrize(("log10_bf", "bound", "is_split"), [(-1, "", True), (-1, "lower", False), (None, "", False)])
def test_disagreement_needs_evidence_in_both_directions(main, log10_bf, bound, is_split):
    def replace_evidence(value, bound):
        table = main.tables["bayes_factors"].with_columns(log10_bf10=pl.lit(value, pl.Float64), bound=pl.lit(bound))
        return replace(main, tables={"bayes_factors": table})

    comparison = compare_models({"main": replace_evidence(1, ""), "other": replace_evidence(log10_bf, bound)}, None)
    assert ("The models disagree" in join_findings(comparison)) == is_split
    assert comparison.tables["contrasts"]["model"].to_list()[:2] == ["main", "other"]


def test_a_pareto_k_of_nan_is_unreliable_unless_the_likelihood_is_constant(main):
    log_likelihood = np.random.default_rng(1).uniform(-3.1, -3, main.fit.scores.log_likelihood.shape)
    log_likelihood[:, :3] = -2
    log_likelihood[:5, 0] = -9  # The rest of the tail is tied, so no Pareto distribution fits it.
    fit = replace(main.fit, scores=replace(main.fit.scores, log_likelihood=log_likelihood))
    assert np.isnan(compute_loo(main.model, fit).pareto_k).sum() == 3
    assert compare_models({"main": replace(main, fit=fit)}, None).tables["comparison"]["high_pareto_k"][0] == 1


def test_regression_terms_are_compared_across_models(main):
    def add_terms(log10_bf):
        effects = pl.DataFrame({"term": ["arm", "age"], "log10_bf10": [log10_bf, 2.0]})
        return replace(main, tables={"bayes_factors": main.tables["bayes_factors"].clear(), "effects": effects})

    comparison = compare_models({"main": add_terms(1.0), "other": add_terms(-1.0)}, None)
    expected = [("arm", "main", 1), ("arm", "other", -1), ("age", "main", 2), ("age", "other", 2)]
    assert comparison.tables["contrasts"].select("term", "model", "log10_bf10").rows() == expected
    assert "The models disagree on 1 test:" in join_findings(comparison)
    assert [row["Test"] for row in build_comparison_tables(comparison, True)["contrasts"].shown][1:3] == ["arm", "age"]
    axes = draw_comparison_figure(comparison, True).axes[-1]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["arm", "age"]


@pytest.mark.slow
def test_subsampled_loo_of_a_large_sample_equals_the_exact_value():
    counts = {"A": {"first": 1500, "second": 600}}
    model, classes = simulate_model(EVIDENCE, {"counts": counts, "values": {"separation": 8}})
    expected = np.log(np.where(classes == "first", 1500, 600) / (2099 + 3)) + model.family.responses.max(axis=1)
    result = analyse_model(model)
    table = compare_models({"main": result, "copy": result}, None).tables["comparison"]
    assert table["elpd"].to_list() == pytest.approx([expected.sum()] * 2, abs=0.5)
    assert table["se_diff"].to_list() == pytest.approx([0, 0], abs=1e-6)
    assert table["high_pareto_k"].to_list() == [0, 0]  # Outside the subsample, k is NaN.


def test_loo_equals_the_exact_leave_one_out_density_of_certain_classes():
    model, classes = simulate_model(
        EVIDENCE, {"counts": {"A": {"first": 30, "second": 10}}, "values": {"separation": 8}}
    )
    predictive = np.where(classes == "first", 30, 10) / (39 + 3)
    expected = np.log(predictive) + model.family.responses.max(axis=1)
    np.testing.assert_allclose(compute_loo(model, fit_converged(model)).elpd_i, expected, atol=0.04)


def test_arviz_functions_work_on_the_file(tmp_path):
    import arviz_plots

    model, _ = simulate_model(ESTIMATE, POPULATIONS["estimate"][1] | {"counts": {"A": {"low": 40, "high": 40}}})
    result = analyse_model(model)
    tree = round_trip(model, result.fit, tmp_path / "posterior.nc")
    loo, row = arviz_stats.loo(tree, pointwise=True), compare_models({"main": result}, None).tables["comparison"].row(0)
    assert (loo.elpd, int((loo.pareto_k > loo.good_k).sum())) == (pytest.approx(row[1], abs=1e-9), row[4])
    np.testing.assert_array_equal(tree["observed_data"]["answers"], model.family.responses)
    expectations, _ = arviz_stats.loo_expectations(tree)
    assert float(expectations.mean()) == pytest.approx(model.family.responses.mean(), abs=2)
    assert stats.kstest(arviz_stats.loo_pit(tree)["answers"], "uniform").pvalue > 0.01
    assert arviz_stats.psense_summary(tree, var_names=["noise"])["likelihood"].item() > 0
    assert "predictive_dist" in arviz_plots.plot_ppc_dist(tree, backend="none", num_samples=3).viz
    assert tree["full_posterior"].sizes["draw"] == result.fit.sampling["draws"]


@pytest.mark.parametrize("kind", KINDS)
def test_groups_are_aligned_for_every_kind_with_levels(kind, tmp_path):
    base, population = POPULATIONS[kind]
    counts = {"A": dict.fromkeys(base["classes"], 6)}
    model, _ = simulate_model(base, population | {"counts": counts, "levels": ["pre", "post"]}, robust=False)
    fit = fit_converged(model)
    tree = round_trip(model, fit, tmp_path / "posterior.nc")
    for group in ("posterior", "sample_stats", "log_likelihood", "log_prior", "posterior_predictive"):
        np.testing.assert_array_equal(tree[group]["draw"], fit.scored_draws)
    assert np.isfinite(tree["posterior_predictive"]["answers"]).all()
    assert tree["observed_data"]["answers"].shape == (len(model.dataset.participants),)


def test_a_failed_fit_keeps_every_draw(main, tmp_path):
    tree = round_trip(main.model, replace(main.fit, problems=["R-hat"], scores=None), tmp_path / "posterior.nc")
    assert set(tree.children) == {"posterior", "sample_stats"}
    np.testing.assert_array_equal(tree["posterior"]["share"], main.fit.posterior["share"])
