"""The figure of judgments."""

import numpy as np

from stratmix.model.families.base import ResponseFigures
from stratmix.model.families.judgment.family import JudgmentFamily
from stratmix.model.families.views import FamilyFigure, Scatter
from stratmix.model.parameters import Values


class JudgmentFigures(ResponseFigures[JudgmentFamily]):
    """The responses against each rule's predictions."""

    figure_names = ("predictions",)

    def build_figures(self, values: Values, class_probability: np.ndarray) -> dict[str, FamilyFigure]:
        family = self.family
        modal_class = class_probability.argmax(axis=1)
        panels = {}
        for class_index, mean in family.design.compute_means(values).items():
            if (is_member := (modal_class == class_index)[family.dataset.observation_unit]).any():
                predicted = family.design.scale.invert_link(mean[is_member])
                panels[family.classes[class_index]] = (predicted, family.responses[is_member])
        view = Scatter(panels, "Prediction", family.spec.figures.answer_label)
        caption = (
            "Responses against each rule's predictions, for the participants whose most probable class it is. "
            "Any intercept and coefficient are at their posterior means."
        )
        return {"predictions": FamilyFigure(view, caption)} if panels else {}
