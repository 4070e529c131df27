"""The files in work/ that pass models, fits and results from one step to the next."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.migration import migrate_format1_fit, migrate_format1_model, migrate_format2_settings
from stratmix.analysis.result import AnalysisResult, ComparisonResult, Finding
from stratmix.config.loader import dump_spec, parse_spec
from stratmix.data.storage import restore_dataset, save_dataset
from stratmix.errors import StratmixError
from stratmix.inference.result import Fit, Scores
from stratmix.model.mixture import MixtureModel

FORMAT = 4
FIT_METADATA = ("parameter_summary", "problems", "sampling")
FIT_ARRAYS = ("class_counts", "scored_draws")
FIT_GROUPS = ("posterior", "sample_stats", "tuning")
FINDINGS_MEMBER = "findings.json"


def save_model(model: MixtureModel, path: Path) -> None:
    """Write the settings and the cleaned data as JSON."""
    content = {"format": FORMAT, "spec": dump_spec(model.spec), "dataset": save_dataset(model.dataset)}
    path.write_text(json.dumps(content), "utf-8")


def load_model(path: Path) -> MixtureModel:
    """Read what `save_model` wrote, in this format or an earlier one."""
    content = json.loads(path.read_bytes())
    version = _get_format(content, path)
    if version == 1:
        return migrate_format1_model(content)
    settings = migrate_format2_settings(content["spec"]) if version == 2 else content["spec"]
    return MixtureModel(parse_spec(settings), restore_dataset(content["dataset"]))


def save_fit(fit: Fit, path: Path) -> None:
    """Write a fit as an .npz file. Its JSON member is named `facts` in every format."""
    metadata = {"format": FORMAT} | {name: getattr(fit, name) for name in FIT_METADATA}
    groups = {name: getattr(fit, name) for name in FIT_GROUPS} | {"scores": vars(fit.scores) if fit.scores else {}}
    arrays = {f"{group}.{name}": array for group, members in groups.items() for name, array in members.items()}
    arrays |= {name: getattr(fit, name) for name in FIT_ARRAYS}
    with path.open("wb") as file:
        np.savez(file, facts=json.dumps(metadata, default=np.generic.item).encode(), allow_pickle=False, **arrays)


def load_fit(path: Path, model: MixtureModel) -> Fit:
    """Read the fit of `model`, in this format or an earlier one."""
    with np.load(path) as stored:
        arrays = dict(stored)
    metadata = json.loads(arrays.pop("facts").item())
    if _get_format(metadata, path) == 1:
        return migrate_format1_fit(metadata, arrays, model)
    content: dict[str, Any] = {name: {} for name in (*FIT_GROUPS, "scores")}
    for key, array in arrays.items():
        group, _, name = key.partition(".")
        if name:
            content[group][name] = array
    content["scores"] = Scores(**content["scores"]) if content["scores"] else None
    return Fit(
        **content, **{name: metadata[name] for name in FIT_METADATA}, **{name: arrays[name] for name in FIT_ARRAYS}
    )


def open_fit(directory: Path) -> tuple[MixtureModel, Fit]:
    """Return the converged fit in a model's directory, or in a directory above it that holds a single main model."""
    patterns = ("work/fit.npz", "main/work/fit.npz", "*/main/work/fit.npz")
    paths = next((paths for pattern in patterns if (paths := sorted(directory.glob(pattern)))), [])
    if not paths:
        raise StratmixError(f"{directory} holds no finished fit. Give the directory that `stratmix run` wrote.")
    if len(paths) > 1:
        choices = ", ".join(str(path.parents[1]) for path in paths)
        raise StratmixError(f"{directory} holds several fits. Choose one: {choices}.")
    try:
        model = load_model(paths[0].with_name("cleaned.json"))
        fit = load_fit(paths[0], model)
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise StratmixError(f"Cannot read the fit in {paths[0].parent}: {error}. Run the analysis again.") from None
    if fit.problems:
        raise StratmixError(f"The fit in {paths[0].parents[1]} did not converge, so it cannot classify.")
    return model, fit


def save_result(result: AnalysisResult, path: Path) -> None:
    """Write a result's tables and findings as a zip file. The model and the fit have files of their own."""
    _save_tables(result.tables, result.findings, path)


def load_result(path: Path, model: MixtureModel, fit: Fit) -> AnalysisResult:
    """Read what `save_result` wrote for this `model` and `fit`."""
    return AnalysisResult(model, fit, *_load_tables(path))


def save_comparison(comparison: ComparisonResult, path: Path) -> None:
    """Write a comparison's tables and findings as a zip file."""
    _save_tables(comparison.tables, comparison.findings, path)


def load_comparison(path: Path) -> ComparisonResult:
    """Read what `save_comparison` wrote."""
    return ComparisonResult(*_load_tables(path))


def _get_format(content: Mapping[str, Any], path: Path) -> int:
    version = content.get("format", 1)  # Format 1's cleaned.json states no version.
    if version > FORMAT:
        raise StratmixError(f"{path} has format {version}, which a newer stratmix wrote. Upgrade to read it.")
    return version


def _save_tables(tables: dict[str, pl.DataFrame], findings: list[Finding], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        # A ZipInfo has a fixed timestamp, so equal results give equal files.
        archive.writestr(zipfile.ZipInfo(FINDINGS_MEMBER), json.dumps([asdict(finding) for finding in findings]))
        for name, table in tables.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.arrow"), table.write_ipc(None, compression="zstd").getvalue())


def _load_tables(path: Path) -> tuple[dict[str, pl.DataFrame], list[Finding]]:
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    findings = [Finding(**finding) for finding in json.loads(members.pop(FINDINGS_MEMBER))]
    return {name.removesuffix(".arrow"): pl.read_ipc(content) for name, content in members.items()}, findings
