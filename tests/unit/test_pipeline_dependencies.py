"""Which settings, code and data rerun a job."""

import shutil
import tomllib
from pathlib import Path

import pytest
from support.runs import ESTIMATE

from stratmix import locations
from stratmix.config.loader import parse_config
from stratmix.config.variants import merge_settings
from stratmix.pipeline import dependencies

IGNORED = {
    name.removeprefix("IGNORED_BY_"): keys for name, keys in vars(dependencies).items() if name.startswith("IGNORED_BY")
}
PLANNING = {"shares": {"A": {"low": 1}}, "values": {"noise": 8}, "sizes": [5]}


def build_spec(directory=Path(), **changes):
    raw = {"analyses": {"study": merge_settings(ESTIMATE | {"planning": PLANNING}, changes)}}
    return parse_config(raw, directory, "test").models["study"]["main"]


def test_every_ignored_key_exists():
    settings = build_spec().model_dump()
    for name in set().union(*IGNORED.values()):
        section, _, key = name.rpartition(".")
        assert key in (settings[section] if section else settings), name


@pytest.mark.parametrize(
    ("changes", "affected"),
    [
        ({"noise": {"between": [0, 5]}}, set(IGNORED)),
        ({"robust": True}, set(IGNORED)),
        ({"outcomes": ["age"]}, set(IGNORED)),
        ({"sampler": {"method": "nuts"}}, set(IGNORED) - {"CLEANING"}),
        ({"sampler": {"repair_fits": 1}}, {"ANALYSIS", "FIGURES", "REPORT", "PLANNING"}),
        ({"contrasts": []}, {"ANALYSIS", "FIGURES", "REPORT", "PLANNING"}),
        ({"figures": {"dpi": 60}}, {"FIGURES", "REPORT"}),
        ({"title": "Mine"}, {"REPORT"}),
        ({"calibration": {"participants": 5}}, {"CALIBRATION"}),
        ({"calibration": {"replicates": 50}}, set()),
        ({"recovery": {"participants": 5}}, {"RECOVERY"}),
        ({"recovery": {"truth": "prior"}}, {"RECOVERY"}),
        ({"recovery": {"replicates": 50, "batch": 2}}, set()),
        ({"planning": {"values": {"noise": 9}}}, {"PLANNING"}),
        ({"planning": {"sizes": [5, 10], "studies": 7}}, set()),
    ],
)
def test_changed_key_reruns_the_stages_that_read_it(changes, affected):
    specs = build_spec(), build_spec(**changes)
    versions = {
        stage: {dependencies.serialize_settings(spec, 1, keys) for spec in specs} for stage, keys in IGNORED.items()
    }
    assert {stage for stage, texts in versions.items() if len(texts) > 1} == affected


@pytest.mark.parametrize(
    ("file", "affected"),
    [
        ("reporting/figures/style.py", {"reporting"}),
        ("reporting/html/report.css", {"reporting"}),
        ("analysis/planning.py", {"analysis", "reporting"}),
        ("inference/fit.py", {"inference", "analysis", "reporting"}),
        ("data/cleaning.py", {"data", "model", "inference", "analysis", "reporting"}),
        ("cli/init_config/roles.py", set()),
    ],
)
def test_edited_source_reruns_its_layer_and_those_above(tmp_path, monkeypatch, file, affected):
    def hash_layers():
        return {(layer, dependencies.hash_layer.__wrapped__(layer)) for layer in dependencies.LAYERS}

    before = hash_layers()
    monkeypatch.setattr(locations, "PACKAGE", shutil.copytree(locations.PACKAGE, tmp_path / "stratmix"))
    (locations.PACKAGE / file).write_bytes((locations.PACKAGE / file).read_bytes() + b"\n")
    assert {layer for layer, _ in hash_layers() - before} == affected


def test_layers_are_those_that_import_linter_enforces():
    (contract,) = tomllib.loads((locations.ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = contract["layers"][::-1]
    assert tuple(layers[layers.index("config") : layers.index("pipeline")]) == dependencies.LAYERS


@pytest.mark.parametrize("path", ["files", "files/*.csv"])
def test_added_or_changed_data_file_changes_the_checksum(tmp_path, path):
    (tmp_path / "files").mkdir()
    spec, checksums = build_spec(tmp_path, data={"path": path}), set()
    for name, text in [("a.csv", "1"), ("b.csv", "2"), ("b.csv", "3")]:
        (tmp_path / "files" / name).write_text(text)
        checksums.add(dependencies.hash_data(spec))
    assert len(checksums) == 3
