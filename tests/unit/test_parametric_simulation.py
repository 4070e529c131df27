"""The simulators with participant-level parameters, simulated studies, and the statistics of predictive checks."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logit
from support.parametric import (
    CHOICE,
    JUDGMENT,
    LINEAR,
    PAYOFFS,
    POSITIVE,
    Q_LEARNING,
    RATE,
    REAL,
    THRESHOLD,
    WIN_STAY,
    build_choice_model,
    sample_linked,
    simulate_bandit_frame,
)
from support.trials import TRIAL_DATA, build_trial_model, parse_spec, simulate_judgment_frame

from stratmix.data.cleaning import load_dataset
from stratmix.data.export import export_dataset
from stratmix.errors import StratmixError
from stratmix.model.families.parametric.assumptions import resolve_population
from stratmix.model.families.parametric.population import FITTED_UNIT_VALUES, UNIT_VALUES
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import simulate_dataset, simulate_planned_study

MIN_P_VALUE = 1e-4
"""Of a test of a correct simulator. There are about 50 of them."""
LEARNERS = {"q": Q_LEARNING, "stay": WIN_STAY}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_at(model, linked, count, rng, key=UNIT_VALUES, class_index=0, **values):
    """Return `count` replicates of one class, at (units, columns) link-scale values."""
    values = {name: np.broadcast_to(each, (count, *np.shape(each))) for name, each in (values | {key: linked}).items()}
    classes = np.full((count, model.family.unit_count), class_index)
    return np.array(list(model.family.simulate_replicates(values, classes, rng, None)))


def simulate_population(model, given, count, rng, class_index=0):
    values = resolve_population(model.family.population, given)
    batch = {name: np.broadcast_to(each, (count, *each.shape)) for name, each in values.items()}
    classes = np.full((count, model.family.unit_count), class_index)
    return list(model.family.simulate_replicates(batch, classes, rng, None))


def assert_frequencies(counts, probability):
    assert probability.sum() == pytest.approx(1)
    assert stats.chisquare(counts, probability * counts.sum()).pvalue > MIN_P_VALUE


def get_payoff(responses, index=0):
    return responses[..., 2 + index]


@pytest.mark.parametrize(
    ("options", "definition", "changes"),
    [
        ("AB", Q_LEARNING, {"payoffs": {"reward": {"A": "x > 0", "B": "y"}}}),
        ("AB", Q_LEARNING, {"payoffs": {"reward": "if(response = 'A', x > 0, y)"}, "lapses": True}),
        ("ABC", Q_LEARNING, {"payoffs": {"reward": {"A": "x > 0", "B": "y", "C": "y"}}}),
        ("AB", {"state": {"n": {"update": "n + (response = 'A')"}}, "utility": {"A": "x - n", "B": 0}}, {}),
        ("AB", LINEAR, {"lapses": True}),
        ("ABC", THRESHOLD, {}),
    ],
)
def test_frequencies_of_all_sequences_match_the_likelihood(options, definition, changes, rng):
    sequences, x, y = list(product(options, repeat=4)), [0.4, -0.3, 0.2, 0.1], [0.1, 0.6, -0.4, 0.3]
    rows = [
        (f"p{index}", "X", 1 + (t == 3), t, x[t], y[t], float(x[t] > 0) if choice == "A" else y[t], choice)
        for index, sequence in enumerate(sequences)
        for t, choice in enumerate(sequence)
    ]
    frame = pl.DataFrame(rows, ["id", "group", "block", "trial", "x", "y", "reward", "response"], orient="row")
    model = build_choice_model({"a": definition}, frame, options=list(options), **changes)
    linked = np.full((len(sequences), len(model.family.population.columns)), 0.2)
    likelihood = np.exp(model.family.compute_log_likelihood(0, np.arange(len(sequences)), linked[:, None]))
    choices = simulate_at(model, linked, 400, rng)[..., : len(options)].argmax(axis=-1).reshape(-1, 4)
    counts = np.bincount(choices @ len(options) ** np.arange(4)[::-1], minlength=len(sequences))
    assert_frequencies(counts, likelihood[:, 0])


def test_counts_are_multinomial_beside_a_fixed_class(rng):
    frame = simulate_bandit_frame().with_columns(n=pl.int_range(pl.len()) % 3 + 1)
    model = build_choice_model({"linear": LINEAR, "a": {"predict": "'A'"}}, frame, data=TRIAL_DATA | {"count": "n"})
    values = {UNIT_VALUES: np.zeros((2000, 4, 1)), "error_rate": np.full(2000, 0.2)}
    counts = np.array(list(model.family.simulate_replicates(values, np.tile([0, 1, 1, 0], (2000, 1)), rng, None)))
    probability = np.where(frame["id"].is_in(["p1", "p2"]), 0.8, expit(frame["x"] - frame["y"]))
    assert (counts.sum(axis=2) == frame["n"].to_numpy()).all()
    expected = 2000 * frame["n"].to_numpy()[:, None] * np.column_stack([probability, 1 - probability])
    assert stats.chi2(len(frame)).sf(((counts.sum(axis=0) - expected) ** 2 / expected).sum()) > MIN_P_VALUE


def test_fitted_replicates_are_one_step_ahead(rng):
    model = build_choice_model({"q": Q_LEARNING})
    linked = sample_linked(model, 0, 1)
    assert model.family.has_fitted_replicates
    expected = model.family.predict_trials(0, np.arange(4), linked)["p_A"]
    rate = simulate_at(model, linked[:, 0], 3000, rng, FITTED_UNIT_VALUES)[..., 0].mean(axis=0)
    assert stats.chi2(len(rate)).sf((3000 * (rate - expected) ** 2 / expected / (1 - expected)).sum()) > MIN_P_VALUE
    with pytest.raises(StratmixError, match="do not say what 'reward' would have been"):
        simulate_at(model, linked[:, 0], 1, rng)


def test_payoffs_are_random_and_follow_the_simulated_choice(rng):
    model = build_choice_model({"q": Q_LEARNING}, payoffs=PAYOFFS | {"x": "random"}, robust=True)
    for class_index in (0, 1):  # The contaminant gets payoffs too.
        responses = simulate_at(model, np.zeros((4, 3)), 300, rng, class_index=class_index).reshape(-1, 4)
        for option, probability in enumerate([0.7, 0.3]):
            reward = get_payoff(responses)[responses[:, option] == 1]
            assert stats.binomtest(int(reward.sum()), len(reward), probability).pvalue > MIN_P_VALUE
        assert stats.pearsonr(get_payoff(responses), get_payoff(responses, 1)).pvalue > MIN_P_VALUE


def test_previous_payoffs_start_at_zero_in_each_block(rng):
    model = build_choice_model({"q": Q_LEARNING}, payoffs={"reward": {"A": "previous.reward + 1", "B": 0}})
    (responses,) = simulate_at(model, np.zeros((4, 2)), 1, rng)
    expected, run_length = [], 0
    for is_start, is_first_option in zip(model.dataset.is_block_start, responses[:, 0], strict=True):
        expected.append(run_length := is_first_option * (1 if is_start else run_length + 1))
    assert get_payoff(responses).tolist() == expected


@pytest.mark.parametrize("payoffs", [{}, {"reward": "reward"}])
def test_columns_without_a_payoff_keep_their_values(payoffs, rng):
    model = build_choice_model({"q": Q_LEARNING}, payoffs=payoffs)
    dataset = model.family.build_dataset(simulate_at(model, np.zeros((4, 2)), 1, rng)[0])
    assert dataset.observations["variable:reward"].equals(model.dataset.observations["variable:reward"])


@pytest.mark.parametrize(("options", "first"), [(["A", "B"], "'A'"), (["1", "2"], "1")])
def test_simulated_dataset_and_its_export_have_the_same_likelihood(options, first, rng):
    definition = Q_LEARNING | {"state": {"q": {"update": f"q + chosen * alpha * (reward - q) * (1 + (key = {first}))"}}}
    frame = simulate_bandit_frame(options=options).rename({"response": "key"})
    data = CHOICE["data"] | {"response": "key"}
    model = build_choice_model({"q": definition}, frame, options=options, data=data, payoffs={"reward": "random"})
    linked, layout = sample_linked(model, 0), model.spec.data_layout
    (responses,) = simulate_at(model, linked[:, 0], 1, rng)
    dataset = model.family.build_dataset(responses)
    exported, section = export_dataset(dataset, model.spec.data, layout)
    edited = frame.with_columns(key=np.take(options, responses[:, 1].astype(int)), reward=get_payoff(responses))
    expected, *others = (
        MixtureModel(model.spec, each).family.compute_log_likelihood(0, np.arange(4), linked)
        for each in (load_dataset(model.spec.data, layout, edited), dataset, load_dataset(section, layout, exported))
    )
    assert all(each == pytest.approx(expected) for each in others)


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_simulated_judgments_match_the_likelihood(link, rng):
    frame = pl.DataFrame({"response": np.arange(1001) / 10}).with_columns(
        id=pl.int_range(pl.len()), group=pl.lit("X"), trial=1, first=85, second=60
    )
    classes = {"weighted": JUDGMENT["classes"]["weighted"]}
    model = build_trial_model(JUDGMENT, frame, classes=classes, link=link, resolution=0.1, robust=True)
    linked = np.tile([0.5, np.log(20 if link == "identity" else 0.5), logit(0.2)], (1001, 1))
    log_density = model.family.compute_log_likelihood(0, np.arange(1001), linked[:, None])[:, 0]
    probability = np.exp(log_density + model.family.components.log_offset[:1001])
    edges = [0, 50, 200, 400, 600, 700, 800, 900, 950]
    counts = np.bincount((10 * simulate_at(model, linked, 10, rng)).round().astype(int).ravel(), minlength=1001)
    assert_frequencies(np.add.reduceat(counts, edges), np.add.reduceat(probability, edges) / probability.sum())


def test_overflow_in_the_tail_of_the_prior_is_a_lapse(rng):
    choice = build_choice_model({"a": {"parameters": {"b": POSITIVE}, "utility": {"A": "pow(9, b)", "B": "pow(8, b)"}}})
    assert simulate_at(choice, np.full((4, 1), 9.0), 200, rng).mean(axis=(0, 1)) == pytest.approx(0.5, abs=0.03)
    classes = {"a": {"parameters": {"b": POSITIVE}, "predict": "pow(9, b) / pow(8, b)"}}
    judgment = build_trial_model(JUDGMENT, simulate_judgment_frame(), classes=classes)
    responses = simulate_at(judgment, np.full((4, 2), 9.0), 20, rng).ravel()
    assert stats.kstest(responses, stats.uniform(0, 100).cdf).pvalue > MIN_P_VALUE


def test_state_that_is_undefined_only_after_simulated_payoffs_is_an_error(rng):
    definition = Q_LEARNING | {"state": {"q": {"update": "q + chosen * alpha * (sqrt(reward) - q)"}}}
    model = build_choice_model({"q": definition}, payoffs={"reward": -1})
    with pytest.raises(StratmixError, match=r"state\.q\.update is not finite.*reward = -1"):
        simulate_at(model, np.zeros((4, 2)), 1, rng)


def simulate_study(settings, rng, **changes):
    spec = parse_spec(settings, data=None, **changes)
    dataset, data, classes = simulate_dataset(spec, rng)
    model = MixtureModel(spec, dataset)
    model.validate_data()
    frame, section = export_dataset(dataset, data, spec.data_layout)
    restored = MixtureModel(spec, load_dataset(section, spec.data_layout, frame))
    np.testing.assert_allclose(restored.family.responses, model.family.responses)
    return model, np.array(classes)


def simulate_levels(rng, values, changes=None, **simulate):
    """Return the model and each unit's one response, which is its parameter `level_mean`."""
    classes = {"a": {"parameters": {"level_mean": {"median": 50, "sd": 10}}, "predict": "level_mean + x"}}
    values = values | {"median": values.get("median", {}) | {"noise": 1e-6}}
    simulate = {"counts": {"X": {"a": 300}, "Y": {"a": 300}}, "items": {"x": [0]}, "values": values} | simulate
    model, _ = simulate_study(JUDGMENT, rng, classes=classes, resolution=0.01, simulate=simulate, **changes or {})
    return model, model.family.responses


