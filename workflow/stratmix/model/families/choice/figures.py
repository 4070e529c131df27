"""The figures of choices."""

import numpy as np

from stratmix.model.families.base import ResponseFigures
from stratmix.model.families.choice.agreement import Agreement
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.choice.integrals import estimate_error_rates
from stratmix.model.families.views import FamilyFigure, Heatmap
from stratmix.model.parameters import Values


class ChoiceFigures(ResponseFigures[ChoiceFamily]):
    """Each unit's agreement with each strategy, and each item's choice rates."""

    figure_names = ("agreement", "item_rates")

    def build_figures(self, values: Values, class_probability: np.ndarray) -> dict[str, FamilyFigure]:
        family, design = self.family, self.family.design
        if not design.predicting_classes:
            return {}
        error_rates = {
            class_index: estimate_error_rates(family.class_counts[class_index].counts, *design.error_range)
            if family.is_by_participant
            else family.shared_rates.get_unit_rates(values, class_index)
            for class_index in design.predicting_classes
        }
        agreement = Agreement(design)
        proportions = agreement.compute_proportions(family.responses)
        figures = {
            "agreement": FamilyFigure(
                Heatmap(proportions, list(design.predicting_classes.values()), "Agreement"),
                "The proportion of each participant's choices that follow each strategy, among the trials in which "
                "the strategy makes a prediction.",
            )
        }
        item_rates = agreement.build_item_rates(family.responses, error_rates, class_probability)
        if item_rates.panels:
            figures["item_rates"] = FamilyFigure(
                item_rates,
                "Observed against predicted choice rates, with participants weighted by their probability of the "
                "class. A point is an item; without data.item, it is all trials that have the same predictions.",
            )
        return figures
