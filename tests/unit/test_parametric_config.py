"""Configs with participant-level parameters, as a user writes them, and their errors."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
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
    set_cell,
    simulate_bandit_frame,
)
from support.trials import TRIAL_DATA, build_trial_model, simulate_judgment_frame

from stratmix.config.families.parameters import MAX_CLASS_PARAMETERS
from stratmix.config.loader import dump_spec, parse_config, parse_spec, parse_yaml
from stratmix.data import limits
from stratmix.data.cleaning import load_dataset
from stratmix.errors import StratmixError
from stratmix.model.mixture import MixtureModel


def load_models(text):
    return parse_config(parse_yaml(text, "config"), Path()).models["study"]


def check_analysis(settings, frame, path):
    """Read `settings` as YAML and `frame` as a file, and validate the model."""
    frame.write_csv(path)
    settings = settings | {"data": settings["data"] | {"path": str(path)}}
    spec = load_models(yaml.safe_dump({"analyses": {"study": settings}}, sort_keys=False))["main"]
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout))
    model.validate_data()
    return model


def build_utility(text, **parameters):
    return {"parameters": parameters or {"beta": POSITIVE}, "utility": {"A": text, "B": 0}}


def build_learner(**state):
    return Q_LEARNING | {"state": {"q": Q_LEARNING["state"]["q"] | state}}


def build_sum(count):
    names = [f"w{index}" for index in range(count)]
    return build_utility(" + ".join(names), **dict.fromkeys(names, REAL))


@pytest.mark.parametrize(
    ("definition", "changes", "message"),
    [
        (build_utility("x", x=REAL), {}, "'x' is both a column"),
        (build_utility("Reward", Reward=REAL), {}, "'Reward' is both a column"),
        ({"state": {"y": {"update": "chosen"}}, "utility": "y"}, {}, "'y' is both a column"),
        (build_utility("beta * rewad"), {}, "Did you mean 'reward'?"),
        (build_utility("beta * bta"), {}, "Did you mean 'beta'?"),
        (build_utility("beta * expo(x)"), {}, "Did you mean 'exp'?"),
        (build_utility("beta * x ^ 2"), {}, "write pow(x, y)"),
        (build_utility("beta * group"), {}, "utility: 'beta * group' needs numbers"),
        (build_utility("if(beta > 1, 'A', 'B')"), {}, "gives text, but numbers are needed"),
        (build_utility("beta * __import__('os')"), {}, "unknown function '__import__'"),
        (build_utility("beta.__class__ + beta"), {}, "'beta.__class__', which is neither a column"),
        (build_utility("beta * x[0]"), {}, "'[' is not allowed"),
        (build_utility("(" * 500 + "beta" + ")" * 500), {}, "levels of nesting"),
        (build_utility("x"), {}, "the parameter 'beta' is in none of the class's formulas"),
        (LINEAR, {"parameters": {"k": REAL}}, "parameters.k is in no class's formula"),
        (LINEAR, {"parameters": {"beta": REAL}}, "'beta' is declared twice"),
        ({"predict": "if(x > k, 'A', 'B'"}, {"parameters": {"k": REAL}}, "expected ')' at the end"),
        (build_utility("chosen", chosen=REAL), {}, "has its own meaning"),
        (build_utility("x", **{"a b": REAL}), {}, "a name starts with a letter"),
        (build_utility("b", b=RATE | {"median": 1}), {}, "needs a `median` between 0 and 1"),
        (build_utility("lapse_rate", lapse_rate=RATE), {}, "is a parameter of the likelihood"),
        (build_utility("x", lapse_rate=RATE), {"lapses": False}, "but `lapses: false`"),
        (THRESHOLD, {"lapses": True}, "only a class with `utility` has lapses"),
        (build_sum(MAX_CLASS_PARAMETERS + 1), {}, "found 11 parameters, and the limit is 10"),
        (LINEAR | {"utility": "beta * x"}, {}, "is the same for every option"),
        (Q_LEARNING | {"utility": "beta * (q.A - q.B)"}, {}, "is the same for every option"),
        (LINEAR | {"utility": {"A": "beta"}}, {}, "each of the options A, B. Found A."),
        (LINEAR | {"utility": {"A": "beta", "B": 0, "a": 1}}, {}, "Found A, B, a."),
        (LINEAR | {"utility": {"A": "beta", "C": 0}}, {}, "utility: 'C' is not an option"),
        (LINEAR | {"utility": {"A": "beta", "B": None}}, {}, "should be a valid string"),
        (LINEAR | {"utility": ["beta", 0]}, {}, "should be a valid string"),
        (LINEAR | {"predict": "x"}, {}, "Found parameters, predict, utility"),
        (build_utility("beta * (response = 'A')"), {}, "'response' is known only after the choice"),
        (build_utility("beta * chosen"), {}, "`chosen` is known only after the choice"),
        (THRESHOLD | {"predict": "if(chosen > theta, 'A', 'B')"}, {}, "'chosen', which is neither a column"),
        (THRESHOLD | {"predict": "if(x > theta, 'A', 'b2')"}, {}, "predict gives 'b2', which is not one of A, B"),
        (THRESHOLD | {"predict": "1 / (1 + exp(theta))"}, {}, "gives 0.5, which is not one of A, B"),
        (Q_LEARNING | {"utility": "beta * (q - q.chosen)"}, {}, "'q.chosen' is known only after the choice"),
        (Q_LEARNING | {"utility": "beta * (q - q.C)"}, {}, "'q.C': 'C' is not an option"),
        (Q_LEARNING | {"utility": {"A": "beta", "B": 0}}, {}, "the state 'q' has no effect"),
        (Q_LEARNING | {"utility": None, "predict": "beta * q"}, {}, "write q.OPTION"),
        (Q_LEARNING | {"utility": "beta * q * reward"}, {"payoffs": {"reward": 1}}, "'reward' is known only after"),
        (build_learner(initial="q.A"), {}, "cannot use the state 'q.A'"),
        (build_learner(initial={}), {}, "initial: give one expression for each of the options A, B. Found none"),
        (build_learner(update={"A": "alpha"}), {}, "state.q.update: give one expression for each"),
        (Q_LEARNING, {"data": TRIAL_DATA | {"trial": None}}, "Give `data.trial`"),
        (LINEAR, {"payoffs": {}}, "applies only where a class has `state`"),
        (Q_LEARNING, {"payoffs": {"Reward": 1}}, "found both 'Reward' and 'reward'"),
        (Q_LEARNING, {"payoffs": {"response": 1}}, "payoffs.response: this is the response"),
        (Q_LEARNING, {"payoffs": {"reward": "alpha"}}, "'alpha' is a parameter or state"),
        (Q_LEARNING, {"payoffs": {"reward": "1 - reward"}}, "Write previous.reward"),
        (Q_LEARNING, {"payoffs": {"reward": "previous.x"}}, "must precede a key of `payoffs`"),
        (Q_LEARNING, {"payoffs": {"reward": 1, "x": "1 +"}}, "payoffs.x: '1 +' is neither"),
        (Q_LEARNING, {"payoffs": {"reward": {"A": 1}}}, "payoffs.reward: give one expression for each"),
        (Q_LEARNING, {"payoffs": {"reward": "ln(x)"}}, "Row 3 of the data: payoffs.reward is not finite"),
        (Q_LEARNING, {"payoffs": {"group": 1}}, "the column 'group' holds text"),
    ],
)
def test_invalid_choice_model_is_refused(definition, changes, message, tmp_path):
    with pytest.raises(StratmixError, match=re.escape(message)):
        check_analysis(CHOICE | {"classes": {"a": definition}} | changes, simulate_bandit_frame(), tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("definition", "changes", "message"),
    [
        ({"predict": "w * response"}, {}, "'response' is the response"),
        ({"predict": "w * chosen"}, {}, "'chosen', which is neither a column"),
        ({"predict": "w * first / 0"}, {}, "predict is not finite, but inf"),
        ({"predict": "w * first - 50"}, {"link": "log"}, "`link: log` needs values of 0 or more"),
        ({"predict": "w * first / 100"}, {}, "suggests different units"),
        ({"predict": "w * first", "intercept": {"mean": 0, "sd": 1}}, {}, "has no `intercept`"),
        ({"predict": "w * first"}, {"lapse": {"between": [0, 0.1]}}, "has no `lapse`"),
        ({"predict": "w * first"}, {"parameters": {"noise": REAL}}, "with `link: log`"),
    ],
)
def test_invalid_judgment_model_is_refused(definition, changes, message, tmp_path):
    settings = JUDGMENT | {"classes": {"a": {"parameters": {"w": RATE}} | definition}} | changes
    with pytest.raises(StratmixError, match=re.escape(message)):
        check_analysis(settings, simulate_judgment_frame(), tmp_path / "a.csv")


def test_parameter_of_another_class_is_refused():
    with pytest.raises(StratmixError, match="Another class declares it"):
        build_choice_model({"a": LINEAR, "b": build_utility("beta * k", k=REAL)})


@pytest.mark.parametrize(
    ("definition", "column", "value", "pattern"),
    [
        (build_utility("beta / x"), "x", 0.0, r"utility is not finite, but inf: 'beta / x', where beta = 2, x = 0\."),
        (LINEAR, "y", None, r"utility is not finite, but nan: 'y', where y is missing\."),
        (Q_LEARNING, "reward", None, r"state\.q\.update .* alpha = 0\.3, reward is missing\..*if\(reward IS NULL"),
    ],
)
def test_formula_that_is_not_finite_names_the_row_and_the_values(definition, column, value, pattern, tmp_path):
    frame = set_cell(simulate_bandit_frame(), column, 10, value)
    with pytest.raises(StratmixError, match=rf"Row 12 of the data: classes\.a\.{pattern}"):
        check_analysis(CHOICE | {"classes": {"a": definition}}, frame, tmp_path / "a.csv")


def test_parameter_that_leaves_the_domain_is_refused():
    with pytest.raises(StratmixError, match=r"where b = -\d.*`link: log`"):
        build_choice_model({"a": build_utility("sqrt(b)", b={"median": 1, "sd": 1})})


@pytest.mark.parametrize(
    "text",
    [
        "if(gain >= 0, pow(gain, a), -b * pow(-gain, a))",
        "sign(gain) * pow(abs(gain), a) * if(gain < 0, b, 1)",
        "gain * exp(-b * pow(-ln(p), a))",
        "b * pow(p, a) / pow(pow(p, a) + pow(1 - p, a), 1 / a)",
        "b * pow(p, a) / (b * pow(p, a) + pow(1 - p, a))",
        "1 / (1 + pow((1 - p) / p, a) * pow(3, b))",
        "b * (1 - exp(-a * abs(gain))) / a",
    ],
)
def test_ordinary_models_are_finite_at_the_ends_of_their_ranges(text):
    frame = simulate_bandit_frame([9] * 30)
    frame = frame.with_columns(gain=np.resize([-500, 0, 500], 270), p=np.resize(np.repeat([0, 0.3, 1], 3), 270))
    build_choice_model({"a": build_utility(text, a=POSITIVE | {"median": 1, "sd": 1}, b=POSITIVE)}, frame)


def test_too_many_participants_times_parameters_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNIT_PARAMETERS", replace(limits.UNIT_PARAMETERS, maximum=7))
    with pytest.raises(StratmixError, match=r"has 8 participant-level parameters.*the limit is 7"):
        build_choice_model({"learner": Q_LEARNING})


def test_class_may_have_as_many_parameters_as_the_limit():
    model = build_choice_model({"a": build_sum(MAX_CLASS_PARAMETERS)}, lapses=True)
    assert len(model.family.population.columns) == MAX_CLASS_PARAMETERS + 1


def test_anchors_numbers_and_variants():
    models = load_models("""
