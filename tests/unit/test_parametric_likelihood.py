"""The likelihoods with participant-level parameters, against separate loops over the trials."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit, logsumexp
from support import trials
from support.parametric import (
    CHOICE,
    JUDGMENT,
    LINEAR,
    POSITIVE,
    Q_LEARNING,
    RATE,
    REAL,
    THRESHOLD,
    build_choice_model,
    sample_linked,
    set_cell,
    simulate_bandit_frame,
)
from support.trials import TRIAL_DATA, build_trial_model, simulate_choice_frame, simulate_judgment_frame

INVERSE_LINKS = {"identity": float, "log": math.exp, "logit": expit}


def list_trials(frame):
    """Return each participant's answered rows, in order."""
    return [each.to_dicts() for each in frame.drop_nulls("response").partition_by("id")]


def name_parameters(model, class_index, linked):
    population = model.family.population
    parameters = [population.unit_parameters[index] for index in population.class_parameters[class_index]]
    return {each.name: INVERSE_LINKS[each.prior.link](value) for each, value in zip(parameters, linked, strict=True)}


def assert_likelihood(model, frame, compute_expected, class_index=0):
    """Compare with `compute_expected(rows, **parameters)`, for units in any order and with repeats."""
    units = np.array([*range(model.family.unit_count), 0])[::-1]
    linked, rows = sample_linked(model, class_index)[units], list_trials(frame)
    expected = [
        [compute_expected(rows[unit], **name_parameters(model, class_index, draw)) for draw in draws]
        for unit, draws in zip(units, linked, strict=True)
    ]
    components = model.family.components
    offset = components.log_offset[components.class_index == class_index][units, None]
    assert model.family.compute_log_likelihood(class_index, units, linked) + offset == pytest.approx(np.array(expected))


def compute_log_choice(utility, row, lapse_rate=0):
    log_probability = utility[row["response"]] - logsumexp(list(utility.values()))
    if lapse_rate:
        log_probability = math.log((1 - lapse_rate) * math.exp(log_probability) + lapse_rate / len(utility))
    return row.get("n", 1) * log_probability


def iterate_q_values(rows, alpha, options="AB"):
    block = None
    for row in rows:
        if row["block"] != block:
            block, q = row["block"], dict.fromkeys(options, 0.5)
        yield row, dict(q)
        q[row["response"]] += alpha * ((row["reward"] or 0) - q[row["response"]])


def compute_q_likelihood(rows, alpha, beta, lapse_rate=0, options="AB"):
    return sum(
        compute_log_choice({option: beta * value for option, value in q.items()}, row, lapse_rate)
        for row, q in iterate_q_values(rows, alpha, options)
    )


@pytest.mark.parametrize("options", ["AB", "ABC"])
@pytest.mark.parametrize("lapses", [False, True])
@pytest.mark.parametrize("has_counts", [False, True])
@pytest.mark.parametrize("scale", [1, 300, 5000])
def test_utilities_by_option(options, lapses, has_counts, scale):
    frame = simulate_bandit_frame(options=options)
    frame = frame.with_columns(n=pl.int_range(pl.len()) % 4 + 1) if has_counts else frame
    utility = {"C": 0, "B": "y + bias", "A": f"{scale} * beta * x"}
    model = build_choice_model(
        {"a": {"parameters": {"bias": REAL, "beta": POSITIVE}, "utility": {x: utility[x] for x in options[::-1]}}},
        frame,
        options=list(options),
        lapses=lapses,
        data=TRIAL_DATA | {"count": "n" if has_counts else None},
    )

    def compute_expected(rows, bias, beta, lapse_rate=0):
        assert bool(lapse_rate) == lapses
        utilities = [dict(zip(options, [scale * beta * r["x"], r["y"] + bias, 0], strict=False)) for r in rows]
        return sum(compute_log_choice(*each, lapse_rate) for each in zip(utilities, rows, strict=True))

    assert_likelihood(model, frame, compute_expected)


