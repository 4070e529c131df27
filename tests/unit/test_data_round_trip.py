"""cleaned.csv and the stored dataset both read back to the dataset that was written."""

import json
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.trials import JUDGMENT, parse_spec

from stratmix.config.data import Data, DataLayout
from stratmix.config.studies import Population
from stratmix.data.cleaning import load_dataset, load_new_participants
from stratmix.data.export import export_dataset, format_csv, write_csv
from stratmix.data.storage import restore_dataset, save_dataset
from stratmix.model.simulation_design import build_design

PARTICIPANT, STEP = np.divmod(np.arange(48), 4)
SIMULATED = pl.DataFrame(
    {
        "id": [f"={index}" if index % 2 else f"0{index}" for index in PARTICIPANT],
        "condition": PARTICIPANT % 2 + 1,
        "format": np.array(["+gain", 'a, "b"'])[PARTICIPANT // 2 % 2],
        "site": np.array(["x", "y", "z"])[PARTICIPANT % 3],
        "age": 20 + PARTICIPANT / 7,
        "step": STEP + 1,
        "time": np.random.default_rng(0).random(48),
        "half": np.array(["early", "late"])[STEP // 2],
        "parity": STEP % 2,
        "choice": np.array(["+", "-"])[(PARTICIPANT + STEP) % 2],
        "y": np.where(np.arange(48) == 5, np.nan, np.random.default_rng(1).random(48)),
        "secret": "unused",
    }
)
CASES = {
    "wide": (
        DataLayout("times"),
        {"time": "step", "study": "site"},
        "study condition answer_1 answer_2 answer_3 answer_4",
    ),
    "personal times": (DataLayout("times"), {"time": "time", "transform": "log"}, "condition time answer"),
    "renamed": (
        DataLayout("single"),
        {"select": {"step": 1}, "condition": "format", "rename": {"+gain": "-loss"}},
        "recorded_as condition answer",
    ),
    "items": (
        DataLayout("times", numeric_predictors=("time * 2",)),
        {"time": "parity", "item": "half"},
        "condition item time_ answer time",
    ),
    "levels": (DataLayout("times"), {"time": "parity", "within": "half"}, "condition level answer_1 answer_2"),
    "choices": (
        DataLayout("trials", "label", options=("+", "-"), label_predictors=("if(parity = 1, '+', '-')", "half")),
        {"response": "choice", "trial": "step", "count": "parity"},
        "condition trial count answer parity half",
    ),
    "evidence": (
        DataLayout(
            "single",
            "none",
            numeric_predictors=("time", "-step"),
            formula_columns=("condition", "format"),
            outcome_columns=("age",),
        ),
        {"response": None, "select": {"step": 1}, "condition": ["condition", "format"]},
        "condition_ condition format age time step",
    ),
}


@pytest.mark.parametrize(("layout", "keys", "columns"), CASES.values(), ids=CASES)
def test_an_exported_dataset_reads_back_equal(tmp_path, layout, keys, columns):
    data = Data(**{"participant": "id", "response": "y"} | keys)
    dataset = load_dataset(data, layout, SIMULATED)
    frame, section = export_dataset(dataset, data, layout)
    assert frame.columns == ["participant", *columns.split()]
    write_csv(frame, tmp_path / "cleaned.csv")
    reread = load_dataset(section.model_copy(update={"path": str(tmp_path / "cleaned.csv")}), layout)
    assert_frame_equal(reread.participants, dataset.participants, check_exact=True)
    assert_frame_equal(reread.units, dataset.units)
    assert_frame_equal(reread.observations.drop("row"), dataset.observations.drop("row"), check_exact=True)
    assert (reread.conditions, reread.studies, reread.times) == (dataset.conditions, dataset.studies, dataset.times)


SYMBOL_CASES = {
    "roles": ({"condition": "format", "within": "half"}, {}, "participant format half trial y"),
    "crossed": (
        {"condition": ["format", "site"]},
        {"formula_columns": ("site",)},
        "participant format_/_site trial y site",
    ),
    "renamed": (
        {"condition": "site", "rename": {"x": "w", "y": "w"}},
        {"formula_columns": ("site",)},
        "participant site condition trial y",
    ),
    "roles that are read": (
        {"condition": "SITE", "rename": {"x": "w"}, "within": "parity"},
        {"numeric_predictors": ("if(site = 'x', parity, y)",)},
        "participant SITE condition parity trial y",
    ),
    "symbols": ({"condition": "site"}, {"symbols": ("Trial", "participant")}, "participant_ site trial_ y"),
    "roles with fixed names": ({"condition": "site", "response": "trial"}, {}, "participant site trial_ trial"),
    "no condition, but a stimulus": ({}, {"numeric_predictors": ("condition",)}, "participant trial y condition"),
    "no condition, but a symbol": ({"rename": {"all": "A"}}, {"symbols": ("condition",)}, "participant trial y"),
}


@pytest.mark.parametrize(("keys", "layout_keys", "columns"), SYMBOL_CASES.values(), ids=SYMBOL_CASES)
def test_an_export_with_symbols_keeps_the_column_names(keys, layout_keys, columns):
    data = Data(**{"participant": "id", "trial": "step", "response": "y"} | keys)
    layout = DataLayout("trials", keeps_role_names=True, **{"symbols": ("rate",)} | layout_keys)
    source = SIMULATED.with_columns(trial="y").drop(map(str.lower, layout.symbols), strict=False)
    dataset = load_dataset(data, layout, source)
    frame, section = export_dataset(dataset, data, layout)
    assert frame.columns == [name.replace("_/_", " / ") for name in columns.split()]
    reread = load_dataset(section, layout, frame)
    assert (reread.column_names, reread.conditions) == (dataset.column_names, dataset.conditions)
    assert_frame_equal(reread.participants, dataset.participants, check_exact=True)
    assert_frame_equal(reread.observations.drop("row"), dataset.observations.drop("row"), check_exact=True)


def test_a_variable_keeps_a_name_that_it_shares_with_a_transformed_response():
    data = Data(participant="id", response="y", transform="log")
    layout = DataLayout("trials", numeric_predictors=("y",), symbols=("rate",), keeps_role_names=True)
    dataset = load_dataset(data, layout, SIMULATED)
    frame, section = export_dataset(dataset, data, layout)
    assert_frame_equal(load_dataset(section, layout, frame).observations.drop("row"), dataset.observations.drop("row"))


def test_column_names_are_those_of_the_fitted_config():
    data = Data(participant="id", condition=["format", "condition"], within="half", response="y")
    dataset = load_dataset(data, layout := DataLayout("trials"), SIMULATED)
    new = load_new_participants(data, layout, dataset, SIMULATED, dataset.arms[0])
    expected = {"condition": "format / condition", "level": "half", "response": "y"}
    assert dataset.column_names == new.column_names == expected
    assert load_dataset(Data(participant="id", response="y"), layout, SIMULATED).column_names == {
        "condition": "condition",
        "response": "y",
    }


@pytest.mark.parametrize("response", ["rating", "trial"])
def test_a_design_with_symbols_keeps_the_response_name_of_its_template(monkeypatch, response):
    spec = parse_spec(JUDGMENT, data={"participant": "id", "trial": "step", "response": response})
    monkeypatch.setattr(
        type(spec), "data_layout", layout := DataLayout("trials", symbols=("rate",), keeps_role_names=True)
    )
    template = load_dataset(spec.data, layout, SIMULATED.rename({"time": response}))
    participants = pl.DataFrame({"condition": ["A", "A"]})
    design, data = build_design(spec, Population(), participants, ["A"], np.random.default_rng(0), template)
    assert design.column_names["response"] == data.response == response
    assert design.times == template.times


@pytest.mark.parametrize("case", ["wide", "choices", "evidence"])
def test_a_stored_dataset_is_restored_equal(case):
    layout, keys, _ = CASES[case]
    dataset = load_dataset(
        Data(**{"participant": "id", "response": "y", "drop": {"id": "00"}} | keys), layout, SIMULATED
    )
    restored = restore_dataset(json.loads(json.dumps(save_dataset(dataset))))
    for field in fields(dataset):
        actual, expected = getattr(restored, field.name), getattr(dataset, field.name)
        if isinstance(expected, pl.DataFrame):
            assert_frame_equal(actual, expected, check_exact=True)
        else:
            assert actual == expected


def test_simulated_data_are_marked_and_take_one_extra_value_for_each_unit():
    data, layout = Data(participant="id", response="y", simulated=True), DataLayout("trials")
    dataset = load_dataset(data, layout, SIMULATED[:8])
    frame, _ = export_dataset(dataset, data, layout, {"true_class": ["a", "b"]})
    assert frame.select("data", "true_class").rows() == [("simulated", "a")] * 4 + [("simulated", "b")] * 3


def test_text_that_a_spreadsheet_would_run_is_escaped():
    frame = pl.DataFrame({"=name": ["=1+1", "-5", " @x", "", None], "value": [-1.5, 2, None, 4, 5]})
    assert format_csv(frame) == "'=name,value\n'=1+1,-1.5\n-5,2.0\n' @x,\n,4.0\n,5.0\n"