def test_simulated_parameters_have_the_declared_medians_and_spreads(rng):
    medians = {"X / pre": 30, "X / post": 45, "Y / pre": 60}  # The fourth has the prior's.
    values = {"median": {"a.level_mean": medians}, "spread": {"a.level_mean": 3}}
    model, responses = simulate_levels(rng, values, levels=["pre", "post"])
    z_score = (responses - np.array([30, 45, 60, 50])[model.dataset.unit_condition]) / 3
    assert stats.kstest(z_score, "norm").pvalue > MIN_P_VALUE
    assert list(model.family.population.design.term_columns) == ["condition", "level", "condition:level"]


def test_simulated_parameters_follow_the_membership_formula(rng):
    values = {"median": {"a.level_mean": {"X": 40, "Y": 55}}, "spread": 0, "effect": {"a.level_mean": {"age": 2}}}
    changes = {"membership": {"formula": "condition + age"}}
    model, responses = simulate_levels(rng, values, changes, covariates={"age": {}})
    age = model.family.population.design.matrix[:, model.family.population.design.column_names.index("age")]
    assert responses == pytest.approx(np.array([40, 55])[model.dataset.unit_condition] + 2 * age, abs=0.01)


def test_equal_medians_give_no_effects_where_a_factor_is_not_a_condition():
    frame = simulate_bandit_frame([3] * 12).with_columns(site=pl.col("id").is_in(["p0", "p1"]).cast(pl.String))
    population = build_choice_model({"a": LINEAR}, frame, membership={"formula": "group + site"}).family.population
    values = resolve_population(population, {"median[a.beta]": 7})
    assert values["effect"] == pytest.approx(np.zeros((1, 2)))
    assert population.derive_values(values)["median"] == pytest.approx(np.full((1, 2), 7))


