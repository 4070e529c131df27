import re
import sys
from pathlib import Path

from stratmix.config.studies import MAX_DEFAULT_RECOVERY_PARTICIPANTS
from stratmix.pipeline import dependencies, paths
from stratmix.pipeline.dependencies import hash_layer
from stratmix.pipeline.paths import join_paths
from stratmix.pipeline.workflow import (
    ensure_metadata_stamp,
    list_batch_ranges,
    list_incomplete_outputs,
    read_failure,
    scale_resource,
)

ANALYSIS = "{analysis}"
MODEL = "{analysis}/{model}"
MAIN = "{analysis}/main"

with exit_on_error():
    pipeline.check_directory()
# The archive states these, so other versions rerun everything.
VERSIONS = str(pipeline.versions)
METADATA_STAMP = ensure_metadata_stamp()
INCOMPLETE_OUTPUTS = list_incomplete_outputs() if workflow.is_main_process else set()
if workflow.is_main_process:
    # A run with a failed fit must fail each time, so the marker's job must always run.
    Path(paths.FAILURE_MARKER).unlink(missing_ok=True)


wildcard_constraints:
    analysis="|".join(map(re.escape, pipeline.models)),
    model="|".join({re.escape(name) for models in pipeline.models.values() for name in models}),


onstart:
    with exit_on_error():
        pipeline.start()


onsuccess:
    with exit_on_error():
        pipeline.finish()


onerror:
    with exit_on_error():
        pipeline.finish_after_error(workflow.dag, workflow.scheduler.failed)


def get_program(wildcards):
    return f"programs/{pipeline.get_spec(wildcards).stan_program}"


def hash_program(wildcards):
    with exit_on_error():
        return dependencies.hash_program(wildcards.program)


def get_chain_count(wildcards):
    return pipeline.get_spec(wildcards).sampler.chains


def list_models(wildcards=None):
    """Return (analysis, model) for the job's analysis, or for every analysis with data."""
    analyses = [wildcards.analysis] if wildcards else pipeline.fitted_analyses
    return [(analysis, model) for analysis in analyses for model in pipeline.models[analysis]]


def has_converged(analysis, model):
    """Wait for the `fit` checkpoint, and return its verdict."""
    # `rerun-incomplete` misses the jobs after a checkpoint, and would take their outputs for an earlier config's.
    workflow.dag.forcefiles.update(INCOMPLETE_OUTPUTS)
    return not read_failure(checkpoints.fit.get(analysis=analysis, model=model).output.status)


def list_model_files(*names):
    """Return an input function: the files `names` of each of the job's models."""
    return lambda wildcards: [
        f"{analysis}/{model}/{name}" for analysis, model in list_models(wildcards) for name in names
    ]


def list_result_files(*names, models=None):
    """Return an input function: the files `names` of each of the job's models, or of `models`, that converged."""
    return lambda wildcards: [
        f"{analysis}/{model}/{name}"
        for analysis, model in models or list_models(wildcards)
        if has_converged(analysis, model)
        for name in names
    ]


def list_comparison_files(*names, analyses=None):
    """Return an input function: the files `names` of each analysis, or each of `analyses`, with a converged model."""
    return lambda wildcards: [
        f"{analysis}/{name}"
        for analysis in analyses or pipeline.fitted_analyses
        if any(has_converged(analysis, model) for model in pipeline.models[analysis])
        for name in names
    ]


def list_results():
    """Return the tables and figures. A function for each model lets its jobs start without the other checkpoints."""
    always = [paths.CLEANED_DATA, *paths.CLEANING_TABLE, paths.POSTERIOR, paths.FIGURE_INDEX["chains"]]
    if_converged = [
        *paths.TABLES,
        *pipeline.result_figures,
        paths.FIGURE_INDEX["results"],
        paths.FIGURE_INDEX["checks"],
    ]
    simulated = [analysis for analysis in pipeline.fitted_analyses if pipeline.models[analysis]["main"].simulate]
    return [
        *(f"{analysis}/{paths.SIMULATED_DATA}" for analysis in simulated),
        # Only the comparison needs this fit, but then it would wait for the checkpoint.
        *(f"{analysis}/main/{paths.ONE_CLASS_FIT}" for analysis in pipeline.fitted_analyses),
        list_model_files(*always, *paths.FIGURES["chains"]),
        *(list_result_files(*if_converged, models=[model]) for model in list_models()),
        *(list_comparison_files(*paths.COMPARISON_FILES, analyses=[name]) for name in pipeline.fitted_analyses),
    ]


def list_publication_files(wildcards):
    """There is always a report, and an archive if any model converged."""
    has_results = any(has_converged(*model) for model in list_models())
    archive_files = [paths.ARCHIVE, paths.PARTICIPANT_KEY] if has_results else []
    return [paths.REPORT, paths.COMPLETE_REPORT_MARKER, *archive_files]


def list_failure_marker(wildcards):
    return [] if all(has_converged(*model) for model in list_models()) else [paths.FAILURE_MARKER]


def list_default_targets():
    if not pipeline.fitted_analyses:
        return list_planning_files
    return [*list_results(), list_publication_files, list_failure_marker]


def list_replicate_batches(section):
    """Return an input function: the batches of the config's `section`, which is `calibration` or `recovery`."""

    def list_batches(wildcards):
        spec = pipeline.get_spec(wildcards)
        if spec.simulation_obstacle:
            sys.exit(f"Error: {wildcards.analysis}: {spec.simulation_obstacle}")
        ranges = list_batch_ranges(getattr(spec, section).replicates, getattr(spec, section).batch)
        return [f"{wildcards.analysis}/{wildcards.model}/work/{section}-{batch}.json" for batch in ranges]

    return list_batches


def list_recovery_fit(wildcards):
    needs_fit = pipeline.get_spec(wildcards).recovery.truth == "fit"
    return [f"{wildcards.analysis}/{wildcards.model}/{paths.FIT}"] if needs_fit else []


def list_planning_batches(wildcards):
    settings = pipeline.get_spec(wildcards).planning
    ranges = list_batch_ranges(settings.studies, settings.batch)
    return {
        f"size_{size}": [f"{wildcards.analysis}/work/planning-{size}-{batch}.json" for batch in ranges]
        for size in settings.sizes
    }


def list_planning_files(wildcards):
    if not pipeline.planned_analyses:
        sys.exit("Error: no analysis has a `planning` section. See docs/planning.md.")
    return [path for analysis in pipeline.planned_analyses for path in join_paths(analysis, paths.PLANNING_FILES)]


def estimate_calibration_minutes(wildcards, attempt):
    participant_count = 2 * pipeline.get_spec(wildcards).calibration.participants
    return attempt * (15 + (int(wildcards.stop) - int(wildcards.start)) * participant_count // 50)


def estimate_recovery_minutes(wildcards, attempt):
    participant_count = 2 * (pipeline.get_spec(wildcards).recovery.participants or MAX_DEFAULT_RECOVERY_PARTICIPANTS)
    return attempt * (15 + (int(wildcards.stop) - int(wildcards.start)) * participant_count // 50)


def estimate_planning_minutes(wildcards, attempt):
    participant_count = int(wildcards.size) * len(pipeline.get_spec(wildcards).planning.shares)
    return attempt * (15 + (int(wildcards.stop) - int(wildcards.start)) * participant_count // 200)
