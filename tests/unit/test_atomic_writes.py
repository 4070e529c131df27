"""A write that fails leaves the previous file and no other."""

import ast
import json
import resource
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from support.runs import Project, simulate_estimates, write_rows

from stratmix import StratmixError, locations
from stratmix.atomic import TEMPORARY_PREFIX, replace_atomically, write_atomically
from stratmix.cli.app import write_config
from stratmix.config.loader import load_config
from stratmix.data.export import write_csv
from stratmix.pipeline import output_manifest
from stratmix.pipeline.steps.publish import write_participant_key
from stratmix.reporting.figures.style import StyledFigure, save_figure
from stratmix.reporting.tables import Table

FRAME = pl.DataFrame({"number": range(100)})
WRITERS = {
    "report.html": lambda path: write_atomically(path, "x" * 100),
    "cleaned.csv": lambda path: write_csv(FRAME, path),
    "shares.csv": lambda path: Table("Shares", [], "", FRAME).write(path.parent, "shares"),
    "figures/shares.png": lambda path: save_figure(StyledFigure(), path.parents[1], "shares", 50),
    "participant_key.csv": lambda path: write_participant_key(path, b"x" * 100),
}


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def lock_directory(project):
    path = project.directory / "config.yaml"
    return output_manifest.lock_directory(project.output_directory, load_config(path), path)


@pytest.mark.parametrize("name", WRITERS)
def test_failed_write_keeps_the_previous_file(tmp_path, name):
    write_atomically(tmp_path / name, "previous")
    with pytest.raises(StratmixError, match=f"Cannot write .*{name}: File too large"), limit_file_size(50):
        WRITERS[name](tmp_path / name)
    assert read_files(tmp_path) == {name: b"previous"}
    WRITERS[name](tmp_path / name)
    assert (tmp_path / name).stat().st_size >= 100


def test_interrupted_write_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), replace_atomically(tmp_path / "fit.npz") as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert read_files(tmp_path) == {}


def test_failed_init_does_not_block_the_next(tmp_path):
    data_path = write_rows(tmp_path / "data.csv", simulate_estimates())
    with pytest.raises(StratmixError, match="Cannot write"), limit_file_size(50):
        write_config(data_path)
    assert list(read_files(tmp_path)) == ["data.csv"]
    write_config(data_path)
    assert list(load_config(tmp_path / "data.yaml").models) == ["study"]


def test_failed_backup_is_not_taken_for_a_complete_one(tmp_path):
    project = Project(tmp_path)
    root, files = project.output_directory, {"participant_key.csv": b"key", "report.html": b"x" * 100_000}
    for name, content in files.items():
        write_atomically(root / name, content)
    manifest = {"config": "../config.yaml", "sources": [], "files": list(files)}
    write_atomically(root / output_manifest.MANIFEST, json.dumps(manifest))
    with pytest.raises(StratmixError, match="Cannot write"), limit_file_size(50_000), lock_directory(project):
        pass
    with lock_directory(project):
        assert [read_files(path) for path in root.iterdir() if path.is_dir()] == [files]


def test_next_run_deletes_the_temporary_files_of_a_killed_one(tmp_path):
    project = Project(tmp_path)
    root = project.output_directory
    root.mkdir()
    with lock_directory(project):
        for directory in ("", "programs", "study/main/work", "study/main/figures", ".stratmix-checksums/logs/study"):
            write_atomically(root / directory / f"{TEMPORARY_PREFIX}1", "half")
        write_atomically(root / f"{TEMPORARY_PREFIX}backup/report.html", "half")
    with lock_directory(project):
        assert list(root.rglob(f"{TEMPORARY_PREFIX}*")) == []


def test_no_step_or_command_writes_to_an_output_directly():
    targets = {
        ast.unparse(node.value)
        for layer in ("cli", "pipeline/steps", "reporting")
        for path in Path(locations.PACKAGE, layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in ("write_text", "write_bytes", "touch")
    }
    assert targets == {"temporary_path", "job.log_path"}
