"""Layouts, numbers, conditions and filters: everyone is either analysed or listed."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.data_files import build_response_matrix, list_ids, list_responses, load_responses

from stratmix.config.data import Data
from stratmix.data.labels import clean_label
from stratmix.errors import StratmixError

ONE = {"participant": "id", "condition": "c", "response": "x"}
LONG = ONE | {"time": "t"}


@pytest.fixture(scope="module")
def read_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("cleaning") / "data.csv"

    def read_csv(text, bounds=None, **keys):
        path.write_bytes(text.encode())
        return load_responses(path, bounds, **keys)

    return read_csv


def format_rows(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def format_column(cells, separator=";"):
    return format_rows([("id", "c", "x"), *((i, "a", cell) for i, cell in enumerate(cells))], separator)


def test_wide_times_are_sorted_with_their_columns(read_csv):
    dataset = read_csv("a,b,c\n1,2,3\n4,,6\n", responses=["a", "b", "c"], times=[10, 0, 2.5], simulated=True)
    assert (list_ids(dataset), dataset.conditions, dataset.simulated) == (["1", "2"], ["all"], True)
    assert dataset.times == [0, 2.5, 10]
    np.testing.assert_array_equal(build_response_matrix(dataset), [[2, 3, 1], [np.nan, 6, 4]])


def test_long_times_are_the_sorted_union(read_csv):
    dataset = read_csv("id,c,t,x\nq,b,10,1\np,a,2,2\nq,,2.0,3\np,a,9,4\nr,a,,\n", **LONG)
    assert (list_ids(dataset), dataset.conditions) == (["q", "p"], ["b", "a"])
    assert (dataset.times, dataset.excluded) == ([2, 9, 10], [("r", "no answers")])
    np.testing.assert_array_equal(build_response_matrix(dataset), [[3, np.nan, 1], [2, 4, np.nan]])


def test_ids_and_conditions_stay_as_typed(read_csv):
    ids, conditions = (["007", "7", "NA", "Zoë", "7.0", "na"], ["=1+1", "50% & $x_1$", "a;b", "NA", "None", 'a, "b"'])
    dataset = read_csv(format_rows([("id", "c", "x"), *zip(ids, conditions, [1.234] * 6, strict=True)]), **ONE)
    assert (list_ids(dataset), dataset.conditions, dataset.times) == (ids, conditions, [0])
    assert build_response_matrix(dataset).tolist() == [[1.234]] * 6


def test_conditions_are_crossed_canonicalized_and_merged(read_csv):
    text = "id,c,d,s,x\n1,CO2,text,One,1\n2,co2 ,Text,one,2\n3,debt,text,Two,3\n4,CO2,graph,One,4\n5,debt,,Two,5\n"
    rename = {"co2 / text": "climate", "CO2 / graph": "climate"}
    keys = {"condition": ["c", "d"], "study": "s", "rename": rename, "conditions": ["Debt / text", "climate"]}
    dataset = read_csv(text, **ONE | keys)
    assert (dataset.conditions, dataset.unit_condition.tolist()) == (["Debt / text", "climate"], [1, 1, 0, 1])
    assert dataset.participants["recorded_as"].to_list() == ["co2 / text", "co2 / text", "Debt / text", "CO2 / graph"]
    assert (dataset.studies, dataset.participants["study"].to_list()) == (["One", "Two"], [0, 0, 1, 0])
    assert dataset.excluded == [("5", "no condition")]


def test_case_counts_only_where_the_config_says_so(read_csv):
    text = "id,c,x\n1,aB,1\n2,Ab,2\n3,Ab,3\n"
    assert read_csv(text, **ONE).conditions == ["Ab"]
    assert read_csv(text, **ONE, conditions=["Ab", "aB"]).unit_condition.tolist() == [1, 0, 0]
    assert read_csv(text, **ONE, rename={"aB": "Ab", "Ab": "aB"}).unit_condition.tolist() == [0, 1, 1]


def test_everyone_left_out_is_listed_without_their_cells(read_csv):
    text = (
        "id,c,done,x\n7,pilot,1,junk\n007,main,1,5\n8,main,0,5\n8,main,1.0,6\n9,secret,1,junk\n"
        "10,,1,5\n11,main,1,-99\n12,main,,5\n,main,1,\n"
    )
    dataset = read_csv(text, **ONE, keep={"done": 1}, drop={"id": ["7"]}, conditions=["main"], missing=-99)
    assert (list_ids(dataset), build_response_matrix(dataset).tolist()) == (["007", "8"], [[5], [6]])
    assert dataset.excluded == [
        ("7", "filtered out by data.drop.id"),
        ("9", "condition not in data.conditions"),
        ("10", "no condition"),
        ("11", "no answers"),
        ("12", "filtered out by data.keep.done"),
        ("(row 10)", "no answers"),
    ]
    assert (dataset.rows_read, dataset.notes) == (9, ["Rows left out by filters: 3."])


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["12,5", "1.234", "1 234,5", "−2"], {}, [12.5, 1234, 1234.5, -2]),
        (["12.5", "1,234", "1e2", ".5"], {}, [12.5, 1234, 100, 0.5]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["80%", "12,5 %", "30"], {}, [80, 12.5, 30]),
        (["7%", "0.5"], {"bounds": (0, 1)}, [0.07, 0.5]),
        (["NA", ".", "n/a", "-99,0", "Refused", "1,5"], {"missing": ["-99", "refused"]}, [1.5]),
        (["-99", "3"], {"bounds": (-100, 100), "check_plausibility": True}, [-99, 3]),
        (["-99", "-80", "999", "700"], {"check_plausibility": True}, [-99, -80, 999, 700]),
    ],
)
def test_number_formats_are_parsed(read_csv, cells, keys, expected):
    assert list_responses(read_csv(format_column(cells), **ONE, **keys)) == expected


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (format_column(["5", "1.234"]), {}, "row 3: in column 'x', found '1.234', which could be 1.234 or 1234"),
        (format_column(["5", "1,000"], ","), {}, "could be 1000 or 1. Set data.decimal"),
        (format_column(["1.5", "2,5"]), {}, "one decimal mark"),
        (format_column(["1.5"]), {"decimal": ","}, "not a number with a decimal comma"),
        (format_column(["80%", "0.8"]), {}, "may be a fraction"),
        *(
            (format_column(["1", cell]), {}, "row 3.*not a number")
            for cell in ("inf", "1e999", "1_0", "5-6", "1 2", "None")
        ),
        (format_column(["1", "101"]), {"bounds": (0, 100)}, "row 3.*101 is outside the bounds 0 to 100"),
        (format_column(["1", "-99"]), {"check_plausibility": True}, "-99 looks like a code"),
        (format_column(["NA"]), {}, r"no usable rows \(no answers: 1\)"),
        ("id,c,x\np,a,1\np,a,2\n", {}, "row 3: the participant 'p' is also in row 2"),
        ("id,c,x\n,a,1\n", {}, "row 2: found responses but no 'id'"),
        ("id,c,x,s\np,a,1,\n", {"study": "s"}, "row 2: found responses but no 's'"),
        ("id,c,x\np,low,1\nq,low.,2\n", {}, "look like one"),
        ("id,c,x\np,control,1\n", {"conditions": ["contrl"]}, "no condition 'contrl'. Did you mean 'control'"),
        ("id,c,x\np,control,1\n", {"rename": {"contrl": "a"}}, "data.rename.*Did you mean 'control'"),
        ("id,c,x\np,pilot,1\n", {"drop": {"c": "pilto"}}, "data.drop.c.*Did you mean 'pilot'"),
        ("id,c,x\np,a,1\nq,b,\n", {"conditions": ["a", "b"]}, "everyone in 'b'"),
        ("id,c,t,x\np,a,1,1\np,b,2,2\n", {"time": "t", "conditions": ["a"]}, "row 3.*in two conditions"),
        ("id,c,t,x\np,a,1,1\nq,a,1,1\np,a,1.0,2\n", {"time": "t"}, "row 4.*'p' has time 1 in row 2"),
        ("id,c,t,x\np,a,,1\n", {"time": "t"}, "row 2.*no time"),
    ],
)
def test_invalid_rows_are_refused_with_their_location(read_csv, text, keys, message):
    with pytest.raises(StratmixError, match=message):
        read_csv(text, **ONE, **keys)


@pytest.mark.parametrize(
    ("unit", "limit", "keys"),
    [
        ("participants", 50_000, {"participant": "n"}),
        ("conditions", 50, {"condition": "n"}),
        ("time points", 200, {"participant": "id", "time": "n"}),
    ],
)
def test_size_limits_are_enforced(unit, limit, keys):
    frame = pl.DataFrame({"n": range(limit + 1), "id": "p", "x": 1.0})
    assert len(load_responses(frame[:limit], response="x", **keys).observations) == limit
    with pytest.raises(StratmixError, match=f"{limit + 1:,} {unit}, and the limit"):
        load_responses(frame, response="x", **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"responses": ["a", "b"], "times": [1, 1]}, "time 1.0 is given twice"),
        ({"responses": ["a", "a"]}, "column 'a' is given twice"),
        ({"responses": ["a", "b"], "times": [1]}, "1 `times` for 2 `responses`"),
        ({"responses": ["a"], "response": "b"}, "not both"),
        ({"time": "t", "response": "x"}, "needs `participant`"),
        ({"path": "https://example.org/data.csv"}, "needs `sha256`"),
        ({"within": "phase"}, "needs `participant`"),
        ({"levels": ["a", "b"]}, "needs `within`"),
        ({"keep": {"age": {"min": 2, "max": 1}}}, "is above `max`"),
        ({"encoding": "ansi-ish"}, "unknown encoding"),
    ],
)
def test_contradictory_keys_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Data(**keys)


names = st.text("aZ07 ,;\t\"'=%$ëж|.", min_size=1, max_size=6).filter(lambda name: name == clean_label(name))
numbers = st.floats(-900, 900, allow_subnormal=False)


@given(st.dictionaries(names, st.tuples(names, numbers, numbers), min_size=1, max_size=6))
def test_a_standard_csv_reads_back_exactly_in_both_layouts(read_csv, participants):
    keys = {"participant": "id", "condition": "c", "conditions": sorted({c for c, *_ in participants.values()})}
    wide = format_rows([("id", "c", "a", "b"), *((name, *row) for name, row in participants.items())])
    long = format_rows(
        [("id", "c", "t", "x"), *((name, row[0], t, row[t]) for t in (2, 1) for name, row in participants.items())]
    )
    for dataset in (read_csv(wide, **keys, responses=["a", "b"]), read_csv(long, **keys, time="t", response="x")):
        rows = zip(list_ids(dataset), dataset.unit_condition, build_response_matrix(dataset).tolist(), strict=True)
        assert {name: (dataset.conditions[c], *row) for name, c, row in rows} == participants


@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([".", ",", ".,", ",.", ", "]),
)
def test_a_local_number_format_is_read_rightly_or_refused(read_csv, integers, decimals, marks):
    values = [integer / 10**decimals for integer in integers]
    local = str.maketrans({".": marks[0], ",": marks[1:]})
    text = format_column([f"{value:,.{decimals}f}".translate(local) for value in values])
    assert list_responses(read_csv(text, (-1e9, 1e9), **ONE, decimal=marks[0])) == values
    try:
        assert list_responses(read_csv(text, (-1e9, 1e9), **ONE)) == values
    except StratmixError as error:
        assert "data.decimal" in str(error) and decimals in (0, 3)
