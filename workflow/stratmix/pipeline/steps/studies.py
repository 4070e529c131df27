"""Batches of simulated studies, and their summaries. Each study has its own seed, whatever its batch."""

import json
from pathlib import Path
from typing import Any

from stratmix.analysis.calibration import run_replicate, summarise_calibration
from stratmix.analysis.planning import run_study, summarise_planning
from stratmix.analysis.recovery import run_recovery_replicate, summarise_recovery
from stratmix.atomic import write_atomically
from stratmix.errors import StratmixError, prefix_errors
from stratmix.pipeline.job import Job
from stratmix.pipeline.steps import open_model, write_figure
from stratmix.reporting import outputs
from stratmix.reporting.figures import draw_calibration_figure, draw_planning_figure, draw_recovery_figures
from stratmix.reporting.tables import build_calibration_tables, build_planning_table, build_recovery_tables


def save_calibration_batch(job: Job) -> None:
    """Simulate and fit one batch of calibration replicates."""
    stages, indices = open_model(job), _get_batch_indices(job)
    program = stages.program
    replicates = [run_replicate(program, stages.model, stages.create_rng("calibrate", index)) for index in indices]
    write_atomically(job.get_output("batch"), json.dumps(replicates))
    stages.log_progress(f"calibration replicates {indices.start + 1} to {indices.stop} are done")


def write_calibration(job: Job) -> None:
    """Write the tables, the figure and the verdict of the calibration."""
    stages = open_model(job)
    with prefix_errors(stages.directory.as_posix()):
        calibration = summarise_calibration(_read_batches(job.inputs["batches"]))
    for name, table in build_calibration_tables(calibration).items():
        table.write(stages.directory, name)
    figure = draw_calibration_figure(calibration)
    write_figure(figure, stages.directory, outputs.CALIBRATION_FIGURE, stages.spec.figures.dpi)
    verdict = f"{stages.analysis.name}: {calibration.verdict} See {stages.directory}/figures/calibration.png."
    write_atomically(job.get_output("verdict"), json.dumps({"passed": calibration.passed, "text": verdict}))


def save_recovery_batch(job: Job) -> None:
    """Simulate and fit one batch of recovery replicates."""
    stages, indices = open_model(job), _get_batch_indices(job)
    fit = stages.fit if stages.spec.recovery.truth == "fit" else None
    with prefix_errors(stages.directory.as_posix()):
        replicates = [
            run_recovery_replicate(stages.program, stages.model, fit, stages.create_rng("recover", index))
            for index in indices
        ]
    write_atomically(job.get_output("batch"), json.dumps(replicates))
    stages.log_progress(f"recovery replicates {indices.start + 1} to {indices.stop} are done")


def write_recovery(job: Job) -> None:
    """Write the tables, the figures and the summary of the recovery study."""
    stages = open_model(job)
    with prefix_errors(stages.directory.as_posix()):
        recovery = summarise_recovery(stages.model, _read_batches(job.inputs["batches"]))
    for name, table in build_recovery_tables(recovery).items():
        table.write(stages.directory, name)
    for name, figure in draw_recovery_figures(recovery).items():
        write_figure(figure, stages.directory, name, stages.spec.figures.dpi)
    text = f"{stages.analysis.name}: {recovery.summary} See {stages.directory}/figures/confusion.png and recovery.png."
    write_atomically(job.get_output("summary"), json.dumps({"passed": True, "text": text}))


def report_verdicts(job: Job) -> None:
    """Print each analysis's verdict, as an error if any failed."""
    verdicts = [json.loads(path.read_bytes()) for path in job.inputs["verdicts"]]
    text = "\n".join(verdict["text"] for verdict in verdicts)
    if not all(verdict["passed"] for verdict in verdicts):
        raise StratmixError(text)
    print(text, flush=True)


def save_planning_batch(job: Job) -> None:
    """Simulate and fit one batch of planned studies of one size."""
    stages, indices, size = open_model(job), _get_batch_indices(job), int(job.wildcards["size"])
    program = stages.program
    studies = [run_study(program, stages.spec, size, stages.create_rng("plan", size, index)) for index in indices]
    write_atomically(job.get_output("batch"), json.dumps(studies))
    stages.log_progress(f"planned studies {indices.start + 1} to {indices.stop}, of size {size}, are done")


def write_planning(job: Job) -> None:
    """Write the table and the figure of the planned studies."""
    stages = open_model(job)
    spec, directory = stages.spec, stages.directory.parent
    assert spec.planning
    frame = summarise_planning(spec, {size: _read_batches(job.inputs[f"size_{size}"]) for size in spec.planning.sizes})
    build_planning_table(frame, spec).write(directory, outputs.PLANNING_TABLE)
    write_figure(draw_planning_figure(frame, spec), directory, outputs.PLANNING_FIGURE, spec.figures.dpi)
    stages.log_progress(f"the results are in {directory}/planning.csv and {directory}/figures/planning.png")


def _get_batch_indices(job: Job) -> range:
    return range(int(job.wildcards["start"]), int(job.wildcards["stop"]))


def _read_batches(paths: list[Path]) -> list[Any]:
    return [study for path in paths for study in json.loads(path.read_bytes())]
