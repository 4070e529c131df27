"""A run, the commands around it, what a second run redoes, and what a failure leaves behind."""

import csv
import io
import json
import os
import shlex
import shutil
import signal
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import parametric
from support.runs import (
    ESTIMATE,
    NONCONVERGENT_SAMPLER,
    RUN_ARGUMENTS,
    SPECIAL_IDS,
    SPECIAL_LABELS,
    Project,
    copy_source,
    get_modification_times,
    read_rows,
    simulate_estimates,
    wait_for_exit,
    write_rows,
)

import stratmix
from stratmix.pipeline import paths

PUBLICATION_JOBS = {"report", "archive"}
FIGURE_JOBS = {"main/draw_chains", "main/draw_results", "main/draw_checks", "write_comparison"} | PUBLICATION_JOBS
ANALYSIS_JOBS = {"main/analyse", "main/write_tables", "compare"} | FIGURE_JOBS
FIT_JOBS = {"main/fit", "main/write_posterior"} | ANALYSIS_JOBS
DATA_JOBS = {"main/clean", "main/write_data", "fit_one_class"} | FIT_JOBS
SPECIAL_DIRECTORY = "Ann's {study} $x"
API_SETTINGS = ESTIMATE | {"data": {key: value for key, value in ESTIMATE["data"].items() if key != "path"}}
PLANNING = {
    "shares": {"A": {"low": 0.2, "high": 0.8}, "B": {"low": 0.8, "high": 0.2}},
    "values": {"class_mean": {"low": 20, "high": 75}, "noise": 8},
    "sizes": [20],
    "studies": 2,
}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_source(tmp_path_factory.mktemp("source") / SPECIAL_DIRECTORY)


@pytest.fixture(scope="module")
def finished(source, tmp_path_factory):
    """A finished run, which no test changes."""
    project = Project(tmp_path_factory.mktemp("finished") / SPECIAL_DIRECTORY, source, rows=simulate_estimates())
    project.first_run = project.run_workflow("--cores", "4")
    return project


@pytest.fixture
def project(finished, tmp_path):
    """A copy of the finished run, in another directory."""
    return finished.copy_to(tmp_path / "copy")


@pytest.fixture
def new_project(source, tmp_path):
    return Project(tmp_path, source, rows=simulate_estimates())


def assert_no_results(directory):
    assert (directory / "posterior.nc").exists() and (directory / "FAILED.txt").exists()
    tables = {path.stem for path in directory.rglob("*") if path.suffix in (".csv", ".md", ".tex")}
    assert tables == {"cleaned", "cleaning"}
    assert {path.stem for path in directory.glob("figures/*")} == {"trace", "rank"}


def assert_same_probabilities(classified, fitted):
    """Both use the same draws, but the fit gives its pruned components a probability of 0."""
    assert np.abs(np.array(classified, float) - np.array(fitted, float)).sum() < 0.01


def edit_source(project, directory, file):
    """Return the project with a copy of the source in which `file` has one more line."""
    edited = shutil.copytree(project.source, directory)
    (edited / file).write_bytes((edited / file).read_bytes() + b"\n")
    return Project(project.directory, edited, project.analysis)


def test_run_prints_only_progress_and_a_summary(finished):
    stdout, stderr = finished.first_run.stdout, finished.first_run.stderr
    assert all(text in stdout for text in ("Share of each class", "low: A vs B", "out/report.html"))
    assert all(line.startswith("study/main: ") or "Compiling" in line for line in stderr.splitlines()), stderr
    assert [row["participant"] for row in read_rows(finished.main_directory / "classification.csv")][:4] == SPECIAL_IDS


def test_run_writes_the_documented_files(finished):
    tables = "shares classification bayes_factors parameters cleaning participants checks quality mean_probabilities"
    figures = "shares classification contrasts predictive_answers prior_predictive trace rank"
    names = ["report.html", "archive.zip", "participant_key.csv", "logs/study/main/fit.log"]
    names += [f"study/{name}" for name in ("comparison.csv", "contrasts.csv", "figures/comparison.png")]
    names += [f"study/main/{name}" for name in ("posterior.nc", "cleaned.csv", "work/fit.npz", "work/cleaned.json")]
    for table in [*tables.split(), "sensitivity"]:
        names += [f"study/main/{table}.csv", f"study/main/tables/{table}.md", f"study/main/tables/{table}.tex"]
    names += [f"study/main/figures/{name}.{suffix}" for name in figures.split() for suffix in ("png", "pdf")]
    assert [name for name in names if not (finished.output_directory / name).is_file()] == []
    assert [path.name for path in (finished.output_directory / "programs").iterdir()] == ["estimate"]


