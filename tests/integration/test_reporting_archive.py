"""The archive is safe to publish, describes itself, and holds what is needed to repeat the analysis."""

import json
import re
import socket
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from packaging.specifiers import SpecifierSet
from polars.testing import assert_frame_equal
from rocrate.rocrate import ROCrate
from support.archives import extract_text, publish_analysis
from support.reports import MARKUP_NAMES, VERSIONS, build_model, fit_analysis, save_figures

from stratmix import locations
from stratmix.analysis.datatree import build_datatree
from stratmix.config.loader import load_config, read_raw_config
from stratmix.reporting.archive import build_archive
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs
from stratmix.reporting.tables import build_model_tables

SECRETS = ["WORKER", "203.0.113.", "IPAddress", "private-notes", "postcode"]
EXCLUDED = {"id": ["WORKER8", "WORKER9"], "origin": "203.0.113.20"}
SETTINGS = {
    "kind": "estimate",
    "data": {
        "participant": "id",
        "condition": "arm",
        "response": "answer",
        "drop": {"id": "WORKER8"},
        "rename": {MARKUP_NAMES[3]: MARKUP_NAMES[2]},
    },
    "bounds": [0, 100],
    "classes": {"low": {"between": [0, 50]}, "high": {"between": [50, 100]}},
    "noise": {"between": [0, 30]},
    "outcomes": ["score"],
    "variants": {"fewer": {"data": {"drop": EXCLUDED}, "robust": False}},
}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("published"), np.random.default_rng(1)
    addresses = [f"203.0.113.{index}" for index in range(48)]
    frame = pl.DataFrame(
        {"id": [f"WORKER{index}" for index in range(48)], "arm": np.repeat(MARKUP_NAMES, 12)}
        | {"answer": rng.normal([25, 70] * 24, 8).round(), "score": rng.normal(size=48).round(2)}
        # A filter's column is named among the reasons for exclusion, so the filter has a column of its own.
        | {"IPAddress": addresses, "origin": addresses, "postcode": range(48)}
    )
    frame[10, "answer"] = None
    analysis = fit_analysis(SETTINGS, directory, frame)
    main = analysis.main
    save_figures(main)
    build_datatree(main.model, main.fit, rng).to_netcdf(main.directory / "posterior.nc", engine="h5netcdf")
    for parent in (analysis.directory, main.directory, main.directory / "figures"):
        (parent / "private-notes.png").write_text("private-notes")
    return publish_analysis(analysis, directory)


def read_csv(content):
    return pl.read_csv(content, infer_schema=False)


def assert_config_reads_the_same_data(published, directory):
    zipfile.ZipFile(published.path).extractall(directory)
    specs = load_config(directory / "config.yaml").models["study"]
    for outputs in published.analysis.models:
        original, restored = outputs.model, build_model(specs[outputs.name])
        assert restored.spec.robust == original.spec.robust and restored.parameters[0] == original.parameters[0]
        assert restored.prose.describe_methods() == original.prose.describe_methods()
        np.testing.assert_array_equal(restored.family.responses, original.family.responses)
        np.testing.assert_array_equal(restored.dataset.unit_condition, original.dataset.unit_condition)
        assert_frame_equal(restored.dataset.participants.drop("id"), original.dataset.participants.drop("id"))


def test_no_member_has_an_id_an_unused_column_a_path_or_a_stray_file(published):
    assert {Path(name).suffix for name in published.members} >= {".pdf", ".png", ".nc", ".html", ".csv", ".stan"}
    secrets = [*SECRETS, *map(str, [published.path.parent, locations.ROOT, sys.prefix, f"{Path.home()}/"])]
    # A short host name occurs by chance in compressed bytes, so it is searched for as a word in longer text.
    host = re.compile(rb"[ -~]{12}[ @/=\"']" + re.escape(socket.gethostname().encode()) + rb"[ /:\"'\n]")
    for name, content in published.members.items():
        text = extract_text(name, content)
        assert [secret for secret in secrets if secret.encode() in text] == [], name
        assert not host.search(re.sub(rb"stream\n.*?endstream", b"", text, flags=re.DOTALL)), name


def test_key_maps_each_code_to_its_participant(published):
    ids = dict(published.key.select("code", "participant").rows())
    for outputs in published.analysis.models:
        tables = build_model_tables(outputs.result)
        for name in ("classification", "cleaning", "log_evidence"):
            coded = read_csv(published.members[f"results/study/{outputs.name}/{name}.csv"])
            decoded = coded.with_columns(pl.col("participant").replace_strict(ids))
            assert_frame_equal(decoded, read_csv(tables[name].csv().encode()))


def test_same_results_give_the_same_bytes(published):
    assert build_archive([published.analysis], VERSIONS)[0] == published.path.read_bytes()


def test_metadata_describe_every_file_and_column(published):
    crate = ROCrate(published.path)
    expected = set(published.members) - {"SHA256SUMS", "ro-crate-metadata.json"}
    assert {file.id for file in crate.data_entities} == expected
    assert any(name.startswith(crate.get("#stratmix")["url"]) for name in published.members)
    variables = json.loads(published.members["dataset_description.json"])["variableMeasured"]
    files = [name for name in published.members if re.fullmatch(r"data/([a-z]+-[a-zA-Z0-9]+_)+data\.csv", name)]
    assert len(files) == 2
    for name in files:
        assert read_csv(published.members[name]).columns == [variable["name"] for variable in variables]
    assert (variables[-1]["name"], variables[-1]["description"][:10]) == ("score", "An outcome")


def test_config_states_robust_and_reads_the_archived_data(published, tmp_path):
    assert json.loads(published.members["stratmix.json"])["format"] == 3
    assert yaml.safe_load(published.members["config.yaml"])["analyses"]["study"]["robust"] is True
    assert_config_reads_the_same_data(published, tmp_path)


@pytest.mark.parametrize("name", ["cue-strategies", "base-rate-rules", "numeracy", "before-and-after", "later-recall"])
def test_config_of_every_simulated_design_reads_the_archived_data(published, tmp_path, name):
    path = locations.ROOT / f"examples/{name}.yaml"
    assert "simulate" in read_raw_config(path)["analyses"][name]
    failed = ModelOutputs(
        "main", tmp_path, build_model(load_config(path).models[name]["main"]), published.analysis.main.fit, None
    )
    archive = publish_analysis(AnalysisOutputs("study", tmp_path, 1, [failed], None), tmp_path)
    assert b"are simulated" in archive.members["README.md"]
    assert json.loads(archive.members["stratmix.json"])["failed"] == ["study/main"]
    assert_config_reads_the_same_data(archive, tmp_path)


def test_sources_are_complete_and_pin_the_libraries(published):
    project = tomllib.loads(published.members["workflow/pyproject.toml"].decode())["project"]
    assert project["dependencies"] == ["numpy==2.5.4"]
    accepted = SpecifierSet(project["requires-python"]).filter(["3.13.9", "3.14.0", "3.14.9", "3.15.0"])
    assert list(accepted) == ["3.14.0", "3.14.9"]
    assert not any(b"://" in published.members[f"workflow/{name}"] for name in ("pyproject.toml", "environment.yml"))
    assert project["scripts"] == tomllib.loads((locations.ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    paths = [path for directory in ("stan", "workflow") for path in (locations.ROOT / directory).rglob("*.*")]
    expected = {f"workflow/{path.relative_to(locations.ROOT)}" for path in paths if "__pycache__" not in path.parts}
    assert expected - set(published.members) == set()
