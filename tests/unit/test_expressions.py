"""Expressions give the value of exact arithmetic, or an error that names the row and the cause."""

import math
import operator
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from support.data_files import load_with_layout

from stratmix.config.data import DataLayout
from stratmix.config.expressions import MAX_NESTING_DEPTH
from stratmix.data.expressions import UndefinedValueError, Value, evaluate_expression, parse_expression
from stratmix.errors import StratmixError

ROWS = """id,y,x,loss,side,cue,pair,gap,other
p,0,1,2,Left,TRUE,AB,1,1
p,0,3,0,right,FALSE,Ab,,2
p,0,7,-4,Left,true,AB,3,
"""
COLUMNS = {"participant": "id", "response": "y"}


@pytest.fixture
def predict(tmp_path):
    (path := tmp_path / "data.csv").write_text(ROWS)

    def read_predictor(text, as_labels=False):
        key = "label_predictors" if as_labels else "numeric_predictors"
        dataset = load_with_layout(path, DataLayout("trials", **{key: (text,)}), **COLUMNS)
        return list((dataset.get_label_predictor if as_labels else dataset.get_numeric_predictor)(text))

    return read_predictor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 < x < 5", [0, 1, 0]),
        ("7 >= x > 1 > 0", [0, 1, 1]),
        ("(2 < x) < 5", [1, 1, 1]),
        ("floor(x / loss) = 7", [0, 0, 0]),
        ("NOT x NOT BETWEEN 1 AND 3 AND x <> 1 OR x == 7", [0, 1, 1]),
        ("-x * -2 - 8 / 4 / 2 - +1", [0, 4, 12]),
        ("side = 'left'", [1, 0, 1]),
        ("side NOT IN (' LEFT', 'up')", [0, 1, 0]),
        ("CASE side WHEN 'Right' THEN 1 WHEN 'left' THEN 2 END", [2, 1, 2]),
        ("if(x > 2, 'LEFT', 'up') = side", [0, 0, 1]),
        ("side < 'M'", [1, 0, 1]),
        ("CASE pair WHEN 'Ab' THEN 1 WHEN 'AB' THEN 2 END", [2, 1, 2]),
        ("(pair = 'Ab') - (pair = 'AB')", [-1, 1, -1]),
        ("cue = true", [1, 0, 1]),
        ("if(cue, 2, 3) + (cue IS FALSE) + (cue = (x < 5))", [3, 4, 2]),
        ("0.1 + 0.2 - 0.3 > 0", [0, 0, 0]),
        ("sign(x * 0.1 - 0.3)", [-1, 0, 1]),
        ("1000000.1 - 1000000 = 0.1", [1, 1, 1]),
        ("x * 1e-30 > 2e-30", [0, 1, 1]),
        ("1 + x * 1e-14 > 1", [1, 1, 1]),
        ("floor((0.1 + 0.7) * 10) + ceil(x * 0.1 * 10)", [9, 11, 15]),
        ("0.7 % 0.1 + loss % 3", [2, 0, -1]),
        ("round(x / 2) + round(1.015, 2)", [1.02, 3.02, 5.02]),
        ("sqrt(0.3 - 0.1 - 0.2) + pow(-2, 0.1 * 3 * 10)", [-8, -8, -8]),
        ("ln(x) + ln(3) = ln(3 * x) AND pow(sqrt(x), 2) = x AND exp(ln(x)) = x", [1, 1, 1]),
        ("log2(8) + log10(100) + pow(sin(x), 2) + pow(cos(x), 2)", [6, 6, 6]),
        ("if(loss < 0, -sqrt(-loss), if(loss = 0, 0, x / loss))", [0.5, 0, -2]),
        ("loss != 0 AND x / loss > 0", [1, 0, 0]),
        ("x / loss > 0", [1, 1, 0]),
        ("1 / (1 + exp(1000 * x)) + least(x / abs(loss), 10)", [0.5, 10, 1.75]),
        ("CASE WHEN gap > 2 THEN 1 WHEN gap IS NULL THEN 2 ELSE 3 END", [3, 2, 1]),
        ("coalesce(greatest(gap, other), 0)", [1, 2, 3]),
        ("if(x = 3, other, gap)", [1, 2, 3]),
    ],
)
def test_an_expression_has_its_exact_value(predict, text, expected):
    assert predict(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x * 0.1 - 0.3", ["-0.2", "0", "0.4"]),
        ("if(x > 2, x * 0.1, 'it''s')", ["it's", "0.3", "0.7"]),
        ("side + pair", ["LeftAB", "rightAb", "LeftAB"]),
        ("x > 2", ["false", "true", "true"]),
    ],
)
def test_a_label_has_no_rounding_error(predict, text, expected):
    assert predict(text, as_labels=True) == expected


