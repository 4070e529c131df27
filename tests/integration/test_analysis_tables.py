"""The tables and findings of a fit, and their storage."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.analyses import (
    ESTIMATE,
    EVIDENCE,
    POPULATIONS,
    TRAJECTORY,
    analyse_model,
    build_model,
    fit_converged,
    join_findings,
    simulate_model,
)

from stratmix.analysis import sensitivity, storage
from stratmix.analysis.classification import tabulate_change_points
from stratmix.analysis.predictive import compute_tail_probability, run_predictive_checks
from stratmix.analysis.sensitivity import tabulate_sensitivity
from stratmix.analysis.validation import validate_model
from stratmix.data.cleaning import load_dataset
from stratmix.errors import StratmixError
from stratmix.model.mixture import MixtureModel

TIMES = np.arange(1, 9)
CHANGE = {"change": {"before": "up", "jump": {"mean": -100, "sd": 10}, "after": "down"}}


def get_row(table, **keys):
    return table.row(by_predicate=pl.all_horizontal(pl.col(key) == value for key, value in keys.items()), named=True)


def draw_trajectories(slopes, rng):
    """Independent of the package's simulator."""
    return np.array([rng.normal(rng.normal(85, 7) + slope * TIMES, abs(rng.normal(4, 1))).round() for slope in slopes])


@pytest.fixture(scope="module")
def trajectory_result():
    """60 participants from the model. The last 6 rise until time 4, jump at time 5, and then fall."""
    responses = draw_trajectories(np.repeat([7, -5, 7, -5, 7], [20, 10, 6, 18, 6]), np.random.default_rng(1))
    responses[-6:, 4:] += -107 - 12 * np.arange(4)
    changes = {"robust": False, "classes": CHANGE, "groups": {"other": ["down", "change"]}}
    return analyse_model(build_model(TRAJECTORY, responses, np.repeat(["A", "B"], 30), **changes))


def test_data_from_the_model_raise_no_warning(trajectory_result):
    assert trajectory_result.findings == []
    assert trajectory_result.tables["quality"]["value"].min() > 0.99
    assert trajectory_result.tables["mean_probabilities"]["participants"].to_list() == [26, 28, 6]
    assert trajectory_result.tables["participants"].rows() == [("A", 30), ("B", 30)]


def test_shares_match_the_dirichlet_posterior_of_certain_classes(trajectory_result):
    shares, posterior = trajectory_result.tables["shares"], np.random.default_rng(0).dirichlet([21, 11, 1], 100_000)
    row = get_row(shares, condition="A", **{"class": "up"})
    assert (row["mean"], row["p_largest"]) == pytest.approx(
        (21 / 33, np.mean(posterior.argmax(axis=1) == 0)), abs=0.015
    )
    group = get_row(shares, condition="B", **{"class": "other"})
    assert (group["mean"], group["p_largest"]) == (pytest.approx(26 / 33, abs=0.01), None)


@pytest.mark.parametrize(
    ("tail", "is_reported"), [("constant", True), ("tied", True), ("unfitted", False), ("heavy", False)]
)
def test_sensitivity_needs_weights_with_a_light_tail(trajectory_result, monkeypatch, tail, is_reported):
    share = trajectory_result.fit.get_draws("share")
    quantile = (np.arange(len(share)) + 0.5) / len(share)
    weight = {
        "constant": np.ones(len(share)),
        "tied": np.where(quantile < 0.5, 2, 1),
        "unfitted": np.where(quantile < 0.002, 50, 1),
        "heavy": 20 + quantile**-0.9,
    }[tail]
    change = sensitivity.PriorChange("prior", tail, np.log(weight), share, share)
    monkeypatch.setattr(sensitivity, "_list_parameter_changes", lambda *_: [change])
    row = tabulate_sensitivity(trajectory_result.model, trajectory_result.fit).row(0, named=True)
    expected = np.abs(np.average(share, 0, weight) - share.mean(axis=0)).max()
    assert row["effective_draws"] > sensitivity.MIN_EFFECTIVE_DRAWS
    assert row["largest_share_change"] == (pytest.approx(expected) if is_reported else None)


def test_change_points_are_recovered(trajectory_result):
    table = trajectory_result.tables["change_points"]
    assert table.filter(pl.col("p_class") > 0.5).select("participant", "time").rows() == [
        (str(i), 5) for i in range(54, 60)
    ]
    assert len(table) == 60
    by_time = table.select("^p_at_.*$")
    assert by_time.columns == [f"p_at_{time}" for time in range(2, 9)]
    np.testing.assert_allclose(by_time.sum_horizontal(), 1, atol=1e-4)
    assert by_time.max_horizontal().equals(table["p_time"])


