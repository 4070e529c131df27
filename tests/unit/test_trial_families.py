"""The configs, input checks and simulators of the choice, judgment and evidence families."""

import re

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from scipy import stats
from support.trials import (
    CHOICE,
    EVIDENCE,
    JUDGMENT,
    TRIAL_DATA,
    build_trial_frame,
    build_trial_model,
    parse_spec,
    simulate_choice_frame,
    simulate_evidence_frame,
    simulate_judgment_frame,
)

from stratmix.errors import StratmixError
from stratmix.model.families.judgment.scale import JudgmentScale

TWO_RULES = {"first": {"predict": "first"}, "second": {"predict": "second"}}


def replace_cell(frame, column, index, value):
    return frame.with_columns(frame[column].clone().scatter(index, value))


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        (CHOICE, {"classes": {"a": {"predict": "x", "guess": True}}}, "Found guess, predict"),
        (CHOICE, {"classes": TWO_RULES | {"s": {"before": "first", "after": "secnd"}}}, "Did you mean 'second'"),
        (CHOICE, {"classes": TWO_RULES | {"s": {"before": "first", "after": "first"}}}, "both 'first'"),
        (CHOICE, {"classes": CHOICE["classes"] | {"s": {"before": "free", "after": "first"}}}, "has saturated_by"),
        (CHOICE, {"classes": CHOICE["classes"] | {"s": CHOICE["classes"]["switch"]}}, "same switch"),
        (CHOICE, {"data": TRIAL_DATA | {"trial": None}}, "needs `data.trial`"),
        (CHOICE, {"options": ["A", "A"]}, "two or more values"),
        (CHOICE, {"no_prediction": ["A"]}, "'A' is in both"),
        (CHOICE, {"error": {"between": [0, 50]}}, "probability from 0 to 1"),
        (CHOICE, {"bounds": [0, 1]}, "no numeric scale"),
        (JUDGMENT, {"link": "logit", "bounds": None}, "needs `bounds`"),
        (JUDGMENT, {"link": "log", "bounds": [-1, 1]}, "0 or more"),
        (JUDGMENT, {"data": TRIAL_DATA | {"count": "n"}}, "Delete `data.count`"),
        (JUDGMENT, {"data": TRIAL_DATA | {"time": "day", "trial": None}}, "one row for each trial"),
        (EVIDENCE, {"contaminant": True}, "no contaminant class"),
        (EVIDENCE, {"data": TRIAL_DATA}, "Delete `data.response`"),
        (EVIDENCE, {"classes": {"a": {"log_evidence": "x"}, "b": {"log_evidence": "x"}}}, "Give each its own"),
    ],
)
def test_invalid_config_is_refused(settings, changes, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        parse_spec(settings, **changes)


def test_guess_class_replaces_the_contaminant_class():
    assert not parse_spec(CHOICE, contaminant=None).has_contaminant
    assert parse_spec(CHOICE, contaminant=None, classes=TWO_RULES).has_contaminant


@pytest.mark.parametrize(
    ("settings", "frame", "changes", "message"),
    [
        (
            CHOICE,
            replace_cell(simulate_choice_frame(), "second", 4, "tie"),
            {},
            "classes.second is 'tie'.*no_prediction",
        ),
        (CHOICE, simulate_choice_frame().with_columns(second="first"), {}, "first and classes.second predict the same"),
        (CHOICE, simulate_choice_frame().with_columns(difficulty=1), {}, "first and classes.ordered predict the same"),
        (CHOICE, simulate_choice_frame().with_columns(second=pl.lit("none")), {}, "second and classes.random"),
        (CHOICE, simulate_choice_frame().with_columns(difficulty=pl.row_index()), {}, "29 distinct values"),
        (CHOICE, simulate_choice_frame().with_columns(response=pl.lit("A")), {"options": None}, "Every response is"),
        (
            JUDGMENT,
            simulate_judgment_frame(),
            {"classes": {"a": {"predict": "first"}, "b": {"predict": "first / 7 * 7"}}},
            "predict the same",
        ),
        (JUDGMENT, replace_cell(simulate_judgment_frame(), "second", 4, 120), {"link": "logit"}, "second is 120"),
        (
            JUDGMENT,
            replace_cell(simulate_judgment_frame(), "response", 4, -3),
            {"link": "log", "bounds": None},
            "Row .* the response is -3",
        ),
        (JUDGMENT, simulate_judgment_frame().with_columns(pl.col("first") / 100), {}, "first predicts.*units"),
        (JUDGMENT, simulate_judgment_frame().with_columns(pl.col("response") / 100), {}, "different units"),
        (JUDGMENT, simulate_judgment_frame().with_columns(response=5), {"bounds": None}, "too few values"),
        (EVIDENCE, simulate_evidence_frame().with_columns(first=-1, bic=2), {}, "same log evidence"),
    ],
)
def test_invalid_data_is_refused(settings, frame, changes, message):
    with pytest.raises(StratmixError, match=message):
        build_trial_model(settings, frame, **changes).validate_data()


def test_lapse_rate_near_its_upper_limit_gives_a_warning():
    checks = build_trial_model(JUDGMENT, simulate_judgment_frame(), classes=TWO_RULES).checks
    assert not checks.detect_prior_data_conflicts({"lapse_rate": np.array(0.1)})
    assert "upper limit of 0.2" in checks.detect_prior_data_conflicts({"lapse_rate": np.array(0.19)})[0]


def test_constant_prediction_passes_the_units_check():
    model = build_trial_model(JUDGMENT, simulate_judgment_frame(), classes=TWO_RULES | {"zero": {"predict": "0"}})
    model.validate_data()
    assert not model.family.design.predict_at_prior()["zero"].any()


def test_new_participants_need_not_separate_the_classes_but_need_known_error_levels():
    model = build_trial_model(CHOICE, simulate_choice_frame())
    new_frame = simulate_choice_frame(seed=1).with_columns(second="first")
    model.with_dataset(build_trial_model(CHOICE, new_frame).dataset).validate_data()
    with pytest.raises(StratmixError, match="error_increases_with is 3"):
        model.with_dataset(build_trial_model(CHOICE, new_frame.with_columns(difficulty=3)).dataset).validate_data()


def test_design_description_counts_the_items_that_separate_two_strategies():
    frame = build_trial_frame([4, 2]).with_columns(
        item=pl.Series(list("wxyzwx")),
        first=pl.Series(list("AAAAAA")),
        second=pl.Series(["B", "A", "none", "B", "B", "A"]),
        response=pl.lit("A"),
    )
    model = build_trial_model(CHOICE, frame, classes=TWO_RULES, data=TRIAL_DATA | {"item": "item"})
    assert model.prose.describe_design()[-1] == (
        "first and second differ in 3 of 4 items, 1 to 3 of each participant's trials."
    )


def test_counts_and_trials_have_equal_likelihoods():
    classes = {name: definition for name, definition in CHOICE["classes"].items() if "before" not in definition}
    trials = simulate_choice_frame([200, 150])
    counts = trials.group_by(pl.exclude("trial"), maintain_order=True).len("n")
    by_trial = build_trial_model(CHOICE, trials, classes=classes)
    by_count = build_trial_model(CHOICE, counts, classes=classes, data=TRIAL_DATA | {"trial": None, "count": "n"})
    assert by_count.family.components.log_offset == pytest.approx(by_trial.family.components.log_offset)


def test_ordered_error_rates_have_the_prior_of_order_statistics():
    model = build_trial_model(CHOICE, simulate_choice_frame(), error={"between": [0.1, 0.5], "by": "class"})
    rates = model.sample_prior(np.random.default_rng(0), (2000,))["ordered_error_rate"]
    assert (np.diff(rates) > 0).all()
    for level in range(3):
        assert stats.kstest((rates[:, level] - 0.1) / 0.4, stats.beta(level + 1, 3 - level).cdf).pvalue > 0.001


@pytest.mark.parametrize("class_name", [*CHOICE["classes"], "contaminant"])
def test_simulated_choice_sequences_have_the_probabilities_of_the_likelihood(class_name):
    participant_count = 3000
    frame = build_trial_frame([3] * participant_count).with_columns(
        first=np.tile(["A", "B", "A"], participant_count),
        second=np.tile(["C", "none", "B"], participant_count),
        difficulty=np.tile([1, 2, 2], participant_count),
        response=pl.lit("A"),
    )
    model = build_trial_model(CHOICE, frame)
    class_index = model.all_classes.index(class_name)
    responses = model.family.simulate_responses(
        {}, np.full(participant_count, class_index), np.random.default_rng(0), None
    )
    components = model.with_dataset(model.family.build_dataset(responses)).family.components
    _, first, observed = np.unique(responses.reshape(participant_count, -1), True, False, True, axis=0)
    probability = np.exp(components.log_offset[components.class_index == class_index][first])
    assert probability.sum() == pytest.approx(1, abs=1e-4)
    assert stats.chisquare(observed, probability * participant_count, sum_check=False).pvalue > 0.001


@pytest.mark.parametrize("censoring", [True, False])
@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_simulated_lapses_and_contaminants_have_the_stated_densities(link, censoring):
    scale, rng = JudgmentScale(link, 0, 10, 1, censoring), np.random.default_rng(0)
    grid = (np.arange(11_000) + 0.5) / 1000 - 0.5
    inside = (grid > 0) & (grid < 10)
    lapse = scale.compute_lapse_density(grid) * np.exp(scale.compute_log_jacobian(grid)) * (inside | censoring)
    for density, draws in (
        (lapse, scale.sample_lapses(5000, rng)),
        (scale.compute_contaminant_density(grid), scale.sample_contaminants(5000, rng)),
    ):
        probability = density.reshape(11, -1).mean(axis=1)
        assert probability.sum() == pytest.approx(1, abs=1e-3)
        observed = np.bincount(draws.round().astype(int), minlength=11)
        assert stats.chisquare(observed, 5000 * probability, sum_check=False).pvalue > 0.001


def test_simulated_evidence_gives_calibrated_class_probabilities():
    family, rng = build_trial_model(EVIDENCE, simulate_evidence_frame(4000)).family, np.random.default_rng(0)
    classes = rng.integers(2, size=4000)
    log_evidence = family.simulate_responses({"separation": np.array(1.0)}, classes, rng, None)
    probability = stats.logistic.cdf(log_evidence[:, 1] - log_evidence[:, 0])
    for is_in_bin in (probability < 0.3, probability > 0.7):
        assert classes[is_in_bin].mean() == pytest.approx(probability[is_in_bin].mean(), abs=0.035)
