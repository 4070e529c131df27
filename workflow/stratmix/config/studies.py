"""Sections that describe studies other than the one in the data file: simulated, planned or published."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from stratmix.config.base import Section
from stratmix.config.priors import Range

MAX_SIMULATED_TRIALS = 10_000
MAX_DEFAULT_RECOVERY_PARTICIPANTS = 100


class Population(Section):
    """The design and the true parameters of a simulated study."""

    values: dict[str, float | dict[str, float | dict[str, float]]] = {}
    """The population parameters, named as in parameters.csv: `noise_mean: 2`, `coefficient: {up: 7}`."""
    times: list[float] | None = None
    """Trajectories: the times of the responses."""
    rounding: dict[PositiveFloat, PositiveFloat] = {}
    """Slider step -> the share of participants who round to it."""
    items: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """Stimulus column -> its value in each trial, or at each time. Every participant gets these trials."""
    repetitions: PositiveInt = 1
    """How many times the list of `items` is presented."""
    factors: list[str] = []
    """The names of the crossed factors whose levels, joined by ` / `, are the conditions."""
    covariates: dict[str, dict[str, float]] = {}
    """Covariate or outcome -> class -> its mean. It is normal with an SD of 1; a class that is not listed has 0."""
    levels: list[str] = []
    """Within-participant levels. The counts or shares are those of the first."""
    transitions: dict[str, dict[str, NonNegativeFloat]] = {}
    """Class -> class at the next level -> probability. A class that is not listed does not change."""

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        lengths = {column: len(values) for column, values in self.items.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"every column of `items` needs the same number of values, but found {lengths}")
        if (trial_count := max(lengths.values(), default=0) * self.repetitions) > MAX_SIMULATED_TRIALS:
            raise ValueError(
                f"`items` and `repetitions` give {trial_count} trials; the limit is {MAX_SIMULATED_TRIALS}"
            )
        if self.levels and not len(set(self.levels)) == len(self.levels) > 1:
            raise ValueError(f"`levels` needs at least two distinct names, but found {self.levels}")
        if self.transitions and not self.levels:
            raise ValueError("`transitions` needs `levels`, the within-participant levels")
        _require_unit_sums(self.transitions, "the transitions from")
        return self


def _require_unit_sums(rows: dict[str, dict[str, float]], description: str) -> None:
    for name, row in rows.items():
        if abs(sum(row.values()) - 1) > 1e-6:
            raise ValueError(f"{description} '{name}' sum to {sum(row.values()):g}, not 1")


class Sample(Section):
    """One arm of one study."""

    study: str
    """The study's name."""
    condition: str
    """A condition of `counts`."""
    size: PositiveInt
    """The number of participants."""


class Simulate(Population):
    """Simulated data in place of a file. Every output made from it says that it is simulated."""

    counts: Annotated[dict[str, dict[str, NonNegativeInt]], Field(min_length=1)]
    """Condition -> class -> number of participants."""
    samples: list[Sample] = []
    """How each condition's participants are spread over studies."""

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        for condition in {*self.counts, *(sample.condition for sample in self.samples)}:
            counted = sum(self.counts.get(condition, {}).values())
            sampled = sum(sample.size for sample in self.samples if sample.condition == condition)
            if self.samples and counted != sampled:
                raise ValueError(f"'{condition}' has {counted} in `counts` but {sampled} in `samples`")
            if not counted:
                raise ValueError(f"'{condition}' has no participant in `counts`")
        return self


class Planning(Population):
    """Studies to simulate and fit for the `plan` target."""

    shares: Annotated[dict[str, dict[str, NonNegativeFloat]], Field(min_length=1)]
    """Condition -> class -> assumed share."""
    contaminant_rate: Annotated[float, Field(ge=0, lt=1)] = 0
    """The assumed proportion of participants who follow no strategy."""
    sizes: Annotated[list[Annotated[int, Field(ge=1, le=5000)]], Field(min_length=1)]
    """Candidate numbers of participants in each condition."""
    studies: PositiveInt = 200
    """Simulated studies for each size."""
    batch: PositiveInt = 50
    """Studies in one job."""
    threshold: Annotated[float, Field(gt=1)] = 10
    """A Bayes factor beyond this, either way, is decisive."""

    @model_validator(mode="after")
    def _validate_shares(self) -> Self:
        _require_unit_sums(self.shares, "the shares of")
        return self


class Calibration(Section):
    """The small design that the `calibrate` target simulates from the priors."""

    replicates: Annotated[int, Field(ge=20)] = 200
    """The number of simulated studies."""
    batch: PositiveInt = 25
    """Replicates in one job."""
    participants: PositiveInt = 10
    """Participants in each of two conditions, or in each condition of a regression."""


class Recovery(Section):
    """The studies that the `recover` target simulates, with the data's conditions, trials and covariates."""

    replicates: PositiveInt = 20
    """The number of simulated studies."""
    batch: PositiveInt = 5
    """Replicates in one job."""
    participants: Annotated[int, Field(ge=1, le=5000)] | None = None
    """Participants in each between-participant condition. By default the data's own number, but at most 100."""
    truth: Literal["fit", "prior"] = "fit"
    """`fit` draws the true shares from their prior, and other parameters from the posterior. `prior` needs no fit."""


class PublishedTest(Section):
    """A Bayes factor as a paper printed it."""

    contrast: str
    """As in bayes_factors.csv."""
    condition: str
    """The condition of the test."""
    versus: str = ""
    """The condition that is subtracted, if any."""
    result: str
    """The published Bayes factor, as text."""
    hdi: Range
    """The published 95% HDI of the contrast."""
    why: str = ""
    """Why the fit's result may differ."""


class Published(Section):
    """A paper's results, to show beside the fit's."""

    source: str
    """The paper."""
    note: str = ""
    """Printed under the tables."""
    tests: list[PublishedTest] = []
    """The published Bayes factors."""
    counts: dict[str, dict[str, NonNegativeInt]] = {}
    """Condition -> class -> participants, for Bayes factors from known classes."""
    parameters: dict[str, Range] = {}
    """Parameter -> published 95% HDI."""