def test_likelihood_of_many_trials_does_not_underflow():
    frame = simulate_bandit_frame([1200, 5])
    assert_likelihood(build_choice_model({"q": Q_LEARNING}, frame), frame, compute_q_likelihood)


@pytest.mark.parametrize("utility", [{"A": "x", "B": 0.5}, {"A": 1, "B": 0.5}])
def test_utility_without_parameters(utility):
    def compute_expected(rows):
        return sum(compute_log_choice({"A": row.get(utility["A"], 1), "B": 0.5}, row) for row in rows)

    assert_likelihood(build_choice_model({"a": {"utility": utility}}), simulate_bandit_frame(), compute_expected)


@pytest.mark.parametrize("options", ["AB", "ABC"])
@pytest.mark.parametrize("lapses", [False, True])
def test_learning_with_blocks_missed_trials_and_shuffled_rows(options, lapses):
    frame = simulate_bandit_frame(options=options)
    for index in (0, 11, 20):
        frame = set_cell(set_cell(frame, "response", index, None), "reward", index, None)
    shuffled = frame.sort("id", pl.col("trial") % 5)
    model = build_choice_model({"q": Q_LEARNING}, shuffled, options=list(options), lapses=lapses)
    assert_likelihood(model, frame, lambda rows, **values: compute_q_likelihood(rows, **values, options=options))


def test_last_trial_of_a_block_needs_no_reward():
    is_last = pl.col("trial") == pl.col("trial").max().over("id", "block")
    frame = simulate_bandit_frame().with_columns(reward=pl.when(~is_last).then("reward"))
    assert_likelihood(build_choice_model({"q": Q_LEARNING}, frame), frame, compute_q_likelihood)


@pytest.mark.parametrize("payoffs", [None, {"reward": 1}])
@pytest.mark.parametrize(
    "update",
    ["if(reward IS NULL, q, q + chosen * alpha * (reward - q))", "q + chosen * alpha * (coalesce(reward, q) - q)"],
)
def test_missing_rewards_can_be_handled(update, payoffs):
    frame = set_cell(simulate_bandit_frame(), "reward", 1, None)
    model = build_choice_model({"q": Q_LEARNING | {"state": {"q": {"update": update}}}}, frame, payoffs=payoffs)

    def compute_expected(rows, alpha, beta):
        total, q = 0, {(block, option): 0 for block in (1, 2) for option in "AB"}
        for row in rows:
            total += compute_log_choice({option: beta * q[row["block"], option] for option in "AB"}, row)
            if row["reward"] is not None:
                q[row["block"], row["response"]] += alpha * (row["reward"] - q[row["block"], row["response"]])
        return total

    assert_likelihood(model, frame, compute_expected)


def test_states_update_from_the_old_values():
    is_first = pl.col("trial") == pl.col("trial").min().over("id", "block")
    frame = simulate_bandit_frame().with_columns(start=pl.when(is_first).then("y"))
    definition = {
        "parameters": {"alpha": RATE, "q0": REAL},
        "state": {
            "q": {"initial": {"A": "q0 + start", "B": 1}, "update": "q + alpha * (reward - q.chosen) + trace * chosen"},
            "trace": {"initial": "q0", "update": {"B": "q.A * chosen.B - trace", "A": "q + chosen + trace.B"}},
            "count": {"update": "count + 1"},
        },
        "utility": {"A": "q + trace.B / (1 + count)", "B": "q * x - count.A"},
    }

    def compute_expected(rows, alpha, q0):
        total, block = 0, None
        for row in rows:
            if row["block"] != block:
                block, q, trace, count = row["block"], {"A": q0 + row["start"], "B": 1}, {"A": q0, "B": q0}, 0
            total += compute_log_choice({"A": q["A"] + trace["B"] / (1 + count), "B": q["B"] * row["x"] - count}, row)
            choice = row["response"]
            q, trace, count = (
                {x: q[x] + alpha * (row["reward"] - q[choice]) + trace[x] * (x == choice) for x in "AB"},
                {"A": q["A"] + (choice == "A") + trace["B"], "B": q["A"] * (choice == "B") - trace["B"]},
                count + 1,
            )
        return total

    assert_likelihood(build_choice_model({"a": definition}, frame), frame, compute_expected)


