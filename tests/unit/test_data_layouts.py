"""Times, trials, predictors, levels, covariates, filters and new participants."""

import math
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from support.data_files import list_ids, list_responses, load_responses, load_with_layout

from stratmix.config.data import Data, DataLayout
from stratmix.data.cleaning import load_dataset, load_new_participants
from stratmix.errors import StratmixError

LONG = {"participant": "id", "time": "t", "response": "x"}
SINGLE = {"participant": "id", "response": "x"}


@pytest.fixture
def write_csv(tmp_path):
    def write_csv(text):
        (tmp_path / "data.csv").write_text(text, "utf-8")
        return tmp_path / "data.csv"

    return write_csv


def test_the_union_of_personal_times_has_no_limit():
    frame = pl.DataFrame({"id": np.repeat(np.arange(100), 5), "t": np.arange(500.0)[::-1], "x": np.arange(500.0)})
    dataset = load_responses(frame, **LONG)
    assert (len(dataset.times), len(dataset.observations), dataset.notes) == (500, 500, [])
    assert dataset.observations.filter(unit=0)["response"].to_list() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    "text",
    ["2024-03-31", "2024-03-31 14:05", "2024-03-31T14:05:09.250Z", "2024-03-31T14:05:09+02:00", "1960-01-02 03:04:05"],
)
def test_date_times_are_converted_to_the_time_unit(write_csv, text):
    dataset = load_responses(write_csv(f"id,t,x\np,{text},1\n"), **LONG, time_unit="hours")
    assert dataset.times == [Data(time_unit="hours").convert_datetime(datetime.fromisoformat(text))]


@pytest.mark.parametrize("text", ["01/02/2024", "2024-02-30"])
def test_an_ambiguous_or_impossible_date_is_refused(write_csv, text):
    with pytest.raises(StratmixError, match=r"row 2.*not an ISO 8601 date"):
        load_responses(write_csv(f"id,t,x\np,{text},1\n"), **LONG)


