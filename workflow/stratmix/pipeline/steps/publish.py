"""The steps that write the report and the archive."""

import sys
from pathlib import Path

from stratmix.atomic import replace_atomically, write_atomically
from stratmix.data.export import format_csv
from stratmix.pipeline import paths
from stratmix.pipeline.job import Job
from stratmix.pipeline.output_manifest import find_unused_path
from stratmix.pipeline.stages import AnalysisStages
from stratmix.pipeline.steps import open_analysis
from stratmix.reporting.archive import build_archive
from stratmix.reporting.html import render_report
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs


def write_report(job: Job) -> None:
    """Write the report, whether or not any model converged."""
    write_atomically(job.get_output("report"), render_report(_collect_all_outputs(job), job.versions))
    write_atomically(job.get_output("marker"), b"")


def write_archive(job: Job) -> list[str]:
    """Write the archive and its participant key. The archive appears last, so it never lacks its key."""
    archive, key = build_archive(_collect_all_outputs(job), job.versions)
    with replace_atomically(job.get_output("archive")) as temporary_path:
        temporary_path.write_bytes(archive)
        write_participant_key(Path(paths.PARTICIPANT_KEY), format_csv(key).encode())
    return [paths.PARTICIPANT_KEY]


def write_participant_key(path: Path, content: bytes) -> None:
    """Write the key to `path`. An earlier key with other content is kept under another name."""
    if path.exists() and path.read_bytes() == content:
        return
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        if path.exists():
            kept_path = path.rename(find_unused_path(path))
            sys.stderr.write(f"The participant key has changed. The previous archive's key is now {kept_path}.\n")


def collect_outputs(analysis: AnalysisStages) -> AnalysisOutputs:
    """Return what the reporting layer needs of a finished analysis."""
    models = [
        ModelOutputs(name, stages.directory, stages.model, stages.fit, stages.result)
        for name, stages in analysis.models.items()
    ]
    return AnalysisOutputs(analysis.name, Path(analysis.name), analysis.config.config.seed, models, analysis.comparison)


def _collect_all_outputs(job: Job) -> list[AnalysisOutputs]:
    analyses = (open_analysis(job, name) for name in job.config.models)
    return [collect_outputs(analysis) for analysis in analyses if analysis.has_data]