def test_simulated_learners_find_the_better_option(rng):
    simulate = {
        "counts": {"X": {"q": 30, "stay": 5, "contaminant": 30}},
        "items": {"block": [1, 2]},
        "repetitions": 30,
        "values": {"median": {"q.beta": 8, "lapse_rate": 0.02}},
    }
    model, classes = simulate_study(CHOICE, rng, classes=LEARNERS, payoffs=PAYOFFS, simulate=simulate)
    rate = model.family.responses[:, 0].reshape(65, 60).mean(axis=1)
    assert model.dataset.is_block_start.sum() == 2 * 65
    assert rate[classes == "q"].mean() > 0.7
    assert rate[classes == "contaminant"].mean() == pytest.approx(0.5, abs=0.05)


def test_items_give_a_payoff_that_is_its_own_column(rng):
    simulate = {"counts": {"X": {"q": 2}}, "items": {"reward": [3, 0, 5]}}
    model, _ = simulate_study(CHOICE, rng, classes=LEARNERS, payoffs={"reward": "reward"}, simulate=simulate)
    assert get_payoff(model.family.responses).tolist() == [3, 0, 5] * 2


@pytest.mark.parametrize(
    ("changes", "simulate", "message"),
    [
        ({"classes": LEARNERS}, {"counts": {"X": {"q": 1}}}, "simulate: learning cannot be simulated"),
        ({}, {"values": {"median": {"beta": 1}}}, r"Did you mean 'median\[a.beta\]'"),
        ({}, {"values": {"median": {"a.beta": -1}}}, "is -1, which has no log"),
        ({}, {"values": {"spread": -1}}, "a spread must be at least 0"),
        ({}, {"values": {"error_rate": 2}}, "must be between 0 and 1"),
        ({}, {"items": {"x": [1]}}, "A formula uses 'y'"),
        (
            {"classes": {"a": {"parameters": {"b": REAL}, "utility": {"A": "sqrt(9 + b)", "B": 0}}}},
            {"values": {"median": {"a.b": -20}}},
            "utility is not finite",
        ),
    ],
)
def test_invalid_simulation_is_refused(changes, simulate, message, rng):
    simulate = {"counts": {"X": {"a": 2}}, "items": {"x": [1], "y": [2]}} | simulate
    with pytest.raises(StratmixError, match=message):
        simulate_study(CHOICE | {"classes": {"a": LINEAR}}, rng, simulate=simulate, **changes)


