"""Build and fit models in the test's own process."""

from functools import cache

import numpy as np
import polars as pl

from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.config.data import Data
from stratmix.data.cleaning import load_dataset
from stratmix.data.dataset import Dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

STOCK_FLOW = {
    "kind": "trajectory",
    "resolution": 1,
    "intercept": {"mean": 90, "sd": 10},
    "classes": {
        "up": {"slope": {"mean": 7, "sd": 1}},
        "down": {"slope": {"mean": -5, "sd": 1}},
        "flat": {"slope": {"mean": 0, "sd": 0.1}},
        "change": {"before": "up", "jump": {"mean": -100, "sd": 10}, "after": "flat"},
    },
    "groups": {"other": ["flat", "change"]},
}


@cache
def get_program(name):
    return StanProgram(compile_program(name))


def build_model(spec, frame=None):
    return MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))


def fit_with_seed(model, seed=1):
    return fit_model(get_program(model.spec.stan_program), model, np.random.default_rng(seed))


def estimate_bayes_factors(model, fit, seed=1, **options):
    """Return the tables of Bayes factors of a converged fit."""
    assert not fit.problems, fit.problems
    program = get_program(model.spec.stan_program)
    return tabulate_bayes_factors(program, model, fit, np.random.default_rng(seed), **options)[0]


def build_design(spec, conditions):
    """Return a model with these conditions and no participants."""
    return MixtureModel(spec, Dataset(pl.DataFrame(), pl.DataFrame(), pl.DataFrame(), conditions))


def build_wide_model(spec, responses, conditions="A", times=None):
    """Return the model of a (participants, times) array, or of one response from each participant."""
    responses = np.array(responses, float).reshape(len(responses), -1)
    columns = [f"t{t}" for t in range(responses.shape[1])]
    frame = pl.DataFrame(responses, columns, orient="row").with_columns(
        arm=pl.Series(np.resize(list(conditions), len(responses)))
    )
    layout = {"responses": columns, "times": times} if len(columns) > 1 else {"response": columns[0]}
    data = Data(condition="arm", simulated=True, **layout)
    return build_model(spec.model_copy(update={"data": data}), frame)
