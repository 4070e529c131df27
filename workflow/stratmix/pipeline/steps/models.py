"""The steps from the data to each model's tables and figures, and to the comparison of the models."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from stratmix.analysis import storage
from stratmix.atomic import replace_atomically, write_atomically
from stratmix.data.export import export_dataset, write_csv
from stratmix.errors import StratmixError
from stratmix.formatting import format_count
from stratmix.inference.compile import compile_program
from stratmix.model.mixture import MixtureModel
from stratmix.pipeline import paths
from stratmix.pipeline.job import Job
from stratmix.pipeline.steps import open_analysis, open_model, write_figure
from stratmix.reporting import outputs, tables
from stratmix.reporting.figures import draw_comparison_figure

CONVERGENCE_ADVICE = (
    "If the cause is modes or label switching, or the lines of figures/trace.png stay apart, narrow the classes' "
    "priors or delete one. Otherwise raise `sampler.warmup` and `sampler.draws`. The draws are in posterior.nc."
)


def copy_program(job: Job) -> None:
    """Compile a Stan program, and copy it to where every node can read it."""
    _save_output(job, "program", shutil.copy, compile_program(job.wildcards["program"]))


def write_simulated_data(job: Job) -> None:
    """Write the simulated data with each participant's true class."""
    frame, _ = open_analysis(job).simulation
    write_csv(frame, job.get_output("data"))


def save_model(job: Job) -> None:
    """Clean the data, and store them with the settings that `stratmix classify` needs."""
    stages = open_model(job)
    model = stages.model
    if model.spec.simulate:
        _, data = stages.analysis.simulation
        model = MixtureModel(model.spec.model_copy(update={"data": data, "simulate": None}), model.dataset)
    _delete_stale_outputs(stages.directory, paths.DERIVED_FROM_MODEL)
    _save_output(job, "model", storage.save_model, model)


def write_cleaned_data(job: Job) -> None:
    """Write the analysed data, and the table of who was used or left out."""
    stages = open_model(job)
    frame, _ = export_dataset(stages.model.dataset, stages.spec.data, stages.spec.data_layout)
    write_csv(frame, job.get_output("data"))
    tables.build_cleaning_table(stages.model).write(stages.directory, outputs.CLEANING_TABLE)


def save_fit(job: Job) -> list[str]:
    """Fit a model. A fit that does not converge is stored with its cause, so that the other models proceed."""
    stages = open_model(job)
    _delete_stale_outputs(stages.directory, paths.DERIVED_FROM_FIT)
    if stages.spec.recovery.truth == "fit":
        paths.delete_files(stages.directory, [paths.RECOVERY_SUMMARY, *paths.RECOVERY_FILES])
    fit, failure, failure_path = stages.fit, None, stages.directory / paths.FAILURE
    _save_output(job, "fit", storage.save_fit, fit)
    if fit.problems:
        attempts = format_count(fit.sampling["attempts"], "attempt")
        advice = " ".join([*stages.model.prose.list_convergence_advice(), CONVERGENCE_ADVICE])
        failure = f"{stages.directory} did not converge in {attempts}: {'; '.join(fit.problems)}. {advice}"
        write_atomically(failure_path, f"{failure}\n")
    write_atomically(job.get_output("status"), json.dumps({"failure": failure}))
    return [failure_path.as_posix()]


def save_one_class_fit(job: Job) -> None:
    """Fit the main model's one-class counterpart, or write an empty file if it has none."""
    if fit := open_analysis(job).one_class_fit:
        _save_output(job, "one_class_fit", storage.save_fit, fit)
    else:
        write_atomically(job.get_output("one_class_fit"), b"")


def save_result(job: Job) -> None:
    """Compute everything that is reported about a converged fit."""
    stages = open_model(job)
    if not stages.result:
        raise StratmixError(f"{stages.directory} did not converge, so it has no results. See its {paths.FAILURE}.")
    _save_output(job, "result", storage.save_result, stages.result)


def write_posterior(job: Job) -> None:
    """Write the draws for ArviZ."""
    # Encoded in memory, because HDF5 does not recover from a failed write.
    write_atomically(job.get_output("posterior"), open_model(job).datatree.to_netcdf(engine="h5netcdf"))


def write_tables(job: Job) -> list[str]:
    """Write a converged model's tables."""
    stages = open_model(job)
    assert stages.result
    paths.delete_files(stages.directory, paths.OPTIONAL_TABLES)
    # The declared tables come last, so that a job that fails always lacks one of its outputs.
    for name in sorted(stages.result.tables, key=lambda name: name in outputs.TABLES):
        tables.build_model_table(stages.result, name).write(stages.directory, name)
    return paths.join_paths(stages.directory.as_posix(), paths.OPTIONAL_TABLES)


def write_figures(job: Job) -> list[str]:
    """Write one group of a model's figures. The name of the rule's one-file output is the group's."""
    stages = open_model(job)
    (group,) = job.outputs.keys() & paths.FIGURES.keys()
    paths.delete_files(stages.directory, paths.OPTIONAL_FIGURES[group])
    figures = stages.draw_figures(group)
    for name, figure in figures.items():
        write_figure(figure, stages.directory, name, stages.spec.figures.dpi)
    write_atomically(job.get_output(group), json.dumps(list(figures)))
    return paths.join_paths(stages.directory.as_posix(), paths.OPTIONAL_FIGURES[group])


def save_comparison(job: Job) -> None:
    """Compare an analysis's models."""
    analysis = open_analysis(job)
    if not analysis.comparison:
        raise StratmixError(f"No model of {analysis.name} converged, so there is nothing to compare.")
    _save_output(job, "comparison", storage.save_comparison, analysis.comparison)


def write_comparison(job: Job) -> None:
    """Write the tables and the figure of the comparison."""
    analysis = open_analysis(job)
    assert analysis.comparison
    directory, is_simulated = Path(analysis.name), analysis.main.model.dataset.simulated
    for name, table in tables.build_comparison_tables(analysis.comparison, is_simulated).items():
        table.write(directory, name)
    figure = draw_comparison_figure(analysis.comparison, is_simulated)
    write_figure(figure, directory, outputs.COMPARISON_FIGURE, analysis.main.spec.figures.dpi)


def _save_output[T](job: Job, name: str, save: Callable[[T, Path], object], value: T) -> None:
    """Write the job's output `name` atomically, with `save(value, path)`."""
    with replace_atomically(job.get_output(name)) as temporary_path:
        save(value, temporary_path)


def _delete_stale_outputs(model_directory: Path, names: list[str]) -> None:
    """Delete what is about to be outdated, so that a later failure leaves no result that looks valid.

    The participant key stays: it is the only link to an archive that may have been published.
    """
    paths.delete_files(model_directory, names)
    paths.delete_files(model_directory.parent, [paths.COMPARISON, *paths.COMPARISON_FILES])
    paths.delete_files(Path(), [paths.REPORT, paths.ARCHIVE])
