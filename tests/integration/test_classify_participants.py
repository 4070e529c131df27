"""Class probabilities of new participants, from a finished fit."""

import numpy as np
import polars as pl
import pytest
from support.analyses import FORMAT1_DIRECTORY, POPULATIONS, build_model, fit_converged, get_program, simulate_model

from stratmix.analysis.classification import classify_participants
from stratmix.analysis.storage import open_fit
from stratmix.data.export import export_dataset
from stratmix.errors import StratmixError
from stratmix.model.mixture import MixtureModel

DESIGNS = {
    "between": ({}, {}),
    "within": ({"levels": ["pre", "post"]}, {}),
    "regression": (
        {"covariates": {"age": {}, "score": {}}},
        {"membership": {"formula": "condition + age"}, "outcomes": ["score"]},
    ),
}


def classify(model, fit, frame, condition=None):
    return classify_participants(get_program(model), model, fit, frame, condition)[0]


@pytest.mark.parametrize(
    ("kind", "design"),
    [
        ("choice", "between"),
        ("evidence", "within"),
        ("evidence", "regression"),
        *(pytest.param(kind, "between", marks=pytest.mark.slow) for kind in ("estimate", "trajectory", "judgment")),
    ],
)
def test_a_subset_of_the_fitted_participants_gets_its_fitted_probabilities(kind, design):
    (base, population), (keys, changes) = POPULATIONS[kind], DESIGNS[design]
    counts = {name: dict.fromkeys(base["classes"], 8) for name in "AB"}
    model, _ = simulate_model(base, population | keys | {"counts": counts}, **changes)
    frame, data = export_dataset(model.dataset, model.spec.data, model.spec.data_layout)
    model = MixtureModel(model.spec.model_copy(update={"data": data}), model.dataset)
    fit = fit_converged(model)
    last_ids = model.dataset.participants["id"].tail(3).to_list()
    table = classify(model, fit, frame.filter(pl.col("participant").is_in(last_ids)).drop("score", strict=False))
    assert len(table) == 3 * model.dataset.level_count
    np.testing.assert_allclose(table.select("^p_.*$"), fit.scores.class_probability[-len(table) :], atol=1e-4)


def test_the_condition_moves_an_ambiguous_response_towards_its_shares():
    model, fit = open_fit(FORMAT1_DIRECTORY / "results/estimates")
    frame = pl.DataFrame({"id": ["new"], "answer": [45]})
    in_a, in_b = (classify(model, fit, frame, condition)["p_low"].item() for condition in "AB")
    assert in_a + 0.1 < in_b
    with pytest.raises(StratmixError, match="--condition"):
        classify(model, fit, frame)
    with pytest.raises(StratmixError, match="no condition 'C'"):
        classify(model, fit, frame, "C")


def test_only_a_model_with_study_effects_needs_a_fitted_study():
    model, fit = open_fit(FORMAT1_DIRECTORY / "results/curves")
    frame = pl.read_csv(FORMAT1_DIRECTORY / "curves.csv")
    with pytest.raises(StratmixError, match="'lab 9'"):
        classify(model, fit, frame.with_columns(lab=pl.lit("lab 9")))

    base, population = POPULATIONS["estimate"]
    samples = [{"study": study, "condition": "A", "size": 10} for study in "xy"]
    model, _ = simulate_model(
        base, population | {"counts": {"A": {"low": 10, "high": 10}}, "samples": samples}, robust=False
    )
    assert (
        classify(model, fit_converged(model), pl.DataFrame({"participant": ["new"], "response": [20]}))["class"].item()
        == "low"
    )


@pytest.mark.parametrize("ceiling", [np.inf, 125])
def test_a_new_response_far_beyond_the_fitted_ones_is_not_scored_as_the_largest(ceiling):
    rng = np.random.default_rng(0)
    responses = (rng.normal(90, 4, (30, 1)) + np.outer([7, -5] * 15, range(1, 7)) + rng.normal(0, 3, (30, 6))).round()
    responses = responses.clip(max=ceiling)
    model = build_model(POPULATIONS["trajectory"][0], responses)
    assert model.family.censoring.ceiling == ceiling
    rows = np.tile(responses[responses[:, -1].argmax()], (2, 1))
    rows[1, -1] = 9000
    frame = pl.DataFrame(rows, [f"y{t}" for t in range(6)], orient="row").with_columns(id=pl.int_range(2))
    assert classify(model, fit_converged(model), frame)["class"].to_list() == ["up", "contaminant"]


def test_a_new_participant_far_from_every_class_is_flagged():
    model, fit = open_fit(FORMAT1_DIRECTORY / "results/curves")
    frame = pl.read_csv(FORMAT1_DIRECTORY / "curves.csv").head(2).with_columns(t2=pl.Series([67, 150]))
    assert classify(model, fit, frame)["flag"].to_list() == ["", "fits no class"]