def plan_study(rng, frame, classes, planning, **changes):
    shares = {condition: {next(iter(classes)): 1} for condition in ("X", "Y")}
    planning = {"shares": shares, "sizes": [20], "values": {"spread": 0}} | planning
    model = build_choice_model(classes, frame, planning=planning, **changes)
    dataset, _ = simulate_planned_study(model.spec, 20, rng, None if "items" in planning else model.dataset)
    planned = MixtureModel(model.spec, dataset)
    planned.validate_data()
    return planned


@pytest.mark.parametrize("items", [None, {"game": [1, 1, 2, 2]}])
def test_planned_learning_uses_the_names_of_the_response_and_the_blocks(items, rng):
    frame = simulate_bandit_frame([8] * 4).rename({"response": "key", "block": "game"})
    data, payoffs = TRIAL_DATA | {"response": "key", "block": "game"}, {"reward": "key = 'A'"}
    model = plan_study(rng, frame, LEARNERS, {"items": items} if items else {}, data=data, payoffs=payoffs)
    assert model.dataset.is_block_start.sum() == 2 * 40
    assert np.array_equal(get_payoff(model.family.responses), model.family.responses[:, 0])


@pytest.mark.parametrize("planning", [{}, {"items": {"x": [1, 2]}}])
@pytest.mark.parametrize("membership", [None, {"formula": "group"}])
def test_planned_formulas_read_the_planned_condition(planning, membership, rng):
    classes = {"a": {"utility": {"A": "if(group = 'X', 50, -50)", "B": "x"}}}
    model = plan_study(rng, simulate_bandit_frame(), classes, planning | {"values": {}}, membership=membership)
    assert model.dataset.condition_sizes.tolist() == [20, 20]
    assert np.array_equal(model.family.choices, model.dataset.unit_condition[model.dataset.observation_unit])