def test_every_output_is_in_the_manifest_and_has_a_checksum(finished):
    root = finished.output_directory
    listed = json.loads((root / ".stratmix-files.json").read_bytes())["files"]
    assert [name for name in get_modification_times(root) if not name.startswith(tuple(listed))] == []
    checksummed = {
        name for path in root.glob(".stratmix-checksums/**/*.json") for name in json.loads(path.read_bytes())
    }
    assert checksummed == {name for name in listed if not (root / name).is_dir()}


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pytest.param(pl.DataFrame, marks=slow)], ids=["pandas", "polars"])
def test_analyse_gives_the_tables_and_figures_of_a_run(finished, frame_type):
    result = stratmix.analyse(frame_type(simulate_estimates()), **API_SETTINGS)
    files = {path.stem: path for path in finished.output_directory.glob("study/**/*.csv") if path.stem != "cleaned"}
    assert result.tables.keys() == files.keys()
    for name, table in result.tables.items():
        written = pl.read_csv(files[name], infer_schema=False)
        assert type(table) is frame_type and list(table.columns) == written.columns
        for column in written.columns:
            for value, text in zip(table[column].to_list(), written[column], strict=True):
                if isinstance(value, str) or pd.isna(value):
                    assert (value if isinstance(value, str) else "") == (text or ""), (name, column)
                else:  # The files have six digits.
                    assert value == pytest.approx(float(text), rel=1e-5), (name, column)
    assert result.figures.keys() == {path.stem for path in finished.output_directory.rglob("*.png")}
    assert result.figures["shares"]._repr_png_().startswith(b"\x89PNG")
    assert result.draws["full_posterior"]["share"].mean(("chain", "draw")).to_numpy().ravel() == pytest.approx(
        result.tables["shares"]["mean"].to_list()
    )
    with pytest.warns(UserWarning, match="silent"):
        new = result.classify(frame_type([*simulate_estimates(), {"id": "silent", "arm": "A", "answer": None}]))
    assert_same_probabilities(new["p_low"], result.tables["classification"]["p_low"])


def test_classify_command_prints_or_writes_the_fitted_probabilities(finished, tmp_path):
    fitted = [float(row["p_low"]) for row in read_rows(finished.main_directory / "classification.csv")]
    assert any(0.05 < probability < 0.95 for probability in fitted)
    printed = csv.DictReader(io.StringIO(finished.run_command("classify", "out", "data.csv").stdout))
    assert_same_probabilities([row["p_low"] for row in printed], fitted)
    file = write_rows(
        tmp_path / "new.csv", [{"id": row["id"], "answer": row["answer"]} for row in simulate_estimates()[20:]]
    )
    arguments = ("classify", "out", file, "--condition", "B", "--out", tmp_path / "classes.csv")
    finished.run_command(*arguments)
    assert_same_probabilities([row["p_low"] for row in read_rows(arguments[-1])], fitted[20:])
    assert "exists already" in finished.run_command(*arguments, expect_failure=True).stderr


def test_init_suggests_a_check_that_shows_what_would_be_analysed(new_project):
    write_rows(new_project.directory / "Ann's data.csv", simulate_estimates())
    advice = new_project.run_command("init", "Ann's data.csv").stdout.split("Then: stratmix ")[1]
    shown = new_project.run_command(*shlex.split(advice)).stdout
    assert all(text in shown for text in ("40 participants", "A (20); B (20)", "are valid"))
    assert "exists already" in new_project.run_command("init", "Ann's data.csv", expect_failure=True).stderr


def test_doctor_names_what_is_missing(finished, new_project):
    assert "MISSING" not in finished.run_command("doctor").stdout
    new_project.environment["CMDSTAN"] = str(new_project.directory)
    assert "MISSING CmdStan" in new_project.run_command("doctor", expect_failure=True).stdout


def test_second_run_does_nothing_even_after_a_move(project):
    before = get_modification_times(project.output_directory)
    assert "Share of each class" in project.run_workflow().stdout
    assert get_modification_times(project.output_directory) == before


@slow
def test_figure_setting_reruns_only_the_figures(project):
    assert project.update_config(figures={"answer_label": "Guess"}).list_rerun_jobs() == FIGURE_JOBS


