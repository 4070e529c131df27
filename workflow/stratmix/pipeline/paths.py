"""Every file that a run can write. Nothing else in a results directory is replaced or deleted."""

from collections.abc import Iterable
from pathlib import Path

from stratmix.reporting import outputs
from stratmix.reporting.outputs import list_figure_files, list_table_files

# In the results directory.
REPORT = "report.html"
ARCHIVE = "archive.zip"
PARTICIPANT_KEY = "participant_key.csv"
REPORT_LOG = "logs/report.log"
FAILURE_MARKER = "logs/failed"
# The report of a run with a crashed job lacks this, so the next run replaces it.
COMPLETE_REPORT_MARKER = ".stratmix-report-complete"

# In a model's directory.
MODEL = "work/cleaned.json"
FIT = "work/fit.npz"
STATUS = "work/status.json"
ONE_CLASS_FIT = "work/one_class.npz"
RESULT = "work/result.zip"
VERDICT = "work/calibration.json"
RECOVERY_SUMMARY = "work/recovery.json"
CLEANED_DATA = "cleaned.csv"
POSTERIOR = "posterior.nc"
FAILURE = "FAILED.txt"
CLEANING_TABLE = list_table_files(outputs.CLEANING_TABLE)
TABLES = list_table_files(*outputs.TABLES)
OPTIONAL_TABLES = list_table_files(*outputs.OPTIONAL_TABLES)
FIGURES = {group: list_figure_files(*names) for group, names in outputs.FIGURES.items()}
SHARE_FIGURES = list_figure_files(*outputs.SHARE_FIGURES)
OPTIONAL_FIGURES = {group: list_figure_files(*names) for group, names in outputs.OPTIONAL_FIGURES.items()}
CALIBRATION_FILES = [*list_table_files(*outputs.CALIBRATION_TABLES), *list_figure_files(outputs.CALIBRATION_FIGURE)]
RECOVERY_FILES = [*list_table_files(*outputs.RECOVERY_TABLES), *list_figure_files(*outputs.RECOVERY_FIGURES)]
# Lists the figures of one group, of which none may apply.
FIGURE_INDEX = {group: f"work/figures-{group}.json" for group in FIGURES}

DERIVED_FROM_FIT = [
    *(POSTERIOR, FAILURE, RESULT, *TABLES, *OPTIONAL_TABLES),
    *(*list_figure_files(*outputs.MODEL_FIGURES), *FIGURE_INDEX.values()),
]
DERIVED_FROM_MODEL = [
    *(CLEANED_DATA, *CLEANING_TABLE, FIT, STATUS, ONE_CLASS_FIT),
    *(*DERIVED_FROM_FIT, VERDICT, *CALIBRATION_FILES, RECOVERY_SUMMARY, *RECOVERY_FILES),
]
# A rule's output -> the files that are outdated with it: optional ones, and those of jobs after the `fit` checkpoint.
DEPENDENT_FILES = {
    MODEL: DERIVED_FROM_MODEL,
    FIT: DERIVED_FROM_FIT,
    TABLES[0]: OPTIONAL_TABLES,
    **{FIGURE_INDEX[group]: OPTIONAL_FIGURES[group] for group in FIGURES},
}

# In an analysis's directory.
COMPARISON = "work/comparison.zip"
SIMULATED_DATA = "simulated.csv"
COMPARISON_FILES = [*list_table_files(*outputs.COMPARISON_TABLES), *list_figure_files(outputs.COMPARISON_FIGURE)]
PLANNING_FILES = [*list_table_files(outputs.PLANNING_TABLE), *list_figure_files(outputs.PLANNING_FIGURE)]


def join_paths(directory: str, names: Iterable[str]) -> list[str]:
    """Return each of `names` inside `directory`, which may hold wildcards."""
    return [f"{directory}/{name}" for name in names]


def list_expected_outputs(models: dict[str, list[str]]) -> set[str]:
    """Return every path that a run of `models` (analysis -> its models) can write.

    The directories `logs`, `programs` and `work` stand for their contents.
    """
    paths = {REPORT, ARCHIVE, PARTICIPANT_KEY, "logs", "programs"}
    model_files = [name for name in DERIVED_FROM_MODEL if not name.startswith("work/")]
    for analysis, names in models.items():
        paths.update(join_paths(analysis, ["work", SIMULATED_DATA, *COMPARISON_FILES, *PLANNING_FILES]))
        for name in names:
            paths.update(join_paths(f"{analysis}/{name}", ["work", *model_files]))
    return paths


def delete_files(directory: Path, names: Iterable[str]) -> None:
    """Delete those of `names` that exist in `directory`."""
    for name in names:
        (directory / name).unlink(missing_ok=True)
