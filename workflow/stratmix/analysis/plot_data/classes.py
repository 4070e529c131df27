"""Each unit's class or group, as figures show it."""

from dataclasses import dataclass

import numpy as np

from stratmix.analysis.plot_data.trials import build_prediction_figure
from stratmix.analysis.result import AnalysisResult
from stratmix.config.analysis import CONTAMINANT
from stratmix.model.families.views import FamilyFigure


@dataclass(frozen=True)
class Assignment:
    """Each unit's most probable class or group, among `names`."""

    names: list[str]
    """The spec's `panels`, and the contaminant class if it is most probable for any unit."""
    panel: np.ndarray
    certainty: np.ndarray


def sum_probabilities(result: AnalysisResult, names: list[str]) -> np.ndarray:
    """Return the (units, len(names)) probabilities of classes, groups or the contaminant class."""
    assert result.fit.scores
    probability, model = result.fit.scores.class_probability, result.model
    members = (model.spec.groups.get(name, [name]) for name in names)
    return np.column_stack([probability[:, list(map(model.all_classes.index, each))].sum(axis=1) for each in members])


def assign_panels(result: AnalysisResult) -> Assignment:
    spec = result.model.spec
    names = [*spec.panels, CONTAMINANT] if spec.has_contaminant else spec.panels
    probability = sum_probabilities(result, names)
    panel = probability.argmax(axis=1)
    return Assignment(names[: max(len(spec.panels), int(panel.max()) + 1)], panel, probability.max(axis=1))


def build_family_figures(result: AnalysisResult) -> dict[str, FamilyFigure]:
    assert result.fit.scores
    if "trial_values" in result.tables:
        return {"predictions": build_prediction_figure(result)}
    return result.model.figures.build_figures(result.fit.posterior_means, result.fit.scores.class_probability)