@pytest.mark.parametrize(
    ("options", "is_first"),
    [
        (["left", "right"], "response = 'Left'"),
        (["left", "right"], "CASE Response WHEN 'right' THEN 0 ELSE 1 END"),
        (["1", "2"], "2 - response"),
        (["0.5", "-1"], "response = 0.5"),
        (["T", "F"], "response = true"),
        (["TRUE", "FALSE"], "if(response, 1, 0)"),
    ],
)
def test_update_reads_the_response(options, is_first):
    frame = simulate_bandit_frame(options=options)
    definition = {
        "parameters": {"beta": REAL},
        "state": {"n": {"update": f"n + ({is_first})"}},
        "utility": {options[0]: "beta * n", options[1]: 0},
    }

    def compute_expected(rows, beta):
        total = 0
        for index, row in enumerate(rows):
            count = sum(each["response"] == options[0] and each["block"] == row["block"] for each in rows[:index])
            total += compute_log_choice({options[0]: beta * count, options[1]: 0}, row)
        return total

    assert_likelihood(build_choice_model({"a": definition}, frame, options=options), frame, compute_expected)


def integrate_error_rate(rows, predictions, option_count, low, high):
    def compute_likelihood(rate):
        likelihood = 1
        for row, prediction in zip(rows, predictions, strict=True):
            probability = 1 - rate if prediction == row["response"] else rate / (option_count - 1)
            likelihood *= (1 / option_count if prediction is None else probability) ** row.get("n", 1)
        return likelihood

    return math.log(integrate.quad(compute_likelihood, low, high, epsabs=0)[0] / (high - low))


@pytest.mark.parametrize(
    ("options", "text", "predict"),
    [
        (["A", "B"], "if(x > theta, 'a', 'B')", lambda row, theta: "A" if row["x"] > theta else "B"),
        (["A", "B", "C"], "if(x > theta, cue, 'None')", lambda row, theta: row["cue"] if row["x"] > theta else None),
        (["1", "2", "3"], "1 + (x > theta) + (y > theta)", lambda r, t: str(1 + (r["x"] > t) + (r["y"] > t))),
        (["1", "0"], "x > theta", lambda row, theta: str(int(row["x"] > theta))),
        (["False", "True"], "x > theta", lambda row, theta: str(row["x"] > theta)),
        (["1", "2"], "if(x > theta, 2, -1)", lambda row, theta: "2" if row["x"] > theta else None),
    ],
)
@pytest.mark.parametrize("limits", [None, (0.05, 0.3)])
def test_predictions_with_an_integrated_error_rate(options, text, predict, limits):
    frame = simulate_bandit_frame(options=options).with_columns(
        cue=pl.col("response").reverse(), n=pl.int_range(pl.len()) % 3 + 1
    )
    model = build_choice_model(
        {"a": {"parameters": {"theta": REAL}, "predict": text}},
        frame,
        options=options,
        no_prediction=["none", "NONE", -1],
        error={"between": limits},
        data=TRIAL_DATA | {"count": "n"},
    )

    def compute_expected(rows, theta):
        predictions = [predict(row, theta) for row in rows]
        return integrate_error_rate(rows, predictions, len(options), *(limits or (0, 1 - 1 / len(options))))

    assert_likelihood(model, frame, compute_expected)


def test_prediction_from_states():
    predict = "CASE WHEN q.A > q.B THEN 'A' WHEN q.A < q.B THEN 'B' ELSE 'tie' END"
    definition = {"parameters": {"alpha": RATE}, "state": Q_LEARNING["state"], "predict": predict}

    def compute_expected(rows, alpha):
        predictions = [None if q["A"] == q["B"] else max(q, key=q.get) for _, q in iterate_q_values(rows, alpha)]
        return integrate_error_rate(rows, predictions, 2, 0, 0.5)

    model = build_choice_model({"a": definition}, no_prediction="tie")
    assert_likelihood(model, simulate_bandit_frame(), compute_expected)


