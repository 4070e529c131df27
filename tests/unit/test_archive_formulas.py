"""A formula with parameters keeps its likelihood in the archive, without the ids and names that it read."""

import re
import zipfile

import numpy as np
import polars as pl
import pytest
from support.archives import extract_text, publish_analysis
from support.reports import build_model

from stratmix.config.loader import load_config, parse_config
from stratmix.inference.result import Fit
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs

SECRETS = re.compile(rb"jsmith|7654321", re.IGNORECASE)
DATA = {"participant": "id", "item": "stimulus", "block": "run", "trial": "t", "response": "choice", "simulated": True}
PARAMETERS = {"k": {"median": 1, "sd": 1}}


def simulate_trials(id_prefix):
    rng = np.random.default_rng(1)
    return pl.DataFrame(
        {"id": f"{id_prefix}7654321{index}", "partner": f"{id_prefix}7654321{(index + trial) % 4}", "t": trial}
        | {"stimulus": f"jsmith{trial % 3}", "run": f"jsmith-run{trial // 3}", "cue": ["a", "jsmith1"][trial % 2]}
        | {"x": rng.random() + 0.5, "p": rng.random() + 0.5, "reward": trial % 2, "choice": rng.choice(["a", "b"])}
        for index in range(4)
        for trial in range(6)
    )


def assert_archive_keeps_likelihoods(settings, frame, directory):
    """Return the archive's main model."""
    specs = parse_config({"analyses": {"study": settings}}, directory).models["study"]
    originals = {name: build_model(spec, frame) for name, spec in specs.items()}
    unconverged = [ModelOutputs(name, directory, x, Fit({}, [], ["R-hat"], {}), None) for name, x in originals.items()]
    published = publish_analysis(AnalysisOutputs("study", directory, 1, unconverged, None), directory)
    assert [name for name, content in published.members.items() if SECRETS.search(extract_text(name, content))] == []
    zipfile.ZipFile(published.path).extractall(directory)
    restored = {name: build_model(x) for name, x in load_config(directory / "config.yaml").models["study"].items()}
    for name, original in originals.items():
        for k, own in original.family.population.class_parameters.items() if original.parametric_family else ():
            linked = np.random.default_rng(1).normal(size=(4, 5, len(own)))
            before, after = (
                x.family.compute_log_likelihood(k, np.arange(4), linked) for x in (original, restored[name])
            )
            assert np.isfinite(before).all() and after.tolist() == before.tolist()
    return restored["main"]


@pytest.mark.parametrize(
    ("id_prefix", "formula"),
    [
        ("", "k * (id % 2) + pow(p, k) * x"),
        ("", "CASE id WHEN 76543210 THEN k WHEN 76543212 THEN 2 * k ELSE x END"),
        ("w", "if(ID = 'w76543211' OR stimulus > 'jsmith1', k, exp(x))"),
        ("w", "CASE(stimulus)WHEN'jsmith1'THEN k WHEN 'jsmith0' THEN -k WHEN 'jsmith2' THEN 1 END"),
        ("w", "k * (partner = 'w76543212') + (run NOT IN ('jsmith-run0')) * (k NOT BETWEEN 0 AND x)"),
        ("w", "k * (if(k > 0, stimulus, cue) = 'jsmith1')"),
        ("w", "k * x /p/x + (cue = '/home/jsmith/a.png')"),
    ],
)
def test_utility_keeps_its_likelihood(tmp_path, id_prefix, formula):
    definition = {"parameters": PARAMETERS, "utility": {"a": formula, "b": "x"}}
    settings = {"kind": "choice", "data": DATA, "classes": {"rule": definition}}
    assert_archive_keeps_likelihoods(settings, simulate_trials(id_prefix), tmp_path)


def test_states_payoffs_and_predictions_keep_their_likelihoods(tmp_path):
    frame = simulate_trials("w").with_columns(pl.col("stimulus").replace("jsmith0", "a"))
    state = {"initial": "id = 'w76543211'", "update": "q + chosen * (reward + (choice = stimulus))"}
    classes = {
        "learner": {"parameters": PARAMETERS, "state": {"q": state}, "utility": "k * q * x"},
        "threshold": {"parameters": PARAMETERS, "predict": "if(k > x, 'a', if(stimulus = 'jsmith1', 'a', 'b'))"},
        "fixed": {"predict": "if(id = 'w76543211' AND x > 1, 'a', 'b')"},
    }
    payoffs = {"reward": {"a": "random < 0.5 * (stimulus = 'jsmith1')", "b": "0"}}
    settings = {"kind": "choice", "data": DATA, "classes": classes, "payoffs": payoffs}
    restored = assert_archive_keeps_likelihoods(settings, frame, tmp_path)
    assert restored.spec.classes["learner"].utility == "k * q * x"


def test_expression_of_the_main_model_may_be_a_formula_of_a_variant(tmp_path):
    settings = {
        "kind": "judgment",
        "data": DATA | {"response": "p"},
        "classes": {"fixed": {"predict": "if(stimulus = 'jsmith1', x, 1)"}},
        "variants": {"free": {"classes": {"free": {"parameters": PARAMETERS, "predict": "k * (id = 'w76543211')"}}}},
    }
    assert_archive_keeps_likelihoods(settings, simulate_trials("w"), tmp_path)