@pytest.mark.slow
def test_personal_times_give_a_bounded_change_point_table():
    rng = np.random.default_rng(2)
    time = (TIMES + rng.uniform(0, 0.5, (40, 8))).ravel()
    frame = pl.DataFrame({"id": np.repeat(np.arange(40), 8), "time": time, "y": rng.normal(90 + 7 * time, 3).round()})
    spec = build_model(TRAJECTORY, np.ones((1, 2)), classes=CHANGE, robust=False).spec
    data = spec.data.model_copy(update={"condition": None, "responses": None, "time": "time", "response": "y"})
    model = MixtureModel(spec, load_dataset(data, spec.data_layout, frame))
    table = tabulate_change_points(model, fit_converged(model).scores)
    assert table.columns == ["participant", "class", "p_class", "time", "p_time"]
    assert all(value in time[8 * int(index) :][:8] for index, value in table.select("participant", "time").rows())


def test_results_survive_storage(trajectory_result, tmp_path):
    (work := tmp_path / "main/work").mkdir(parents=True)
    storage.save_model(trajectory_result.model, work / "cleaned.json")
    storage.save_fit(trajectory_result.fit, work / "fit.npz")
    storage.save_result(trajectory_result, work / "result")
    model, fit = storage.open_fit(tmp_path)
    assert model.spec == trajectory_result.model.spec
    assert model.dataset.observations.equals(trajectory_result.model.dataset.observations)
    np.testing.assert_equal(vars(fit.scores), vars(trajectory_result.fit.scores))
    np.testing.assert_equal(vars(replace(fit, scores=None)), vars(replace(trajectory_result.fit, scores=None)))
    tables = storage.load_result(work / "result", model, fit).tables
    assert list(tables) == list(trajectory_result.tables)
    assert all(table.equals(trajectory_result.tables[name]) for name, table in tables.items())

    storage.save_fit(replace(fit, problems=["R-hat"], scores=None), work / "fit.npz")
    with pytest.raises(StratmixError, match="did not converge"):
        storage.open_fit(tmp_path)
    (work / "fit.npz").write_bytes(b"PK\3\4")
    with pytest.raises(StratmixError, match="Cannot read the fit"):
        storage.open_fit(tmp_path)
    (work / "cleaned.json").write_text(json.dumps({"format": storage.FORMAT + 1}))
    with pytest.raises(StratmixError, match="newer stratmix"):
        storage.open_fit(tmp_path)
    with pytest.raises(StratmixError, match="no finished fit"):
        storage.open_fit(work)


def test_a_participant_far_from_every_class_is_flagged_or_is_a_contaminant():
    responses = [*draw_trajectories([7, -5] * 16, np.random.default_rng(3)), 90 + 50 * (-1) ** TIMES]
    released, robust = (analyse_model(build_model(TRAJECTORY, responses, robust=value)) for value in (False, True))
    assert released.tables["classification"].filter(pl.col("flag") != "")["participant"].to_list() == ["32"]
    assert "No class fits 1 participant," in join_findings(released)
    assert robust.tables["classification"].select("class", "flag").row(32) == ("contaminant", "")
    rate = get_row(robust.tables["shares"], **{"class": "contaminant"})["mean"]
    assert rate == pytest.approx(2 / 53, abs=0.005)  # Beta(1 + 1, 19 + 32)


@pytest.mark.slow
def test_personal_slopes_fail_the_autocorrelation_check_unless_modelled():
    rng = np.random.default_rng(4)
    responses = draw_trajectories(rng.normal([7, -5] * 40, 2), rng)
    flags = []
    for robust in (False, True):
        model = build_model(TRAJECTORY, responses, robust=robust)
        checks = run_predictive_checks(model, fit_converged(model), rng).table
        flags.append(get_row(checks, discrepancy="Residual autocorrelation")["flag"])
    assert flags == ["misfit", ""]


def test_a_class_mean_that_differs_by_condition_fails_a_check_in_the_conditions():
    means = np.repeat([10, 75, 38, 75], 40)
    responses = np.random.default_rng(5).normal(means, 6).clip(0, 100).round()
    result = analyse_model(build_model(ESTIMATE, responses, np.repeat(["A", "B"], 80), robust=False))
    assert set(result.tables["checks"].filter(pl.col("flag") != "")["condition"]) & {"A", "B"}
    assert any(each.limits_claims and "does not reproduce" in each.text for each in result.findings)


def test_large_data_are_checked_on_a_sample_with_every_condition():
    counts = {"large": {"low": 3000, "high": 3000}, "small": {"low": 3, "high": 3}}
    model, _ = simulate_model(ESTIMATE, POPULATIONS["estimate"][1] | {"counts": counts}, robust=False)
    checks = run_predictive_checks(model, fit_converged(model), np.random.default_rng(1), 100).table
    assert checks["condition"].unique(maintain_order=True).to_list() == ["", "large", "small"]
    row = checks.filter(pl.col("discrepancy").str.starts_with("Mean"), condition="").row(0, named=True)
    width = 2 * 1.96 * np.hypot(27.5, 8) * np.sqrt(1 / 2000 + 1 / 6000)  # Of a sample of 2,000, with the fit's error.
    assert row["replicated_high"] - row["replicated_low"] == pytest.approx(width, rel=0.25)


def test_tail_probability_is_empirical_and_extrapolated_beyond_the_replicates():
    replicated = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    tails = [compute_tail_probability(np.full(400, value), replicated) for value in (-1.96, 4.0)]
    assert tails == pytest.approx([0.025, stats.norm.sf(4)], rel=0.05)
    assert compute_tail_probability(np.zeros(400), np.zeros(400)) == 1


