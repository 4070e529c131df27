"""Small simulated analyses for the tests of the analysis layer."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stratmix.analysis.summary import analyse_fit
from stratmix.config.loader import parse_spec
from stratmix.config.variants import merge_settings
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import simulate_dataset

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "fixtures/format1"
FORMAT2_DIRECTORY = FORMAT1_DIRECTORY.with_name("format2")
ESTIMATE = {
    "kind": "estimate",
    "bounds": [0, 100],
    "resolution": 1,
    "classes": {"low": {"between": [0, 50]}, "high": {"between": [50, 100]}},
    "noise": {"between": [0, 30]},
}
TRAJECTORY = {
    "kind": "trajectory",
    "resolution": 1,
    "intercept": {"mean": 90, "sd": 10},
    "classes": {"up": {"slope": {"mean": 7, "sd": 1}}, "down": {"slope": {"mean": -5, "sd": 1}}},
}
TRAJECTORY_POPULATION = {
    "times": [1, 2, 3, 4, 5, 6],
    "values": {
        "coefficient": {"up": 7, "down": -5},
        "intercept_mean": 90,
        "intercept_sd": 6,
        "noise_mean": 3,
        "noise_sd": 1,
    },
}
CHOICE = {"kind": "choice", "options": ["A", "B"], "classes": {"first": {"predict": "p1"}, "second": {"predict": "p2"}}}
CHOICE_POPULATION = {"items": {"p1": list("AABB"), "p2": list("ABAB")}, "repetitions": 5, "values": {"error_rate": 0.1}}
JUDGMENT = {
    "kind": "judgment",
    "bounds": [0, 100],
    "resolution": 1,
    "classes": {"first": {"predict": "100 * x"}, "second": {"predict": "100 * (1 - x)"}},
}
JUDGMENT_POPULATION = {"items": {"x": [0.2, 0.3, 0.4, 0.6, 0.7, 0.8]}, "values": {"noise_mean": 4, "noise_sd": 1}}
EVIDENCE = {"kind": "evidence", "classes": {name: {"log_evidence": name} for name in ("first", "second", "third")}}
POPULATIONS = {
    "estimate": (ESTIMATE, {"values": {"class_mean": {"low": 20, "high": 75}, "noise": 8}}),
    "trajectory": (TRAJECTORY, TRAJECTORY_POPULATION),
    "choice": (CHOICE, CHOICE_POPULATION),
    "judgment": (JUDGMENT, JUDGMENT_POPULATION),
    "evidence": (EVIDENCE, {}),
}
"""Kind -> an analysis, and the keys that simulate it."""
KINDS = [
    pytest.param(kind, marks=pytest.mark.slow) if kind in ("trajectory", "judgment") else kind for kind in POPULATIONS
]
"""The parameters of a test that fits every kind."""


def build_spec(base, **changes):
    return parse_spec(merge_settings(base, changes))


def simulate_model(base, simulate, seed=1, **changes):
    """Return the model of the data that the `simulate` section declares, and each unit's true class."""
    spec = build_spec(base, simulate=simulate, **changes)
    dataset, data, classes = simulate_dataset(spec, np.random.default_rng(seed))
    return MixtureModel(spec.model_copy(update={"data": data, "simulate": None}), dataset), np.array(classes)


def build_model(base, responses, conditions="A", **changes):
    """Return the model of one response, or one row of responses at times 1, 2, ..., for each participant."""
    table = np.array(responses, float).reshape(len(responses), -1)
    columns = [f"y{index}" for index in range(table.shape[1])]
    frame = pl.DataFrame(table, columns, orient="row").with_columns(
        id=pl.int_range(len(table)), arm=np.broadcast_to(conditions, len(table))
    )
    data = {"participant": "id", "condition": "arm"} | ({"responses": columns} if columns[1:] else {"response": "y0"})
    spec = build_spec(base, data=data, **changes)
    return MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))


def get_program(model):
    return StanProgram(compile_program(model.spec.stan_program))


def fit_converged(model, seed=1):
    fit = fit_model(get_program(model), model, np.random.default_rng(seed))
    assert not fit.problems
    return fit


def analyse_model(model, seed=1):
    return analyse_fit(get_program(model), model, fit_converged(model, seed), np.random.default_rng(seed))


def join_findings(result):
    return " ".join(finding.text for finding in result.findings)
