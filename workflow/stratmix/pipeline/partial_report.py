"""The report of a run in which a job crashed, from the files that the other jobs wrote."""

import tempfile
from dataclasses import replace
from pathlib import Path

from stratmix.analysis.comparison import build_one_class_model, compare_models
from stratmix.analysis.result import Finding
from stratmix.atomic import write_atomically
from stratmix.config.loader import LoadedConfig
from stratmix.pipeline import output_manifest, paths
from stratmix.pipeline.stages import AnalysisStages, ModelStages
from stratmix.pipeline.summary import open_stored_analyses, print_outputs
from stratmix.pipeline.versions import list_versions
from stratmix.reporting.crash import Crash
from stratmix.reporting.figures import draw_comparison_figure, save_figure
from stratmix.reporting.html import render_report
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs
from stratmix.reporting.outputs import COMPARISON_FIGURE

NO_ONE_CLASS_TEXT = "The one-class model was not fitted, because a job crashed. The data may show no classes."
NO_COMPARISON_TEXT = "The models were not compared, because a job crashed. The data may show no classes."


def write_partial_report(config: LoadedConfig, crashes: list[Crash]) -> None:
    """Write the report and print the summary. The current directory is the results directory, with no outdated file."""
    with tempfile.TemporaryDirectory(prefix="stratmix-") as directory:
        analyses = [_collect_outputs(each, crashes, Path(directory)) for each in open_stored_analyses(config)]
        report = render_report(analyses, list_versions(), crashes=crashes)
    output_manifest.forget_checksums(Path(), paths.REPORT_LOG)
    write_atomically(Path(paths.REPORT), report)
    output_manifest.record_checksums(Path(), paths.REPORT_LOG, [paths.REPORT])
    print_outputs(analyses)


def _collect_outputs(analysis: AnalysisStages, crashes: list[Crash], temporary_directory: Path) -> AnalysisOutputs:
    """Return the finished models. A comparison that was blocked is made, with its figure in `temporary_directory`."""
    models = [_load_model_outputs(stages) for stages in analysis.models.values()]
    findings = [
        Finding(f"The model '{each.name}' has no results, because a job crashed.", limits_claims=True)
        for each in models[1:]
        if each.has_crashed
    ]
    outputs = AnalysisOutputs(analysis.name, Path(analysis.name), analysis.config.config.seed, models, None, findings)
    if not outputs.featured:
        return outputs
    if analysis.inputs["comparison"]:
        return replace(outputs, comparison=analysis.comparison)
    if any((crash.rule, crash.subject) == ("compare", analysis.name) for crash in crashes):
        return replace(outputs, findings=[*findings, Finding(NO_COMPARISON_TEXT, limits_claims=True, is_leading=True)])

    has_one_class_fit = bool(analysis.inputs["one_class_fit"])
    if outputs.main.result and not has_one_class_fit and build_one_class_model(outputs.main.model):
        findings = [*findings, Finding(NO_ONE_CLASS_TEXT, limits_claims=True, is_leading=True)]
    results = {each.name: each.result for each in models if not each.has_crashed}
    one_class_fit = analysis.one_class_fit if has_one_class_fit else None
    comparison = compare_models(results, one_class_fit, omit_one_class=not has_one_class_fit)
    figure = draw_comparison_figure(comparison, outputs.main.model.dataset.simulated)
    directory = temporary_directory / analysis.name
    save_figure(figure, directory, COMPARISON_FIGURE, analysis.main.spec.figures.dpi)
    return replace(outputs, directory=directory, comparison=comparison, findings=findings)


def _load_model_outputs(stages: ModelStages) -> ModelOutputs:
    """Return the stored stages. Asking for another would repeat the job that crashed."""
    fit = stages.fit if stages.analysis.find_input("fit", stages.directory) else None
    result = stages.result if fit and stages.analysis.find_input("result", stages.directory) else None
    return ModelOutputs(stages.name, stages.directory, stages.model, fit, result)
