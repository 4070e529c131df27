"""The reference cases, whose answers were computed without Stan, and simulated cases of the same kinds."""

import json

import numpy as np
import polars as pl
import pytest
from benchmarks.common import Context, load_model, write_study
from benchmarks.validation import build_study_model
from benchmarks.violations import simulate_study
from support.analyses import ESTIMATE, JUDGMENT, JUDGMENT_POPULATION, simulate_model
from support.posteriors import build_model, estimate_bayes_factors, fit_with_seed

from stratmix.config.loader import load_config

slow = pytest.mark.slow
EXACT_CASES = ["drawn", "ordered", "overlap", "membership/regression", "membership/within", "membership/large-effect"]


def load_case(shared_directory, case, **changes):
    name = case.split("/")[-1]
    config = load_config(shared_directory / "reference" / f"{case}.yaml", {"analyses": {name: changes}})
    return build_model(config.models[name]["main"])


def list_errors(model, fit, tables, expected):
    """Return each kind of quantity -> its differences from the reference answer."""
    conditions, classes, means = model.dataset.conditions, model.classes, fit.posterior_means
    errors = {name: [] for name in ("share", "class", "transition", "log odds", "small BF", "large BF")}
    for condition, shares in expected.get("mean_shares", {}).items():
        errors["share"] += [
            means["share"][conditions.index(condition), classes.index(k)] - p for k, p in shares.items()
        ]
    if known := expected.get("class_probabilities"):
        errors["class"] = fit.scores.class_probability - [known[name] for name in model.dataset.participants["id"]]
    if known := expected.get("mean_transitions"):
        errors["transition"] = means["transition"][0, 0] - [[known[i][k] for k in classes] for i in classes]
    if known := expected.get("numeracy_log_odds_bayes_versus_heuristic"):
        errors["log odds"] = [means["beta"][model.membership.column_names.index("numeracy")] @ [1, -1, 0] - known]
    tests = {row[:3]: row[3] for row in tables["bayes_factors"]["contrast", "condition", "versus", "log10_bf10"].rows()}
    pairs = [(tests[t["contrast"], t["condition"], t["versus"]], t["log10_bf10"]) for t in expected.get("tests", [])]
    if known := expected.get("log10_bf10"):
        pairs += [(log10, known[term]) for term, log10 in tables["effects"]["term", "log10_bf10"].rows()]
    for found, known in pairs:
        errors["small BF" if known < 3 else "large BF"].append(found - known)
    return {name: float(np.abs(found).max()) for name, found in errors.items() if len(found)}


@pytest.mark.parametrize("method", ["importance", pytest.param("nuts", marks=slow)])
@pytest.mark.parametrize("case", [*EXACT_CASES[:-1], pytest.param(EXACT_CASES[-1], marks=slow)])
def test_an_exact_case_gives_its_answer(shared_directory, case, method):
    model = load_case(shared_directory, case, robust=False, sampler={"method": method})
    fit = fit_with_seed(model)
    tables = estimate_bayes_factors(model, fit)
    errors = list_errors(model, fit, tables, json.loads((shared_directory / "reference" / f"{case}.json").read_text()))
    print(case, method, {name: round(error, 4) for name, error in errors.items()})
    tolerance = {"share": 0.01, "class": 0.05, "transition": 0.02, "log odds": 0.03, "small BF": 0.05, "large BF": 0.15}
    assert all(error <= tolerance[name] for name, error in errors.items()), errors
    assert not any(tables["bayes_factors"]["bound"])


@slow
def test_stated_errors_match_the_spread_over_seeds():
    counts = {"A": {"low": 25, "high": 85}, "B": {"low": 80, "high": 30}, "C": {"low": 45, "high": 65}}
    simulate = {"counts": counts, "values": {"class_mean": {"low": 35, "high": 62}, "noise": 12}}
    model = simulate_model(ESTIMATE, simulate, robust=False, contrasts=[{"share": "low"}])[0]
    runs = [
        estimate_bayes_factors(model, fit_with_seed(model, seed), seed)["bayes_factors"] for seed in range(101, 117)
    ]
    values, errors = (np.array([run[column] for run in runs]) for column in ("log10_bf10", "log10_error"))
    ratio = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
    print("means", values.mean(axis=0), "spread over error", ratio)
    assert ((ratio > 0.5) & (ratio < 2)).all()