@pytest.mark.parametrize(
    "definition", [{"utility": {"A": "sqrt(a + 9)", "B": 0}}, {"predict": "if(sqrt(a + 9) > 3, 'A', 'B')"}]
)
@pytest.mark.parametrize("robust", [False, True])
def test_undefined_formula_gives_nan(definition, robust):
    model = build_choice_model({"a": definition | {"parameters": {"a": REAL}}}, robust=robust)
    linked = sample_linked(model, 0)
    linked[:, 1, 0] = -10
    log_likelihood = model.family.compute_log_likelihood(0, np.arange(4), linked)
    assert np.isnan(log_likelihood).tolist() == [[False, True, False]] * 4


def test_other_classes_keep_their_likelihoods():
    frame, parametric = simulate_choice_frame(), {"parameters": {"b": REAL}, "utility": {"A": "b", "B": 0, "C": 0}}
    fixed = build_trial_model(trials.CHOICE, frame).family
    model = build_trial_model(trials.CHOICE, frame, classes={"biased": parametric} | trials.CHOICE["classes"])
    model.validate_data()
    assert model.family.components.log_offset == pytest.approx([0] * 4 + list(fixed.components.log_offset))
    expected, actual = (each.estimate_change_points(np.ones(0)) for each in (fixed, model.family))
    assert actual.probability == pytest.approx(expected.probability)
    assert np.array_equal(actual.class_index, expected.class_index + 1)


def test_shared_parameters_have_one_population():
    classes = {
        "linear": {"parameters": {"bias": REAL}, "utility": {"A": "beta * x", "B": "bias"}},
        "guess": {"guess": True},
        "q": Q_LEARNING | {"parameters": {"alpha": RATE, "lapse_rate": RATE}},
        "threshold": THRESHOLD,
    }
    model = build_choice_model(classes, parameters={"beta": POSITIVE}, lapses=True)
    population = model.family.population
    labels = {k: [population.unit_parameters[i].label for i in own] for k, own in population.class_parameters.items()}
    assert labels == {
        0: ["linear.bias", "lapse_rate", "beta"],
        2: ["q.alpha", "q.lapse_rate", "beta"],
        3: ["threshold.theta"],
    }
    assert len(population.unit_parameters) == 6
    assert_likelihood(model, simulate_bandit_frame(), compute_q_likelihood, class_index=2)


def test_trial_values_are_those_before_each_choice():
    frame, model = simulate_bandit_frame(), build_choice_model({"q": Q_LEARNING}, lapses=True)
    units = np.array([0, 3])
    linked, expected = sample_linked(model, 0)[units], []
    for unit, draws in zip(units, linked, strict=True):
        by_draw = [
            [
                [*q.values(), *(math.exp(compute_log_choice(utility, {"response": x}, lapse_rate)) for x in "AB")]
                for _, q in iterate_q_values(list_trials(frame)[unit], alpha)
                for utility in [{option: beta * value for option, value in q.items()}]
            ]
            for alpha, beta, lapse_rate in (name_parameters(model, 0, draw).values() for draw in draws)
        ]
        expected.append(np.mean(by_draw, axis=0))
    columns = model.family.predict_trials(0, units, linked)
    actual, is_selected = np.column_stack(list(columns.values())), np.isin(model.dataset.observation_unit, units)
    assert list(columns) == ["q_A", "q_B", "p_A", "p_B"]
    assert actual[is_selected] == pytest.approx(np.concatenate(expected))
    assert np.isnan(actual[~is_selected]).all()


