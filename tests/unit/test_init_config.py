"""The config that `init` writes is valid, reads its file, and marks its guesses."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support.data_files import build_response_matrix, list_responses
from typer.testing import CliRunner

from stratmix.analysis.validation import validate_model
from stratmix.cli.app import app
from stratmix.cli.init_config import build_initial_config
from stratmix.config.loader import load_config
from stratmix.data.cleaning import load_dataset
from stratmix.errors import StratmixError
from stratmix.model.mixture import MixtureModel


@pytest.fixture
def run_init(tmp_path):
    def run_init(rows, preset=None):
        path, config = tmp_path / "Zoë's #1: data.csv", tmp_path / "configs" / "config.yaml"
        if isinstance(rows, Path):
            path = rows
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows)
        config.parent.mkdir(exist_ok=True)
        config.write_text(text := build_initial_config(path, preset, config.parent), encoding="utf-8")
        return text, load_config(config).models["study"]["main"]

    return run_init


def test_wide_columns_go_in_order_of_their_numbers(run_init):
    rows = [["Subject", "arm", "w10", "w2", "w0"], *([i, i % 2, 30 + i, 20 + i, 10 + i] for i in range(8))]
    text, analysis = run_init(rows)
    assert '''path: "../Zoë's #1: data.csv"''' in text
    dataset = load_dataset(analysis.data, analysis.data_layout)
    assert (dataset.conditions, dataset.times) == (["0", "1"], [0, 2, 10])
    assert build_response_matrix(dataset)[1].tolist() == [11, 21, 31]
    assert run_init(rows, "stock-flow")[1].data.times is None


def test_a_typing_error_does_not_hide_a_column(run_init):
    rows = [["t1", "t2", "t3"], [1, "oops", 3], *([i, i, i] for i in range(5))]
    assert run_init(rows)[1].data.responses == ["t1", "t2", "t3"]


def test_unnumbered_columns_are_wide_when_the_preset_asks(run_init):
    assert run_init([["pre", "post"], [1, 2], [1, 4]], "plain")[1].data.responses == ["pre", "post"]


@pytest.mark.parametrize("unit", [1, 1000])
def test_plain_priors_follow_the_units_of_a_long_file(run_init, unit):
    rows = [["score", "id", "day"], *([unit * 10 * day, name, day] for name in "abc" for day in range(3))]
    text, analysis = run_init(rows)
    assert (analysis.data.participant, analysis.data.time, analysis.data.response) == ("id", "day", "score")
    assert analysis.intercept.mean == 10 * unit
    slopes = [shape.slope.mean / unit for shape in analysis.classes.values()]
    assert slopes == pytest.approx([8.2, 0, -8.2])
    assert "scaled from this file" in text


def test_addresses_are_not_conditions_and_other_candidates_are_listed(run_init):
    rows = [["IPAddress", "host", "UserLanguage", "frame", "guess", "estimate"]]
    rows += [[f"10.0.0.{i % 2}", f"::{i % 2}", ["EN", "DE"][i % 2], "ab"[i % 2], i, i / 10] for i in range(8)]
    text, analysis = run_init(rows)
    assert (analysis.data.condition, analysis.data.response, analysis.bounds) == ("frame", "estimate", (0, 1))
    assert "It could also be: guess." in text
    assert not any(name in text for name in rows[0][:3])


@pytest.mark.parametrize("name", ["null", "a: b # c", 'say "x"\nthen', "[y]", "007", "a\u2028b\\", "*ü"])
def test_any_column_name_is_quoted(run_init, name):
    assert run_init([["id", name], [1, 20], [2, 30]])[1].data.response == name
    assert run_init([["id", "answer", name], [1, 20, 1], [2, 30, 2]])[1].data.response == "answer"


def test_a_file_that_does_not_suit_is_refused(run_init):
    with pytest.raises(StratmixError, match="needs several responses"):
        run_init([["id", "x"], [1, 2]], "stock-flow")
    with pytest.raises(StratmixError, match="no column of numbers"):
        run_init([["id", "x"], ["a", "b"]])


@pytest.mark.parametrize(("name", "preset"), [("drawn", "stock-flow"), ("overlap", "base-rate")])
def test_presets_are_the_reference_configs(run_init, shared_directory, name, preset):
    _, analysis = run_init(shared_directory / "reference" / f"{name}.csv", preset)
    expected = load_config(shared_directory / "reference" / f"{name}.yaml").models[name]["main"]
    assert analysis.model_dump(exclude={"resolution"}) == expected.model_dump(exclude={"resolution"})


@pytest.mark.parametrize(
    ("name", "shape", "conditions"),
    [
        ("sleepstudy.csv", (18, 10), 1),
        ("BtheB.csv", (97, 4), 2),
        ("CarTask.csv", (155, 1), 2),
        ("formats/02-extralines-3.xlsx", (103, 1), 4),
        ("formats/02-spanish.csv", (103, 1), 4),
        ("formats/qualtrics.csv", (200, 12), 1),
    ],
)
def test_real_files_give_the_expected_design(run_init, shared_directory, name, shape, conditions):
    _, analysis = run_init(shared_directory / "data" / name)
    dataset = load_valid_dataset(analysis)
    assert (build_response_matrix(dataset).shape, len(dataset.conditions)) == (shape, conditions)


def test_codes_for_missing_answers_are_declared_and_do_not_scale_the_priors(run_init):
    rows = [["id", "w1", "w2", "w3"], *([i, 30 + i, 35 + i, 40 + i] for i in range(12))]
    blank, coded = (run_init([*rows, [12, 40, cell, 50]])[1] for cell in ("", -999))
    assert coded.classes == blank.classes and build_response_matrix(
        load_dataset(coded.data, coded.data_layout)
    ).shape == (13, 3)


def simulate_long_rows(header, build_row, participant_count=12, time_count=5):
    """Return a header and, for each participant and time, `build_row(participant, time, simulated response)`."""
    rng = np.random.default_rng(0)
    rows = [header]
    for participant in range(participant_count):
        start, slope = rng.normal(50, 5), rng.choice([-3, 3])
        rows += [build_row(participant, t, round(start + slope * t + rng.normal())) for t in range(time_count)]
    return rows


def load_valid_dataset(analysis):
    dataset = load_dataset(analysis.data, analysis.data_layout)
    validate_model(MixtureModel(analysis, dataset))
    return dataset


@pytest.mark.parametrize(
    ("format_time", "origin"),
    [
        (lambda participant, time: time + 1, "0.0"),
        (lambda participant, time: 1990 + time, "1990.0"),
        (lambda participant, time: 60 + 2.1 * participant + time, "first"),
        (lambda participant, time: f"2024-03-{time + 10}", "2024-03-10 00:00:00"),
        (lambda participant, time: f"2024-{participant + 1:02}-{time + 10} 09:{participant + 10}", "first"),
    ],
)
def test_time_is_found_by_structure_and_gets_an_origin_if_far_from_zero(run_init, format_time, origin):
    rows = simulate_long_rows(["y", "id", "x"], lambda p, t, y: [y, f"p{p}", format_time(p, t)])
    _, analysis = run_init(rows)
    assert (analysis.data.time, analysis.data.response) == ("x", "y")
    assert str(analysis.time_origin if analysis.time_origin else 0.0) == origin
    assert len(load_valid_dataset(analysis).observations) == 60


def test_logging_and_constant_columns_get_no_role(run_init):
    header = [
        "Event Index",
        "Session ID",
        "Participant Public ID",
        "Task",
        "randomiser-x",
        "Trial",
        "RT",
        "Zone",
        "Response",
    ]
    rows = simulate_long_rows(
        header, lambda p, t, y: [t + 1, p + 70, f"p{p}", "tank", "ab"[p % 2], t + 1, 900.5 + y * p, "slider", y]
    )
    rows += [[9, p + 70, f"p{p}", "tank", "ab"[p % 2], "", 100, "button", "continue"] for p in range(12)]
    analysis = run_init(rows)[1]
    data = analysis.data
    assert (data.participant, data.condition, data.time, data.response) == (header[2], header[4], "Trial", "Response")
    assert load_valid_dataset(analysis).condition_sizes.tolist() == [6, 6]


def test_a_questionnaire_row_is_not_a_response(run_init):
    header = ["id", "trial_type", "trial_index", "response"]
    rows = simulate_long_rows(header, lambda p, t, y: [p, "slider", t + 1, y])
    rows += [row for p in range(12) for row in ([p, "keyboard", 0, "j"], [p, "survey", 6, '{"Q0":"21"}'])]
    assert len(load_valid_dataset(run_init(rows)[1]).observations) == 60


def test_the_series_that_varies_is_the_response(run_init):
    fields = ["player.id_in_group", "player.treatment", "player.bid", "subsession.round_number"]
    rows = [["participant.code", *(f"app.{t}.{field}" for t in (1, 2, 3) for field in fields)]]
    rows += [[f"c{p}", *(v for t in (1, 2, 3) for v in (p % 3 + 1, "xy"[p % 2], 20 + p + t, t))] for p in range(12)]
    data = run_init(rows)[1].data
    assert (data.condition, data.responses) == ("app.1.player.treatment", [f"app.{t}.player.bid" for t in (1, 2, 3)])


@pytest.mark.parametrize(
    ("rows", "key", "candidates"),
    [
        ([["id", "height", "weight"], *([i, 50 + i, 70 - i] for i in range(9))], "response", "height, weight"),
        ([["Q1", "Q2"], *([20 + i, 70 - i] for i in range(9))], "response", "Q1, Q2"),
        ([["site", "frame", "x"], *(["ab"[i < 3], "uv"[i < 6], i] for i in range(9))], "condition", "site, frame"),
    ],
)
def test_an_ambiguous_key_is_left_unset_with_its_candidates(run_init, tmp_path, rows, key, candidates):
    with pytest.raises(StratmixError, match=f"`{key}` is not set"):
        run_init(rows)
    assert f"Choose one of: {candidates}." in (tmp_path / "configs" / "config.yaml").read_text("utf-8")


def test_crossed_factors_get_a_formula(run_init):
    rows = [["frame", "pressure (s)", "estimate"], *(["ab"[i % 2], "uv"[i // 2 % 2], 4 * i] for i in range(24))]
    analysis = run_init(rows)[1]
    assert (analysis.membership.formula, analysis.contrasts) == ("frame * `pressure (s)`", [])
    assert len(load_valid_dataset(analysis).arms) == 4


def test_repeated_ids_and_refusals_are_declared(run_init):
    rows = [["id", "estimate"], *([i, 9 * i] for i in range(10)), [3, 50], [10, "refused"]]
    dataset = load_valid_dataset(run_init(rows)[1])
    assert dataset.excluded == [("3", "filtered out by data.drop.id"), ("10", "no answers")]


def test_choice_trials_get_a_class_for_each_distinct_prediction_column(run_init):
    rng = np.random.default_rng(0)
    rows = [["id", "phase", "trial", "choice", "ttb", "copy", "tally", "cue"]]
    for participant, phase, trial in np.ndindex(6, 2, 8):
        ttb, tally = "LR"[trial % 2], ["L", "R", "tie"][trial % 3]
        rows.append([participant, ["pre", "post"][phase], trial, rng.choice(["L", "R"]), ttb, ttb, tally, trial % 2])
    analysis = run_init(rows)[1]
    assert (analysis.kind, list(analysis.classes)) == ("choice", ["ttb", "tally", "guess"])
    assert (analysis.options, analysis.no_prediction, analysis.data.trial) == (["L", "R"], ["tie"], "trial")
    assert load_valid_dataset(analysis).levels == ["pre", "post"]


def test_judgment_trials_get_a_class_for_each_prediction_column(run_init):
    rng = np.random.default_rng(0)
    rows = [["id", "item", "bayes", "hit", "font", "estimate"]]
    for participant, item in np.ndindex(10, 12):
        bayes, hit = rng.uniform(5, 95), rng.uniform(0.05, 0.95)
        rows.append([participant, item, bayes, hit, 12 + item % 2, round(bayes if participant % 2 else 100 * hit)])
    analysis = run_init(rows)[1]
    assert {name: rule.predict for name, rule in analysis.classes.items()} == {"bayes": "bayes", "hit": "100 * hit"}
    assert len(load_valid_dataset(analysis).observations) == 120


def test_negative_columns_are_imported_evidence(run_init):
    rows = [["id", "rule", "guess"], *([i, -20.5 - i, -30.25 + i] for i in range(8))]
    analysis = run_init(rows)[1]
    assert (analysis.kind, list(analysis.classes)) == ("evidence", ["rule", "guess"])


def test_the_reference_inputs_are_read_as_expected(run_init, shared_directory):
    cases = sorted((shared_directory / "reference" / "inputs").iterdir())
    assert cases
    for case in cases:
        expected = json.loads((case / "expected.json").read_text())
        config = case / "config.yaml"
        analysis = (
            load_config(config).models["study"]["main"] if config.exists() else run_init(case / expected["data"])[1]
        )
        if "participant_counts" in expected:
            dataset = load_valid_dataset(analysis)
            assert dict(zip(dataset.conditions, dataset.condition_sizes, strict=True)) == expected["participant_counts"]
            responses = list_responses(dataset)
            assert (len(responses), sum(responses)) == (expected["response_count"], expected["response_sum"])
        elif not expected.get("success_allowed"):
            with pytest.raises(StratmixError, match=expected["error_contains"]):
                load_valid_dataset(analysis)


def invoke_init(directory, rows, *options):
    path = directory / "data.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return CliRunner().invoke(app, ["init", str(path), *options], catch_exceptions=False)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([["id", "answer"], *([i, 10 * i] for i in range(9)), [9, "4O"]], [], "'4O'"),
        (
            [["t1", "t2", "t3"], *([9000 + i, 9700 + 2 * i, 10_400 + 3 * i] for i in range(9))],
            ["--preset", "stock-flow"],
            "other units",
        ),
    ],
    ids=["mistyped-number", "units"],
)
def test_init_command_raises_the_error_that_check_would_raise(tmp_path, rows, options, cause):
    with pytest.raises(StratmixError, match=cause):
        invoke_init(tmp_path, rows, *options)
    assert (tmp_path / "data.yaml").exists()


def test_init_command_reports_unset_keys(tmp_path):
    result = invoke_init(tmp_path, [["id", "first", "second"], *([i, 10 * i, 90 - 7 * i] for i in range(9))])
    assert (result.exit_code, "Replace each ???" in result.output) == (0, True)
