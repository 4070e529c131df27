"""Build an archive in process, and search its members."""

import io
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import xarray as xr
from PIL import Image

from stratmix.reporting.archive import build_archive
from stratmix.reporting.archive.container import unpack_archive
from stratmix.reporting.inputs import AnalysisOutputs
from support.reports import VERSIONS


@dataclass
class Published:
    analysis: AnalysisOutputs
    path: Path
    members: dict[str, bytes]
    key: pl.DataFrame


def publish_analysis(analysis, directory):
    content, key = build_archive([analysis], VERSIONS)
    (path := directory / "archive.zip").write_bytes(content)
    return Published(analysis, path, unpack_archive(path), key)


def extract_text(name, content):
    """Return a member's name and bytes, with any text that is packed inside it."""
    parts = [name.encode(), content]
    if name.endswith(".pdf"):
        for stream in re.findall(rb"stream\n(.*?)endstream", content, re.DOTALL):
            with suppress(zlib.error):
                # Kerning splits a word into several strings.
                parts.append(re.sub(rb"\)\s+-?[\d.]+\s+\(", b"", zlib.decompress(stream).replace(b"\0", b"")))
    elif name.endswith(".png"):
        parts.append(repr(Image.open(io.BytesIO(content)).text).encode())
    elif name.endswith(".nc"):
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
            parts += [repr(node.to_dataset().to_dict()).encode() for node in tree.subtree]
    return b"\n".join(parts)