def test_contrast_refits_nothing_and_an_unused_figure_is_deleted(project):
    assert project.update_config(contrasts=[]).list_rerun_jobs() == ANALYSIS_JOBS
    assert {row["contrast"] for row in read_rows(project.main_directory / "bayes_factors.csv")} == {""}
    assert not (project.main_directory / "figures/contrasts.png").exists()


@slow
def test_changed_prior_refits_even_without_snakemake_metadata(project):
    shutil.rmtree(project.output_directory / ".snakemake")
    assert project.update_config(noise={"between": [0, 5]}).list_rerun_jobs() >= DATA_JOBS
    parameters = {row["parameter"]: row for row in read_rows(project.main_directory / "parameters.csv")}
    assert float(parameters["noise"]["mean"]) < 5


def test_other_data_with_an_older_date_refit_and_keep_the_previous_key(project):
    key = (project.output_directory / "participant_key.csv").read_bytes()
    os.utime(write_rows(project.directory / "data.csv", simulate_estimates()[1:]), (0, 0))
    assert project.list_rerun_jobs() == DATA_JOBS
    assert len(read_rows(project.output_directory / "participant_key.csv")) == 39
    assert (project.output_directory / "participant_key.1.csv").read_bytes() == key


def test_edited_output_stops_a_rerun(project):
    (project.main_directory / "tables/shares.tex").write_text("edited")
    before = get_modification_times(project.output_directory)
    (line,) = project.update_config(concentration=2).run_workflow(expect_failure=True).stderr.splitlines()
    assert "edited" in line and "study/main/tables/shares.tex" in line
    assert get_modification_times(project.output_directory) == before


@pytest.mark.parametrize(
    ("file", "rerun", "kept"),
    [
        ("stan/shared/functions.stan", ["compile", "fit"], ["clean"]),
        pytest.param("stan/trajectory.stan", [], ["compile", "fit"], marks=slow),
        pytest.param("workflow/stratmix/inference/fit.py", ["fit"], ["compile", "clean"], marks=slow),
        ("workflow/stratmix/reporting/figures/style.py", ["draw_results"], ["fit", "analyse"]),
    ],
)
def test_dry_run_lists_what_depends_on_a_source_file(project, tmp_path, file, rerun, kept):
    before = get_modification_times(project.output_directory)
    planned = edit_source(project, tmp_path / "edited", file).run_workflow("-n").stdout
    assert [rule for rule in rerun + kept if f" {rule}:\n" in planned] == rerun
    assert get_modification_times(project.output_directory) == before and "Share of each class" not in planned


@slow
def test_plain_snakemake_takes_a_config_and_a_seed(finished, tmp_path):
    checkout = Project(copy_source(tmp_path), tmp_path, rows=simulate_estimates())
    (tmp_path / "config.yaml").rename(tmp_path / "own.yaml")
    checkout.output_directory, arguments = tmp_path / "results", ["--cores", "4", "--configfile", "own.yaml"]
    run = checkout.run_command(*arguments, module="snakemake")
    assert checkout.read_tables() == finished.read_tables()
    assert len(run.stderr.splitlines()) < 10 and run.stdout.endswith("results/archive.zip\n")
    assert "Nothing to be done" in checkout.run_command(*arguments, module="snakemake").stderr
    checkout.run_command(*arguments, "--config", "seed=2", module="snakemake")
    assert checkout.read_tables()["study/main/shares.csv"] != finished.read_tables()["study/main/shares.csv"]


@slow
def test_default_config_plans_both_papers(new_project):
    planned = new_project.run_command("run", "-n").stdout
    assert "stock-flow/main/posterior.nc" in planned and "base-rate/main/posterior.nc" in planned


@slow
def test_variants_are_added_and_removed_without_refitting_the_main_model(project):
    def list_compared_models():
        return {row["model"] for row in read_rows(project.output_directory / "study/comparison.csv")}

    expected_jobs, initial_models = {"compare", "write_comparison"} | PUBLICATION_JOBS, list_compared_models()
    jobs = project.update_config(variants={"wide": {"noise": {"between": [0, 40]}}}).list_rerun_jobs()
    assert "wide/fit" in jobs and {name for name in jobs if not name.startswith("wide/")} == expected_jobs
    assert list_compared_models() == initial_models | {"wide"}
    assert project.update_config(variants=None).list_rerun_jobs() == expected_jobs
    assert list_compared_models() == initial_models


