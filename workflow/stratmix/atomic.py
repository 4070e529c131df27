"""Atomic writes: a path has its previous content or its complete new content, whatever interrupts the writer."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stratmix.errors import StratmixError

TEMPORARY_PREFIX = ".stratmix-partial-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for the block to create a file or directory at, and then rename it to `path`.

    Raises:
        StratmixError: If writing fails. `path` is then unchanged, and the temporary path is deleted.
    """
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        # A network file system or a quota may report a failed write only on fsync.
        for written_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with written_path.open("rb") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise StratmixError(f"Cannot write {path}: {error.strerror or error}. Correct that, and run again.") from None
    finally:
        _delete_path(temporary_path)


def write_atomically(path: Path, content: str | bytes | memoryview) -> None:
    """Write `content` to `path`. Text is encoded as UTF-8, with its line endings unchanged."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def delete_temporary_files(directory: Path) -> None:
    """Delete what killed writers left directly in `directory`. No writer may be at work there."""
    for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        _delete_path(path)


def _delete_path(path: Path) -> None:
    with suppress(OSError):  # It must not replace the error of the write.
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
