"""The copy of an analysis that is published. Participants' ids get their codes later, in `contents`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stratmix.analysis.datatree import build_datatree
from stratmix.analysis.result import AnalysisResult
from stratmix.atomic import write_atomically
from stratmix.config.loader import dump_spec, parse_spec
from stratmix.model.mixture import MixtureModel
from stratmix.reporting import figures
from stratmix.reporting.archive.identifiers import encode_identifiers
from stratmix.reporting.archive.redaction import TextFunction, build_redactor, find_directories, map_texts
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs
from stratmix.reporting.outputs import COMPARISON_FIGURE


def anonymize_analysis(analysis: AnalysisOutputs, temporary_directory: Path) -> AnalysisOutputs:
    """Return `analysis` with codes for its items, and with no directory in any text.

    Figures and posterior.nc show labels. If one may hold a directory, they are made again in `temporary_directory`.
    """
    encoded = encode_identifiers([outputs.model for outputs in analysis.models])
    models = [
        replace(outputs, model=model, result=outputs.result and _encode_result(outputs.result, model))
        for outputs, model in zip(analysis.models, encoded, strict=True)
    ]
    if not (directories := find_directories(encoded)):
        return replace(analysis, models=models)
    redact, directory = build_redactor(directories), temporary_directory / analysis.name
    if comparison := map_texts(analysis.comparison, redact):
        figure = figures.draw_comparison_figure(comparison, analysis.main.model.dataset.simulated)
        figures.save_figure(figure, directory, COMPARISON_FIGURE, analysis.main.model.spec.figures.dpi)
    models = [_redact_model(outputs, redact, directory / outputs.name) for outputs in models]
    for outputs in models:
        _write_model_files(outputs, np.random.default_rng(analysis.seed))
    return replace(analysis, directory=directory, models=models, comparison=comparison)


def _encode_result(result: AnalysisResult, encoded: MixtureModel) -> AnalysisResult:
    """Return `result` with the `encoded` model, and with that model's codes for the blocks."""
    tables = dict(result.tables)
    if "trial_values" in tables and "block" in encoded.dataset.observations.columns:
        tables["trial_values"] = tables["trial_values"].with_columns(encoded.dataset.observations["block"])
    return replace(result, model=encoded, tables=tables)


def _redact_model(outputs: ModelOutputs, redact: TextFunction, directory: Path) -> ModelOutputs:
    dataset = outputs.model.dataset
    excluded = [(participant, redact(reason)) for participant, reason in dataset.excluded]
    spec = parse_spec(map_texts(dump_spec(outputs.model.spec), redact))
    model = MixtureModel(spec, replace(map_texts(dataset, redact), excluded=excluded))
    fit, result = map_texts(outputs.fit, redact), outputs.result
    if result:
        result = AnalysisResult(model, fit, map_texts(result.tables, redact), map_texts(result.findings, redact))
    if (failure_path := outputs.directory / "FAILED.txt").exists():
        write_atomically(directory / failure_path.name, redact(failure_path.read_text("utf-8")))
    return ModelOutputs(outputs.name, directory, model, fit, result)


def _write_model_files(outputs: ModelOutputs, rng: np.random.Generator) -> None:
    assert outputs.fit
    drawn = figures.draw_chain_figures(outputs.model, outputs.fit)
    if outputs.result:
        drawn |= figures.draw_result_figures(outputs.result) | figures.draw_check_figures(outputs.result, rng)
    for name, figure in drawn.items():
        figures.save_figure(figure, outputs.directory, name, outputs.model.spec.figures.dpi)
    tree = build_datatree(outputs.model, outputs.fit, rng)
    write_atomically(outputs.directory / "posterior.nc", tree.to_netcdf(engine="h5netcdf"))