def test_equal_fractions_have_one_label(predict):
    assert len({x * 0.1 / (x * 0.3) for x in (1, 3, 7)}) > 1
    assert len(set(predict("x * 0.1 / (x * 0.3)", as_labels=True))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sqrt(-1) > 0", r"row 2: 'sqrt\(-1\)' is undefined"),
        ("0/0 > 1", "row 2: '0/0' is undefined"),
        ("if(x + pow(loss, 0.88) > 0, 1, 0)", r"row 4: 'pow\(loss, 0.88\)' is undefined.*x = 7.0, loss = -4.0"),
        ("x / loss > 1 / loss", "row 3: Cannot compare .* both are infinite"),
        ("1 / (x * 0.1 - 0.3)", "row 3.*gives inf"),
        ("if(x > 2, 1 / loss, 'none') = 'none'", "row 3: '1 / loss' gives inf"),
        ("greatest(sqrt(loss), 0)", "row 4.*undefined"),
        ("coalesce(sqrt(loss), 0)", "row 4.*undefined"),
        ("pow(sqrt(loss), 0)", "row 4.*undefined"),
        ("sqrt(loss) IS NULL", "row 4.*undefined"),
        ("CASE sqrt(loss) WHEN 0 THEN 1 ELSE 2 END", "row 4.*undefined"),
        ("if(coalesce(gap, 0) > other, 1, 0)", "row 4: column 'other' has no value"),
        ("if(coalesce(if(gap < 2, gap, NULL), other) > 0, 1, 0)", "row 4: column 'other' has no value"),
        ("CASE WHEN x < 5 THEN 1 END", "row 4.*is missing"),
        ("side = true", "row 2: 'side' is used as true or false.*side = 'Left'"),
        ("x = true", "row 3: 'x' is used as true or false"),
        ("pair = 'AB'", "row 3.*differ only in case"),
        ("side = 1", "only one is text"),
        ("if(gap = NULL, 0, 1)", "Write IS NULL"),
        ("1 < x > 2", "ambiguous"),
        ("x = loss = 1", "ambiguous"),
        ("log(x, 2)", "must be 1, but is 2"),
        ("(" * 900 + "x" + ")" * 900, "more than 100 levels"),
        ("-" * 1900 + "x", "more than 100 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_an_undefined_or_ambiguous_expression_is_refused(predict, text, message):
    with pytest.raises(StratmixError, match=message):
        predict(text)


@pytest.mark.parametrize(
    ("template", "depth", "expected"),
    [
        ("({} BETWEEN 1 AND 3)", MAX_NESTING_DEPTH - 1, [1, 1, 0]),
        ("CASE {} WHEN 1 THEN 3 WHEN 3 THEN 1 ELSE 0 END", 43, [3, 1, 0]),
        ("({} IN (1, 7))", MAX_NESTING_DEPTH - 1, [1, 0, 1]),
        ("{}+x", 999, [1000, 3000, 7000]),
    ],
)
def test_nesting_takes_linear_time(predict, template, depth, expected):
    text = "x"
    for _ in range(depth):
        text = template.format(text)
    assert predict(text) == expected


def test_a_time_is_missing_if_its_condition_is():
    inputs = {"t": Value.from_numbers(np.array([1, np.nan]))}
    value = evaluate_expression(parse_expression("if(t > 0, 5, 6)"), inputs, propagates_missing=True)
    np.testing.assert_array_equal(value.to_numbers(2), [5, np.nan])


def test_inputs_broadcast():
    x, rate = np.array([[1.0], [-2.0], [3.0]]), np.array([1.0, 2.0, 0.5, 3.0])
    inputs = {"x": Value.from_numbers(x), "rate": Value.from_numbers(rate)}
    value = evaluate_expression(parse_expression("if(x > 0, pow(x, rate), -rate)"), inputs)
    np.testing.assert_allclose(value.numbers.value, np.where(x > 0, np.abs(x) ** rate, -rate), rtol=1e-15)
    with pytest.raises(UndefinedValueError) as caught:
        evaluate_expression(parse_expression("pow(x, rate)"), inputs)
    assert caught.value.index == (1, 2)


DECIMALS = ["0", "0.1", "0.2", "0.3", "0.5", "0.7", "1", "1.1", "2", "3", "-0.1", "-0.3", "-1", "100.1"]
RELATIONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, "!=": operator.ne, ">": operator.gt}
EXACT_OPERATIONS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} + {} - {})": lambda x, y, z: x + y - z,
    "({} - {} * {})": lambda x, y, z: x - y * z,
    "({} / (abs({}) + 0.1))": lambda x, y: x / (abs(y) + Fraction("0.1")),
    "({} % 0.3)": lambda x: x - Fraction("0.3") * math.trunc(x / Fraction("0.3")),
    "pow({}, 2)": lambda x: x**2,
    "sqrt(pow({}, 2))": abs,
    "sign({})": lambda x: (x > 0) - (x < 0),
    "floor(10 * {})": lambda x: math.floor(10 * x),
    "ceil(10 * {})": lambda x: math.ceil(10 * x),
    "round({}, 1)": lambda x: round(x, 1),
    "least({}, {})": min,
    "greatest({}, {})": max,
    "({} < {} <= {})": lambda x, y, z: x < y <= z,
    "({} BETWEEN {} AND {})": lambda x, low, high: low <= x <= high,
    "({} IN ({}, {}))": lambda x, *items: x in items,
    "if({} > 0 OR NOT {} < 1 AND {} = 0, 7, 3)": lambda x, y, z: 7 if x > 0 or (y >= 1 and z == 0) else 3,
    "CASE {} WHEN {} THEN {} ELSE {} END": lambda x, y, first, second: first if x == y else second,
    **{f"({{}} {symbol} {{}})": relation for symbol, relation in RELATIONS.items()},
}