def test_convergence_failure_leaves_a_report_and_the_key_but_no_result(project):
    root = project.update_config(**NONCONVERGENT_SAMPLER).output_directory
    key = (root / "participant_key.csv").read_bytes()
    for _ in range(2):  # A second run must not turn the failure into a success.
        stderr = project.run_workflow(expect_failure=True).stderr
        assert stderr.count("Error:") == 1 and all(text in stderr for text in ("did not converge", "sampler.draws"))
        assert_no_results(project.main_directory)
        assert "did not converge" in (root / "report.html").read_text("utf-8")
        assert (root / "participant_key.csv").read_bytes() == key and not (root / "archive.zip").exists()
        assert not [name for name in paths.COMPARISON_FILES if (root / "study" / name).exists()]


@slow
def test_rerun_succeeds_after_convergence_failure(finished, new_project):
    new_project.update_config(**NONCONVERGENT_SAMPLER).run_workflow(expect_failure=True)
    Project(new_project.directory, new_project.source).run_workflow()
    assert new_project.read_tables() == finished.read_tables()
    assert not (new_project.main_directory / "FAILED.txt").exists()


def test_failed_variant_is_reported_with_the_main_results(project):
    run = project.update_config(variants={"short": NONCONVERGENT_SAMPLER}).run_workflow(expect_failure=True)
    assert "Error: study/short did not converge" in run.stderr
    assert all(text in run.stdout for text in ("Converged: main.", "Share of each class", "report.html"))
    assert "! The model 'short' did not converge" in run.stdout
    assert_no_results(project.output_directory / "study/short")
    rows = {row["model"]: row for row in read_rows(project.output_directory / "study/comparison.csv")}
    assert rows["main"]["elpd"] and (rows["short"]["status"], rows["short"]["elpd"]) == ("failed", "")
    assert "checksums match" in project.run_command("verify", "out/archive.zip").stdout


@slow
def test_failed_main_model_stops_neither_its_variant_nor_another_analysis(new_project):
    failing = ESTIMATE | NONCONVERGENT_SAMPLER
    analyses = {"bad": failing, "study": failing | {"variants": {"long": {"sampler": None}}}}
    (new_project.directory / "config.yaml").write_text(json.dumps({"analyses": analyses}))
    run = new_project.run_workflow(expect_failure=True)
    assert "bad/main did not converge" in run.stderr and "study/main did not converge" in run.stderr
    assert all(text in run.stdout for text in ("No model converged", "the results of long", "Share of each class"))
    assert "The rerun agrees" in new_project.run_command("verify", "out/archive.zip", "--rerun").stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nois": 1}, "Did you mean 'noise'?"),
        ({"data": {"response": "anser"}}, "Did you mean 'answer'?"),
        pytest.param({"data": {"path": "gone.csv"}}, "gone.csv", marks=slow),
        pytest.param({"variants": {"few": {"data": {"keep": {"arm": "C"}}}}}, "'C'", marks=slow),
        pytest.param({"data": {"path": "out/study/main/cleaned.csv"}}, "own data", marks=slow),
    ],
)
def test_bad_input_gives_one_message_and_changes_no_result(project, changes, message):
    before = get_modification_times(project.output_directory)
    (line,) = project.update_config(**changes).run_workflow(expect_failure=True).stderr.splitlines()
    assert line.startswith("Error: ") and message in line
    assert get_modification_times(project.output_directory) == before


@slow
def test_bad_data_are_refused_before_any_compile(new_project):
    write_rows(new_project.directory / "data.csv", [*simulate_estimates(), {"id": "x", "arm": "A", "answer": 140}])
    (line,) = new_project.run_workflow(expect_failure=True).stderr.splitlines()
    assert "row 42" in line and "140" in line and get_modification_times(new_project.output_directory) == {}


