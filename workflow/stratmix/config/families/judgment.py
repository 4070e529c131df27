"""The config of `kind: judgment`."""

from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from stratmix.config.base import Section
from stratmix.config.data import DataLayout
from stratmix.config.families.parameters import LAPSE_RATE, NOISE
from stratmix.config.families.trials import ProbabilityRange, TrialClass, TrialSpec
from stratmix.config.priors import NormalPrior


class LapsePrior(Section):
    """The probability that a trial's response is uniform, whatever the rule."""

    # With a high limit, trials that everyone answers exactly can take the noise to 0 and make all others lapses.
    between: ProbabilityRange = (0, 0.2)
    """The limits of its uniform prior."""


class JudgmentClass(TrialClass):
    """A rule that predicts numbers, or a switch between two rules."""

    intercept: NormalPrior | None = None
    """The prior of a constant that is added to the prediction, on the link scale. Fixed at 0 by default."""
    coefficient: NormalPrior | None = None
    """The prior of a factor that multiplies the prediction, on the link scale. Fixed at 1 by default."""

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        given = self.given_keys
        if given != {"before", "after"} and given - {"intercept", "coefficient", "parameters"} != {"predict"}:
            raise ValueError(
                "give `predict`, with any `parameters`, `intercept` and `coefficient`; or `before` and `after`. "
                f"Found {', '.join(sorted(given)) or 'nothing'}"
            )
        return self


class JudgmentSpec(TrialSpec):
    """Each participant gives a number in each trial."""

    kind: Literal["judgment"]
    """The response family."""
    classes: dict[str, JudgmentClass]
    """Name -> a rule or a switch."""
    link: Literal["identity", "log", "logit"] = "identity"
    """The scale on which noise is normal. Predictions are given on the response scale."""
    scale: PositiveFloat | None = None
    """The scale of the priors of `noise_mean` and `noise_sd`; by default a fifth of the range, on the link scale."""
    lapse: LapsePrior = Field(default_factory=LapsePrior)
    """The prior of the lapse rate."""
    censoring: bool | None = None
    """Take a response at a bound, or without `bounds` at a pile-up, to mean at or beyond it; by default as `robust`."""
    extremes_as_bounds: bool = False
    """Without `bounds`, use the smallest and largest response. Only for reproducing results of version 0.2."""

    built_in_links: ClassVar[dict[str, str]] = {NOISE: "log", LAPSE_RATE: "logit"}

    @property
    def parametric_classes(self) -> list[str]:
        """Every class or none, since they share the population of noise SDs."""
        is_parametric = super().parametric_classes or self.parameters.keys() & self.built_in_links.keys()
        return list(self.classes) if is_parametric else []

    def build_family_layout(self) -> DataLayout:
        layout = DataLayout("trials", bounds=self.bounds, numeric_predictors=self.list_expressions("predict"))
        return self.add_formula_inputs(layout)

    @model_validator(mode="after")
    def _validate_parametric_classes(self) -> Self:
        for name in self.parametric_classes:
            if keys := self.classes[name].given_keys & {"intercept", "coefficient"}:
                raise ValueError(
                    f"classes.{name}: a model with parameters has no `{min(keys)}`. Write it into `predict` instead, "
                    "and list it in `parameters`"
                )
        if self.parametric_classes and self.lapse != LapsePrior():
            raise ValueError(f"a model with parameters has no `lapse`. Give its prior as parameters.{LAPSE_RATE}")
        return self

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        if self.link == "logit" and not self.bounds:
            raise ValueError("`link: logit` needs `bounds`, such as [0, 100]")
        if self.link == "log" and self.bounds and self.bounds[0] < 0:
            raise ValueError(f"`link: log` needs `bounds` of 0 or more, but found {list(self.bounds)}")
        if (self.simulate or self.planning) and not self.data and not (self.bounds and self.resolution):
            raise ValueError("simulated judgments need `bounds` and `resolution`")
        if self.data and self.data.count:
            raise ValueError("judgments take one row for each trial. Delete `data.count`")
        return self