def generate_expression(rng, columns, depth):
    """Return a random expression, and its exact value in each row."""
    if depth == 0:
        text = rng.choice([*columns, *columns, rng.choice(DECIMALS)])
        return text, columns.get(text) or [Fraction(text)] * len(columns["a"])
    template = rng.choice(list(EXACT_OPERATIONS)[: rng.choice([6, None])])
    operands = [generate_expression(rng, columns, rng.randrange(depth)) for _ in range(template.count("{}"))]
    texts, values = zip(*operands, strict=True)
    return template.format(*texts), list(map(Fraction, map(EXACT_OPERATIONS[template], *values, strict=True)))


@pytest.mark.parametrize("count", [400, pytest.param(8000, marks=pytest.mark.slow)])
def test_random_expressions_equal_rational_arithmetic(count):
    rng, row_count, signs = random.Random(0), 60, Counter()
    columns = {name: [Fraction(rng.choice(DECIMALS)) for _ in range(row_count)] for name in "abc"}
    inputs = {name: Value.from_numbers(np.array(values, float)) for name, values in columns.items()}
    for _ in range(count):
        text, exact = generate_expression(rng, columns, 4)
        value, expected = evaluate_expression(parse_expression(text), inputs), np.array(exact, float)
        actual = value.to_numbers(row_count)
        np.testing.assert_array_equal(np.sign(actual), np.sign(expected), err_msg=text)
        assert (np.abs(actual - expected) <= 2 * value.numbers.error).all(), text
        assert (value.numbers.error <= 1e-7 * (1 + np.abs(expected))).all(), text
        signs.update(np.sign(actual))
    assert min(signs[-1], signs[0], signs[1]) > count
