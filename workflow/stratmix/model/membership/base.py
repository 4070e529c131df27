"""The interface of a membership model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from stratmix.config.analysis import AnalysisSpec
from stratmix.data.dataset import Dataset
from stratmix.model.parameters import Parameter, Values


class MembershipModel(ABC):
    """Each unit's class probabilities before its responses are seen, and each condition's `share` of each class.

    The arguments are those of a `ResponseFamily`. stan/shared/membership.stan has the log probabilities.
    """

    def __init__(self, spec: AnalysisSpec, dataset: Dataset, reference: Dataset | None = None) -> None:
        self.spec, self.dataset, self.reference = spec, dataset, reference or dataset
        self.classes = list(spec.classes)
        self.share_dims = {"condition": dataset.conditions, "class": self.classes}

    @property
    @abstractmethod
    def parameters(self) -> list[Parameter]:
        """The population parameters. One is `share`, with dimensions (condition, class)."""

    @abstractmethod
    def describe_methods(self) -> str:
        """Return the sentences of the methods paragraph that define the model and its priors."""

    def derive_values(self, values: Values) -> Values:
        """Return the parameters that have no prior. The arrays of `values` may have leading dimensions."""
        return {}

    def build_stan_data(self, index: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the entries of stan/shared/data.stan that differ from those of independent Dirichlet shares."""
        return {}

    def get_participant_signatures(self) -> np.ndarray | None:
        """Return (participants, any) numbers that are equal for exchangeable participants, or None if none are."""
        return self.dataset.participants["arm"].to_numpy()[:, None]

    def locate_simplexes(self, condition: int) -> tuple[str, tuple[int, ...]]:
        """Return the Dirichlet parameter, and the index into it, that gives a condition's classes last."""
        return "share", (condition,)

    def sample_classes(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Return a class index for each unit, at one draw of the parameters."""
        return sample_categorical(values["share"][self.dataset.unit_condition], rng)

    def validate_data(self) -> None:
        """Raise a StratmixError for a design that the model cannot describe."""
        return


def sample_categorical(probability: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one draw from each row of a (rows, categories) array of probabilities."""
    remainder, category = rng.random(len(probability)), np.zeros(len(probability), int)
    for column in probability.T[:-1]:  # NumPy is slow along a short last axis.
        remainder -= column
        category += remainder >= 0
    return category
