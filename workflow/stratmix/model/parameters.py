"""Population parameters: their names, dimensions and priors."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

type Values = dict[str, np.ndarray]
"""Public parameter name -> an array with the parameter's shape, after any leading dimensions for draws."""
type ValueIndex = dict[str, np.ndarray]
"""Parameter name -> each element's index into Stan's `value` vector, in the parameter's shape."""
ZERO_INDEX = 1
"""The element of Stan's `value` vector that is always 0: the index to give for a parameter that the model lacks."""


@dataclass(frozen=True)
class Normal:
    mean: ArrayLike
    sd: ArrayLike


@dataclass(frozen=True)
class LogNormal:
    """The mean and SD of the logarithm."""

    mean: ArrayLike
    sd: ArrayLike


@dataclass(frozen=True)
class Uniform:
    low: ArrayLike
    high: ArrayLike


@dataclass(frozen=True)
class HalfNormal:
    scale: ArrayLike


@dataclass(frozen=True)
class Exponential:
    mean: ArrayLike


@dataclass(frozen=True)
class BetaOne:
    """Beta(1, `beta`)."""

    beta: ArrayLike


@dataclass(frozen=True)
class RandomEffect:
    """Normal(0, the parameter `sd`). The first dimension is that of `sd`."""

    sd: str
    location: str
    """The parameter that the effect is added to."""
    location_index: ArrayLike
    """The element of `location` for each element of `sd`; -1 where the location is a constant."""


@dataclass(frozen=True)
class Dirichlet:
    """Symmetric, over the last dimension."""

    concentration: float


type Prior = Normal | LogNormal | Uniform | HalfNormal | Exponential | BetaOne | RandomEffect | Dirichlet


@dataclass(frozen=True)
class Parameter:
    """An array of population parameters. The prior's arguments broadcast to its shape, and give its support."""

    name: str
    prior: Prior | None
    """None for a quantity that is derived from other parameters."""
    dims: dict[str, list[str]] = field(default_factory=dict)
    """Dimension name -> coordinate labels. Dimensions of one name must have equal labels throughout a model."""
    is_reported: bool = True
    """Whether it appears in parameters.csv and posterior.nc."""
    simulation_default: float | None = None
    """The value in simulated studies whose `values` omit it; None if it must be given."""
    is_location: bool = False
    """Whether any value has a meaning, whatever the prior's support, so that a simulated study may use it."""

    @property
    def is_class_location(self) -> bool:
        """Whether each element sets where one class's responses lie, overall or in one condition or study."""
        is_by_class = next(iter(self.dims), "").endswith("class")
        return is_by_class and (self.is_location or isinstance(self.prior, Normal | RandomEffect))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.dims.values()))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def labels(self) -> list[str]:
        """Each element's display label in row-major order, such as `coefficient[up]`. Never parse these."""
        return [f"{self.name}[{', '.join(index)}]" if index else self.name for index in product(*self.dims.values())]
