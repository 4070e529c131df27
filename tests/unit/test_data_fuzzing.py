"""Seeded mutations of valid input give a result or a StratmixError, never another exception."""

import json
import random
import re
from collections import Counter

import polars as pl
import pytest
from support.data_files import load_with_layout

from stratmix import locations
from stratmix.cli.init_config import build_initial_config
from stratmix.config.data import DataLayout
from stratmix.config.expressions import FUNCTIONS, KEYWORDS
from stratmix.config.loader import parse_config, parse_yaml
from stratmix.data.expressions import Value, evaluate_expression, parse_expression
from stratmix.errors import StratmixError

RUN_COUNTS = pytest.mark.parametrize("scale", [1, pytest.param(10, marks=pytest.mark.slow)])
FRAGMENTS = [
    *"\"',;\t\n\r \0{}[]:%-.\\é\ufeff\x1f",
    "",
    "NA",
    "1e999",
    "-9",
    "1,5",
    "1e300",
    "2024-01-01",
    "\n\n",
    "null",
]
YAML_FRAGMENTS = [*FRAGMENTS, "&a ", "*a", "<<: ", "? ", "!!x ", "[]", "{}", "[[a]]", "{a: b}", "~x", '"\\UFFFFFFFF"']
ROWS = [
    {"id": f"p{index // 3}", "group": "ab"[index // 3 % 2], "trial": index % 3, "rule": index % 5, "response": index}
    for index in range(12)
]
TEXTS = [
    pl.DataFrame(ROWS).write_csv(),
    pl.DataFrame(ROWS).write_csv(separator=";", quote_style="always"),
    json.dumps(ROWS),
]


def mutate_text(text, fragments, rng):
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(tokens))
        tokens[start : start + rng.choice([0, 1, 1, 1, 5])] = [rng.choice(rng.choice([fragments, tokens]))]
    return "".join(tokens[: rng.randrange(len(tokens))] if rng.random() < 0.1 else tokens)


def assert_no_crash(function, inputs):
    outcomes = Counter()
    for text in inputs:
        try:
            function(text)
            outcomes["accepted"] += 1
        except StratmixError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"Input: {text!r}")
            raise
    assert outcomes["accepted"] and outcomes["refused"]


@RUN_COUNTS
def test_mutated_configs(tmp_path, scale):
    rng = random.Random(0)
    texts = [re.sub(r"#.*", "", path.read_text("utf-8")) for path in sorted(locations.ROOT.glob("examples/*.yaml"))]
    inputs = (mutate_text(rng.choice(texts), YAML_FRAGMENTS, rng) for _ in range(100 * scale))
    assert_no_crash(lambda text: parse_config(parse_yaml(text, "config"), tmp_path), inputs)


@RUN_COUNTS
def test_mutated_data_files(tmp_path, scale):
    rng, path = random.Random(0), tmp_path / "data"
    layouts = [DataLayout("times", formula_columns=("group",)), DataLayout("trials", numeric_predictors=("rule / 2",))]

    def load(text):
        path.write_bytes(text.encode())
        keys = {"participant": "id", "condition": "group", "time": "trial", "response": "response"}
        load_with_layout(path, rng.choice(layouts), **keys, check_plausibility=True)

    assert_no_crash(load, (mutate_text(rng.choice(TEXTS), FRAGMENTS, rng) for _ in range(60 * scale)))


@RUN_COUNTS
def test_init_on_mutated_data_files(tmp_path, scale):
    rng, path = random.Random(0), tmp_path / "data"

    def run_init(text):
        path.write_bytes(text.encode())
        config = build_initial_config(path, None, tmp_path)
        assert "Correct this first: config" not in config and "Correct this first: The config" not in config

    assert_no_crash(run_init, (mutate_text(rng.choice(TEXTS), FRAGMENTS, rng) for _ in range(20 * scale)))


@RUN_COUNTS
def test_mutated_expressions(scale):
    rng = random.Random(0)
    fragments = [*FRAGMENTS, *FUNCTIONS, *sorted(KEYWORDS), *"()+*/<=", "a", "b", "'x'"]
    texts = ["100 * a / (a + pow(a, 2))", "CASE WHEN b = 'x' THEN round(a, 1) ELSE -1 END", "if(a in (1, 2), b, 'y')"]

    def evaluate(text):
        expression = parse_expression(text)
        columns = {name: pl.Series(["x", None] if name == "b" else [1.0, 0.0]) for name in expression.names}
        inputs = {name: Value.from_series(column) for name, column in columns.items()}
        assert len(evaluate_expression(expression, inputs).to_labels(2)) == 2

    assert_no_crash(evaluate, (mutate_text(rng.choice(texts), fragments, rng) for _ in range(500 * scale)))
