"""Numbers, tables and sentences say what the results show, and users' text stays text."""

import csv
import io
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stratmix.config.loader import parse_spec
from stratmix.formatting import format_bayes_factor, format_list, format_number, format_range, split_scientific
from stratmix.reporting.prose.verdicts import describe_effects, describe_test
from stratmix.reporting.tables import Table

SPEC = {
    "kind": "estimate",
    "bounds": [0, 100],
    "classes": {"low": {"between": [0, 50]}, "high": {"between": [50, 100]}},
    "noise": {"between": [0, 30]},
    "contrasts": [{"share": "low"}],
}


@pytest.mark.parametrize(
    ("log10", "bound", "expected"),
    [
        (math.log10(20), "", "BF₁₀ = 20.0"),
        (-math.log10(4), "", "BF₀₁ = 4.00"),
        (400.5, "", "BF₁₀ = 3.16 × 10⁴⁰⁰"),
        (math.log10(9.999), "lower", "BF₁₀ > 9.99"),
        (None, "", "not computed"),
    ],
)
def test_bayes_factor_is_formatted_in_the_direction_that_it_supports(log10, bound, expected):
    assert format_bayes_factor(log10, bound) == expected


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (4.66e-6, 0.0404, "[0.0000, 0.0404]"),
        (98.83, 100.79, "[98.8, 100.8]"),
        (-1200, 5, "[-1,200, 5]"),
        (None, None, ""),
    ],
)
def test_both_ends_of_an_interval_have_the_same_decimals(low, high, expected):
    assert format_range(low, high) == expected


@given(st.floats(-300, 300))
def test_mantissa_that_is_rounded_down_is_a_lower_bound(log10):
    mantissa, exponent = split_scientific(log10, 3, round_down=True)
    assert 1 <= mantissa < 10
    assert -1e-9 <= log10 - math.log10(mantissa) - exponent <= math.log10(1.01) + 1e-9


def test_numbers_and_lists_are_formatted():
    assert list(map(format_number, [12345.6, 0.012345, -0.0, None])) == ["12,346", "0.0123", "0", ""]
    assert list(map(format_list, ["a", "ab", "abc"])) == ["a", "a and b", "a, b, and c"]


@given(st.lists(st.floats(-1e9, 1e9, allow_subnormal=False) | st.floats(1e-300, 0.2), min_size=1))
def test_csv_keeps_six_decimals_or_six_significant_digits(values):
    rows = csv.DictReader(io.StringIO(Table("", [], "", pl.DataFrame({"x": values})).csv()))
    for row, value in zip(rows, values, strict=True):
        half_digit = 5e-7 if abs(value) >= 0.1 else 5e-6 * abs(value)
        assert abs(float(row["x"]) - value) <= half_digit + 2 * math.ulp(value)


def test_csv_of_simulated_data_is_marked_and_runs_no_formula():
    frame = pl.DataFrame({"name": ["=1+1", ""], "x": [1 / 3, None], "y": [1.23456789e-30, 0.0], "is_ok": [True, False]})
    expected = "name,x,y,is_ok,data\n'=1+1,0.333333,1.23457e-30,True,simulated\n,,0.0,False,simulated\n"
    assert Table("", [], "", frame).mark_simulated().csv() == expected


def test_markdown_escapes_markup_and_aligns_numbers():
    table = Table("T", [{"Name": "<b>|50% & $x_1$", "N": "1,200"}], "", pl.DataFrame())
    assert table.markdown().splitlines()[3:] == ["| --- | ---: |", r"| \<b\>\|50% \& \$x\_1\$ | 1,200 |"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "There is strong evidence that the share of “low” is smaller in “A” than in “B” (BF₁₀ = 20.0)."),
        (
            {"hdi_high": 0.1},
            "There is strong evidence that the share of “low” differs between “A” and “B” (BF₁₀ = 20.0).",
        ),
        ({"log10_bf10": -0.6}, "There is moderate evidence that the share of “low” is the same in “A” as in “B” (BF₀₁"),
        ({"log10_bf10": -0.6, "alternative": "greater"}, "against the hypothesis that the share of “low” is larger"),
        ({"log10_bf10": -0.6, "alternative": "greater"}, "(BF₀₁ = 3.98); the estimate is in the opposite direction."),
        ({"log10_bf10": -0.6, "alternative": "greater", "hdi_high": 0.1}, "in “A” than in “B” (BF₀₁ = 3.98)."),
        ({"log10_bf10": 0.3}, "It is unclear whether"),
        ({"bound": "lower"}, "There is at least strong evidence"),
        ({"bound": "lower", "log10_bf10": -1.0}, "could not be computed"),
        ({"bound": "lower", "log10_bf10": 0.1}, "could not be computed"),
        ({"log10_bf10": None}, "in “A” than in “B” could not be computed."),
    ],
)
def test_verdict_claims_what_its_test_shows(changes, expected):
    row = {"contrast": "low", "condition": "A", "versus": "B", "alternative": "two-sided", "bound": ""}
    row |= {"median": -0.3, "hdi_low": -0.5, "hdi_high": -0.1, "log10_bf10": 1.301} | changes
    assert expected in describe_test(row, parse_spec(SPEC), has_conditions=True)


def test_regression_terms_are_grouped_by_their_evidence():
    terms = {"format": 2.0, "training": -1.0, "age": None, "the format × training interaction": 0.1}
    rows = [{"label": term, "log10_bf10": log10} for term, log10 in terms.items()]
    assert describe_effects(rows) == [
        "There is evidence that class membership depends on format (BF₁₀ = 100).",
        "There is evidence against an effect of training (BF₀₁ = 10.0).",
        "The evidence is inconclusive for the format × training interaction (BF₁₀ = 1.26).",
        "The evidence could not be computed for age.",
    ]
