"""The archive's installable copy of the workflow."""

import json
from importlib.metadata import entry_points
from typing import Any

import yaml

from stratmix import locations
from stratmix.reporting.archive.container import Members

WORKFLOW_PATTERNS = (
    "Snakefile",
    "stan/**/*.stan",
    "workflow/rules/*.smk",
    "workflow/scripts/*.py",
    "workflow/profiles/*/config.yaml",
    "profiles/default/config.yaml",
)
PACKAGES = ("stratmix", "snakemake_logger_plugin_stratmix")
PACKAGE_SUFFIXES = (".py", ".html", ".css", ".js")
PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "stratmix"
version = "{version}"
requires-python = "=={python}.*"
dependencies = {pins}
scripts.stratmix = "{entry_point}"

[tool.hatch.build.targets.wheel]
packages = {packages}
"""


def collect_sources(versions: dict[str, str]) -> Members:
    """Return the sources as laid out in a checkout, with files that install the libraries at `versions`."""
    members = {
        path.relative_to(locations.ROOT).as_posix(): path.read_bytes()
        for pattern in WORKFLOW_PATTERNS
        for path in locations.ROOT.glob(pattern)
    }
    for path in (path for package in PACKAGES for path in (locations.PACKAGE.parent / package).rglob("*")):
        relative_path = path.relative_to(locations.PACKAGE.parent)
        if path.suffix in PACKAGE_SUFFIXES and "bundle" not in relative_path.parts:
            members[f"workflow/{relative_path.as_posix()}"] = path.read_bytes()
    pins = {name: f"{name}=={version}" for name, version in versions.items() if name != "stratmix"}
    conda_packages = [pins.pop("python"), pins.pop("cmdstan"), "pip", {"pip": ["-e ."]}]
    project = PYPROJECT.format(
        version=versions["stratmix"],
        python=versions["python"].rpartition(".")[0],
        pins=json.dumps(list(pins.values()), indent=2),
        packages=json.dumps([f"workflow/{package}" for package in PACKAGES]),
        entry_point=entry_points(group="console_scripts")["stratmix"].value,
    )
    environment = {"channels": ["conda-forge", "nodefaults"], "dependencies": conda_packages}
    return members | {"pyproject.toml": project.encode(), "environment.yml": encode_yaml(environment)}


def encode_yaml(content: Any) -> bytes:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()