def assert_truth_is_recovered(model, true_classes):
    fit = fit_with_seed(model)
    tests = estimate_bayes_factors(model, fit)["bayes_factors"]
    probability, true_classes = fit.scores.class_probability, np.array(true_classes)
    is_correct = np.array(model.all_classes)[probability.argmax(axis=1)] == true_classes
    counts = np.array([np.bincount(model.dataset.unit_condition, true_classes == name) for name in model.classes]).T
    share_error = np.abs(fit.posterior_means["share"] - counts / counts.sum(axis=1, keepdims=True)).max()
    largest = tests.filter(pl.col("versus").ne("") | pl.col("alternative").eq("omnibus"))["log10_bf10"].max()
    print(f"correct {is_correct.mean():.3f}, share error {share_error:.3f}, log10 BF {largest:.2f}", fit.sampling)
    assert is_correct.mean() >= 0.95
    assert (~is_correct & (probability.max(axis=1) > 0.95)).sum() <= 2
    assert share_error <= 0.05
    assert largest <= 0


@pytest.mark.parametrize(
    "case",
    [
        "mean-shift",
        "midpoint",
        *(pytest.param(name, marks=slow) for name in ("smooth", "slope-shift", "ceiling", "careless", "timestamps")),
    ],
)
def test_a_robust_case_recovers_the_truth(shared_directory, case):
    truth = pl.read_csv(shared_directory / f"reference/robust/{case}.csv").unique("id", maintain_order=True)
    assert_truth_is_recovered(load_case(shared_directory, f"robust/{case}"), truth["true_class"])


@pytest.mark.parametrize(
    ("kind", "violations", "size"),
    [
        ("estimate", ["mean-shift"], 120),
        ("estimate", ["midpoint"], 50),
        ("trajectory", ["smooth", "careless"], 60),
        pytest.param("trajectory", ["slope-shift", "own-times"], 50, marks=slow),
        pytest.param("trajectory", ["ceiling", "smooth"], 50, marks=slow),
    ],
)
def test_a_simulated_violation_recovers_the_truth(kind, violations, size):
    study = simulate_study(kind, violations, size, np.random.default_rng(1))
    assert_truth_is_recovered(build_study_model(study)[1], study.classes)


def test_simulated_judgments_recover_the_truth_despite_lapses_and_contaminants():
    counts = {"A": {"first": 40, "second": 20}, "B": {"first": 40, "second": 20, "contaminant": 12}}
    values = JUDGMENT_POPULATION["values"] | {"lapse_rate": 0.08}
    assert_truth_is_recovered(*simulate_model(JUDGMENT, JUDGMENT_POPULATION | {"counts": counts, "values": values}))


def assert_robustness_changes_little(build_case, max_log10_difference):
    shares, log10 = [], []
    for model in map(build_case, (False, True)):
        fit = fit_with_seed(model)
        shares.append(fit.posterior_means["share"])
        log10.append(estimate_bayes_factors(model, fit)["bayes_factors"]["log10_bf10"].to_numpy())
    print("share difference", np.abs(shares[0] - shares[1]).max(), "log10 BF", np.abs(log10[0] - log10[1]).max())
    assert shares[1] == pytest.approx(shares[0], abs=0.004)
    assert log10[1] == pytest.approx(log10[0], abs=max_log10_difference)


@slow
def test_robustness_does_not_cost_the_reference_effects(shared_directory):
    data = {"path": "tidy.csv"}
    assert_robustness_changes_little(
        lambda robust: load_case(shared_directory, "drawn", robust=robust, data=data), 0.001
    )


@slow
def test_robustness_does_not_cost_simulated_effects(tmp_path):
    context = Context(tmp_path, tmp_path, 1, None)
    assert_robustness_changes_little(lambda robust: load_model(write_study(context, "tidy", robust=robust))[1], 0.004)
