"""The interfaces of a response family, and of its checks, figures and prose."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from stratmix.config.analysis import AnalysisSpec
from stratmix.data.dataset import Dataset
from stratmix.model.families.resolution import infer_resolution
from stratmix.model.families.views import Curves, FamilyFigure, UnitValues
from stratmix.model.parameters import Parameter, ValueIndex, Values

LOG_ZERO = -1e30
"""The log likelihood of an impossible response. Finite, so that no gradient multiplies 0 by infinity."""


@dataclass(frozen=True)
class Components:
    """The terms of the units' mixtures, in any order. Each array has one element for each term.

    A unit has at least one component for each class, and several if the class has a change point.
    """

    unit: np.ndarray
    class_index: np.ndarray
    """The contaminant class has the index after the last configured class."""
    log_offset: np.ndarray
    """Added to what Stan returns: the log probability within the class, plus any constant log likelihood."""
    change_time: np.ndarray | None = None
    """The first time after the change; NaN for a component without one."""


@dataclass(frozen=True)
class ChangePoints:
    """Posterior probabilities of change points. Each array has one element for each unit, class and time."""

    unit: np.ndarray
    class_index: np.ndarray
    time: np.ndarray
    probability: np.ndarray
    """Given the class."""


@dataclass(frozen=True)
class UnitLocations:
    """The values of one class's location parameters that fit each unit alone."""

    class_index: int
    values: dict[tuple[str, int], np.ndarray]
    """(parameter name, element) -> one value for each unit."""
    residual: np.ndarray
    """The size of each unit's residuals at its values."""


@dataclass(frozen=True)
class TestStatistic:
    """A feature of the data for predictive checks: `reduce` of the `values` of some units, ignoring NaN."""

    values: np.ndarray
    reduce: Callable[[np.ndarray], Any] = np.mean


@dataclass(frozen=True)
class Discrepancies:
    """How one set of responses looks under given parameter values."""

    statistics: dict[str, TestStatistic] = field(default_factory=dict)
    distance: np.ndarray | None = None
    """Each unit's distance from its closest class; None if the family cannot tell."""


