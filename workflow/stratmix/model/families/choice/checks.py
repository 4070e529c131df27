"""The statistics of predictive checks for choices."""

from functools import cached_property

import numpy as np

from stratmix.model.families.base import Discrepancies, ResponseChecks
from stratmix.model.families.choice.agreement import Agreement
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.trials import compute_unit_means
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values


class ChoiceChecks(ResponseChecks[ChoiceFamily]):
    """Statistics of each unit's agreement with its closest strategy."""

    @cached_property
    def _agreement(self) -> Agreement:
        return Agreement(self.family.design)

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        design, dataset = self.family.design, self.family.dataset
        trial_count = design.trial_count
        if design.predicting_classes:
            proportions = np.nan_to_num(self._agreement.compute_proportions(responses), nan=-1).max(axis=1)
            values = np.where(proportions < 0, 1 / len(design.options), proportions)
            label = "Agreement with the closest strategy"
        else:
            values = compute_unit_means(dataset, responses[:, 0] / np.maximum(trial_count, 1), trial_count)
            label = f"Rate of '{design.options[0]}'"
        return UnitValues(values, label, 1 / np.bincount(dataset.observation_unit, trial_count).max(), (0, 1))

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        if responses is self.family.responses:
            return self._observed_discrepancies
        return Discrepancies(self._agreement.compute_statistics(responses))

    @cached_property
    def _observed_discrepancies(self) -> Discrepancies:
        """The statistics depend on no parameter, so every draw shares these."""
        return Discrepancies(self._agreement.compute_statistics(self.family.responses))