def test_trial_values_of_predictions_use_the_posterior_error_rate():
    frame = simulate_bandit_frame()
    classes = {"threshold": THRESHOLD, "fixed": {"predict": "if(x > 0, 'A', 'B')"}, "linear": LINEAR}
    family, rows = build_choice_model(classes, robust=True, data=CHOICE["data"]).family, list_trials(frame)[0]
    predictions = ["A" if row["x"] > 0 else "B" for row in rows]
    log_marginal = integrate_error_rate(rows, predictions, 2, 0, 0.5)
    expected = [
        math.exp(integrate_error_rate([*rows, {"response": "A"}], [*predictions, each], 2, 0, 0.5) - log_marginal)
        for each in predictions
    ]
    for class_index in (0, 1):
        actual = family.predict_trials(class_index, np.array([0]), np.zeros((1, 2, 1)))["p_A"]
        assert actual[: len(rows)] == pytest.approx(expected)
    assert family.predict_trials(3, np.array([0]), np.zeros((1, 2, 0)))["p_A"][0] == 0.5


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
@pytest.mark.parametrize("censoring", [False, True])
@pytest.mark.parametrize("lapses", [False, True])
def test_judgments(link, censoring, lapses):
    frame = simulate_judgment_frame()
    frame = set_cell(set_cell(frame, "response", 0, 0.0), "response", 10, 100.0)
    model = build_trial_model(JUDGMENT, frame, link=link, censoring=censoring, lapses=lapses)
    apply_link, get_slope, (start, end) = {
        "identity": (float, lambda x: 1, (0, 100)),
        "log": (math.log, lambda x: 1 / x, (0.25, 100)),
        "logit": (lambda x: logit(x / 100), lambda x: 100 / (x * (100 - x)), (0.25, 99.75)),
    }[link]
    low, high = map(apply_link, (0.5, 99.5) if censoring else (start, end))
    bound_probability = 1 / 101 if censoring else 0

    def compute_expected(rows, w, noise, lapse_rate=0):
        total, sd = 0, math.hypot(noise, model.family.scale.rounding_sd)
        for row in rows:
            normal = stats.norm(apply_link(w * row["first"] + (1 - w) * row["second"]), sd)
            response = min(max(row["response"], start), end)
            if censoring and row["response"] in (0, 100):
                log_density = normal.logsf(high) if row["response"] else normal.logcdf(low)
                lapse = bound_probability
            else:
                log_density = normal.logpdf(apply_link(response)) + math.log(get_slope(response))
                lapse = (1 - 2 * bound_probability) / (high - low) * get_slope(response)
            total += math.log((1 - lapse_rate) * math.exp(log_density) + lapse_rate * lapse) if lapses else log_density
        return total

    assert_likelihood(model, frame, compute_expected)


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_judgment_densities_of_all_responses_sum_to_one(link):
    responses = np.arange(0, 100.01, 0.05).round(2)
    frame = pl.DataFrame({"response": responses}).with_columns(
        id=pl.int_range(pl.len()), group=pl.lit("X"), trial=1, first=85, second=60
    )
    family = build_trial_model(JUDGMENT, frame, link=link, resolution=0.05, robust=True).family
    linked = np.tile([0, math.log(25 if link == "identity" else 0.6), logit(0.3)], (len(frame), 1, 1))
    rule, _, contaminant = family.components.log_offset.reshape(3, -1)
    rule = rule + family.compute_log_likelihood(0, np.arange(len(frame)), linked)[:, 0]
    assert 0.05 * np.exp([rule, contaminant]).sum(axis=1) == pytest.approx([1, 1], abs=0.005)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_judgment_densities_without_bounds_integrate_to_one(link):
    model = build_trial_model(JUDGMENT, simulate_judgment_frame(), link=link, bounds=None, robust=True, censoring=False)
    grid = np.linspace(-14, 14, 8001)
    responses = 50 + 10 * np.sinh(grid) if link == "identity" else np.exp(4 + np.sinh(grid * 0.38))
    frame = pl.DataFrame({"response": responses}).with_columns(
        id=pl.int_range(pl.len()), group=pl.lit("X"), trial=1, first=85, second=60
    )
    family = model.with_dataset(build_trial_model(JUDGMENT, frame, bounds=None).dataset).family
    linked = np.tile([0, math.log(25 if link == "identity" else 0.6), logit(0.3)], (len(frame), 1, 1))
    rule = family.components.log_offset[: len(frame)] + family.compute_log_likelihood(0, np.arange(8001), linked)[:, 0]
    assert np.trapezoid(np.exp(rule), responses) == pytest.approx(1, abs=0.005)
