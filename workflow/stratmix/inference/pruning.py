"""Leave out the components that a unit almost certainly does not belong to, and check what that omits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stratmix.inference.density import PosteriorDensity, UnitOutputs

MAX_PRUNED_MASS = 0.02
"""The limit on the expected number of units, in the whole study, that belong to a pruned component."""
INTENDED_PRUNED_MASS = 3e-3
"""What pruning aims at. The margin allows for other shares and other points."""
DOMINANT_PRUNED_MASS = 0.1
"""What a density may omit if it only shapes a proposal."""
COMPONENT_BUDGET = 100_000
"""Points times components for one look at every component."""
MIN_POINTS, MAX_POINTS = 6, 200


@dataclass(frozen=True)
class ComponentSurvey:
    """Every component's log likelihood at a few points."""

    density: PosteriorDensity
    outputs: UnitOutputs

    @cached_property
    def _unit_class(self) -> np.ndarray:
        """Each component's index into the flattened (units, all classes)."""
        model = self.density.model
        return model.family.components.unit * len(model.all_classes) + model.family.components.class_index

    @cached_property
    def class_log_likelihood(self) -> np.ndarray:
        """(points, units, all classes)"""
        order = np.argsort(self._unit_class, kind="stable")
        starts = np.flatnonzero(np.diff(self._unit_class[order], prepend=-1))
        total = np.logaddexp.reduceat(self.outputs.component_log_likelihood[:, order], starts, axis=1)
        return total.reshape(self.outputs.class_probability.shape)

    def _gather_by_component(self, by_class: np.ndarray) -> np.ndarray:
        return by_class.reshape(len(by_class), -1)[:, self._unit_class]

    @cached_property
    def _joint_probability(self) -> np.ndarray:
        """(points, components). The floor lets an impossible class still have change points."""
        log_total = self._gather_by_component(self.class_log_likelihood)
        class_probability = self._gather_by_component(np.maximum(self.outputs.class_probability, 1e-200))
        return np.exp(self.outputs.component_log_likelihood - log_total) * class_probability

    @property
    def conditional_probability(self) -> np.ndarray:
        """Each component's posterior probability given its class."""
        joint = self._joint_probability.sum(axis=0)
        return joint / np.bincount(self._unit_class, joint)[self._unit_class]

    def list_plausible_components(self) -> np.ndarray:
        """Return the components to keep. They cover equal shares too, so the choice mostly holds under a null."""
        total = np.logaddexp.reduce(self.class_log_likelihood, axis=2)[:, self.density.model.family.components.unit]
        probability = np.maximum(np.exp(self.outputs.component_log_likelihood - total), self._joint_probability)
        return self._list_heaviest_components(probability, INTENDED_PRUNED_MASS)

    def list_dominant_components(self) -> np.ndarray:
        return self._list_heaviest_components(self._joint_probability, DOMINANT_PRUNED_MASS)

    def _list_heaviest_components(self, probability: np.ndarray, pruned_mass: float) -> np.ndarray:
        """Return the fewest components that omit at most `pruned_mass`, from their probability at each point."""
        mass = probability.mean(axis=0) * self._component_weight
        order = mass.argsort()
        return np.sort(order[mass[order].cumsum() > pruned_mass])

    @property
    def _component_weight(self) -> np.ndarray:
        """The number of units that each component stands for."""
        return np.bincount(self.density.unit_row)[self.density.model.family.components.unit]

    def list_best_components(self, count: int) -> np.ndarray:
        """Return the `count` best components of each unit in each class, at the first point."""
        order = np.lexsort((-self.outputs.component_log_likelihood[0], self._unit_class))
        ordered = self._unit_class[order]
        return np.sort(order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count])

    def compute_pruned_mass(self, selected: np.ndarray) -> float:
        """Return the expected number of units in components other than `selected`."""
        return float(np.delete(self._joint_probability.mean(axis=0) * self._component_weight, selected).sum())


def survey_components(density: PosteriorDensity, points: np.ndarray, max_points: int = MAX_POINTS) -> ComponentSurvey:
    """Evaluate every component, pruned or not, at evenly spaced `points`: the fewer, the larger the model."""
    complete = density.select_components()
    count = min(max(COMPONENT_BUDGET // len(complete.selected), MIN_POINTS), max_points, len(points))
    chosen = points[np.linspace(0, len(points) - 1, count).astype(int)]
    return ComponentSurvey(complete, complete.compute_unit_outputs(chosen, include_components=True))


def restore_plausible_components(density: PosteriorDensity, survey: ComponentSurvey) -> PosteriorDensity:
    """Return the density with the components that `survey` finds plausible added."""
    selected = np.union1d(density.selected, survey.list_plausible_components())
    return replace(density, selected=selected, dominant=survey.list_dominant_components())