def test_time_may_be_a_difference_of_numbers_or_dates(write_csv):
    path = write_csv("id,a,b,visit,start,x\np,70.1,68.1,2024-01-08,2024-01-01,1\nq,72.3,70.3,2024-03-01,2024-02-23,1\n")
    assert load_responses(path, **SINGLE, time="a - b").times == [2]
    assert load_responses(path, **SINGLE, time="visit - start", time_unit="weeks").times == [1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b", [10, 20]),
        ("a / b", [1 / 3, 2]),
        ("1.0 / 3.0 * a + 1 / 2", [1 / 3 + 0.5, 4 / 3 + 0.5]),
        ("-abs(a--b) * 100000 * 100000", [-4e10, -6e10]),
        ("log(a) + pow(b, 2) + round(a / 3, 1)", [9.3, math.log(4) + 5.3]),
        ("CASE WHEN side.name = 'left' THEN a ELSE \"a - b\" END", [1, 20]),
        ("(a > b) * 2 + coalesce(gap, 7)", [5, 9]),
        ("50", [50, 50]),
    ],
)
def test_a_numeric_predictor_is_a_column_or_else_an_expression(write_csv, text, expected):
    path = write_csv("id,a,b,a - b,side.name,gap,x\np,1,3,10,left,5,0\np,4,2,20,right,NA,0\np,,,,,,\n")
    dataset = load_with_layout(path, DataLayout("trials", numeric_predictors=(text,)), **SINGLE)
    assert dataset.get_numeric_predictor(text) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a / b", "row 3: 'a / b' gives inf, as after a division by zero"),
        ("gap", "row 3: 'gap' is missing"),
        ("greatest(a, gap)", "row 3: column 'gap' has no value"),
        ("gapp * 2", "no column 'gapp'.*Did you mean 'gap'"),
        ("id", "row 2: in column 'id', found 'p'"),
        ("id * 2", "hold text: 'id'"),
        ("a ^ 2", "write pow"),
        ("a b", "expected an operator"),
        ("(a", "parentheses"),
        ("sum(a)", "unknown function 'sum'"),
        ("read_csv('data.csv')", "unknown function 'read_csv'"),
        ("(SELECT a FROM data)", "expected an operator"),
        ("__import__('os')", "unknown function"),
        ("a; b", "';' is not allowed"),
        ("a" + " + a" * 600, "the limit is 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_predictor_is_refused(write_csv, text, message):
    path = write_csv("id,a,b,gap,x\np,1,3,5,0\np,4,0,,0\n")
    with pytest.raises(StratmixError, match=message):
        load_with_layout(path, DataLayout("trials", numeric_predictors=(text,)), **SINGLE)


CHOICES = "id,trial,n,a,rule,x\np,2,3,1,b,a \np,1,1,0,tie,B\np,3,0,0,A,A\np,4,,1,,NA\n"
CHOICE_KEYS = SINGLE | {"trial": "trial", "count": "n"}
CHOICE_LAYOUT = DataLayout("trials", "label", options=("A", "B"), label_predictors=("rule", "if(a > 0, 'A', 'B')"))


def test_choices_are_sorted_by_trial_and_spelt_as_the_options(write_csv):
    dataset = load_with_layout(write_csv(CHOICES), CHOICE_LAYOUT, **CHOICE_KEYS)
    assert dataset.observations.select("row", "time", "count", "response").rows() == [(3, 1, 1, "B"), (2, 2, 3, "A")]
    predictions = [dataset.get_label_predictor(text).to_list() for text in CHOICE_LAYOUT.label_predictors]
    assert predictions == [["tie", "B"], ["B", "A"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("p,5,1,1,A,C", "row 6: in column 'x', the response 'C' is not one of `options`"),
        ("p,5,1,1,,A", "row 6: 'rule' is missing"),
        ("p,1,1,1,A,B", "row 6: the participant 'p' has trial 1 in row 3 too"),
        ("p,,1,1,A,A", "row 6.*no trial"),
        ("p,5,1.5,1,A,A", "row 6.*found the count 1.5"),
        ("p,5,,1,A,A", "row 6.*found no count"),
    ],
)
def test_an_invalid_trial_is_refused(write_csv, row, message):
    with pytest.raises(StratmixError, match=message):
        load_with_layout(write_csv(f"{CHOICES}{row}\n"), CHOICE_LAYOUT, **CHOICE_KEYS)


def test_each_participant_and_level_is_a_unit(write_csv):
    path = write_csv("id,size,x\np,10,1\nq,2,2\np,2,3\nr,5,4\n")
    assert load_responses(path, **SINGLE, within="size").levels == ["2", "5", "10"]
    dataset = load_responses(path, **SINGLE, within="size", levels=[10, 2])
    assert (dataset.units.rows(), list_responses(dataset)) == ([(0, 0), (0, 1), (1, 1)], [1, 3, 2])
    assert dataset.excluded == [("r", "level not in data.levels")]
    with pytest.raises(StratmixError, match=r"row 4: the participant 'p' is also in row 2.*Use trials\."):
        load_with_layout(path, DataLayout("single", repeated_id_advice="Use trials."), **SINGLE)


COVARIATES = "id,arm,site,age,score,t,x\np,2,North,30,,1,1\np,2,,30,,2,1\nq,1,north,40,7,1,1\nr,1,South,-99,8,1,1\n"
COVARIATE_LAYOUT = DataLayout("times", formula_columns=("arm", "site", "age"), outcome_columns=("score",))


def test_a_participant_without_a_covariate_is_listed(write_csv):
    dataset = load_with_layout(write_csv(COVARIATES), COVARIATE_LAYOUT, **LONG, condition="arm", missing=-99)
    assert dataset.excluded == [("r", "no value of age")]
    values = [dataset.get_variable(name).to_list() for name in ("arm", "site", "age", "score")]
    assert values == [["2", "1"], ["North", "North"], [30, 40], [None, 7]]
    assert dataset.get_variable("arm").dtype == pl.Enum(["2", "1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COVARIATES, "row 5: in column 'age', -99 looks like a code"),
        (COVARIATES.replace(",,30", ",,31").replace("-99", "5"), "row 3: the participant 'p' has two values of 'age'"),
        (COVARIATES.replace("-99", "old"), "row 5: in column 'age', found 'old'"),
    ],
)
def test_an_invalid_covariate_is_refused(write_csv, text, message):
    with pytest.raises(StratmixError, match=message):
        load_with_layout(write_csv(text), COVARIATE_LAYOUT, **LONG, check_plausibility=True)


def test_selection_lists_nobody_but_a_range_filter_does(write_csv):
    path = write_csv("id,wave,age,x\np,1,18,1\nq,2,30,2\nr,1,17.5,3\ns,1,,4\nt,1,90,5\n")
    dataset = load_responses(path, **SINGLE, select={"wave": 1}, keep={"age": {"min": 18}}, drop={"age": {"min": 90}})
    assert list_ids(dataset) == ["p"]
    assert [name for name, _ in dataset.excluded] == ["r", "s", "t"]
    assert "Rows selected by data.select: 4 of 5." in dataset.notes


def test_the_log_transform_follows_missing_codes_and_precedes_bounds(write_csv):
    path = write_csv("id,x\np,1000\nq,0\n")
    assert list_responses(load_responses(path, (0, 3), **SINGLE, transform="log10", missing=0)) == [3]
    with pytest.raises(StratmixError, match=r"row 3.*the response 0 has no log"):
        load_responses(path, **SINGLE, transform="log")


@pytest.mark.parametrize("code", [-1, -7, -8, -9, -66, -77, -99, 999])
def test_a_usual_code_apart_from_the_responses_is_refused(code):
    with pytest.raises(StratmixError, match=f"row 3.*{code} looks like a code"):
        load_responses(pl.DataFrame({"x": [0, 55, code, 100]}), response="x", check_plausibility=True)


@pytest.mark.parametrize("responses", [[-1, 0, 1], [-1, 1], [-9, -3, 40], [-77, -60, 5]])
def test_a_usual_code_among_the_responses_is_a_response(responses):
    dataset = load_responses(pl.DataFrame({"x": responses}), response="x", check_plausibility=True)
    assert list_responses(dataset) == responses


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"c": range(25), "x": 1}, "25 conditions for 25 participants"),
        ({"c": "a", "x": [1] + [None] * 24}, "96% of the responses are missing"),
    ],
)
def test_an_implausible_design_is_refused_unless_simulated(columns, message):
    frame, keys = pl.DataFrame(columns), {"condition": "c", "response": "x", "check_plausibility": True}
    with pytest.raises(StratmixError, match=message):
        load_responses(frame, **keys)
    assert load_responses(frame, **keys, simulated=True).simulated