@pytest.mark.parametrize("planning", [{}, {"items": {"x": [1, 2]}}])
def test_planned_formulas_read_the_planned_level(planning, rng):
    classes = {"a": {"utility": {"A": "if(block = 1, 50, -50)", "B": "x"}}}
    planning = planning | {"levels": [1, 2], "values": {}}
    model = plan_study(rng, simulate_bandit_frame([9] * 4), classes, planning, data=TRIAL_DATA | {"within": "block"})
    assert np.array_equal(model.family.choices, model.dataset.observation_unit % 2)


@pytest.mark.parametrize(
    ("column", "message"),
    [("group", "'group', which in the data file is never 'Z'"), ("condition", "'condition' is already in use")],
)
def test_plan_that_would_change_the_meaning_of_a_column_is_refused(column, message, rng):
    classes = {"a": {"parameters": {"b": REAL}, "utility": {"A": f"b * ({column} = 'X')", "B": 0}}}
    with pytest.raises(StratmixError, match=message):
        plan_study(
            rng, simulate_bandit_frame().with_columns(condition="response"), classes, {"shares": {"Z": {"a": 1}}}
        )


def compute_statistics(model, responses):
    statistics = model.checks.compute_discrepancies({}, responses).statistics
    return {name: each.reduce(each.values[~np.isnan(each.values)]) for name, each in statistics.items()}


def compute_ranks(model, simulate_replicates):
    """Return each statistic's name -> the fraction of the replicates that is below the observed value."""
    observed = compute_statistics(model, model.family.responses)
    replicated = [compute_statistics(model, each) for each in simulate_replicates(model)]
    return {name: np.mean([each[name] < value for each in replicated]) for name, value in observed.items()}


def assert_uniform(ranks):
    for name in ranks[0]:
        assert stats.kstest([each[name] for each in ranks], "uniform").pvalue > MIN_P_VALUE, name


