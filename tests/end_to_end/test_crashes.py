"""A job that raises an error, is killed or cannot write leaves a report of the rest, and the next run completes."""

import json

import pytest
from support.runs import ESTIMATE, Project, copy_source, simulate_estimates

from stratmix.atomic import TEMPORARY_PREFIX

pytestmark = pytest.mark.slow
# Appended to the steps of a copy of the source. INJECTED_FAULTS maps a job's log to the name of its fault.
FAULT_INJECTION = """
import json, resource, signal
execute_real_job = execute_job

def execute_job(job):
    fault = json.loads(os.environ.get("INJECTED_FAULTS", "{}")).get(job.log_path.as_posix()[5:-4])
    if fault == "exception":
        raise MemoryError("cannot allocate <9 GB>")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "kill-in-write":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if fault in ("write-error", "kill-in-write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    execute_real_job(job)
    if fault == "kill-run":
        os.killpg(0, signal.SIGKILL)
"""
VARIANTS = {"wide": {"concentration": 2}}


def write_config(project, **changes):
    analyses = {"study": ESTIMATE | {"variants": VARIANTS} | changes, "other": ESTIMATE | changes}
    (project.directory / "config.yaml").write_text(json.dumps({"analyses": analyses}))
    return project


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    source = copy_source(tmp_path_factory.mktemp("source"))
    with (source / "workflow/stratmix/pipeline/steps/__init__.py").open("a") as file:
        file.write(FAULT_INJECTION)
    project = write_config(Project(tmp_path_factory.mktemp("finished"), source, rows=simulate_estimates()))
    project.run_workflow()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return write_config(finished.copy_to(tmp_path / "copy"))


def run_with_faults(project, faults, *arguments):
    """Return the standard error and the report of a run that must fail."""
    project.environment["INJECTED_FAULTS"] = json.dumps(faults)
    with project.start_command("run", "config.yaml", "--out", "out", *arguments) as process:
        stdout, stderr = process.communicate()
    del project.environment["INJECTED_FAULTS"]
    report = (project.output_directory / "report.html").read_text("utf-8")
    assert process.returncode and "This report is incomplete" in report, stderr
    assert "did not converge" not in stdout + stderr + report
    assert not (project.output_directory / "archive.zip").exists()
    return stderr, report


def read_outputs(project):
    root = project.output_directory
    files = {path.relative_to(root): path for path in root.rglob("*") if path.is_file()}
    ignored = ("logs", ".snakemake", ".stratmix-checksums")
    return {name: path.read_bytes() for name, path in files.items() if name.parts[0] not in ignored}


def test_crashed_fits_leave_a_report_of_the_other_models_under_the_current_config(finished, project):
    write_config(project, contrasts=[{"share": "high"}])
    for name in ("study/main/work/fit.npz", "other/main/work/one_class.npz"):
        (project.output_directory / name).unlink()
    stderr, report = run_with_faults(project, {"study/main/fit": "kill", "other/fit_one_class": "exception"})
    assert "The job “fit” of study/main crashed" in stderr and "The job “fit” of study/main crashed" in report
    assert "was stopped from outside" in report and "<pre>MemoryError: cannot allocate &lt;9 GB&gt;</pre>" in report
    assert "These results are of the variant “wide”" in report and "one-class model was not fitted" in report
    assert report.count("Results, ready to paste") == 2 and "high: A vs B" in report and "low: A vs B" not in report
    assert {path.stem for path in project.main_directory.glob("*.*")} == {"cleaned", "cleaning"}
    assert not list(project.output_directory.glob("*/comparison.csv"))

    jobs = write_config(project).list_rerun_jobs()
    assert {"main/fit", "other/fit_one_class"} <= jobs and "wide/fit" not in jobs
    assert read_outputs(project) == read_outputs(finished)


def test_crashed_analysis_and_figure_are_named_and_leave_no_outdated_file(finished, project):
    write_config(project, contrasts=[{"share": "high"}])
    faults = {"study/wide/analyse": "exception", "study/main/draw_results": "kill", "other/compare": "kill"}
    for _ in range(2):  # A second run must not turn the failure into a success.
        _, report = run_with_faults(project, faults)
        assert all(f"“{rule}” of" in report for rule in ("analyse", "draw_results", "compare"))
        assert "The model “wide” has no results" in report and "The models were not compared" in report
        assert "high: A vs B" in report and "low: A vs B" not in report
        assert not (project.main_directory / "figures/contrasts.png").exists()
        assert not (project.output_directory / "study/wide/bayes_factors.csv").exists()
    write_config(project).run_workflow()
    assert read_outputs(project) == read_outputs(finished)


@pytest.mark.parametrize("fault", ["write-error", "kill-in-write"])
def test_failed_write_of_the_archive_keeps_the_key_and_is_repeated(finished, project, fault):
    root = project.output_directory
    stderr, _ = run_with_faults(project, {"archive": fault}, "--forcerun", "archive")
    assert ("Cannot write archive.zip: File too large" in stderr) == (fault == "write-error")
    assert bool(list(root.glob(f"{TEMPORARY_PREFIX}*"))) == (fault == "kill-in-write")
    assert (root / "participant_key.csv").read_bytes() == (
        finished.output_directory / "participant_key.csv"
    ).read_bytes()
    assert project.list_rerun_jobs() == {"report", "archive"}
    assert read_outputs(project) == read_outputs(finished)


def test_output_that_snakemake_did_not_record_is_not_taken_for_that_of_the_previous_config(finished, project):
    write_config(project, contrasts=[{"share": "high"}])
    project.environment["INJECTED_FAULTS"] = json.dumps({"study/main/analyse": "kill-run"})
    project.run_workflow(expect_failure=True)
    del project.environment["INJECTED_FAULTS"]
    write_config(project).run_workflow()
    assert read_outputs(project) == read_outputs(finished)
    assert project.list_rerun_jobs() == set()


def test_deleted_key_is_written_again(finished, project):
    (project.output_directory / "participant_key.csv").unlink()
    assert project.list_rerun_jobs() == {"archive"}
    assert read_outputs(project) == read_outputs(finished)
