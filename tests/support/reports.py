"""Small analyses, fitted in process, for the tests of tables, figures, the report and the archive."""

import io
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from stratmix.analysis.comparison import compare_models
from stratmix.analysis.summary import analyse_fit
from stratmix.config.loader import parse_config
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import simulate_dataset
from stratmix.reporting import figures
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs

VERSIONS = {"stratmix": "0.2.0", "python": "3.14.8", "cmdstan": "2.39.0", "numpy": "2.5.4"}
MARKUP_NAMES = ["<script>alert(1)</script>", "=1+1", "50% & $x_1$", "../x"]


def find_tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def build_model(spec, frame=None):
    if spec.simulate:
        return MixtureModel(spec, simulate_dataset(spec, np.random.default_rng(1))[0])
    return MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))


def fit_analysis(settings, directory, frame=None, name="study", config_directory=Path()):
    """Fit each model of one analysis. No file is written."""
    models = []
    for model_name, spec in parse_config({"analyses": {name: settings}}, config_directory).models[name].items():
        model = MixtureModel(spec, models[0].model.dataset) if models and spec.simulate else build_model(spec, frame)
        rng = np.random.default_rng(1)
        program = StanProgram(compile_program(model.spec.stan_program))
        fit = fit_model(program, model, rng)
        result = None if fit.problems else analyse_fit(program, model, fit, rng)
        models.append(ModelOutputs(model_name, directory / name / model_name, model, fit, result))
    results = {outputs.name: outputs.result for outputs in models}
    comparison = compare_models(results, None) if any(results.values()) else None
    return AnalysisOutputs(name, directory / name, 1, models, comparison)


def draw_figures(outputs):
    drawn = figures.draw_chain_figures(outputs.model, outputs.fit)
    if outputs.result:
        drawn |= figures.draw_result_figures(outputs.result)
        drawn |= figures.draw_check_figures(outputs.result, np.random.default_rng(1))
    return drawn


def save_figures(outputs, dpi=50):
    """Save and return every figure of one model."""
    drawn = draw_figures(outputs)
    for name, figure in drawn.items():
        figures.save_figure(figure, outputs.directory, name, dpi)
    return drawn


def assert_text_is_legible(figure):
    """Every label lies inside the figure, and overlaps no other."""
    figure.savefig(io.BytesIO(), format="rgba", dpi=figure.dpi)
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts += [axes.title, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            texts += [axis.label, *axis.get_majorticklabels()]
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts if text.get_text()]
    assert [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(first, second) for (first, a), (second, b) in combinations(boxes, 2) if a.overlaps(b)] == []
