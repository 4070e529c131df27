"""Repeat an archive's analyses from the archive alone, and compare within Monte Carlo error."""

import csv
import io
import json
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from stratmix.analysis.migration import migrate_config
from stratmix.config.loader import read_raw_config
from stratmix.errors import StratmixError, prefix_errors
from stratmix.formatting import format_test_name
from stratmix.inference.integration import MAX_SHIFT
from stratmix.pipeline.launch import run_workflow
from stratmix.reporting.archive.container import FORMAT, MANIFEST, Members

MAX_STANDARD_ERRORS = 5
"""Of a difference. There are many comparisons, and the errors are estimates."""
MAX_PROBABILITY_DIFFERENCE = 0.1
MIN_EFFECTIVE_DRAWS = 400
"""Of a converged fit."""
HDI_WIDTH_IN_SDS = 4
ROUNDING_ERROR = 1e-6
LOG10_QUADRATURE_ERROR = 0.005
MAX_PARTICIPANT_DIFFERENCE = 0.5
"""As a fraction of the HDI's width. A participant's median rests on as few as some tens of effective nodes."""
MIN_COMPARED_CLASS_PROBABILITY = 0.5
"""A participant has few nodes in an improbable class, and so only a rough posterior there."""
MAX_LISTED_DIFFERENCES = 10
FORMAT_2_SHARES_NOTE = (
    "stratmix 0.2 approximated the shares of a regression with over 256 distinct rows, with errors of 0.02 or more. "
    "The rerun's shares are exact. Effects and class probabilities do not depend on them."
)

type Row = dict[str, str]


@dataclass(frozen=True)
class Difference:
    """One number in the archive and in the rerun."""

    quantity: str
    archived: float
    rerun: float
    tolerance: float
    integration_tolerance: float = 0
    """Added in a model with participant-level parameters, whose nodes are a further source of error."""


def rerun_archive(members: Members, arguments: list[str]) -> int:
    """Run the installed stratmix on the archive's config and data, and return how many numbers agree.

    None of the archive's code runs. `arguments` go to Snakemake.
    """
    manifest = json.loads(members[MANIFEST])
    with tempfile.TemporaryDirectory(prefix="stratmix-") as name:
        directory, config_path = Path(name), Path(name, "config.yaml")
        (directory / "data").mkdir()
        for member in (member for member in members if member.startswith("data/")):
            (directory / "data" / Path(member).name).write_bytes(members[member])
        config_path.write_bytes(members["config.yaml"])
        if manifest["format"] < FORMAT:
            migrated = migrate_config(read_raw_config(config_path), manifest["format"])
            config_path.write_text(yaml.safe_dump(migrated, sort_keys=False))
        if not run_workflow(config_path, directory / "results", arguments) and not manifest["failed"]:
            raise StratmixError("The rerun failed; the cause is above.")
        return compare_results(members, directory)


def compare_results(members: Members, directory: Path) -> int:
    """Return how many of the archive's numbers agree with those in `directory`/results. Raise if any does not."""
    count, messages, notes = 0, [], []
    for member, content in members.items():
        if member.startswith("results/") and Path(member).name in COMPARISONS:
            if not (directory / member).is_file():
                raise StratmixError(f"The rerun did not make {member}; the cause is above.")
            with prefix_errors(member):
                differences = list(_compare_table(Path(member).name, content, (directory / member).read_bytes()))
            count += len(differences)
            has_nodes = f"{member.rpartition('/')[0]}/participant_parameters.csv" in members
            failures = [each for each in differences if not _is_tolerated(each, has_nodes)]
            messages += [f"{member}, {each.quantity}: {each.archived:g}, now {each.rerun:g}" for each in failures]
            if failures and _is_format2_regression_shares(members, member):
                notes = [FORMAT_2_SHARES_NOTE]
    if messages:
        heading = f"The rerun differs by more than Monte Carlo error in {len(messages)} numbers:"
        raise StratmixError("\n".join([heading, *messages[:MAX_LISTED_DIFFERENCES], *notes]))
    return count


def _is_tolerated(difference: Difference, has_nodes: bool) -> bool:
    tolerance = difference.tolerance + (difference.integration_tolerance if has_nodes else 0)
    return abs(difference.archived - difference.rerun) <= tolerance


def _is_format2_regression_shares(members: Members, member: str) -> bool:
    directory, _, name = member.rpartition("/")
    is_regression_shares = name == "shares.csv" and f"{directory}/effects.csv" in members
    return is_regression_shares and json.loads(members[MANIFEST])["format"] == 2


