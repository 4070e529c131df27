"""The slurm profile, on a real scheduler."""

import re
import subprocess

import pytest
from support.runs import (
    RUN_ARGUMENTS,
    Project,
    copy_source,
    get_modification_times,
    read_rows,
    simulate_estimates,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.slurm
SLURM_ARGUMENTS = ("--profile", "slurm", "--slurm-init-seconds-before-status-checks", "3")
PLANNING = {
    "shares": {"A": {"low": 0.2, "high": 0.8}, "B": {"low": 0.8, "high": 0.2}},
    "values": {"class_mean": {"low": 20, "high": 75}, "noise": 8},
    "sizes": [5, 40],
    "studies": 10,
    "batch": 10,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_source(tmp_path_factory.mktemp("source"))


def list_jobs(excluded=()):
    """Return job id -> its rule, CPUs, memory and time, for the jobs that SLURM remembers, less `excluded`."""
    command = ["squeue", "--noheader", "--states=all", "--format=%i %k %C %m %l"]
    lines = map(str.split, subprocess.check_output(command, text=True).splitlines())
    jobs = {job_id: (re.sub("rule_|_wildcards.*", "", comment), *request) for job_id, comment, *request in lines}
    return {job_id: job for job_id, job in jobs.items() if job_id not in excluded}


def test_tables_and_archive_are_those_of_a_local_run(source, tmp_path):
    local, cluster = (
        Project(tmp_path / name, source, rows=simulate_estimates()) for name in ("local", "Ann's cluster")
    )
    local.run_workflow()
    earlier_jobs = list_jobs()
    cluster.run_workflow(*SLURM_ARGUMENTS)
    assert cluster.read_tables() == local.read_tables()
    archive, expected = (project.output_directory / "archive.zip" for project in (cluster, local))
    assert archive.read_bytes() == expected.read_bytes()
    memory = f"{1500 + (cluster.main_directory / 'work/cleaned.json').stat().st_size // 1000}M"
    assert {rule: request for rule, *request in list_jobs(earlier_jobs).values()} == {
        "compile": ["1", "4000M", "20:00"],
        "fit": ["4", memory, "15:00"],
        "fit_one_class": ["1", memory, "15:00"],
        "analyse": ["1", memory, "30:00"],
    }


def test_cancelled_fit_leaves_a_report_of_the_other_model(source, tmp_path):
    project = Project(tmp_path, source, rows=simulate_estimates()).update_config(
        variants={"wide": {"concentration": 2}}
    )
    earlier_jobs, report_path = list_jobs(), project.output_directory / "report.html"

    def list_fit_jobs():
        return [job_id for job_id, job in list_jobs(earlier_jobs).items() if job[0] == "fit"]

    with project.start_command(*RUN_ARGUMENTS, *SLURM_ARGUMENTS, "--retries", "0") as process:
        subprocess.run(["scancel", wait_until(list_fit_jobs, process)[0]], check=True)
        wait_for_exit(process, expect_failure=True)
    report = report_path.read_text("utf-8")
    assert all(text in report for text in ("The job “fit” of study/", "CANCELLED", "Results, ready to paste"))
    assert not (project.output_directory / "archive.zip").exists()
    earlier_jobs = list_jobs()
    project.run_workflow(*SLURM_ARGUMENTS)
    assert len(list_fit_jobs()) == 1 and "crashed" not in report_path.read_text("utf-8")
    assert (project.output_directory / "archive.zip").exists()


def test_plan_reruns_only_the_cancelled_batch(source, tmp_path):
    project = Project(tmp_path, source).update_config(data=None, resolution=1, planning=PLANNING)
    earlier_jobs, work_directory = list_jobs(), project.output_directory / "study/work"

    def list_batch_jobs():
        return [job_id for job_id, job in list_jobs(earlier_jobs).items() if job[0] == "planning_batch"]

    with project.start_command(*RUN_ARGUMENTS, "plan", *SLURM_ARGUMENTS, "--retries", "0") as process:
        subprocess.run(["scancel", wait_until(list_batch_jobs, process)[0]], check=True)
        assert "was stopped" in wait_for_exit(process, expect_failure=True).stderr
    (finished_batch,) = get_modification_times(work_directory).items()
    earlier_jobs = list_jobs()
    project.run_workflow("plan", *SLURM_ARGUMENTS)
    assert [job[0] for job in list_jobs(earlier_jobs).values()] == ["planning_batch"]
    assert finished_batch in get_modification_times(work_directory).items()
    small, large = (row for row in read_rows(project.output_directory / "study/planning.csv") if row["contrast"])
    assert float(small["decisive"]) < float(large["decisive"])
