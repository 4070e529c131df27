"""Every component's likelihood and posterior probability, at given points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratmix.inference.density import PosteriorDensity, UnitOutputs
from stratmix.model.mixture import MixtureModel


@dataclass(frozen=True)
class ComponentWeights:
    """Stan's outputs for all of the model's components, pruned or not."""

    model: MixtureModel
    outputs: UnitOutputs

    @cached_property
    def unit_class(self) -> np.ndarray:
        """Each component's index into the flattened (units, all classes)."""
        components = self.model.family.components
        return components.unit * len(self.model.all_classes) + components.class_index

    @cached_property
    def class_log_likelihood(self) -> np.ndarray:
        """(points, units, all classes)"""
        order = np.argsort(self.unit_class, kind="stable")
        starts = np.flatnonzero(np.diff(self.unit_class[order], prepend=-1))
        total = np.logaddexp.reduceat(self.outputs.component_log_likelihood[:, order], starts, axis=1)
        return total.reshape(self.outputs.class_probability.shape)

    def _gather_by_component(self, by_class: np.ndarray) -> np.ndarray:
        return by_class.reshape(len(by_class), -1)[:, self.unit_class]

    @cached_property
    def joint_probability(self) -> np.ndarray:
        """(points, components). The floor lets an impossible class still have change points."""
        log_total = self._gather_by_component(self.class_log_likelihood)
        class_probability = self._gather_by_component(np.maximum(self.outputs.class_probability, 1e-200))
        return np.exp(self.outputs.component_log_likelihood - log_total) * class_probability

    @property
    def equal_share_probability(self) -> np.ndarray:
        """(points, components): the probabilities if all classes were equally likely a priori."""
        log_total = np.logaddexp.reduce(self.class_log_likelihood, axis=2)[:, self.model.family.components.unit]
        return np.exp(self.outputs.component_log_likelihood - log_total)

    def list_best_components(self, count: int) -> np.ndarray:
        """Return the `count` best components of each unit in each class, at the first point."""
        order = np.lexsort((-self.outputs.component_log_likelihood[0], self.unit_class))
        ordered = self.unit_class[order]
        return np.sort(order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count])


def compute_component_weights(density: PosteriorDensity, points: np.ndarray) -> ComponentWeights:
    """Evaluate every component, pruned or not, at the (count, dimension) `points`."""
    outputs = density.select_components().compute_unit_outputs(points, include_components=True)
    return ComponentWeights(density.model, outputs)