class ResponseFamily[Spec: AnalysisSpec](ABC):
    """Each unit's log likelihood under each component, with its parameters and its simulator.

    Args:
        spec: The analysis.
        dataset: The units to describe.
        reference: The fitted dataset, if `dataset` is another one. Whatever is inferred from the data and defines
            the model (resolution, bounds, options) comes from it, so that the fitted parameters keep their meaning.
    """

    has_responses: ClassVar[bool] = True
    """False if the data are log likelihoods, which leave nothing to predict."""
    has_local_modes: ClassVar[bool] = False
    """Whether a unit's data say so little that a class can move to other units. The search is then longer."""
    simulation_settings: ClassVar[tuple[str, ...]] = ()
    """Optional scalars that the `values` of a simulated study may give, although they are not parameters."""

    def __init__(self, spec: Spec, dataset: Dataset, reference: Dataset | None = None) -> None:
        self.spec, self.dataset, self.reference = spec, dataset, reference or dataset
        self.classes = list(spec.classes)
        self.unit_count = len(dataset.units)

    @property
    @abstractmethod
    def parameters(self) -> list[Parameter]:
        """The population parameters, including derived ones. Empty ones are ignored."""

    @property
    @abstractmethod
    def components(self) -> Components:
        """The mixture's terms, including the contaminant's if `spec.has_contaminant`."""

    @abstractmethod
    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        """Return the family's Stan data for the components at the increasing indices `selected`."""

    @abstractmethod
    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        """Return new `responses` for the dataset's design.

        Args:
            values: One draw of the parameters, including derived ones.
            classes: Each unit's class index, which may be the contaminant's.
            rng: The random number generator.
            step: What numeric responses are rounded to, for all units or for each. None gives responses exactly
                as the likelihood has them, which calibration needs.
        """

    def simulate_replicates(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> Iterator[np.ndarray]:
        """Yield `simulate_responses` at each draw, in order. A family may override this to simulate them together.

        Args:
            values: The parameters, including derived ones, with one leading dimension of draws.
            classes: (draws, units) class indices.
            rng: The random number generator.
            step: As in `simulate_responses`, for every draw.
        """
        for draw, unit_classes in enumerate(classes):
            yield self.simulate_responses({name: each[draw] for name, each in values.items()}, unit_classes, rng, step)

    @cached_property
    def responses(self) -> np.ndarray:
        """The observed responses, in the family's encoding; by default one number for each observation."""
        return self.dataset.observations["response"].to_numpy()

    def build_dataset(self, responses: np.ndarray) -> Dataset:
        """Return the dataset with `responses` in place of the observed ones."""
        return self.dataset.__replace__(observations=self.dataset.observations.with_columns(response=responses))

    @cached_property
    def resolution(self) -> float | None:
        """The response scale's step; None if the responses are not numbers."""
        if not self.spec.has_numeric_responses:
            return None
        return self.spec.resolution or infer_resolution(self._select_resolution_sample())

    def _select_resolution_sample(self) -> np.ndarray:
        """Return the fitted responses that the resolution is inferred from."""
        return self.reference.observations["response"].to_numpy()

    def derive_values(self, values: Values) -> Values:
        """Return the parameters that have no prior. The arrays of `values` may have leading dimensions."""
        return {}

    def choose_node_count(self, values: Values | None) -> int:
        """Return the number of quadrature nodes for (draws, ...) `values`, or for a rough search if they are None."""
        return 0

    def estimate_unit_locations(self) -> list[UnitLocations]:
        """Return, for each class with several location parameters, the values that the search for modes should try."""
        return []

    def get_unit_signatures(self) -> np.ndarray | None:
        """Return (units, any) numbers that are equal for units with equal likelihoods, which Stan then sees once.

        Only for a family with one component for each class, and only where many units are equal.
        """
        return None

    def estimate_change_points(self, component_probability: np.ndarray) -> ChangePoints | None:
        """Return the change points, from each component's posterior probability given its class."""
        components = self.components
        if components.change_time is None or not (has_change := ~np.isnan(components.change_time)).any():
            return None
        columns = (components.unit, components.class_index, components.change_time, component_probability)
        return ChangePoints(*(column[has_change] for column in columns))

    @property
    def simulation_obstacle(self) -> str | None:
        """Why no new study can be simulated, if that is so."""
        return None

    @property
    def has_fitted_replicates(self) -> bool:
        """Whether predictive checks keep each unit's class and parameters, and predict one trial ahead."""
        return False

    def build_one_class_spec(self) -> Spec | None:
        """Return a model of the same responses with one class, whose mean depends on the condition."""
        return None

    def validate_data(self) -> None:
        """Raise a StratmixError for data that these classes cannot describe."""
        return


class ResponseChecks[Family: ResponseFamily](ABC):
    """The statistics that compare a family's responses with its predictions and its priors."""

    def __init__(self, family: Family) -> None:
        self.family = family

    @abstractmethod
    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        """Return one number for each unit, such as its final response."""

    @abstractmethod
    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        """Return the statistics of `responses` for predictive checks, at one draw of the parameters."""

    def check_units(self) -> None:
        """Raise a StratmixError for responses that seem to be in other units than the priors."""
        return

    def detect_prior_data_conflicts(self, values: Values) -> list[str]:
        """Return warnings about classes that no longer mean what their priors say, at posterior mean `values`."""
        return []


class ResponseFigures[Family: ResponseFamily]:
    """The views of a family's responses. This base class has none."""

    figure_names: ClassVar[tuple[str, ...]] = ()
    """The names that `build_figures` can return."""

    def __init__(self, family: Family) -> None:
        self.family = family

    def build_curves(self, responses: np.ndarray) -> Curves | None:
        """Return the responses as lines over time, if they are trajectories."""
        return None

    def build_figures(self, values: Values, class_probability: np.ndarray) -> dict[str, FamilyFigure]:
        """Return the family's own figures, given posterior mean `values` and (units, classes) probabilities."""
        return {}


class ResponseProse[Family: ResponseFamily](ABC):
    """The text that describes a family's model and its responses."""

    def __init__(self, family: Family) -> None:
        self.family = family

    @abstractmethod
    def describe_methods(self) -> str:
        """Return the sentences of the methods paragraph that define the classes, the likelihood and its priors."""

    def describe_design(self) -> list[str]:
        """Return what `stratmix check` prints about the responses."""
        return []

    def list_convergence_advice(self) -> list[str]:
        """Return what to change in this kind of model if its fit does not converge."""
        return []


@dataclass(frozen=True)
class FamilyTypes[Family: ResponseFamily]:
    """The classes that implement one response family."""

    family: type[Family]
    checks: type[ResponseChecks[Family]]
    figures: type[ResponseFigures[Family]]
    prose: type[ResponseProse[Family]]
