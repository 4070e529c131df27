"""The config keys that every kind of analysis has."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from stratmix.config.base import Section
from stratmix.config.data import Data, DataLayout
from stratmix.config.membership import Baseline, Contrast, Regression
from stratmix.config.priors import Range
from stratmix.config.studies import Calibration, Planning, Published, Recovery, Simulate
from stratmix.errors import format_suggestion

CONTAMINANT = "contaminant"
MAX_CLASSES = 20


class SamplerSettings(Section):
    """Settings of the first attempt at a fit. Later attempts use more draws."""

    method: Literal["auto", "importance", "nuts"] = "auto"
    """`auto` uses importance sampling, and falls back on NUTS if its diagnostics fail."""
    chains: Annotated[int, Field(ge=2, le=16)] = 4
    """The number of chains."""
    warmup: Annotated[int, Field(ge=20)] = 200
    """NUTS warm-up iterations of each chain."""
    draws: Annotated[int, Field(ge=20)] = 1000
    """Draws of each chain."""
    attempts: Annotated[int, Field(ge=1, le=5)] = 3
    """The limit on attempts with each method."""
    repair_fits: Annotated[int, Field(ge=0, le=200)] | None = None
    """The limit on extra fits for one Bayes factor; 4 by default."""


class FigureSettings(Section):
    """How the figures look. Changing these refits nothing."""

    shares: list[str] | None = None
    """Classes and groups, from the top of the first column. The first also sorts the participants."""
    panels: list[str] | None = None
    """Classes and groups, one panel of participants each. Together they hold every class once."""
    certain: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """A participant's line is solid above this certainty."""
    time_label: str = "Time"
    """The label of the time axis."""
    answer_label: str = "Response"
    """The label of the response axis."""
    dpi: Annotated[int, Field(ge=50, le=1200)] = 150
    """The resolution of the PNG files."""


def require_classes(names: Iterable[str | None], known: Iterable[str], location: str) -> None:
    """Raise a ValueError for the first of `names` that is neither None nor in `known`."""
    choices = list(known)
    for name in names:
        if name is not None and name not in choices:
            raise ValueError(f"{location} '{name}' is not a class here. {format_suggestion(name, choices)}")


