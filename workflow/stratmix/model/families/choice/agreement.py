"""How far choices agree with each strategy: the statistics of predictive checks, and the figures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratmix.model.families.base import TestStatistic
from stratmix.model.families.choice.design import NO_PREDICTION, ChoiceDesign
from stratmix.model.families.trials import index_distinct_rows, list_splits
from stratmix.model.families.views import Scatter


@dataclass(frozen=True)
class Agreement:
    """Statistics of (observations, options) responses. A cell is a unit's trials with the same predictions."""

    design: ChoiceDesign

    @cached_property
    def _predictions(self) -> np.ndarray:
        return self.design.predictions[list(self.design.predicting_classes)]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        return index_distinct_rows(self.design.dataset.observation_unit, *self._predictions)

    @cached_property
    def _is_late(self) -> np.ndarray:
        """Whether each observation is in the second half of its unit's."""
        splits = list_splits(self.design.dataset, has_switch=False)
        unit = self.design.dataset.observation_unit
        return 2 * np.arange(len(unit)) >= (splits.start + splits.stop)[unit]

    def _count_cells(self, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (predicting classes, cells) numbers of followed trials, and of trials with a prediction."""
        first, cell = self._cells
        counts = np.column_stack([np.bincount(cell, column) for column in responses.T])
        prediction = self._predictions[:, first]
        has_prediction = prediction != NO_PREDICTION
        return counts[np.arange(len(first)), prediction] * has_prediction, counts.sum(axis=1) * has_prediction

    def _divide_unit_sums(self, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        """Return (..., units) ratios of sums of (..., cells) arrays; NaN where the denominator is 0."""
        cell_unit = self.design.dataset.observation_unit[self._cells[0]]
        starts = np.flatnonzero(np.diff(cell_unit, prepend=-1))
        top, bottom = (np.add.reduceat(array, starts, axis=-1, dtype=float) for array in (numerator, denominator))
        return top / np.where(bottom > 0, bottom, np.nan)

    def compute_proportions(self, responses: np.ndarray) -> np.ndarray:
        """Return (units, predicting classes) proportions of the predicted trials that follow the prediction."""
        return self._divide_unit_sums(*self._count_cells(responses)).T

    def compute_statistics(self, responses: np.ndarray) -> dict[str, TestStatistic]:
        """Return statistics of each unit's errors under the strategy that it agrees with most."""
        if not self.design.predicting_classes:
            return {}
        design, cell_unit = self.design, self.design.dataset.observation_unit[self._cells[0]]
        followed, total = self._count_cells(responses)
        proportions = self._divide_unit_sums(followed, total)
        closest = np.nan_to_num(proportions, nan=-1).argmax(axis=0)
        best = proportions[closest, np.arange(len(closest))]
        own_cells = (closest[cell_unit], np.arange(len(cell_unit)))
        followed, total = followed[own_cells], total[own_cells]

        # Pearson's statistic is about 1 for each cell, whatever the unit's error rate.
        expected = total * np.nan_to_num(best)[cell_unit]
        variance = expected * (1 - np.nan_to_num(best))[cell_unit]
        pearson = np.square(followed - expected) / np.where(variance > 0, variance, np.inf)
        statistics = {"Dispersion of errors across items": TestStatistic(self._divide_unit_sums(pearson, variance > 0))}
        if np.ptp(design.dataset.observation_time) > 0:
            late_followed, late_total = (
                array[own_cells] for array in self._count_cells(responses * self._is_late[:, None])
            )
            late = self._divide_unit_sums(late_followed, late_total)
            early = self._divide_unit_sums(followed - late_followed, total - late_total)
            statistics["Change in agreement from the first half of the trials"] = TestStatistic(late - early)
        # A participant's own error rate is not predicted: replicates draw it from its prior.
        if design.spec.error.by != "participant":
            statistics["Mean agreement with the closest strategy"] = TestStatistic(best)
            statistics["SD of agreement with the closest strategy"] = TestStatistic(best, np.std)
        return {name: statistic for name, statistic in statistics.items() if np.isfinite(statistic.values).any()}

    def build_item_rates(
        self, responses: np.ndarray, error_rates: dict[int, np.ndarray], class_probability: np.ndarray
    ) -> Scatter:
        """Return each item's observed and predicted choice rates among each class's members.

        Args:
            responses: (observations, options) counts.
            error_rates: Class index -> (units, error levels) rates.
            class_probability: (units, classes) weights.
        """
        design, unit = self.design, self.design.dataset.observation_unit
        levels = design.error_levels[list(design.ordered_values)]
        item = index_distinct_rows(design.dataset.observations["item"], *self._predictions, *levels)[1]
        options = range(1 if len(design.options) == 2 else len(design.options))
        panels, sizes = {}, {}
        for class_index, name in design.predicting_classes.items():
            weight = class_probability[unit, class_index]
            size = np.bincount(item, weight * design.trial_count)
            if not (is_shown := size >= 1).any():
                continue
            rate = error_rates[class_index][unit, design.error_levels[class_index]]
            expected = design.compute_probabilities(design.predictions[class_index], rate) * design.trial_count[:, None]
            sizes[name] = np.tile(size[is_shown], len(options))
            predicted, observed = (
                np.concatenate([np.bincount(item, weight * counts[:, option])[is_shown] for option in options])
                for counts in (expected, responses)
            )
            panels[name] = (predicted / sizes[name], observed / sizes[name])
        subject = f"rate of '{design.options[0]}'" if len(options) == 1 else "choice rate"
        return Scatter(panels, f"Predicted {subject}", f"Observed {subject}", sizes)
