"""The zip file itself: the same members give the same bytes, and any change is detected."""

import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

from stratmix.errors import StratmixError

FORMAT = 3
MANIFEST = "stratmix.json"
CHECKSUMS = "SHA256SUMS"
COMMENT_PREFIX = b"stratmix sha256 "
"""The zip's comment ends with the checksum of every byte before it, which covers bytes that belong to no member."""
DIGEST_LENGTH = 64
MAX_BYTES = 1_000_000_000
"""The limit on the size of an archive, and on the total size of its members."""
FAST_COMPRESSION_BYTES = 1_000_000

type Members = dict[str, bytes]
"""Path within the archive -> content."""


def pack_archive(members: Members) -> bytes:
    """Return the zip file of `members` and their checksums."""
    checksums = "".join(f"{digest}  {name}\n" for name, digest in _compute_checksums(members).items())
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in sorted((members | {CHECKSUMS: checksums.encode()}).items()):
            entry = zipfile.ZipInfo(name)  # Dated 1980, whenever it is made.
            entry.external_attr = 0o644 << 16
            method = zipfile.ZIP_STORED if name.endswith((".png", ".pdf")) else zipfile.ZIP_DEFLATED
            archive.writestr(entry, content, method, 1 if len(content) > FAST_COMPRESSION_BYTES else 6)
        archive.comment = COMMENT_PREFIX + bytes(DIGEST_LENGTH)
    body = buffer.getvalue()[:-DIGEST_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def unpack_archive(path: Path) -> Members:
    """Return the members of the archive at `path`, or raise a StratmixError if any differs from what was packed."""
    try:
        _check_size(path, path.stat().st_size)
        raw = path.read_bytes()
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            members = _read_members(path, archive)
            # A repository may repack the archive without the comment.
            has_comment = archive.comment or COMMENT_PREFIX in raw[-100:]
    except StratmixError:
        raise
    except Exception as error:  # A damaged zip file raises almost any type.
        cause = str(error) or type(error).__name__
        raise StratmixError(f"Cannot read {path} as a zip file: {cause}. Get a fresh copy.") from None
    lines = re.findall(r"(?m)^(\w{64})  (.+)", members[CHECKSUMS].decode(errors="replace"))
    stated = {name: digest for digest, name in lines}
    if changed := sorted({name for name, _ in stated.items() ^ _compute_checksums(members).items()}):
        names = ", ".join(changed[:10])
        raise StratmixError(f"{path} does not match its checksums. Changed, missing or added: {names}.")
    if has_comment and hashlib.sha256(raw[:-DIGEST_LENGTH]).hexdigest().encode() != raw[-DIGEST_LENGTH:]:
        raise StratmixError(f"{path} has been changed since it was made, though its members match their checksums.")
    try:
        is_newer = json.loads(members[MANIFEST])["format"] > FORMAT
    except ValueError, LookupError, TypeError, RecursionError:
        raise StratmixError(f"{path} is not a stratmix archive: its {MANIFEST} states no format version.") from None
    if is_newer:
        raise StratmixError(f"{path} was made by a newer stratmix. Upgrade to read it.")
    return members


def _compute_checksums(members: Members) -> dict[str, str]:
    return {name: hashlib.sha256(members[name]).hexdigest() for name in sorted(members) if name != CHECKSUMS}


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise StratmixError(
            f"{path} holds {size / 1e6:,.0f} MB, and the limit for an archive is {MAX_BYTES / 1e6:,.0f} MB unpacked. "
            f"If you trust it, unpack it and run `sha256sum -c {CHECKSUMS}`."
        )


def _read_members(path: Path, archive: zipfile.ZipFile) -> Members:
    """Return every member, having checked the sizes that the zip's directory declares."""
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    _check_size(path, sum(entry.file_size for entry in entries))
    if not {CHECKSUMS, MANIFEST} <= {entry.filename for entry in entries}:
        raise StratmixError(f"{path} is not a stratmix archive: it lacks {CHECKSUMS} or {MANIFEST}.")
    members = {}
    for entry in entries:
        # zipfile bounds the output of only these methods, and only if `read` is given a size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise StratmixError(f"{path} compresses {entry.filename} by another method than Deflate. Get a fresh copy.")
        with archive.open(entry) as file:
            members[entry.filename] = file.read(entry.file_size + 1)
    return members