class AnalysisSpec(Section):
    """One model of one dataset. Each kind subclasses this."""

    kind: str
    """The response family."""
    title: str | None = None
    """The report's heading; by default the analysis's name."""
    data: Data | None = None
    """The data file and its columns."""
    simulate: Simulate | None = None
    """Simulated data, in place of `data`."""
    classes: dict[str, Any]
    """Name -> the strategy's definition."""
    robust: bool = True
    """The default of each robust model part. `false` gives the models of the two papers."""
    contaminant: bool | None = None
    """Add a class of uniform responses; by default as `robust`, unless a class is named `guess` or guesses."""
    resolution: PositiveFloat | None = None
    """The response scale's step. By default, the coarsest that fits 95% of the responses, or 1/200 of their SD."""
    bounds: Range | None = None
    """The ends of the response scale."""
    check_units: bool = True
    """Refuse responses or times that seem to be in other units than the priors."""
    groups: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """Named sums of classes, usable wherever a class is."""
    contrasts: list[Contrast] = []
    """The shares and differences to test."""
    concentration: Annotated[float, Field(ge=0.1, le=1000)] = 1
    """The concentration of the Dirichlet prior on the shares."""
    baseline: Baseline | None = None
    """An order-constrained prior. Needs two classes and a concentration of 1."""
    membership: Regression | None = None
    """Factors and covariates that predict the class."""
    outcomes: list[str] = []
    """Columns whose mean is estimated in each class. They do not influence the classification."""
    variants: dict[str, dict[str, Any]] = {}
    """Models to compare: name -> keys merged over this analysis. `null` deletes a key."""
    sampler: SamplerSettings = Field(default_factory=SamplerSettings)
    """The sampler's settings."""
    figures: FigureSettings = Field(default_factory=FigureSettings)
    """The figures' settings."""
    published: Published | None = None
    """A paper's results, to show beside the fit's."""
    calibration: Calibration = Field(default_factory=Calibration)
    """The design of the `calibrate` target."""
    recovery: Recovery = Field(default_factory=Recovery)
    """The design of the `recover` target."""
    planning: Planning | None = None
    """The design of the `plan` target."""
    notes: list[str] = []
    """Sentences to show beside the results."""

    def build_family_layout(self) -> DataLayout:
        """Return what this kind reads from the data file."""
        raise NotImplementedError

    @property
    def family_name(self) -> str:
        """The response family's key in `model.families.FAMILIES`."""
        return self.kind

    @property
    def stan_program(self) -> str:
        """The name of the program in stan/."""
        return self.kind

    @property
    def has_parameters(self) -> bool:
        """Whether a class has formulas of participant-level parameters or states."""
        return False

    @property
    def simulation_obstacle(self) -> str | None:
        """What the config lacks for simulating a new study, if anything."""
        return None

    @property
    def class_regression(self) -> Regression | None:
        """`membership`, unless there is a single class, whose parameters alone its formula then predicts."""
        return self.membership if len(self.classes) > 1 else None

    def resolve_robust_part(self, setting: bool | None) -> bool:
        """Return an explicit `setting`, or else `robust`."""
        return self.robust if setting is None else setting

    @property
    def has_guess_class(self) -> bool:
        """Whether a configured class already describes responses that follow no strategy."""
        return any(name.casefold() == "guess" for name in self.classes)

    @property
    def has_contaminant(self) -> bool:
        """Whether the model adds the contaminant class."""
        if CONTAMINANT in [*self.classes, *self.groups]:
            return False
        return self.robust and not self.has_guess_class if self.contaminant is None else self.contaminant

    @property
    def data_layout(self) -> DataLayout:
        """What to read from the data file."""
        return self.build_family_layout().__replace__(
            formula_columns=self.membership.columns if self.membership else (), outcome_columns=tuple(self.outcomes)
        )

    @property
    def has_numeric_responses(self) -> bool:
        """Whether the responses are on a scale, with a resolution and perhaps bounds."""
        return self.build_family_layout().response == "number"

    @property
    def has_trials(self) -> bool:
        """Whether each row of the data is a trial."""
        return self.build_family_layout().rows == "trials"

    @property
    def has_levels(self) -> bool:
        """Whether participants have a class at each of several within-participant levels."""
        populations = filter(None, (self.simulate, self.planning))
        return bool(self.data and self.data.within) or any(population.levels for population in populations)

    def get_class_indices(self, name: str) -> list[int]:
        """Return the indices of the classes that a class or group stands for."""
        return [list(self.classes).index(member) for member in self.groups.get(name, [name])]

    @property
    def panels(self) -> list[str]:
        """Names that hold every class once: as configured, or else the classes themselves."""
        return self.figures.panels or list(self.classes)

    def get_min_concentration(self, contrast: Contrast) -> float:
        """Return the concentration at or below which the contrast's prior density at 0 is infinite."""
        plus = len(self.get_class_indices(contrast.share))
        minus = len(self.get_class_indices(contrast.minus or contrast.share))
        rest = len(self.classes) - plus - minus if contrast.minus else 0
        if rest:
            within, between = 1 / (plus + minus), 0.5 / min(plus + minus, rest + min(plus, minus))
        else:
            within, between = 0, 0.5 / min(plus, len(self.classes) - plus)
        if contrast.versus:
            return between
        return within if contrast.condition else max(within, between)

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if not 1 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"give 1 to {MAX_CLASSES} classes, not {len(self.classes)}")
        if self.data and self.simulate:
            raise ValueError("found both `data` and `simulate`. Delete `simulate` to analyse the file")
        for group, members in self.groups.items():
            require_classes(members, self.classes, f"groups.{group}:")
            if group in self.classes or len(set(members)) < len(members):
                raise ValueError(f"groups.{group}: a group needs a name of its own, and each class once")
        names = [*self.classes, *self.groups]
        require_classes([*(self.figures.shares or []), *self.panels], names, "figures:")
        if sorted(k for name in self.panels for k in self.get_class_indices(name)) != list(range(len(self.classes))):
            raise ValueError("figures.panels must hold every class exactly once, so that nobody is hidden")
        for section, key in (("planning", "shares"), ("published", "counts")):
            for by_class in getattr(getattr(self, section), key, {}).values():
                require_classes(by_class, self.classes, f"{section}.{key}:")
        for contrast in self.contrasts:
            require_classes([contrast.share, contrast.minus], names, "contrasts:")
            if problem := self._find_contrast_problem(contrast):
                raise ValueError(f"the contrast '{contrast.name}' cannot be tested: {problem}")
        return self

    @model_validator(mode="after")
    def _validate_membership(self) -> Self:
        if self.baseline:
            require_classes([self.baseline.share], self.classes, "baseline.share:")
            if len(self.classes) != 2 or self.concentration != 1:
                raise ValueError("`baseline` is defined for two classes and a concentration of 1 only")
            if self.membership or self.has_levels:
                raise ValueError(
                    "`baseline` is not defined with `membership` or `data.within`. Delete it; "
                    "for a directional test, give a contrast `alternative: greater`"
                )
        if self.membership:
            if self.has_levels:
                raise ValueError(
                    "`membership` is not defined with `data.within`. Put between-participant factors in "
                    "`data.condition` and use `contrasts`, or select one level with `data.keep`"
                )
            if self.contrasts:
                raise ValueError(
                    "`contrasts` are not defined with `membership`, which tests each term of its formula. "
                    "Delete `contrasts`, or move them to an analysis without `membership`"
                )
            if len(self.classes) < 2 and not self.has_parameters:
                raise ValueError("`membership` needs at least two classes, or one with `parameters`")
            if shared := set(self.outcomes) & set(self.membership.columns):
                raise ValueError(f"'{min(shared)}' is in both `outcomes` and the formula. Keep it in one")
        if self.outcomes and self.has_levels:
            raise ValueError("`outcomes` is not defined with `data.within`. Select one level with `data.keep`")
        return self

    def _find_contrast_problem(self, contrast: Contrast) -> str | None:
        plus = set(self.get_class_indices(contrast.share))
        if contrast.minus and plus & set(self.get_class_indices(contrast.minus)):
            return "its two sides have a class in common"
        if len(plus) == len(self.classes):
            return "it holds every class, so its share is always 1"
        if contrast.versus and contrast.condition in (None, contrast.versus):
            return "`versus` needs a different `condition`"
        if contrast.condition and not (contrast.versus or contrast.minus):
            return "a test within one condition needs `minus`"
        if self.concentration <= (minimum := self.get_min_concentration(contrast)):
            return f"its prior density at 0 is infinite. Use a concentration above {minimum:.3g}"
        if self.baseline and (contrast.minus or contrast.alternative != "two-sided"):
            return "with a `baseline`, write {share: CLASS}; tests against the baseline are then one-sided"
        return None