def _compare_table(file_name: str, archived: bytes, rerun: bytes) -> Iterator[Difference]:
    """Match rows by their key columns, because a later version may add rows or reorder them."""
    key_columns, compare_rows = COMPARISONS[file_name]
    rerun_rows = {tuple(map(row.get, key_columns)): row for row in _parse_rows(rerun)}
    for row in _parse_rows(archived):
        key = tuple(map(row.get, key_columns))
        if key not in rerun_rows:
            raise StratmixError(f"the rerun has no row for {', '.join(filter(None, key))}.")
        yield from compare_rows(row, rerun_rows[key])


def _parse_rows(content: bytes) -> list[Row]:
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def _compare_parameter(old: Row, new: Row) -> Iterator[Difference]:
    error = math.hypot(*(float(row["sd"]) / math.sqrt(float(row["ess_bulk"] or 1)) for row in (old, new)))
    tolerance = MAX_STANDARD_ERRORS * error + ROUNDING_ERROR
    sd = math.hypot(float(old["sd"]), float(new["sd"]))
    yield Difference(old["parameter"], float(old["mean"]), float(new["mean"]), tolerance, MAX_SHIFT * sd)


def _compute_hdi_width(row: Row) -> float:
    return float(row["hdi_high"]) - float(row["hdi_low"])


def _compare_means(quantity: str, old: Row, new: Row) -> Difference:
    """For rows that have an HDI, but neither an SD nor an effective sample size."""
    sd = math.hypot(*map(_compute_hdi_width, (old, new))) / HDI_WIDTH_IN_SDS
    tolerance = MAX_STANDARD_ERRORS * sd / math.sqrt(MIN_EFFECTIVE_DRAWS) + ROUNDING_ERROR
    return Difference(quantity, float(old["mean"]), float(new["mean"]), tolerance, MAX_SHIFT * sd)


def _compare_share(old: Row, new: Row) -> Iterator[Difference]:
    yield _compare_means(f"{old['class']} in {old['condition']}", old, new)


def _format_parameter(row: Row) -> str:
    return f"{row['class']}.{row['parameter']}" if row["class"] else row["parameter"]


def _compare_parameter_effect(old: Row, new: Row) -> Iterator[Difference]:
    yield _compare_means(f"{_format_parameter(old)}: {old['column'] or old['term']}", old, new)
    yield from _compare_bayes_factor(old | {"term": f"{_format_parameter(old)}: {old['term']}"}, new)


def _compare_participant_parameter(old: Row, new: Row) -> Iterator[Difference]:
    if float(old["p_class"]) >= MIN_COMPARED_CLASS_PROBABILITY:
        tolerance = MAX_PARTICIPANT_DIFFERENCE * max(map(_compute_hdi_width, (old, new))) + ROUNDING_ERROR
        quantity = f"{_format_parameter(old)} of {old['participant']}"
        yield Difference(quantity, float(old["median"]), float(new["median"]), tolerance)


def _compare_bayes_factor(old: Row, new: Row) -> Iterator[Difference]:
    if not old["log10_bf10"]:  # The archive makes no claim.
        return
    archived, rerun = float(old["log10_bf10"]), float(new["log10_bf10"] or "nan")
    error = math.hypot(*(float(row["log10_error"] or 0) for row in (old, new)))
    # Any value above a lower bound agrees with it.
    is_within_bound = (old.get("bound") and rerun >= archived) or (new.get("bound") and archived >= rerun)
    tolerance = math.inf if is_within_bound else MAX_STANDARD_ERRORS * error + LOG10_QUADRATURE_ERROR
    quantity = f"log10 BF of {old.get('term') or format_test_name(old)}"
    yield Difference(quantity, archived, rerun, tolerance, math.hypot(MAX_SHIFT, MAX_SHIFT) / math.log(10))


def _compare_classification(old: Row, new: Row) -> Iterator[Difference]:
    for column in (column for column in old if column.startswith("p_")):
        archived, rerun = float(old[column]), float(new.get(column, "nan"))
        yield Difference(f"{column} of {old['participant']}", archived, rerun, MAX_PROBABILITY_DIFFERENCE)


COMPARISONS: dict[str, tuple[tuple[str, ...], Callable[[Row, Row], Iterator[Difference]]]] = {
    "parameters.csv": (("parameter",), _compare_parameter),
    "shares.csv": (("condition", "class"), _compare_share),
    "bayes_factors.csv": (("contrast", "condition", "versus", "alternative"), _compare_bayes_factor),
    "effects.csv": (("term",), _compare_bayes_factor),
    "parameter_effects.csv": (("class", "parameter", "term", "column"), _compare_parameter_effect),
    "participant_parameters.csv": (("participant", "condition", "class", "parameter"), _compare_participant_parameter),
    "classification.csv": (("participant", "condition"), _compare_classification),
}