@pytest.mark.parametrize("case", ["counts", "learning", "judgment"])
def test_statistics_are_uniform_under_the_true_model(case, rng):
    frame = simulate_bandit_frame([16] * 12)
    if case == "counts":
        model = build_choice_model({"a": LINEAR}, frame.with_columns(n=5), data=TRIAL_DATA | {"count": "n"})
    elif case == "learning":
        model = build_choice_model({"q": Q_LEARNING}, frame, payoffs=PAYOFFS)
    else:
        model = build_trial_model(JUDGMENT, simulate_judgment_frame([16] * 12))
    studies = [model.with_dataset(model.family.build_dataset(x)) for x in simulate_population(model, {}, 25, rng)]
    assert_uniform([compute_ranks(each, lambda study: simulate_population(study, {}, 30, rng)) for each in studies])


def test_statistics_one_step_ahead_are_not_extreme_under_the_true_model(rng):
    frame, linked = simulate_bandit_frame([30] * 20), np.tile([0, 1.0], (20, 1))
    truth, fitted = (build_choice_model({"q": Q_LEARNING}, frame, payoffs=each) for each in (PAYOFFS, None))
    studies = [fitted.with_dataset(truth.family.build_dataset(each)) for each in simulate_at(truth, linked, 20, rng)]
    ranks = [compute_ranks(each, lambda x: simulate_at(x, linked, 50, rng, FITTED_UNIT_VALUES)) for each in studies]
    values = np.array([list(each.values()) for each in ranks])
    assert np.mean((values < 0.05) | (values > 0.95)) < 0.2


@pytest.mark.parametrize(("true_class", "fitted_class"), [("q", "stay"), ("stay", "q")])
@pytest.mark.parametrize("key", [UNIT_VALUES, FITTED_UNIT_VALUES])
def test_statistics_flag_the_wrong_learning_rule(true_class, fitted_class, key, rng):
    frame, units = simulate_bandit_frame([80] * 40), np.arange(40)
    truth = build_choice_model({true_class: LEARNERS[true_class]}, frame, payoffs=PAYOFFS)
    (responses,) = simulate_population(truth, {"median[q.beta]": 5, "median[stay.beta]": 1.5}, 1, rng)
    model = build_choice_model({"a": LEARNERS[fitted_class]}, frame, payoffs=PAYOFFS if key == UNIT_VALUES else None)
    model = model.with_dataset(truth.family.build_dataset(responses))
    candidates = 2 * sample_linked(model, 0, 300)
    best = candidates[units, model.family.compute_log_likelihood(0, units, candidates).argmax(axis=1)]
    ranks = compute_ranks(model, lambda study: simulate_at(study, best, 100, rng, key))
    assert any(rank in (0, 1) for name, rank in ranks.items() if "repeating" in name and name.startswith("Mean"))


def test_center_far_from_its_prior_is_reported():
    checks = build_choice_model({"a": LINEAR | {"parameters": {"beta": RATE}}}).checks
    assert not checks.detect_prior_data_conflicts({"center": np.array([0.0])})
    assert "a.beta is 0.953" in checks.detect_prior_data_conflicts({"center": np.array([3.0])})[0]


def test_only_a_high_lapse_rate_is_reported():
    checks = build_choice_model({"a": LINEAR | {"parameters": {"beta": RATE}}}, lapses=True).checks
    assert not checks.detect_prior_data_conflicts({"center": np.array([0, logit(1e-4)])})
    (text,) = checks.detect_prior_data_conflicts({"center": np.array([0, logit(0.8)])})
    assert "lapse_rate is 0.8" in text and "other parameters' priors" in text


@pytest.mark.parametrize(("spread", "expected"), [(0.4, "smaller `sd`"), (600, "larger `sd`")])
def test_spread_far_from_its_prior_is_reported(spread, expected):
    checks = build_choice_model({"a": LINEAR | {"parameters": {"beta": {"median": 0, "sd": 100}}}}).checks
    assert not checks.detect_prior_data_conflicts({"spread": np.array([20.0])})
    (text,) = checks.detect_prior_data_conflicts({"spread": np.array([spread])})
    assert f"spread of a.beta is {spread}" in text and expected in text
