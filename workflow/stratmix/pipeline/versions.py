"""The versions of the software that a run uses, which the report states and the archive pins."""

import platform
from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stratmix._version import __version__
from stratmix.inference.toolchain import get_cmdstan_version


def list_versions() -> dict[str, str]:
    """Return the versions of stratmix, Python, CmdStan and every direct or indirect dependency."""
    versions = {"stratmix": __version__, "python": platform.python_version(), "cmdstan": get_cmdstan_version()}
    return versions | list_dependencies("stratmix")


def list_dependencies(root_name: str) -> dict[str, str]:
    """Return name -> version of each installed distribution that `root_name` needs on this platform, by name."""
    read_metadata = cache(metadata.metadata)
    versions: dict[str, str] = {}
    pending, visited = {(root_name, "")}, set()
    while pending:
        name, extra = pending.pop()
        visited.add((name, extra))
        try:
            fields = read_metadata(name)
        except metadata.PackageNotFoundError:  # A conda package may omit a dependency that its metadata declare.
            continue
        versions[name] = fields["Version"]
        # Most lines belong to extras, and parsing them all would delay every run.
        lines = (line for line in fields.get_all("Requires-Dist", []) if extra or "extra ==" not in line)
        for requirement in map(Requirement, lines):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                pending |= {(canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)} - visited
    return {name: versions[name] for name in sorted(versions) if name != root_name}
