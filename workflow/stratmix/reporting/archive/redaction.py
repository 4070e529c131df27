"""Replace the directories of absolute paths and URLs, which can hold a user's name, in every text of an analysis."""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import polars as pl

from stratmix.config.loader import dump_spec
from stratmix.model.mixture import MixtureModel

DIRECTORY_PATTERN = re.compile(
    r"""
    (?: ^[a-z]+://+                              # A URL, but not a link in a sentence.
      | (?<![^\s'"(=]) (?: file:/+ | [a-z]:[\\/]+ | \\\\ | ~\w*[\\/] | /(?=[^\s/]+/[^\s/]) )  # Not the phoneme /ba/.
    )
    (?: [^\s\\/] [^\n\\/]* (?<!\s) [\\/]+ )*     # Directories. The spaces around " / " separate crossed labels.
    (?: [^\s\\/.] [^\n\\/.]* (?=$|\s/\s) )?      # A last name without an extension may be a directory too.
    """,
    re.VERBOSE | re.IGNORECASE,
)
ID_COLUMNS = ("id", "participant")
"""These get the participants' codes instead."""

type TextFunction = Callable[[str], str]


def find_directories(models: Iterable[MixtureModel]) -> list[str]:
    """Return the distinct directories in the models' labels and settings, in lower case and sorted."""
    directories: set[str] = set()

    def record_directories(text: str) -> str:
        directories.update(map(str.lower, DIRECTORY_PATTERN.findall(text)))
        return text

    for model in models:
        # The archive has `data` sections of its own.
        variants = [changes | {"data": None} for changes in model.spec.variants.values()]
        settings = dump_spec(model.spec) | {"data": None, "variants": variants}
        map_texts([settings, replace(model.dataset, excluded=[])], record_directories)
    return sorted(directories)


def build_redactor(directories: list[str]) -> TextFunction:
    """Return a function that gives each of `directories` a name of its own, so that distinct labels stay distinct.

    It ignores case, as the matching of a config's labels to a file's does.
    """
    names = {
        directory: f"directory-{number}{'/' if directory.endswith(('/', '\\')) else ''}"
        for number, directory in enumerate(directories, 1)
    }
    pattern = re.compile("|".join(map(re.escape, sorted(directories, key=len, reverse=True))), re.IGNORECASE)
    return lambda text: pattern.sub(lambda match: names[match[0].lower()], text)


def map_texts(value: Any, function: TextFunction) -> Any:
    """Return `value` with `function` applied to each text in its containers, dataclasses and frames, but for ids."""
    match value:
        case str():
            return function(value)
        case list() | tuple():
            return type(value)(map_texts(each, function) for each in value)
        case dict():
            return {map_texts(key, function): map_texts(each, function) for key, each in value.items()}
        case pl.DataFrame():
            return pl.DataFrame([_map_column(column, function) for column in value])
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: map_texts(getattr(value, each.name), function) for each in fields(value)})
    return value


def _map_column(column: pl.Series, function: TextFunction) -> pl.Series:
    if isinstance(column.dtype, pl.Enum):
        categories = pl.Enum(list(map(function, column.dtype.categories)))
        return _map_column(column.cast(pl.String), function).cast(categories)
    if column.dtype == pl.String and column.name not in ID_COLUMNS:
        column = column.replace({text: function(text) for text in column.drop_nulls().unique()})
    return column.alias(function(column.name))
