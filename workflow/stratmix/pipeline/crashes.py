"""What a run does after a job has crashed: it finds the cause, and deletes the outputs that are now outdated.

Snakemake runs no job downstream of a failed one, and a killed job cannot record its own failure. So this runs in the
`onerror` hook, in Snakemake's own process, for local and cluster jobs alike.
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_stratmix import describe_job_error
from stratmix.pipeline import paths
from stratmix.reporting.crash import Crash

STUDY_RULES = {
    *("calibrate", "calibration_batch", "write_calibration"),
    *("recover", "recovery_batch", "write_recovery"),
    *("planning_batch", "write_planning"),
}
"""Their results are in neither the report nor the archive."""


class CrashRecorder(logging.Handler):
    """Keeps each job's latest error. Only Snakemake's log has the scheduler's verdict, such as OUT_OF_MEMORY."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._causes: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "event", None) == LogEvent.JOB_ERROR and (logs := vars(record)["log"]):
            # The first is the rule's. A cluster executor appends its own.
            self._causes[str(logs[0])] = describe_job_error(record)

    def list_crashes(self, failed_jobs: Iterable[Any]) -> list[Crash]:
        """Return those of Snakemake's `failed_jobs` that concern the report, by their logs' paths."""
        crashes = []
        for job in failed_jobs:
            if job.rule.name not in STUDY_RULES:
                cause = self._causes.get(str(job.log[0]), "Snakemake's log in .snakemake/log has the cause.")
                crashes.append(Crash(job.rule.name, "/".join(job.wildcards), str(job.log[0]), _shorten_cause(cause)))
        return sorted(crashes, key=lambda crash: crash.log_path)


def delete_outdated_outputs(pending_outputs: set[Path], model_directories: Iterable[Path]) -> None:
    """Delete what the unfinished jobs would have replaced, so that every remaining file is of this run's config.

    Args:
        pending_outputs: The declared outputs of the jobs that crashed or could not start.
        model_directories: The directory of each model of the config.
    """
    paths.delete_files(Path(), [paths.ARCHIVE, paths.COMPLETE_REPORT_MARKER, paths.REPORT])
    for directory in model_directories:
        for name, dependents in paths.DEPENDENT_FILES.items():
            if directory / name in pending_outputs:
                paths.delete_files(directory, dependents)
        if directory / paths.FIT in pending_outputs:
            paths.delete_files(directory.parent, [paths.COMPARISON, *paths.COMPARISON_FILES])
    paths.delete_files(Path(), map(str, pending_outputs - {Path(paths.PARTICIPANT_KEY)}))


def _shorten_cause(cause: str) -> str:
    """Return a traceback's exception without its frames, which are indented, and any other cause whole."""
    cause = cause.removeprefix("Error: ")
    _, heading, frames = cause.rpartition("Traceback (most recent call last):\n")
    return "\n".join(line for line in frames.splitlines() if not line.startswith(" ")) if heading else cause