def test_indistinguishable_classes_are_reported():
    twins = {"low": {"between": [30, 31]}, "high": {"between": [31, 32]}}
    model = build_model(ESTIMATE, np.random.default_rng(6).normal(31, 8, 60).round(), classes=twins, robust=False)
    assert "The responses can hardly tell 'low' from 'high'." in join_findings(analyse_model(model))


def test_a_single_class_with_a_prior_data_conflict_is_reported():
    classes = {"up": {"slope": {"mean": 4, "sd": 0.5}}, "down": None}
    responses = draw_trajectories([7] * 30, np.random.default_rng(7))
    result = analyse_model(build_model(TRAJECTORY, responses, classes=classes, robust=False))
    assert "more than 3 prior SDs" in join_findings(result)
    assert result.tables["shares"].select("mean", "p_largest", "p_largest_protected").rows() == [(1, 1, 1)]


def test_sensitivity_to_the_concentration_is_exact_with_or_without_class_counts():
    responses = np.random.default_rng(8).normal(np.repeat([15, 85], [2, 10]), 3).round()
    model = build_model(ESTIMATE, responses, robust=False)
    fit = fit_converged(model)
    for each, tolerance in ((fit, 0.001), (replace(fit, class_counts=np.empty(0)), 0.01)):
        changes = tabulate_sensitivity(model, each).filter(prior="concentration")["largest_share_change"]
        assert changes.to_list() == pytest.approx([3 / 14 - 2.5 / 13, 4 / 16 - 3 / 14], abs=tolerance)


def test_power_scaling_equals_a_refit():
    simulate = {"counts": {"a": {"first": 8, "second": 2}, "b": {"first": 2, "second": 8}}}
    models = [
        simulate_model(
            EVIDENCE, simulate, classes={"third": None}, membership={"formula": "condition", "scale": scale}
        )[0]
        for scale in (1, np.sqrt(3 / 4))  # Squaring one of two coefficients' priors gives their difference this SD.
    ]
    fit, refit = map(fit_converged, models)
    expected = np.abs(refit.posterior_means["share"] - fit.posterior_means["share"]).max()
    changes = tabulate_sensitivity(models[0], fit).filter(change="twice as strong")["largest_share_change"]
    assert expected > 0.01
    assert changes.to_list() == pytest.approx([expected] * 2, abs=0.007)


def test_log_odds_log_evidence_and_outcomes_of_a_regression():
    counts = {name: {"first": 150, "second": 100, "third": 50} for name in "abc"}
    simulate = {"counts": counts, "covariates": {"numeracy": {"first": 0.8}, "score": {"first": 3, "third": -2}}}
    model, _ = simulate_model(EVIDENCE, simulate, membership={"formula": "condition + numeracy"}, outcomes=["score"])
    tables = analyse_model(model).tables
    assert tables["log_odds"]["term"].to_list() == ["condition"] * 6 + ["numeracy"] * 3
    row = get_row(tables["log_odds"], term="numeracy", versus="second")
    assert row["mean"] == pytest.approx(0.8 * model.dataset.get_variable("numeracy").std(), abs=3 * row["sd"])
    assert ((tables["outcomes"]["mean"] - pl.Series([3, 0, -2])).abs() < 3 * tables["outcomes"]["sd"]).all()
    np.testing.assert_allclose(tables["log_evidence"]["log_evidence"], model.family.responses.ravel(), atol=1e-4)
    assert tables["checks"].is_empty()


def test_transitions_match_the_dirichlet_posterior_of_certain_classes():
    simulate = {"counts": {"A": {"first": 30, "second": 10}}, "levels": ["pre", "post"], "values": {"separation": 8}}
    model, classes = simulate_model(EVIDENCE, simulate | {"transitions": {"first": {"first": 0.5, "third": 0.5}}})
    tables = analyse_model(model).tables
    row = get_row(tables["transitions"], from_level="pre", to_level="post", from_class="first", to_class="third")
    assert row["mean"] == pytest.approx(((classes == "third").sum() + 1) / 33, abs=0.01)
    assert tables["classification"]["class"].to_list() == classes.tolist()
    assert tables["log_evidence"].columns == ["participant", "condition", "class", "log_evidence", "log_evidence_error"]


def test_published_parameters_are_validated_and_tabulated():
    responses = np.random.default_rng(9).normal(np.repeat([20, 75], 20), 8).round()
    with pytest.raises(StratmixError, match="Did you mean 'noise'"):
        validate_model(build_model(ESTIMATE, responses, published={"source": "X", "parameters": {"nois": [1, 2]}}))
    model = build_model(ESTIMATE, responses, robust=False, published={"source": "X", "parameters": {"noise": [1, 2]}})
    tables = analyse_model(model).tables
    fitted = get_row(tables["parameters"], parameter="noise")
    assert tables["published_parameters"].rows() == [("noise", 1, 2, fitted["hdi_low"], fitted["hdi_high"])]
