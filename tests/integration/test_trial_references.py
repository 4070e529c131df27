"""Choices and judgments against published values, reference answers, known classes and their own priors."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from support.trials import CHOICE, JUDGMENT, build_trial_model, simulate_choice_frame, simulate_judgment_frame

from stratmix.analysis.calibration import run_replicate, summarise_calibration
from stratmix.config.loader import load_config
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

SHARE_TOLERANCE = 0.01
UNREVERSED = "case when reversedorder = 0 or {0} = 'guess' then {0} when {0} = 'A' then 'B' else 'A' end"


def load_reference_model(path, **changes):
    spec = load_config(path, {"analyses": {path.stem: changes}}).models[path.stem]["main"]
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout))
    model.validate_data()
    return model


def fit_converged(model):
    fit = fit_model(StanProgram(compile_program(model.spec.stan_program)), model, np.random.default_rng(1))
    assert not fit.problems
    return fit


def assert_shares_match(model, fit, path):
    by_condition = json.loads(path.with_suffix(".json").read_text())["mean_shares"]
    expected = [[by_condition[condition][name] for name in model.classes] for condition in model.dataset.conditions]
    assert fit.posterior_means["share"] == pytest.approx(np.array(expected), abs=SHARE_TOLERANCE)


@pytest.fixture(scope="module")
def heck_path(shared_directory):
    return shared_directory / "reference/choice/heck2017.yaml"


@pytest.fixture(scope="module")
def heck_fit(heck_path):
    model = load_reference_model(heck_path)
    return model, fit_converged(model)


def test_heck_shares_match_the_reference(heck_fit, heck_path):
    assert_shares_match(*heck_fit, heck_path)


def test_heck_log_evidence_matches_multinomineq(heck_fit, shared_directory):
    model, fit = heck_fit
    published = pl.read_csv(shared_directory / "data/choices/heck2017_multinomineq.csv")
    rows = [model.dataset.participants["id"].index_of(str(participant)) for participant in published["id"]]
    actual = softmax(fit.scores.log_evidence[rows], axis=1)
    assert actual == pytest.approx(published[model.classes].to_numpy(), abs=0.001)


def test_heck_trials_give_the_same_classes_as_the_counts(heck_fit, heck_path, shared_directory):
    count_model, count_fit = heck_fit
    path = str(shared_directory / "data/choices/heck2017_raw.RData")
    # Half of the trials showed the options in reverse order. The counts are those of `choice.rev`, which undoes that.
    model = load_reference_model(
        heck_path,
        data={"path": path, "participant": "vp", "trial": "trial", "response": "choice.rev", "count": None},
        classes={
            "baseline": {"saturated_by": "itemtype"},
            "WADD": {"predict": UNREVERSED.format("wadd")},
            "WADDprob": {"predict": UNREVERSED.format("wadd"), "error_increases_with": "-abs(logoddsdiff)"},
            "TTB": {"predict": UNREVERSED.format("ttb")},
            "TTBprob": {"predict": UNREVERSED.format("ttb"), "error_increases_with": "ttbsteps"},
            "EQW": {"predict": UNREVERSED.format("eqw")},
        },
    )
    scores = fit_converged(model).scores
    assert model.dataset.participants["id"].equals(count_model.dataset.participants["id"])
    assert scores.log_evidence == pytest.approx(count_fit.scores.log_evidence, abs=1e-4)
    assert scores.class_probability == pytest.approx(count_fit.scores.class_probability, abs=0.02)


@pytest.mark.parametrize("method", ["importance", pytest.param("nuts", marks=pytest.mark.slow)])
def test_dal_bo_shares_match_the_reference(method, shared_directory):
    path = shared_directory / "reference/choice/dalbo2011.yaml"
    model = load_reference_model(path, sampler={"method": method})
    assert_shares_match(model, fit_converged(model), path)


def test_judgment_rules_are_recovered_despite_lapses_and_random_responders(shared_directory):
    model = load_reference_model(shared_directory / "reference/robust/judgments.yaml")
    fit = fit_converged(model)
    truth = pl.read_csv(model.spec.data.path).unique("id", maintain_order=True)
    probability = fit.scores.class_probability
    is_correct = np.array(model.all_classes)[probability.argmax(axis=1)] == truth["true_class"].to_numpy()
    assert is_correct.mean() >= 0.95
    assert (probability.max(axis=1)[~is_correct] > 0.95).sum() <= 2
    for shares, condition in zip(fit.posterior_means["share"], model.dataset.conditions, strict=True):
        classes = truth.filter(pl.col("group") == condition, pl.col("true_class") != "contaminant")["true_class"]
        assert shares == pytest.approx([(classes == name).mean() for name in model.classes], abs=0.05)


# A judgment model's cost is proportional to its participants, rules and trials, so these are few.
SMALL_JUDGMENT = JUDGMENT | {
    "classes": {name: JUDGMENT["classes"][name] for name in ("first", "second", "switch")},
    "calibration": {"participants": 5},
}
CALIBRATION_CASES = {
    "choice by participant": (CHOICE, simulate_choice_frame([12, 9])),
    "choice by condition": (CHOICE | {"error": {"by": "condition"}}, simulate_choice_frame([12, 9])),
    "judgment": (SMALL_JUDGMENT, simulate_judgment_frame([4, 3])),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CALIBRATION_CASES)
def test_calibration_passes(case):
    model = build_trial_model(*CALIBRATION_CASES[case])
    program = StanProgram(compile_program(model.spec.stan_program))
    result = summarise_calibration([run_replicate(program, model, rng) for rng in np.random.default_rng(1).spawn(25)])
    assert result.passed, result.verdict