FITTED = pl.DataFrame(
    {"id": list("ppqqrrss"), "c": list("aaaabbbb"), "site": list("uuvvuuvv"), "phase": ["pre", "post"] * 4, "x": 1.0}
).with_columns(done=1)
FITTED_DATA = Data(**SINGLE, condition="c", within="phase", keep={"done": 1})
FITTED_LAYOUT = DataLayout("single", formula_columns=("site",))


def load_new(columns, condition=None):
    reference = load_dataset(FITTED_DATA, FITTED_LAYOUT, FITTED)
    frame = pl.DataFrame({"id": ["new"], "c": "B", "site": "V", "phase": "Post", "x": 2.0, "done": 0} | columns)
    return load_new_participants(FITTED_DATA, FITTED_LAYOUT, reference, frame, condition)


def test_new_participants_take_the_indices_of_the_fit():
    dataset = load_new({})
    assert [dataset.conditions[index] for index in dataset.unit_condition] == ["b / post"]
    assert dataset.get_variable("site").to_physical().to_list() == [1]
    assert load_new({}, condition="A").participants["arm"].to_list() == [0]


@pytest.mark.parametrize("column", ["c", "phase", "site"])
def test_a_new_participant_with_an_unknown_value_is_refused(column):
    with pytest.raises(StratmixError, match=r"has no (condition|level) 'other'"):
        load_new({column: "other"})