analyses:
  study:
    kind: choice
    robust: false
    data: {participant: id, response: response}
    options: [1, 2]
    classes:
      a: &a
        parameters: {b: &prior {median: 1e-1, sd: 1}}
        utility: {1.0: b * x, 2: -.5}
      b: {<<: *a, utility: {2: 0, 1: b}}
    variants:
      added:
        classes: {a: {parameters: {c: *prior}, utility: {2: c}}}
      deleted:
        classes: {a: {parameters: {b: null}, utility: {1.0: x}}}
      shared:
        parameters: {b: *prior}
        classes: {a: {parameters: null}, b: {parameters: null}}
      fixed:
        classes: {a: {parameters: null, utility: null, predict: 1}, b: null}
""")
    frame, labels = simulate_bandit_frame(options="12"), {}
    for name, spec in models.items():
        assert parse_spec(dump_spec(spec)) == spec
        model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))
        model.validate_data()
        family = model.parametric_family
        labels[name] = family and [each.label for each in family.population.unit_parameters]
    expected = {"main": ["a.b", "b.b"], "added": ["a.b", "a.c", "b.b"], "deleted": ["b.b"], "shared": ["b"]}
    assert labels == expected | {"fixed": None}


@pytest.mark.parametrize("column", ["my rule", "chosen", "noise", "lapse_rate", "random", "rule (2)"])
def test_models_without_parameters_may_predict_any_column(column):
    choices = simulate_bandit_frame().with_columns(
        pl.col("response").reverse().alias(column), rule=pl.col("response").reverse()
    )
    judgments = simulate_judgment_frame().with_columns(pl.col("first").alias(column), rule="first")
    for settings, frame in [(CHOICE, choices), (JUDGMENT, judgments)]:
        model, expected = (build_trial_model(settings, frame, classes={"a": {"predict": x}}) for x in (column, "rule"))
        model.validate_data()
        assert model.spec.family_name == model.spec.stan_program == settings["kind"]
        assert not model.spec.data_layout.keeps_role_names
        assert np.array_equal(model.family.components.log_offset, expected.family.components.log_offset)


@pytest.mark.parametrize("column", ["chosen", "noise", "lapse_rate"])
def test_judgment_formulas_may_read_columns_with_reserved_names(column):
    frame = simulate_judgment_frame().with_columns(pl.col("first").alias(column))
    classes = {"a": {"parameters": {"w": RATE}, "predict": f"w * {column}"}}
    model = build_trial_model(JUDGMENT, frame, classes=classes, robust=True)
    assert model.family.predict_at_prior()["a"] == pytest.approx(0.3 * frame["first"].to_numpy())
