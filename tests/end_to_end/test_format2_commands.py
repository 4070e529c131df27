"""The commands on a results directory and an archive that version 0.2.0 wrote."""

import json
import shutil

import pytest
from support.analyses import FORMAT2_DIRECTORY
from support.runs import Project

from stratmix.reporting.archive.container import MANIFEST, unpack_archive


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(FORMAT2_DIRECTORY, tmp_path, dirs_exist_ok=True)
    return project


def test_verify_accepts_the_archive(project):
    assert "checksums match" in project.run_command("verify", "results/archive.zip").stdout


@pytest.mark.slow
def test_rerun_agrees_with_the_archive(project):
    assert "The rerun agrees" in project.run_command("verify", "results/archive.zip", "--rerun").stdout


@pytest.mark.slow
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
