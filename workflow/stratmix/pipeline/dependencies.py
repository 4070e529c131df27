"""The settings, code and data that a rule depends on. Snakemake reruns a job when one of these params changes."""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from stratmix import locations
from stratmix.config.analysis import AnalysisSpec
from stratmix.config.loader import dump_spec
from stratmix.inference.compile import expand_includes
from stratmix.inference.toolchain import get_cmdstan_version
from stratmix.pipeline.output_manifest import hash_file

# A step always receives the whole spec. These sets name the keys whose change need not rerun it,
# so a key that is not listed, such as a new one, reruns every step.
PRESENTATION = frozenset({"title", "figures", "variants"})
OTHER_STUDIES = frozenset({"calibration", "recovery", "planning"})
TESTS = frozenset({"groups", "contrasts", "published", "notes", "sampler.repair_fits"})
IGNORED_BY_REPORT = OTHER_STUDIES
IGNORED_BY_FIGURES = OTHER_STUDIES | {"title", "variants"}
IGNORED_BY_ANALYSIS = OTHER_STUDIES | PRESENTATION
IGNORED_BY_FIT = IGNORED_BY_ANALYSIS | TESTS
IGNORED_BY_CLEANING = IGNORED_BY_FIT | {"sampler"}
# More replicates, studies or sizes keep the finished batches.
IGNORED_BY_CALIBRATION = PRESENTATION | TESTS | {"planning", "recovery", "calibration.replicates", "calibration.batch"}
IGNORED_BY_RECOVERY = PRESENTATION | TESTS | {"planning", "calibration", "recovery.replicates", "recovery.batch"}
IGNORED_BY_PLANNING = (
    PRESENTATION
    | {"calibration", "recovery", "published", "notes"}
    | {f"planning.{key}" for key in ("sizes", "studies", "batch", "threshold")}
)

LAYERS = ("config", "data", "model", "inference", "analysis", "reporting")
"""From the bottom. A layer's code can import only that of the layers before it."""
COMMON_SOURCES = ("errors.py", "formatting.py", "analysis/storage.py", "pipeline/stages.py", "pipeline/steps")
SOURCE_SUFFIXES = (".py", ".html", ".css", ".js")


def serialize_settings(spec: AnalysisSpec, seed: int, ignored_keys: Iterable[str]) -> str:
    """Return `seed` and `spec` as JSON, without `ignored_keys`, each of which is `key` or `section.key`."""
    settings = dump_spec(spec)
    for name in ignored_keys:
        section, _, key = name.rpartition(".")
        (settings.get(section, {}) if section else settings).pop(key, None)
    if spec.data and spec.data.path and "://" not in spec.data.path:
        settings["data"]["path"] = os.path.relpath(spec.data.path)  # Moving the project must rerun nothing.
    return json.dumps({"seed": seed} | {key: value for key, value in settings.items() if value != {}})


@cache
def hash_layer(layer: str) -> str:
    """Return a checksum of the package's code up to and including `layer`. Snakemake does not see imported code."""
    return _hash_sources([*COMMON_SOURCES, *LAYERS[: LAYERS.index(layer) + 1]])


def hash_package() -> str:
    """Return a checksum of all the package's code, which the archive contains."""
    return _hash_sources(["."])


def hash_program(name: str) -> str:
    """Return a checksum of a Stan program with its includes, of the code that compiles it, and CmdStan's version."""
    source = expand_includes(locations.STAN_DIRECTORY / f"{name}.stan")
    compiler_checksum = _hash_sources(["inference/compile.py", "inference/toolchain.py"])
    return f"{hashlib.sha256(source.encode()).hexdigest()[:16]} {compiler_checksum} CmdStan {get_cmdstan_version()}"


def list_data_files(spec: AnalysisSpec) -> list[Path]:
    """Return the local files that `data.path` names: one file, a directory's files, or a glob's matches."""
    if not (spec.data and spec.data.path) or "://" in spec.data.path:
        return []
    if Path(spec.data.path).is_file():
        return [Path(spec.data.path)]
    from stratmix.data.readers import list_source_files  # It imports polars, which one file does not need.

    return list(filter(Path.is_file, list_source_files(spec.data)))


def hash_data(spec: AnalysisSpec) -> str:
    """Return a checksum of the data files. A modification time would miss an older copy put in a file's place."""
    return _hash_files(list_data_files(spec))


def _hash_sources(names: Iterable[str]) -> str:
    roots = [locations.PACKAGE / name for name in names]
    files = (file for root in roots for file in (root, *sorted(root.rglob("*"))))
    return _hash_files(file for file in files if file.suffix in SOURCE_SUFFIXES)


def _hash_files(files: Iterable[Path]) -> str:
    return hashlib.sha256(repr([(file.name, hash_file(file)) for file in files]).encode()).hexdigest()[:16]
