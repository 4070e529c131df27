"""`data.block`: trial numbers that start again in each block."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.data_files import load_with_layout
from support.trials import (
    CHOICE,
    JUDGMENT,
    TRIAL_DATA,
    build_trial_model,
    parse_spec,
    simulate_choice_frame,
    simulate_judgment_frame,
)

from stratmix.analysis.planning import simulate_planned_model
from stratmix.config.data import Data, DataLayout
from stratmix.data.cleaning import load_dataset, load_new_participants
from stratmix.data.export import export_dataset
from stratmix.errors import StratmixError
from stratmix.model.families.trials import list_splits
from stratmix.model.simulation import simulate_dataset

KEYS = {"participant": "id", "block": "game", "trial": "trial", "response": "y"}
LAYOUT = DataLayout("trials")
RULES = {"options": ["A", "B", "C"], "classes": {"first": {"predict": "first"}, "random": {"guess": True}}}
PLANNING = {"shares": {"X": {"first": 1}}, "sizes": [5]}


def build_frame(*rows):
    return pl.DataFrame(rows, ["id", "game", "trial", "y"], orient="row")


def list_trials(dataset):
    return dataset.observations.select("unit", "block", "time").rows()


def test_numbered_blocks_increase():
    frame = build_frame(("a", "10", 2, 1), ("a", "9", 2, 2), ("a", "10.0", 1, 3), ("a", "9", 1, 4), ("a", "", 1, None))
    expected = [(0, "9", 1), (0, "9", 2), (0, "10", 1), (0, "10", 2)]
    assert list_trials(load_with_layout(frame, LAYOUT, **KEYS)) == expected


def test_blocks_with_equal_numbers_are_not_interleaved():
    frame = build_frame(("a", "1", 1, 1), ("a", "01", 1, 2), ("a", "1", 2, 3), ("a", "01", 2, 4))
    assert load_with_layout(frame, LAYOUT, **KEYS).observations["response"].to_list() == [1, 3, 2, 4]


def test_named_blocks_are_in_each_participants_order():
    frame = build_frame(
        ("a", "loss", 1, None), ("b", "2", 1, 1), ("a", "2", 1, 2), ("b", "loss", 1, 3), ("a", "Loss", 2, 4)
    )
    expected = [(0, "loss", 2), (0, "2", 1), (1, "2", 1), (1, "loss", 1)]
    assert list_trials(load_with_layout(frame, LAYOUT, **KEYS)) == expected


def test_without_trial_numbers_a_block_keeps_the_order_of_the_file():
    frame = build_frame(("a", 2, 0, 9), ("a", 1, 0, 7), ("a", 2, 0, 3), ("a", 1, 0, 5))
    dataset = load_with_layout(frame, LAYOUT, **KEYS | {"trial": None})
    assert dataset.observations["response"].to_list() == [7, 5, 9, 3]


@pytest.mark.parametrize(
    ("second_row", "changes", "message"),
    [
        (("a", "", 2, 1), {}, "row 2.*in column 'game', the response has no block"),
        (("a", "NA", 2, 1), {}, "row 2.*the response has no block"),
        (("a", "x", 1, 1), {}, "row 2.*has trial 1 in row 1"),
        (("a", "z", 1, 1), {"block": None}, r"has trial 1 .* data\.block"),
        (("a", "z", 1, 1), {"block": "gaem"}, r"no column 'gaem' \(data\.block\)"),
    ],
)
def test_invalid_blocks_are_refused(second_row, changes, message):
    with pytest.raises(StratmixError, match=message):
        load_with_layout(build_frame(("a", "x", 1, 1), second_row), LAYOUT, **KEYS | changes)


@pytest.mark.parametrize("layout", [DataLayout("single"), DataLayout("times"), DataLayout("single", "none")])
def test_other_kinds_refuse_blocks(layout):
    with pytest.raises(StratmixError, match="choices and judgments only"):
        load_with_layout(build_frame(("a", 1, 1, 1)), layout, **KEYS | {"trial": None})


def test_blocks_survive_export_and_are_read_for_new_participants():
    frame = build_frame(("a", "x", 1, 1), ("a", "z", 1, 2), ("a", "z", 1, 3), ("b", "z", 1, 4), ("b", "x", 1, 5))
    frame = frame.with_columns(day=pl.Series([2, 2, 1, 1, 1]), block=7)
    data, layout = Data(**KEYS, within="day"), DataLayout("trials", numeric_predictors=("block",))
    dataset = load_dataset(data, layout, frame)
    exported, section = export_dataset(dataset, data, layout)
    assert section.block == "block_"
    for other in (load_dataset(section, layout, exported), load_new_participants(data, layout, dataset, frame)):
        assert_frame_equal(other.observations.drop("row"), dataset.observations.drop("row"))


@pytest.mark.parametrize(
    ("settings", "simulate_frame"), [(CHOICE, simulate_choice_frame), (JUDGMENT, simulate_judgment_frame)]
)
def test_switches_count_trials_across_blocks(settings, simulate_frame):
    index = pl.int_range(pl.len()).over("id")
    frame = simulate_frame().with_columns(trial=index + 1)
    expected = build_trial_model(settings, frame).family
    blocked = frame.with_columns(game=index // 4, trial=index % 4).sort("id", "game", descending=[False, True])
    family = build_trial_model(settings, blocked, data=TRIAL_DATA | {"block": "game"}).family
    assert "block" not in expected.dataset.observations.columns
    assert family.components.log_offset == pytest.approx(expected.components.log_offset)
    probability = np.ones(len(family.components.unit))
    assert np.array_equal(*(each.estimate_change_points(probability).time for each in (family, expected)))


def test_no_switch_divides_the_counts_of_one_trial():
    frame = build_frame(("a", 1, 1, "A"), ("a", 1, 1, "B"), ("a", 2, 1, "A"), ("a", 2, 1, "B")).with_columns(n=3)
    splits = list_splits(load_with_layout(frame, DataLayout("trials", "label"), **KEYS, count="n"), has_switch=True)
    assert (splits.split.tolist(), splits.time.tolist()) == ([2], [2])


def test_simulated_items_may_have_blocks():
    simulate = {"counts": {"X": {"first": 1}}, "items": {"block": ["x", "z"], "first": ["A", "B"]}, "repetitions": 2}
    dataset, data, _ = simulate_dataset(
        parse_spec({"kind": "choice"} | RULES, simulate=simulate), np.random.default_rng(0)
    )
    assert data.block == "block"
    assert list_trials(dataset) == [(0, "x", 1), (0, "x", 2), (0, "z", 1), (0, "z", 2)]


def test_a_simulated_factor_named_block_is_not_the_block():
    simulate = {"counts": {"X": {"first": 1}}, "items": {"first": ["A", "B"]}, "factors": ["block"]}
    _, data, _ = simulate_dataset(parse_spec({"kind": "choice"} | RULES, simulate=simulate), np.random.default_rng(0))
    assert (data.condition, data.block) == ("block", None)


def test_planned_studies_have_the_blocks_of_the_template(tmp_path):
    frame = build_frame(("a", "z", 1, "A"), ("a", "x", 1, "B"), ("a", "x", 2, "A")).with_columns(block=pl.lit("C"))
    frame.write_csv(path := tmp_path / "pilot.csv")
    classes = {"first": {"predict": "block"}, "random": {"guess": True}}
    spec = parse_spec({"kind": "choice"} | RULES, classes=classes, data=KEYS | {"path": str(path)}, planning=PLANNING)
    dataset = simulate_planned_model(spec, 2, np.random.default_rng(0)).dataset
    assert list_trials(dataset) == [(unit, *trial) for unit in range(2) for trial in [("z", 1), ("x", 1), ("x", 2)]]
    assert set(dataset.get_label_predictor("block")) == {"C"}
