"""Calibration and planning."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln
from support.analyses import CHOICE, EVIDENCE, KINDS, POPULATIONS, build_spec, get_program, simulate_model

from stratmix.analysis import calibration
from stratmix.analysis.planning import run_study, simulate_planned_model, summarise_planning
from stratmix.analysis.validation import validate_planning
from stratmix.data.export import export_dataset
from stratmix.errors import StratmixError
from stratmix.model.mixture import MixtureModel

COUNTS = {"first": 4, "second": 4, "third": 4}
CELLS = [f"{a} / {b}" for a in "xy" for b in "uv"]
DESIGNS = {
    "regression": (
        {"counts": dict.fromkeys(CELLS, COUNTS), "factors": ["a", "b"], "covariates": {"age": {}}},
        {"membership": {"formula": "a * b + age"}},
    ),
    "three levels": ({"counts": {"A": COUNTS}, "levels": ["1", "2", "3"]}, {}),
}


def calibrate(model, replicate_count):
    program = get_program(model)
    replicates = [calibration.run_replicate(program, model, np.random.default_rng(i)) for i in range(replicate_count)]
    return calibration.summarise_calibration(json.loads(json.dumps(replicates)))


def run_studies(spec, size, study_count):
    program = get_program(simulate_planned_model(spec, size, np.random.default_rng(0)))
    studies = [run_study(program, spec, size, np.random.default_rng(index)) for index in range(study_count)]
    return summarise_planning(spec, {size: json.loads(json.dumps(studies))})


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_calibration_passes(design):
    simulate, changes = DESIGNS[design]
    result = calibrate(simulate_model(EVIDENCE, simulate, **changes)[0], 50)
    assert result.passed, result.verdict
    for probability, frequency, error, _ in result.tables["reliability"].rows():
        assert frequency == pytest.approx(probability, abs=4 * error + 0.002)


def test_calibration_fails_if_the_fit_uses_another_prior(monkeypatch):
    def fit_with_wrong_prior(program, model, *arguments):
        spec = model.spec.model_copy(update={"concentration": 12})
        return run_short_fit(program, MixtureModel(spec, model.dataset), *arguments)

    run_short_fit = calibration.run_short_fit
    monkeypatch.setattr(calibration, "run_short_fit", fit_with_wrong_prior)
    result = calibrate(simulate_model(EVIDENCE, {"counts": {"A": COUNTS}})[0], 20)
    assert not result.passed and "FAILED: 20 of 20" in result.verdict
    assert result.tables["calibration"].filter(uniform=False)["quantity"].str.starts_with("share").any()


def test_calibration_needs_converged_replicates_and_counts_fallbacks():
    replicates = [
        {"ranks": {"x": rank}, "probability": [[0.5, 0.5]], "classes": [0], "used_fallback": rank < 3}
        for rank in range(100)
    ]
    result = calibration.summarise_calibration([*replicates, *[None] * 5])
    assert result.passed and result.verdict.endswith("3 fell back on NUTS.")
    assert result.tables["calibration"].row(0) == ("x", 1, True, *[10] * 10)
    assert not calibration.summarise_calibration([*replicates, *[None] * 6]).passed
    with pytest.raises(StratmixError, match="No calibration replicate converged"):
        calibration.summarise_calibration([None])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_can_be_calibrated_and_planned(kind):
    base, population = POPULATIONS[kind]
    base = base | {"robust": False}  # The robust parts cost more, and take the same path through this code.
    first, second, *_ = base["classes"]
    model, _ = simulate_model(base, population | {"counts": {"only": {first: 4, second: 4}}})
    replicate = calibration.run_replicate(get_program(model), model, np.random.default_rng(1))
    assert {f"share[B, {first}]", "log likelihood"} <= set(replicate["ranks"])
    assert np.shape(replicate["probability"]) == (20, len(model.all_classes))

    plan = population | {"shares": {"A": {first: 0.9, second: 0.1}, "B": {first: 0.1, second: 0.9}}, "sizes": [25]}
    spec = build_spec(base, planning=plan, contrasts=[{"share": first}])
    validate_planning(spec)
    assert run_studies(spec, 25, 1).select("true", "decisive").unique().rows() == [("H1", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(0.3, 0.6), (0.5, 0.5)])
def test_planning_agrees_with_binomial_counts_when_classes_are_certain(shares):
    size, study_count = 30, 50
    assumed = {name: {"first": p, "second": 1 - p} for name, p in zip("AB", shares, strict=True)}
    plan = {"shares": assumed, "sizes": [size], "threshold": 3, "values": {"separation": 8}}
    spec = build_spec(EVIDENCE, classes={"third": None}, planning=plan, contrasts=[{"share": "first"}])
    row = run_studies(spec, size, study_count).row(0, named=True)

    a, b = np.indices((size + 1, size + 1))
    probability = stats.binom.pmf(a, size, shares[0]) * stats.binom.pmf(b, size, shares[1])
    log_bf = betaln(a + 1, size - a + 1) + betaln(b + 1, size - b + 1) - betaln(a + b + 1, 2 * size - a - b + 1)
    support = log_bf if shares[0] != shares[1] else -log_bf
    assert row["not_converged"] == 0
    for key, is_counted in (("decisive", support > np.log(3)), ("misleading", support < -np.log(3))):
        assert stats.binomtest(round(row[key] * study_count), study_count, probability[is_counted].sum()).pvalue > 0.002


def test_planning_counts_decisive_misleading_and_unconverged_studies():
    plan = {"shares": {"A": {"first": 1}, "B": {"first": 0.5, "second": 0.5}}, "sizes": [5]}
    spec = build_spec(EVIDENCE, planning=plan, contrasts=[{"share": "first"}, {"share": "third"}])
    values = [[2, -2, 0], [2, 0, 0], [-2, 2, 0], [0.5, None, 0]]
    studies = [*([{"log10_bf10": value, "bound": ""} for value in study] for study in values), None]
    table = summarise_planning(spec, {5: studies}).select("contrast", "true", "decisive", "misleading", "not_converged")
    assert table.rows() == [("first", "H1", 0.4, 0.2, 1), ("third", "H0", 0.2, 0.2, 2), ("", "H1", 0, 0, 1)]


def test_planning_counts_a_lower_bound_only_above_the_threshold():
    plan = {"shares": {"A": {"first": 1}, "B": {"first": 0.5, "second": 0.5}}, "sizes": [5]}
    spec = build_spec(EVIDENCE, planning=plan, contrasts=[{"share": "first"}, {"share": "third"}])
    studies = [[{"log10_bf10": value, "bound": "lower"}] * 3 for value in (2, 0, -2, -3)]
    table = summarise_planning(spec, {5: studies}).select("true", "decisive", "misleading", "not_converged")
    assert table.rows()[:2] == [("H1", 0.25, 0, 3), ("H0", 0, 0.25, 3)]


def test_planning_a_regression_knows_which_terms_are_null():
    shares = {cell: {"first": p, "second": 1 - p} for cell, p in zip(CELLS, (0.85, 0.85, 0.15, 0.15), strict=True)}
    plan = {"shares": shares, "sizes": [40], "factors": ["a", "b"], "covariates": {"age": {"first": 2}, "height": {}}}
    formula = "a * b + age + height"
    spec = build_spec(EVIDENCE, classes={"third": None}, planning=plan, membership={"formula": formula})
    validate_planning(spec)
    table = run_studies(spec, 40, 1)
    assert dict(table.select("term", "true").rows()) == {"a": "H1", "b": "H0", "age": "H1", "height": "H0", "a:b": "H0"}
    assert table.filter(true="H1")["decisive"].to_list() == [1, 1]


def test_planning_knows_that_a_nested_slope_includes_the_common_one():
    shares = {name: {"first": 0.5, "second": 0.5} for name in "xy"}
    plan = {"shares": shares, "sizes": [5], "factors": ["a"], "covariates": {"age": {"first": 2}}}
    spec = build_spec(EVIDENCE, classes={"third": None}, planning=plan, membership={"formula": "a + a:age"})
    assert summarise_planning(spec, {5: [None]}).select("term", "true").rows() == [("a", "H0"), ("a:age", "H1")]


def test_planning_within_participants_follows_the_transitions():
    plan = {"shares": {"A": {"first": 0.5, "second": 0.5}}, "sizes": [60], "levels": ["pre", "post"]}
    plan |= {"transitions": {"first": {"third": 1}}}
    table = run_studies(build_spec(EVIDENCE, planning=plan, contrasts=[{"share": "first"}, {"share": "second"}]), 60, 1)
    assert table.filter(contrast="first").select("true", "decisive").rows() == [("H1", 1)]
    assert table.filter(contrast="second")["true"].to_list() == ["H0"]


def test_planning_without_items_takes_the_trials_of_the_data_file(tmp_path):
    pilot, _ = simulate_model(CHOICE, POPULATIONS["choice"][1] | {"counts": {"pilot": {"first": 3}}})
    frame, data = export_dataset(pilot.dataset, pilot.spec.data, pilot.spec.data_layout)
    frame.write_csv(path := tmp_path / "pilot.csv")
    plan = {"shares": {"A": {"second": 1}, "B": {"first": 1}}, "sizes": [5], "values": {"error_rate": 0}}
    spec = build_spec(CHOICE, data=data.model_dump(exclude_defaults=True) | {"path": str(path)}, planning=plan)
    dataset = simulate_planned_model(spec, 5, np.random.default_rng(1)).dataset
    assert np.bincount(dataset.observation_unit).tolist() == [20] * 10
    expected = np.where(dataset.observation_unit < 5, *(dataset.get_label_predictor(name) for name in ("p2", "p1")))
    assert dataset.observations["response"].to_list() == expected.tolist()


def test_planning_needs_a_test():
    with pytest.raises(StratmixError, match="no test to plan for"):
        validate_planning(build_spec(EVIDENCE, planning={"shares": {"A": {"first": 1}}, "sizes": [5]}))
