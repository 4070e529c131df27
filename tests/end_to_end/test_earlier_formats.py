"""The commands on a results directory and an archive that an earlier version wrote."""

import json
import shutil

import pytest
from support.analyses import FORMAT1_DIRECTORY, FORMAT2_DIRECTORY
from support.runs import Project, read_rows

from stratmix.reporting.archive.container import MANIFEST, unpack_archive


@pytest.fixture(params=[FORMAT1_DIRECTORY, FORMAT2_DIRECTORY], ids=["format 1", "format 2"])
def project(request, tmp_path):
    project = Project(tmp_path)
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return project


def test_verify_accepts_the_archive(project):
    assert "checksums match" in project.run_command("verify", "results/archive.zip").stdout


@pytest.mark.slow
def test_rerun_agrees_with_the_archive(project):
    assert "The rerun agrees" in project.run_command("verify", "results/archive.zip", "--rerun").stdout


@pytest.mark.slow
@pytest.mark.parametrize("project", [FORMAT1_DIRECTORY], indirect=True)
def test_run_keeps_the_users_files_and_a_copy_of_the_outputs(project):
    root = project.directory / "results"
    (root / "notes.txt").write_text("mine")
    (root / "curves/main/shares.csv").write_text("edited")
    assert "backup-format-1" in project.run_command("run", "config.yaml").stderr
    assert (root / "notes.txt").read_text() == "mine"
    assert (root / "backup-format-1/curves/main/shares.csv").read_text() == "edited"
    assert (root / "backup-format-1/archive.zip").read_bytes() == (
        FORMAT1_DIRECTORY / "results/archive.zip"
    ).read_bytes()
    assert "p_largest" in read_rows(root / "curves/main/shares.csv")[0]
    assert "backup" not in project.run_command("run", "config.yaml", "--forcerun", "write_report").stderr


@pytest.mark.slow
@pytest.mark.parametrize("project", [FORMAT2_DIRECTORY], indirect=True)
def test_run_keeps_a_copy_that_can_still_classify(project):
    root = project.directory / "results"
    assert "backup-format-2" in project.run_command("run", "config.yaml").stderr
    assert (root / "backup-format-2/archive.zip").read_bytes() == (
        FORMAT2_DIRECTORY / "results/archive.zip"
    ).read_bytes()
    assert json.loads(unpack_archive(root / "archive.zip")[MANIFEST])["format"] == 3
    assert "arm (A):age" in (root / "judgments/main/log_odds.csv").read_text()
    assert "beyond them" in project.run_command("classify", "results/backup-format-2/curves", "new-curves.csv").stderr
    assert "beyond them" not in project.run_command("classify", "results/curves", "new-curves.csv").stderr
    assert "backup" not in project.run_command("run", "config.yaml").stderr
