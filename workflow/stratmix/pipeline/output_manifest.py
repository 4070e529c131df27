"""Protect a results directory: a run replaces only unedited files that an earlier run of the same study wrote."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stratmix.atomic import delete_temporary_files, replace_atomically, write_atomically
from stratmix.config.loader import LoadedConfig
from stratmix.errors import StratmixError
from stratmix.pipeline import paths

FORMAT = 3
MANIFEST = ".stratmix-files.json"
LOCK = ".stratmix.lock"
# One file for each job, so that jobs on several nodes need no lock and a killed run leaves the others valid.
CHECKSUM_DIRECTORY = ".stratmix-checksums"
BACKUP_DIRECTORY = "backup-format-{version}"
OTHER_DIRECTORY_ADVICE = "another directory with --out (for plain Snakemake, with -d)"


def get_default_results_directory() -> str:
    """Return Snakemake's `workdir`. A cluster job starts inside a chosen directory, but without `--directory`."""
    return "." if Path(MANIFEST).exists() else "results"


def list_config_outputs(config: LoadedConfig) -> set[str]:
    """Return every path that a run of `config` can write."""
    return paths.list_expected_outputs({analysis: list(models) for analysis, models in config.models.items()})


def check_ownership(root: Path, config: LoadedConfig, config_path: Path) -> dict[str, Any]:
    """Raise a StratmixError if a run could replace another study's file or a user's. Return the updated manifest."""
    sources = [_identify_source(name, config, root) for name in config.models]
    manifest: dict[str, Any] = {"format": FORMAT, "config": os.path.relpath(config_path, root), "sources": sources}
    previous = _read_manifest(root) or manifest | {"files": []}
    # A copy of a config that reads the same data counts as an edit, and so does a config that was renamed.
    previous_config = root / previous["config"]
    is_other_config = previous_config.exists() and not previous_config.samefile(config_path)
    if is_other_config and set(sources).isdisjoint(previous["sources"]):
        raise StratmixError(
            f"{root.absolute()} holds the results of {previous_config.resolve()}, which this run would replace. "
            f"Choose {OTHER_DIRECTORY_ADVICE}."
        )
    new_names = list_config_outputs(config) - set(previous["files"])
    new_paths = [root / name for name in new_names]
    parents = {parent for path in new_paths for parent in path.parents}
    if conflicts := [*filter(os.path.lexists, new_paths), *filter(Path.is_file, parents)]:
        raise StratmixError(
            f"{min(conflicts).absolute()} was not made by a run in this directory, and this run could write there. "
            f"Move it, or choose {OTHER_DIRECTORY_ADVICE}."
        )
    return manifest | {"files": sorted([*previous["files"], *new_names])}


@contextmanager
def lock_directory(root: Path, config: LoadedConfig, config_path: Path) -> Iterator[None]:
    """Lock `root` for one run, and record its outputs in the manifest.

    Unlike Snakemake's lock, this one is released when the process is killed.
    """
    lock = FileLock(root / LOCK, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise StratmixError(
            f"Another run is writing to {root.absolute()}. Wait for it, or choose another directory."
        ) from None
    try:
        manifest, expected = check_ownership(root, config, config_path), list_config_outputs(config)
        _check_for_edits(root, expected)
        _delete_temporary_files(root, {*manifest["files"], *expected})
        _back_up_earlier_format(root)
        _write_json(root / MANIFEST, manifest)
        for path in map(Path, sorted(set(manifest["files"]) - expected)):
            if path.name == paths.CLEANED_DATA and (root / path).exists():
                message = f"{path.parent}: not in this config, so its files are left as an earlier run made them."
                print(message, file=sys.stderr)
        yield
        # The user may take a name that the run did not use.
        written = [name for name in manifest["files"] if (root / name).exists()]
        _write_json(root / MANIFEST, manifest | {"files": written})
    finally:
        lock.release()


def forget_checksums(root: Path, job_name: str) -> None:
    """Mark the files of a job as being rewritten."""
    _get_checksum_path(root, job_name).unlink(missing_ok=True)


def record_checksums(root: Path, job_name: str, names: Iterable[str]) -> None:
    """Record the checksum of each existing file in `names`, relative to `root`, as the job left it."""
    checksums = {name: hash_file(root / name) for name in names if (root / name).is_file()}
    _write_json(_get_checksum_path(root, job_name), checksums)


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_unused_path(path: Path) -> Path:
    """Return `path` if it does not exist, or else the first unused of NAME.1.SUFFIX, NAME.2.SUFFIX, ..."""
    candidates = (path.with_stem(f"{path.stem}.{number}") if number else path for number in count())
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _check_for_edits(root: Path, expected: set[str]) -> None:
    edited = sorted(
        name
        for path in (root / CHECKSUM_DIRECTORY).rglob("*.json")
        for name, checksum in json.loads(path.read_bytes()).items()
        if name in expected and (root / name).is_file() and hash_file(root / name) != checksum
    )
    if edited:
        raise StratmixError(
            f"This run could replace what was edited after stratmix wrote it in {root.absolute()}: "
            f"{', '.join(edited)}. Rename it to keep it, or delete it, and run again."
        )


def _delete_temporary_files(root: Path, names: set[str]) -> None:
    """Delete what a killed run was writing. Only the directories of the outputs `names` are searched."""
    outputs = [root / name for name in names]
    directories = {*filter(Path.is_dir, outputs), *(path.parent for path in outputs)}
    for directory in {*directories, *(root / CHECKSUM_DIRECTORY).glob("**/")}:
        delete_temporary_files(directory)


def _back_up_earlier_format(root: Path) -> None:
    """Copy the outputs and fits of an earlier format, because the same config may now give another model."""
    manifest = _read_manifest(root)
    if not manifest or (version := manifest.get("format", 1)) == FORMAT:
        return
    backup = find_unused_path(root / BACKUP_DIRECTORY.format(version=version))
    work_directories = [Path(name) for name in manifest["files"] if Path(name).name == "work"]
    fit_files = [str(work.parent / name) for work in work_directories for name in (paths.MODEL, paths.FIT)]
    with replace_atomically(backup) as directory:
        directory.mkdir()
        for name in [*(name for name in manifest["files"] if Path(name).parent.name != "work"), *fit_files]:
            if (root / name).is_file():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(root / name, directory / name)
    print(f"The results of an earlier version of stratmix are copied to {backup.absolute()}.", file=sys.stderr)


def _identify_source(analysis: str, config: LoadedConfig, root: Path) -> str:
    data = config.models[analysis]["main"].data
    if not (data and data.path):
        return f"simulated {analysis}"
    return data.path if "://" in data.path else os.path.relpath(data.path, root)


def _get_checksum_path(root: Path, job_name: str) -> Path:
    return root / CHECKSUM_DIRECTORY / f"{job_name}.json"


def _read_manifest(root: Path) -> dict[str, Any] | None:
    if not (root / MANIFEST).exists():
        return None
    manifest = json.loads((root / MANIFEST).read_bytes())
    if manifest.get("format", 1) > FORMAT:
        raise StratmixError(f"A newer stratmix wrote {root.absolute()}. Upgrade, or choose {OTHER_DIRECTORY_ADVICE}.")
    return manifest


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=0))
