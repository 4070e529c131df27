"""The `data` section: which file, and which of its columns and rows."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, StringConstraints, Tag, field_validator, model_validator

from stratmix.config.base import Section

Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1)]


def _convert_to_list(given: object) -> object:
    """One value may stand for a list of one. From Python, `True` means the cell that reads so."""
    values = given if isinstance(given, list | tuple) else [given]
    return [str(value) if isinstance(value, bool) else value for value in values]


Values = Annotated[
    list[str], BeforeValidator(_convert_to_list, json_schema_input_type=list[str | float | bool] | str | float | bool)
]


class NumberRange(Section):
    """The numbers between two inclusive limits."""

    min: float | None = None
    """The smallest number that matches."""
    max: float | None = None
    """The largest number that matches."""

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self


Filter = Annotated[
    Annotated[Values, Tag("values")] | Annotated[NumberRange, Tag("range")],
    Discriminator(lambda given: "range" if isinstance(given, dict | NumberRange) else "values"),
]

SECONDS_PER_UNIT = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800, "years": 31_557_600}


@dataclass(frozen=True)
class DataLayout:
    """What a response family reads from the data file."""

    rows: Literal["single", "times", "trials"]
    """One row for each unit; responses at times (wide or long); or any number of trials."""
    response: Literal["number", "label", "none"] = "number"
    bounds: tuple[float, float] | None = None
    """Numeric responses outside these are refused."""
    options: tuple[str, ...] | None = None
    """Label responses outside these are refused."""
    numeric_predictors: tuple[str, ...] = ()
    """Columns or expressions that must give a finite number in each analysed row."""
    label_predictors: tuple[str, ...] = ()
    """Columns or expressions that must give a value in each analysed row, read as text."""
    variables: tuple[str, ...] = ()
    """Columns that formulas read, as numbers or as text. They may have missing values."""
    simulated_variables: tuple[str, ...] = ()
    """Those of `variables` that a simulation gives values."""
    formula_columns: tuple[str, ...] = ()
    """Participant-level factors and covariates. A participant who lacks one is excluded."""
    outcome_columns: tuple[str, ...] = ()
    """Participant-level numbers, which may be missing."""
    repeated_id_advice: str = ""
    """Appended to the error for a repeated participant id."""
    symbols: tuple[str, ...] = ()
    """The names of parameters and states, which no column may have."""
    keeps_role_names: bool = False
    """Whether formulas and terms refer to the `Dataset.column_names`, so that an export must keep them."""

    @property
    def column_candidates(self) -> list[str]:
        """The texts that may be column names. Some predictors are expressions instead."""
        predictors = [*self.numeric_predictors, *self.label_predictors, *self.variables]
        return [*predictors, *self.formula_columns, *self.outcome_columns]


class Data(Section):
    """The data file and its columns."""

    path: str | None = None
    """A file, a directory or a glob pattern, relative to the config; or a URL."""
    sha256: Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)] | None = None
    """The file's checksum; required with a URL."""
    sheet: str | None = None
    """The sheet of a workbook, or the object in an .RData file. By default, the one that has the columns."""
    encoding: str | None = None
    """The encoding of text that is not UTF-8, UTF-16 or Windows-1252: `cp1250`, `cp1251`, `shift_jis`, ..."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Required only where the numbers are ambiguous, as `1,234` is."""
    missing: Values = Field(default=[])
    """Codes that stand for a missing response, such as -99."""
    select: dict[str, Filter] = Field(default={})
    """Column -> values or a range. Only rows that match in every such column belong to the study."""
    keep: dict[str, Filter] = Field(default={})
    """Column -> values or a range. Rows that do not match in every such column are left out, and listed."""
    drop: dict[str, Filter] = Field(default={})
    """Column -> values or a range. Rows that match in any such column are left out, and listed."""
    transform: Literal["log", "log10", "log1p"] | None = None
    """Applied to numeric responses. Bounds, priors and results are on the transformed scale."""
    check_plausibility: bool = True
    """Refuse undeclared missing-value codes, conditions of one participant each, and over 90% missing responses."""
    simulated: bool = False
    """Mark every output as coming from simulated data, and skip the plausibility checks."""
    participant: str | None = None
    """The column of ids. Without it, each row is one participant."""
    condition: str | list[str] | None = None
    """The column of conditions; several are crossed."""
    conditions: Names | None = None
    """The conditions to analyse, in order."""
    rename: dict[Name, Name] = Field(default={})
    """Condition as recorded -> condition as analysed. Equal new names are merged."""
    study: str | None = None
    """The column that says which study a participant was in."""
    responses: Names | None = None
    """Wide layout: one column for each time."""
    times: list[float] | None = None
    """Wide layout: the time of each column; 1, 2, ... by default."""
    time: str | None = None
    """Long layout: the column of times or date-times, or an expression such as `age - age_init`."""
    response: str | None = None
    """The column of responses, in every layout but the wide one."""
    time_unit: Literal["seconds", "minutes", "hours", "days", "weeks", "years"] = "days"
    """The unit that date-times are converted to. Slopes are per this unit."""
    item: str | None = None
    """The column that identifies the stimulus; for trajectories, each participant has one trajectory per item."""
    trial: str | None = None
    """The column of trial numbers, which classes that switch need."""
    block: str | None = None
    """Choices and judgments: the column of blocks. `trial` then need only be unique within a block."""
    count: str | None = None
    """Choices: the column that says how many trials a row stands for."""
    within: str | None = None
    """The column of within-participant levels. A participant has a class at each level."""
    levels: Names | None = None
    """The within-participant levels to analyse, in order."""
    factors: list[Name] = Field(default=[])
    """Columns of `membership.formula` whose numbers are category codes."""

    def convert_datetime(self, moment: datetime) -> float:
        """Return `moment` in `time_unit`s since 1970. Without a time zone, it is taken as UTC."""
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_UNIT[self.time_unit]

    @property
    def needs_plausibility_checks(self) -> bool:
        return self.check_plausibility and not self.simulated

    @property
    def condition_columns(self) -> list[str]:
        return [self.condition] if isinstance(self.condition, str) else self.condition or []

    @property
    def columns(self) -> list[str]:
        """Every column that this section names."""
        roles = [self.participant, *self.condition_columns, self.study, self.time, self.response]
        roles += [self.item, self.trial, self.block, self.count, self.within, *(self.responses or [])]
        return [name for name in [*roles, *self.select, *self.keep, *self.drop] if name]

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError, ValueError:
            raise ValueError(f"unknown encoding '{name}'. Give a name such as cp1250 or shift_jis") from None
        return name

    @model_validator(mode="after")
    def _validate_layout(self) -> Self:
        if self.path and "://" in self.path and not self.sha256:
            raise ValueError("a URL needs `sha256`, the file's checksum, to pin the data")
        if self.responses and (self.time or self.response):
            raise ValueError("give `responses` (wide), or `time` and `response` (long), but not both")
        if self.time and not (self.response and self.participant):
            raise ValueError("the long layout needs `participant` and `response` beside `time`")
        if self.time and self.trial:
            raise ValueError("give `time` or `trial`, but not both")
        if self.within and not self.participant:
            raise ValueError("`within` needs `participant`, the column of ids")
        if self.levels and not self.within:
            raise ValueError("`levels` needs `within`, the column of levels")
        if self.within and self.within in self.condition_columns:
            raise ValueError(f"'{self.within}' is in both `condition` and `within`. Keep it in one")
        if self.times is not None and len(self.times) != (count := len(self.responses or [])):
            raise ValueError(f"found {len(self.times)} `times` for {count} `responses`. Give one for each")
        numbers = [name.strip() for name in [self.time, self.response, *(self.responses or [])] if name]
        lists: dict[str, list] = {"time": self.times or [], "column": numbers, "condition": self.conditions or []}
        lists["level"] = self.levels or []
        for noun, values in lists.items():
            if len(set(values)) < len(values):
                raise ValueError(f"the {noun} {max(values, key=values.count)!r} is given twice. Give each once")
        return self
