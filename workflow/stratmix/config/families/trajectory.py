"""The config of `kind: trajectory`."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from stratmix.config.analysis import AnalysisSpec, require_classes
from stratmix.config.base import Section
from stratmix.config.data import DataLayout
from stratmix.config.priors import NormalPrior


class CoefficientPrior(NormalPrior):
    """The normal prior of a class's coefficient, and its random effects."""

    across_participants: NonNegativeFloat | None = None
    """The prior mean of the coefficient's SD across participants: `sd` if `robust`. 0 turns it off."""
    across_conditions: NonNegativeFloat | None = None
    """The prior mean of its SD across conditions. Off by default."""
    across_studies: NonNegativeFloat | None = None
    """The prior mean of its SD across studies. Off by default."""


class TrajectoryClass(Section):
    """A class of trajectories: a line, a given curve, or a change from one class's path to another's."""

    slope: CoefficientPrior | None = None
    """A straight line: the change per unit of time."""
    curve: list[float] | str | None = None
    """A given shape: one value for each time, or a column or expression."""
    coefficient: CoefficientPrior | None = None
    """What `curve` is multiplied by."""
    before: str | None = None
    """The class that is followed before the change."""
    jump: CoefficientPrior | None = None
    """The step at the change."""
    after: str | None = None
    """The class that is followed after the change."""

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        given = {key for key, value in self if value is not None}
        if given not in ({"slope"}, {"curve", "coefficient"}, {"before", "jump", "after"}):
            raise ValueError(
                "give `slope`; or `curve` and `coefficient`; or `before`, `jump` and `after`. "
                f"Found {', '.join(sorted(given)) or 'nothing'}"
            )
        return self

    @property
    def prior(self) -> CoefficientPrior:
        """The prior of the one coefficient that is this class's own."""
        return next(prior for prior in (self.slope, self.coefficient, self.jump) if prior)


class TrajectorySpec(AnalysisSpec):
    """Each participant responds at several times."""

    kind: Literal["trajectory"]
    """The response family."""
    classes: dict[str, TrajectoryClass]
    """Name -> a line, a curve or a change."""
    intercept: NormalPrior
    """The prior of the mean response at `time_origin`."""
    scale: PositiveFloat | None = None
    """The scale of the priors of `intercept_sd`, `noise_mean` and `noise_sd`; `intercept.sd` by default."""
    time_origin: Annotated[float | Literal["first"] | datetime, Field(union_mode="left_to_right")] = 0.0
    """The time at which the intercept applies: a number, a date-time, or `first` for each participant's first time."""
    autocorrelation: bool | None = None
    """Give the residuals a first-order autoregressive correlation; by default as `robust`."""
    censoring: bool | None = None
    """Take a response at a bound, or without `bounds` at a pile-up, to mean at or beyond it; by default as `robust`."""
    extremes_as_bounds: bool = False
    """Without `bounds`, use the smallest and largest response. Only for reproducing results of version 0.2."""

    def build_family_layout(self) -> DataLayout:
        curves = (shape.curve for shape in self.classes.values() if isinstance(shape.curve, str))
        return DataLayout("times", bounds=self.bounds, numeric_predictors=tuple(dict.fromkeys(curves)))

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        without_change = [name for name, shape in self.classes.items() if not shape.jump]
        has_studies = self.data.study if self.data else not self.simulate or self.simulate.samples
        for name, shape in self.classes.items():
            require_classes([shape.before, shape.after], without_change, f"classes.{name}: the line or curve")
            if shape.prior.across_studies and not has_studies:
                raise ValueError(f"classes.{name}: `across_studies` needs `data.study`, the column of studies")
        if self.data and not (self.data.responses or self.data.time):
            raise ValueError("trajectories need `data.responses` (wide) or `data.time` and `data.response` (long)")
        if self.data and (self.data.trial or self.data.count):
            raise ValueError("trajectories take `data.time` and `data.item`, not `data.trial` or `data.count`")
        for key, population in (("simulate", self.simulate), ("planning", self.planning)):
            if population and (len(times := population.times or []) < 2 or times != sorted(set(times))):
                raise ValueError(f"{key}.times: give at least two times, in increasing order")
        return self
