"""Model and parameter recovery."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.analyses import (
    ESTIMATE,
    EVIDENCE,
    KINDS,
    POPULATIONS,
    build_model,
    build_spec,
    fit_converged,
    get_program,
    simulate_model,
)

from stratmix.analysis import recovery
from stratmix.errors import StratmixError
from stratmix.reporting.figures import draw_recovery_figures
from stratmix.reporting.tables import build_recovery_tables

COUNTS = {"low": 8, "high": 8}
SINGLE_CLASS = {"counts": {"A": {"low": 16}}, "values": {"class_mean": {"low": 20}, "noise": 8}}
DESIGNS = {
    "regression": (
        {"counts": dict.fromkeys("AB", COUNTS), "factors": ["a"], "covariates": {"age": {}}},
        {"membership": {"formula": "a + age"}},
        "beta[age, low]",
    ),
    "levels": ({"counts": {"A": COUNTS}, "levels": ["1", "2"]}, {}, "transition[A, 2, low, high]"),
    "baseline": (
        {"counts": dict.fromkeys("AB", COUNTS)},
        {"baseline": {"condition": "A", "share": "low"}},
        "share[B, low]",
    ),
    "single class": (SINGLE_CLASS, {"classes": {"high": None}, "robust": False}, None),
}


def run_recovery(model, fit, replicate_count):
    program = get_program(model)
    replicates = [
        recovery.run_recovery_replicate(program, model, fit, np.random.default_rng(index))
        for index in range(replicate_count)
    ]
    return recovery.summarise_recovery(model, json.loads(json.dumps(replicates)))


def list_correlated_parameters(result):
    return result.tables["recovery"].drop_nulls("correlation")["parameter"].to_list()


def build_row(level, parameter, true, estimate, is_posterior_draw=False):
    row = {"level": level, "parameter": parameter, "true": true, "estimate": estimate}
    return row | {"hdi_low": estimate - 1, "hdi_high": estimate + 1, "is_posterior_draw": is_posterior_draw}


def test_summaries_equal_a_hand_calculation():
    first = [build_row("population", "x", 5, 7, True), build_row("population", "x", 6, 6, True)]
    first += [build_row("participant", "x", 1, 2), build_row("participant", "x", 2, 1)]
    last = [build_row("population", "x", 7, 8, True), build_row("participant", "x", 3, 6)]
    replicates = [
        {"true_classes": [0, 0, 0, 1], "recovered_classes": [0, 0, 1, 1], "values": first},
        None,
        {"true_classes": [0, 2], "recovered_classes": [0, 1], "values": last},
    ]
    model = build_model(ESTIMATE, [20, 70])
    result = recovery.summarise_recovery(model, replicates)
    confusion = result.tables["confusion"]
    assert confusion.row(1)[:2] == ("low", "high")
    assert confusion["count"].to_list() == [3, 1, 0, 0, 1, 0, 0, 1, 0]
    assert confusion["proportion_of_true"].to_list() == [3 / 4, 1 / 4, 0, 0, 1, 0, 0, 1, 0]
    assert confusion["proportion_of_recovered"].to_list() == [1, 1 / 3, None, 0, 1 / 3, None, 0, 1 / 3, None]
    # Pooled over the replicates, the participants' correlation would be 0.76.
    assert result.tables["recovery"].rows() == [
        pytest.approx(("participant", "x", 3, 1, (11 / 3) ** 0.5, 2 / 3, -1)),
        pytest.approx(("population", "x", 3, 1, (5 / 3) ** 0.5, 2 / 3, None)),
    ]
    assert result.tables["recovered_values"]["replicate"].to_list() == [1, 1, 3] * 2
    assert result.summary.startswith("66.7% of 6 ") and "1 of 3 replicates did not converge" in result.summary
    shown = build_recovery_tables(result)["confusion"].shown
    assert list(shown[1].values()) == ["high", "0", "1", "0", "1.000", "0.333"]
    titles = [axes.get_title() for axes in draw_recovery_figures(result)["recovery"].axes]
    assert titles == ["x\nparticipant, r = -1.00", "x\npopulation"]
    with pytest.raises(StratmixError, match="No recovery replicate converged"):
        recovery.summarise_recovery(model, [None])


@pytest.mark.slow
def test_confusion_of_two_normal_classes_equals_that_of_the_optimal_classifier():
    means, sd, size, replicate_count = (40, 60), 10, 400, 12
    classes = {"low": {"between": None, "mean": means[0]}, "high": {"between": None, "mean": means[1]}}
    simulate = {"counts": {"A": {"low": 1000, "high": 1000}}, "values": {"noise": sd}}
    settings = {"robust": False, "resolution": 0.01, "recovery": {"participants": size}}
    model, _ = simulate_model(ESTIMATE, simulate, classes=classes, **settings)
    result = run_recovery(model, fit_converged(model), replicate_count)

    values = result.tables["recovered_values"]
    share, noise = (values.filter(parameter=name)["true"].to_numpy() for name in ("share[A, low]", "noise"))
    threshold = np.mean(means) + noise**2 * np.log(share / (1 - share)) / np.ptp(means)
    low, high = (stats.norm.cdf(threshold, mean, noise) for mean in means)
    probability = np.array([share * low, share * (1 - low), (1 - share) * high, (1 - share) * (1 - high)])
    standard_error = np.sqrt(size * (probability * (1 - probability)).sum(axis=1))
    difference = result.tables["confusion"]["count"].to_numpy() - size * probability.sum(axis=1)
    assert (np.abs(difference) < 4 * standard_error).all()
    assert np.ptp(share) > 0.5 and noise == pytest.approx(sd, abs=1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_can_be_recovered(kind):
    base, population = POPULATIONS[kind]
    counts = dict.fromkeys(base["classes"], 8)
    model, _ = simulate_model(base, population | {"counts": {"A": counts, "B": counts}})
    result = run_recovery(model, fit_converged(model), 3)
    confusion = result.tables["confusion"]
    assert confusion["count"].sum() == 3 * len(model.dataset.units)
    assert np.trace(confusion["count"].to_numpy().reshape(len(model.all_classes), -1)) > 0.7 * confusion["count"].sum()
    shares = model.membership.parameters[0].labels
    assert list_correlated_parameters(result) == ([] if kind == "evidence" else shares)
    assert ("real row" in result.caption) == (kind == "evidence")


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_every_membership_model_can_be_recovered(design):
    simulate, changes, parameter = DESIGNS[design]
    model, _ = simulate_model(ESTIMATE, POPULATIONS["estimate"][1] | simulate, **changes)
    result = run_recovery(model, fit_converged(model), 3)
    if parameter:
        assert parameter in list_correlated_parameters(result)
    else:
        assert result.tables["confusion"].rows() == [("low", "low", 48, 1, 1)]
        assert not result.tables["recovery"]["parameter"].str.starts_with("share").any()
    assert build_recovery_tables(result) and draw_recovery_figures(result)


def test_prior_truth_needs_no_fit_and_a_failed_fit_is_refused():
    model = build_model(ESTIMATE, [20, 25, 70, 75], robust=False, recovery={"truth": "prior", "participants": 20})
    assert "noise" in list_correlated_parameters(run_recovery(model, None, 3))
    with pytest.raises(StratmixError, match="needs a converged fit, but R-hat is 2"):
        run_recovery(model, replace(fit_converged(model), problems=["R-hat is 2"]), 1)


@pytest.mark.parametrize(("participants", "expected"), [(None, [100, 3]), (7, [7, 7])])
def test_design_copies_each_conditions_own_participants(participants, expected):
    model = build_model(ESTIMATE, np.arange(123) / 2, ["A"] * 120 + ["B"] * 3, recovery={"participants": participants})
    dataset = recovery.build_recovery_design(model, np.random.default_rng(0)).dataset
    assert dataset.condition_sizes.tolist() == expected
    first, second = np.split(dataset.observations["response"].to_numpy(), expected[:1])
    assert len(set(first)) == len(first) and first.max() < 60 and set(second) == {60, 60.5, 61}


def test_evidence_rows_are_drawn_in_proportion_to_their_class_probability():
    probability = np.array([[0.9, 0.1, 0], [0.3, 0.7, 0], [0, 1, 0]])
    rows = recovery.sample_class_members(probability, np.tile([0, 1, 2], 10_000), np.random.default_rng(0))
    frequency = [np.bincount(each, minlength=3) / len(each) for each in rows.reshape(-1, 3).T]
    np.testing.assert_allclose(frequency, [[3 / 4, 1 / 4, 0], [1 / 18, 7 / 18, 10 / 18], [1 / 3] * 3], atol=0.02)


def test_evidence_refuses_prior_truth():
    with pytest.raises(StratmixError, match="no responses to simulate"):
        build_spec(EVIDENCE, recovery={"truth": "prior"})
