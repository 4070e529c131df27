"""The cleaned data that every later stage works from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

LABEL_SEPARATOR = " / "
# Prefixes keep the names of users' columns apart from the fixed ones.
VARIABLE_PREFIX = "variable:"
PREDICTOR_PREFIX = "predictor:"


@dataclass(frozen=True)
class Dataset:
    """Participants, the units that get a class, and their observations. Index columns are Int64, from 0."""

    participants: pl.DataFrame
    """One row for each participant, in the file's order.

    `id` (text) and `arm` (index into `arms`); where they apply, `study` (index into `studies`) and `recorded_as`
    (the arm before `data.rename`). `variable:NAME` holds each formula or outcome column: an Enum for a factor (a
    column of text, or one of `data.condition`), and Float64 for a number.
    """
    units: pl.DataFrame
    """One row for each participant and level, sorted by those: `participant` and `level` (0 without levels)."""
    observations: pl.DataFrame
    """One row for each response that is not missing, sorted by unit, item and time; trials by unit, block and time.

    `unit`; `row` (its number in the file, for errors); `item` (text, "" without `data.item`); `time` (Float64: the
    time or the trial number, 0 without either); `count` (Int64, 1 without `data.count`); `response` (Float64, or text
    for labels; absent if the layout has no response). `predictor:TEXT` holds each numeric predictor of the layout,
    `label:TEXT` each label predictor, and `variable:NAME` each column of the file that they refer to. Only with
    `data.block` is there `block` (text).
    """
    arms: list[str]
    """The between-participant conditions."""
    levels: list[str] = field(default_factory=list)
    """The within-participant levels; empty without `data.within`."""
    studies: list[str] = field(default_factory=list)
    """Empty without `data.study`."""
    times: list[float] = field(default_factory=list)
    """The distinct times of the analysed rows, increasing, including those at which every response is missing."""
    excluded: list[tuple[str, str]] = field(default_factory=list)
    """Participant and reason. A reason quotes no cell of the file, because it is published."""
    rows_read: int = 0
    notes: list[str] = field(default_factory=list)
    """How the file was read. Published too: no ids, cells or paths."""
    simulated: bool = False
    column_names: dict[str, str] = field(default_factory=dict)
    """The config's name for the column of each role: `condition` and, if it names them, `level` and `response`.

    Crossed conditions join their columns with `LABEL_SEPARATOR`. Without any, the name is "condition".
    """

    @property
    def level_count(self) -> int:
        return max(len(self.levels), 1)

    @cached_property
    def conditions(self) -> list[str]:
        """The names that tables use: each arm, crossed with each level if there are levels. Levels vary fastest."""
        if not self.levels:
            return self.arms
        if len(self.arms) == 1:
            return self.levels
        return [f"{arm}{LABEL_SEPARATOR}{level}" for arm in self.arms for level in self.levels]

    @cached_property
    def unit_participant(self) -> np.ndarray:
        """Each unit's row of `participants`."""
        return self.units["participant"].to_numpy()

    @cached_property
    def unit_condition(self) -> np.ndarray:
        """Each unit's index into `conditions`."""
        arm = self.participants["arm"].to_numpy()[self.unit_participant]
        return arm * self.level_count + self.units["level"].to_numpy()

    @cached_property
    def observation_unit(self) -> np.ndarray:
        """Each observation's row of `units`."""
        return self.observations["unit"].to_numpy()

    @cached_property
    def observation_time(self) -> np.ndarray:
        """Each observation's `time`. With blocks, it is the trial's position among its unit's, from 1."""
        if "block" not in self.observations.columns:
            return self.observations["time"].to_numpy()
        trial_index = self.observations.select(pl.struct("unit", "block", "time").rle_id()).to_series().to_numpy()
        return trial_index - trial_index[np.searchsorted(self.observation_unit, self.observation_unit)] + 1.0

    @cached_property
    def is_block_start(self) -> np.ndarray:
        """Whether each observation is the first of its unit, or of a block."""
        keys = pl.struct(pl.selectors.by_name("unit", "block", require_all=False))
        return self.observations.select(keys.is_first_distinct()).to_series().to_numpy()

    @property
    def condition_sizes(self) -> np.ndarray:
        """The number of units in each condition."""
        return np.bincount(self.unit_condition, minlength=len(self.conditions))

    def get_variable(self, column: str) -> pl.Series:
        """Return a formula or outcome column, with one value for each participant."""
        return self.participants[VARIABLE_PREFIX + column]

    def get_numeric_predictor(self, text: str) -> np.ndarray:
        """Return the value of one of the layout's `numeric_predictors` at each observation."""
        return self.observations[PREDICTOR_PREFIX + text].to_numpy()

    def get_label_predictor(self, text: str) -> pl.Series:
        """Return the text of one of the layout's `label_predictors` at each observation."""
        return self.observations[f"label:{text}"]

    def select_participants(self, indices: np.ndarray) -> Self:
        """Return the dataset of the participants at `indices`, which are increasing and distinct."""
        renumber = pl.col("participant").rank("dense").cast(pl.Int64) - 1
        is_kept = np.isin(self.unit_participant, indices)
        observations = self.observations.filter(is_kept[self.observation_unit])
        return replace(
            self,
            participants=self.participants[indices],
            units=self.units.filter(is_kept).with_columns(renumber),
            observations=observations.with_columns(unit=(is_kept.cumsum() - 1)[observations["unit"].to_numpy()]),
        )
