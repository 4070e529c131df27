"""Compiled formulas, against the evaluator of `data.expressions`."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stratmix.data.expressions import Value, parse_expression
from stratmix.data.expressions.evaluation import evaluate_subexpressions
from stratmix.errors import StratmixError
from stratmix.model.families.parametric.formulas import NUMBER, compile_formula
from stratmix.model.families.parametric.operations import encode_label

# Sums and products of these are exact, so that both evaluators find the same ties.
VALUES = {
    "a": [-2.0, 0.0, 0.5, 1.0],
    "x": [-0.5, 0.0, 1.0, 4.0],
    "gap": [None, 0.0, 2.0],
    "reward": [None, 1.0],
    "cue": ["left", "right", None],
    "flag": ["T", "false"],
}
FRAME = pl.DataFrame(list(product(*VALUES.values())), list(VALUES), orient="row")
INPUTS = {each.name: Value.from_series(each) for each in FRAME}
TEMPLATES = [
    *(f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "/", "=", "!=", "<", "<=", ">", ">=", "and", "or")),
    *(f"{name}({{}})" for name in ("-", "abs", "sign")),
    *(f"{name}({{}}, {{}})" for name in ("least", "greatest")),
    "({} % 2)",
    "(not {})",
    "({} < {} <= {})",
    "({} between {} and {})",
    "({} not in ({}, {}))",
    "if({}, {}, {})",
    "if({} > {}, {}, {})",
    "if(flag, {}, {})",
    "(case flag when true then {} else {} end)",
    "(case when {} < 1 then {} when {} > 0 then {} else {} end)",
    "(case {} when {} then {} when 1 then {} else {} end)",
    "(case cue when 'Left' then {} else {} end)",
    "(if({} > 0, cue, 'left') = 'left')",
]
NULL_TEMPLATES = [
    "coalesce(gap, {})",
    "coalesce(reward, ln(x), {})",
    "if(reward is null, {}, {})",
    "if(gap / x is not null, {}, {})",
    "((reward is true) * {} + (reward is false))",
    "(case when {} > 0 then {} end)",
]
# These are applied last, since the reference's bounds on their errors would make ties.
OUTER_TEMPLATES = ["{0}", "pow({0}, {1})", "round({0}, {1})", "exp(-pow(-ln({0}), {1}))"]
OUTER_TEMPLATES += [
    f"{name}({{0}})" for name in ("floor", "ceil", "round", "sqrt", "exp", "ln", "log2", "log10", "sin", "cos")
]


@st.composite
def draw_expression(draw, templates, depth=3):
    if not depth or not draw(st.integers(0, 5)):
        return draw(st.sampled_from(["a", "a", "a", "x", "x", "gap", "reward", "0", "1", "2", "sqrt(x)", "(a / x)"]))
    template = draw(st.sampled_from(templates))
    return template.format(*(draw(draw_expression(templates, depth - 1)) for _ in range(template.count("{}"))))


@np.errstate(all="ignore")
def evaluate_formula(text):
    """`a` is a parameter, and `reward` a consequence of the choice."""
    columns = {name: value for name, value in INPUTS.items() if name != "a"}
    formula = compile_formula(text, columns, {"a": NUMBER, "reward": NUMBER})
    return np.broadcast_to(formula.evaluate(np.arange(len(FRAME)), lambda name: FRAME[name].to_numpy()), len(FRAME))


@np.errstate(all="ignore")
def evaluate_reference(text):
    *_, value = evaluate_subexpressions(parse_expression(text), INPUTS)
    return value.to_numbers(len(FRAME))


@settings(max_examples=200)
@given(st.sampled_from(OUTER_TEMPLATES), draw_expression(TEMPLATES), draw_expression(TEMPLATES, 1))
def test_formula_equals_the_reference(outer, first, second):
    text = outer.format(first, second)
    np.testing.assert_allclose(evaluate_formula(text), evaluate_reference(text), rtol=1e-9, atol=1e-12)


@settings(max_examples=200)
@given(draw_expression(TEMPLATES + 3 * NULL_TEMPLATES))
def test_formula_with_missing_values_is_the_reference_or_nan(text):
    # SQL skips a missing value in a condition, in `least` and in `greatest`. With a parameter, it is an error.
    actual = evaluate_formula(text)
    is_defined = ~np.isnan(actual)
    np.testing.assert_allclose(actual[is_defined], evaluate_reference(text)[is_defined], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        *(template.replace("{}", "a") for template in NULL_TEMPLATES),
        "pow(gap, a)",
        "pow(a, sqrt(x))",
        "if(x > 0, a * ln(x), 0)",
        "if(a > 0, sqrt(a), -sqrt(-a))",
        "a > 0 or gap > 1",
        "exp(-a * a / (x * a))",
        "a * exp(-if(gap > 0, 1, 1 / 0))",
        "a * (0.1 + 0.2 = 0.3)",
    ],
)
def test_undefined_values_reach_the_result_as_in_the_reference(text):
    np.testing.assert_allclose(evaluate_formula(text), evaluate_reference(text))


def test_text_results_are_encoded():
    expected = [
        np.nan if a > 0 and cue is None else encode_label(cue if a > 0 else "none")
        for a, cue in FRAME.select("a", "cue").rows()
    ]
    np.testing.assert_array_equal(evaluate_formula("if(a > 0, cue, 'None')"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coalesce(sqrt(a), 0)", "test columns only, but found 'sqrt"),
        ("a is null", "test columns only"),
        ("if(a > 0, 'x', 'z') < 'y'", "joins or orders text"),
        ("if(a > 0, 'x', 'z') + cue", "joins or orders text"),
        ("case cue when 'Left' then a when 'left' then 0 end", "cannot tell 'Left' from 'left'"),
        ("a * cue", "these hold text: 'cue'"),
        ("a = cue", "only one is text"),
    ],
)
def test_formula_that_would_differ_is_refused(text, message):
    with pytest.raises(StratmixError, match=message):
        evaluate_formula(text)
