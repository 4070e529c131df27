"""What `verify --rerun` accepts as Monte Carlo error."""

from contextlib import nullcontext

import pytest

from stratmix import StratmixError
from stratmix.pipeline.verify import compare_results

HEADERS = {
    "parameters": "parameter,mean,sd,ess_bulk",
    "shares": "condition,class,mean,hdi_low,hdi_high",
    "bayes_factors": "contrast,condition,versus,alternative,log10_bf10,log10_error,bound",
    "effects": "term,log10_bf10,log10_error",
    "classification": "participant,condition,p_low",
    "parameter_effects": "class,parameter,term,column,mean,hdi_low,hdi_high,log10_bf10,log10_error",
    "participant_parameters": "participant,class,parameter,median,hdi_low,hdi_high,p_class",
}


def compare_rows(directory, table, archived, rerun):
    member = f"results/{table}.csv"
    (directory / "results").mkdir(exist_ok=True)
    (directory / member).write_text(f"{HEADERS[table]}\n{rerun}\n")
    return compare_results({member: f"{HEADERS[table]}\n{archived}\n".encode()}, directory)


@pytest.mark.parametrize(
    ("table", "archived", "accepted", "refused"),
    [
        ("parameters", "noise,8,1,2500", "noise,8.14,1,2500", "noise,8.15,1,2500"),  # 5 * sqrt(2) / 50
        ("shares", "A,low,0.5,0.3,0.7", "A,low,0.535,0.3,0.7", "A,low,0.536,0.3,0.7"),  # 5 * sqrt(2) * 0.1 / 20
        ("bayes_factors", "low,A,B,less,1,0.03,", "low,A,B,less,1.25,0.04,", "low,A,B,less,1.26,0.04,"),
        ("bayes_factors", "low,A,B,less,9,0.01,lower", "low,A,B,less,90,0.01,", "low,A,B,less,8,0.01,"),
        ("effects", "age,1,0.01", "age,1,0.01", "age,,"),
        ("classification", "1,A,0.5", "2,A,0\n1,A,0.59", "1,A,0.61"),
        ("participant_parameters", "1,a,k,2,1,3,0.9", "1,a,k,2.9,1,3,0.9", "1,a,k,3.1,1,3,0.9"),
    ],
)
def test_difference_is_judged_by_its_monte_carlo_error(tmp_path, table, archived, accepted, refused):
    assert compare_rows(tmp_path, table, archived, accepted) == 1
    with pytest.raises(StratmixError, match="more than Monte Carlo error in 1"):
        compare_rows(tmp_path, table, archived, refused)


def test_parameters_of_an_improbable_class_are_not_compared(tmp_path):
    assert compare_rows(tmp_path, "participant_parameters", "1,a,k,2,1,3,0.1", "1,a,k,9,8,10,0.1") == 0


@pytest.mark.parametrize(
    ("rerun", "message"),
    [
        # The limits are (5 / 20 + 0.2) * sqrt(2) SDs, and 5 * 0.05 + 0.005 + 0.2 * sqrt(2) / ln(10).
        ("0.63,-2,2,1.37,0.04", None),
        ("0.64,-2,2,1.37,0.04", "a.k: age: 0, now 0.64"),
        ("0.63,-2,2,1.38,0.04", "log10 BF of a.k: age: 1, now 1.38"),
    ],
)
def test_effect_on_a_parameter_may_also_differ_by_the_integration_error(tmp_path, rerun, message):
    (tmp_path / "results").mkdir()
    members = {}
    for table, rows in (("parameter_effects", ["0,-2,2,1,0.03", rerun]), ("participant_parameters", [])):
        archived, repeated = [f"{HEADERS[table]}\na,k,age,age,{row}" for row in rows] or [HEADERS[table]] * 2
        members[f"results/{table}.csv"] = archived.encode()
        (tmp_path / f"results/{table}.csv").write_text(repeated)
    with pytest.raises(StratmixError, match=message) if message else nullcontext():
        assert compare_results(members, tmp_path) == 2


@pytest.mark.parametrize("version", [2, 3])
def test_approximate_regression_shares_of_format_2_are_explained(tmp_path, version):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/effects.csv").write_text(HEADERS["effects"])
    (tmp_path / "results/shares.csv").write_text(f"{HEADERS['shares']}\nA,low,0.206,0.2,0.21")
    members = {
        "stratmix.json": b'{"format": %d}' % version,
        "results/effects.csv": HEADERS["effects"].encode(),
        "results/shares.csv": f"{HEADERS['shares']}\nA,low,0.185,0.18,0.19".encode(),
    }
    with pytest.raises(StratmixError, match="low in A") as error:
        compare_results(members, tmp_path)
    assert ("0.2 approximated the shares" in str(error.value)) == (version == 2)


def test_missing_row_is_named(tmp_path):
    with pytest.raises(StratmixError, match="no row for noise"):
        compare_rows(tmp_path, "parameters", "noise,8,1,2500", "other,8,1,2500")
