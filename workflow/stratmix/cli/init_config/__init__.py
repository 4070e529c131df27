"""A first config for a data file: its columns guessed, and classes to start from."""

import os
from pathlib import Path

import numpy as np

from stratmix.cli.init_config import layouts, roles
from stratmix.cli.init_config.columns import Column, profile_columns
from stratmix.cli.init_config.draft import (
    Draft,
    format_comment,
    format_list,
    format_sequence,
    quote_identifier,
    quote_text,
)
from stratmix.config.base import UNSET
from stratmix.config.data import Data
from stratmix.config.loader import parse_config, parse_yaml
from stratmix.data.cleaning import clean_table
from stratmix.data.filters import find_filter_reasons
from stratmix.data.numbers import AmbiguousDecimalError
from stratmix.data.readers import read_table
from stratmix.data.table import Table
from stratmix.errors import StratmixError


def build_initial_config(path: Path, preset: str | None, config_directory: Path) -> str:
    """Return the text of a config for the data at `path`.

    Args:
        path: A file, a directory or a glob pattern.
        preset: `stock-flow`, `base-rate` or `plain`. By default the file's layout decides the kind and the classes.
        config_directory: Where the config will be saved; its data path is relative to this.
    """
    table = read_table(Data(path=str(path)))
    if not len(table):
        raise StratmixError(f"{table.source} has no rows below its header. Export the data again.")
    relative_path = Path(os.path.relpath(path.resolve(), config_directory.resolve())).as_posix()
    draft = Draft(data=[f"path: {quote_text(relative_path)}"])
    if table.sheet:
        draft.data += ["# Guessed: the largest of several tables.", f"sheet: {quote_text(table.sheet)}"]
    # Survey previews are left out of the analysis, so they must not shape the guesses.
    columns = profile_columns(table.select_rows(np.flatnonzero(find_filter_reasons(table, Data()).is_null())))

    ids = roles.rank_participants(columns)
    draft.add_column_key("participant", ids, "each row is one participant")
    columns = [column for column in columns if column not in ids.candidates]
    columns = _add_conditions(draft, columns, ids.best)
    if ids.best and roles.has_repeated_ids(ids.best):
        layouts.describe_long_rows(draft, columns, ids.best, preset, table.source)
    else:
        layouts.describe_unit_rows(draft, columns, preset, table.source)
        if ids.best:
            _drop_repeated_ids(draft, ids.best)
    draft.data.append("# keep: {COLUMN: [VALUE]}  # or a range, as {age: {min: 18}}")

    warning = _check_draft(draft, table, config_directory)
    instruction = f"Replace each {UNSET}, check every guess" if UNSET in draft.render() else "Check every guess below"
    heading = [f"# {instruction}, then run `stratmix check` on this file.", *warning]
    return "\n".join([*heading, draft.render()])


def _add_conditions(draft: Draft, columns: list[Column], participant: Column | None) -> list[Column]:
    """Add `condition`, and return the columns that are not candidates for it."""
    conditions = roles.rank_conditions(columns, participant)
    if len(conditions.tied) > 1 and roles.is_fully_crossed(conditions.tied, participant):
        names = [column.name for column in conditions.tied]
        draft.data.append(f"condition: {format_sequence(names)}  # guessed: crossed factors")
        draft.formula = " * ".join(map(quote_identifier, names))
    else:
        draft.add_column_key("condition", conditions, "everyone is in one condition")
    if not conditions.best and (coded := roles.list_coded_groups(columns, participant)):
        draft.data += format_comment(f"These columns hold a few codes, and could be it: {format_list(coded)}.")
    return [column for column in columns if column not in conditions.candidates]


def _drop_repeated_ids(draft: Draft, participant: Column) -> None:
    counts = np.bincount(participant.codes[participant.codes >= 0])
    if repeated := [participant.levels[code] for code in np.flatnonzero(counts > 1)]:
        draft.data.append("# These ids have several rows. To analyse them, delete this key and their extra rows.")
        draft.data.append(f"drop: {{{quote_text(participant.name)}: {format_sequence(repeated)}}}")


def _check_draft(draft: Draft, table: Table, config_directory: Path) -> list[str]:
    """Clean the data as `draft` says, and return comment lines on a fault of the file that `init` cannot resolve."""
    if UNSET in draft.render():
        return []
    try:
        spec = parse_config(parse_yaml(draft.render(), "The config"), config_directory).models["study"]["main"]
        assert spec.data
        clean_table(table, spec.data, spec.data_layout)
    except AmbiguousDecimalError:
        draft.data += ['# Numbers such as 1.234 can be read in two ways. Choose "." or ",".', f"decimal: {UNSET}"]
    except StratmixError as error:
        return format_comment(f"Correct this first: {error}")
    return []