@slow
@pytest.mark.parametrize("argument", ["no-such-target", "--no-such-option"])
def test_unknown_argument_is_named(project, argument):
    assert argument in project.run_workflow(argument, expect_failure=True).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("target", "signal_number"),
    [
        ("job", signal.SIGKILL),
        pytest.param("group", signal.SIGKILL, marks=slow),
        pytest.param("group", signal.SIGINT, marks=slow),
    ],
)
def test_interrupted_run_resumes_to_the_same_bytes_on_one_core(finished, new_project, target, signal_number):
    with new_project.start_command(*RUN_ARGUMENTS) as process:
        job = new_project.wait_for_job(process, "study/main/fit.log")
        if target == "job":
            job.suspend()
            assert "Another run is writing" in new_project.run_workflow(expect_failure=True).stderr
            job.send_signal(signal_number)
        else:
            os.killpg(process.pid, signal_number)
        stderr = wait_for_exit(process, expect_failure=True).stderr
    assert ("`fit` (logs/study/main/fit.log) was stopped" in stderr) == (target == "job"), stderr
    assert FIT_JOBS <= new_project.list_rerun_jobs("--cores", "1") <= DATA_JOBS - {"main/clean"}
    assert new_project.read_tables() == finished.read_tables()
    archive, expected = (each.output_directory / "archive.zip" for each in (new_project, finished))
    assert archive.read_bytes() == expected.read_bytes()


@slow
def test_plan_and_calibrate_targets_and_an_edited_style(project, tmp_path):
    project.update_config(planning=PLANNING, calibration={"replicates": 20, "batch": 10})
    assert project.list_rerun_jobs("plan") == {"planning-20-0-2", "planning"}
    assert {row["size"] for row in read_rows(project.output_directory / "study/planning.csv")} == {"20"}
    assert "calibration.png" in project.run_workflow("calibrate").stdout
    assert {row["quantity"] for row in read_rows(project.main_directory / "calibration.csv")} >= {"noise"}
    edited = edit_source(project, tmp_path / "edited", "workflow/stratmix/reporting/figures/style.py")
    assert edited.list_rerun_jobs("plan") == {"planning"}


@slow
def test_recover_target_reruns_only_its_own_jobs(project):
    project.update_config(recovery={"replicates": 2, "batch": 2})
    assert project.list_rerun_jobs("all", "recover") == {"main/recovery-0-2", "main/write_recovery", "recover"}
    project.update_config(recovery={"replicates": 3})
    assert project.list_rerun_jobs("recover") == {"main/recovery-2-3", "main/write_recovery", "recover"}
    rows = read_rows(project.main_directory / "confusion.csv")
    assert sum(int(row["count"]) for row in rows) == 3 * 40 and rows[0]["data"] == "simulated"
    (line,) = project.run_workflow("recover").stdout.splitlines()
    assert "0 of 3 replicates did not converge" in line

    project.update_config(**NONCONVERGENT_SAMPLER)
    assert "needs a converged fit" in project.run_workflow("recover", expect_failure=True).stderr
    assert not any((project.main_directory / name).exists() for name in paths.RECOVERY_FILES)
    project.update_config(recovery={"truth": "prior"}, sampler={"draws": 21})
    assert "main/fit" not in project.list_rerun_jobs("recover")
    assert all((project.main_directory / name).exists() for name in paths.RECOVERY_FILES)


@pytest.mark.parametrize("target", ["recover", "calibrate"])
def test_simulation_of_learning_without_payoffs_is_refused_before_any_fit(tmp_path, target):
    analysis = parametric.CHOICE | {"classes": {"learner": parametric.Q_LEARNING}}
    project = Project(tmp_path, analysis=analysis, rows=parametric.simulate_bandit_frame().to_dicts())
    project.update_config(data={"path": "data.csv"})
    assert "Give `payoffs`" in project.run_workflow(target, expect_failure=True).stderr
    assert not project.main_directory.exists()


@slow
def test_archive_of_simulated_data_reruns_and_its_own_sources_give_its_tables(new_project, tmp_path):
    arms = SPECIAL_LABELS[:2]
    counts = dict(zip(arms, [{"low": 8, "high": 12}, {"low": 12, "high": 8}], strict=True))
    simulate = {"counts": counts, "values": PLANNING["values"]}
    baseline = {"condition": arms[0], "share": "low"}
    new_project.update_config(data=None, simulate=simulate, resolution=0.001, baseline=baseline).run_workflow()
    assert "Classified 40" in new_project.run_command("classify", "out", "out/study/simulated.csv").stderr
    assert "The rerun agrees" in new_project.run_command("verify", "out/archive.zip", "--rerun").stdout
    unpacked = Project(tmp_path / "unpacked", tmp_path / "unpacked/workflow")
    zipfile.ZipFile(new_project.output_directory / "archive.zip").extractall(unpacked.directory)
    unpacked.run_workflow()
    archived = unpacked.directory / "results/study/main/shares.csv"
    assert (unpacked.main_directory / "shares.csv").read_bytes() == archived.read_bytes()
