"""What the families with one row for each trial share: switch points, and the comparison of predictions."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.families.trials import TrialSpec
from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError


@dataclass(frozen=True)
class Splits:
    """Ways to divide a unit's observations in two, sorted by unit and split. Each array has one element for each."""

    unit: np.ndarray
    start: np.ndarray
    """The index of the unit's first observation."""
    split: np.ndarray
    """The index of the first observation after the switch; `stop` without a switch."""
    stop: np.ndarray
    """The index after the unit's last observation."""
    time: np.ndarray
    """`Dataset.observation_time` at `split`; NaN without a switch."""

    @property
    def log_prior(self) -> np.ndarray:
        """Each of a unit's splits is equally likely."""
        return -np.log(np.bincount(self.unit))[self.unit]

    def select(self, indices: np.ndarray) -> Splits:
        return Splits(*(column[indices] for column in vars(self).values()))


def list_splits(dataset: Dataset, has_switch: bool) -> Splits:
    """Return a split before each of a unit's trials but the first if `has_switch`, and otherwise one for each unit."""
    unit, time = dataset.observation_unit, dataset.observation_time
    edges = np.searchsorted(unit, np.arange(len(dataset.units) + 1))
    rows = np.flatnonzero((np.diff(unit) == 0) & (np.diff(time) > 0)) + 1 if has_switch else np.empty(0, int)
    undivided = np.flatnonzero(np.bincount(unit[rows], minlength=len(dataset.units)) == 0)
    split_unit = np.concatenate([unit[rows], undivided])
    order = np.argsort(split_unit, kind="stable")
    split_unit = split_unit[order]
    return Splits(
        unit=split_unit,
        start=edges[split_unit],
        split=np.concatenate([rows, edges[undivided + 1]])[order],
        stop=edges[split_unit + 1],
        time=np.concatenate([time[rows], np.full(len(undivided), np.nan)])[order],
    )


@dataclass(frozen=True)
class SwitchSimulator:
    """Draws switch points for the many replicates of one dataset."""

    spec: TrialSpec
    dataset: Dataset

    @cached_property
    def _splits(self) -> tuple[np.ndarray, np.ndarray]:
        """Every unit's possible splits, and the number that each unit has."""
        splits = list_splits(self.dataset, has_switch=True)
        return splits.split, np.bincount(splits.unit)

    def sample_active_classes(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the class that generates each observation: its unit's class or, for a switch, `before` or `after`."""
        unit = self.dataset.observation_unit
        active = classes[unit]
        if self.spec.switches:
            split, counts = self._splits
            is_after = np.arange(len(unit)) >= split[counts.cumsum() - 1 - rng.integers(counts)][unit]
            for class_index, (before, after) in self.spec.switches.items():
                active = np.where(active == class_index, np.where(is_after, after, before), active)
        return active


def describe_classes(spec: TrialSpec, describe_class: Callable[[Any], str]) -> str:
    """Return the methods text's list of the classes. `describe_class` gives the predicate of one without a switch."""
    predicates = {
        name: f"switched once from “{each.before}” to “{each.after}”" if each.before else describe_class(each)
        for name, each in spec.classes.items()
    }
    text = "; ".join(f"“{name}” {predicate}" for name, predicate in predicates.items())
    switch = " A switch was equally likely before each trial but the first, and was summed out."
    return f"{text}.{switch if spec.switches else ''}"


def index_distinct_rows(*columns: np.ndarray | pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct row's first occurrence, in order, and each row's index among those."""
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    first = frame.with_row_index("row").select(pl.col("row").first().over(frame.columns))["row"].to_numpy()
    is_first = first == np.arange(len(first))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first]


def build_csr_data(matrix: Any) -> dict[str, Any]:
    """Return a SciPy CSR array with one row for each component as Stan's compressed sparse rows."""
    return {
        "n_entries": matrix.nnz,
        "entry_value": matrix.data,
        "entry_column": matrix.indices + 1,
        "row_start": matrix.indptr + 1,
    }


def compute_unit_means(dataset: Dataset, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each unit's weighted mean of one value for each observation; NaN where its weights are all 0."""
    total, weight = (
        np.bincount(dataset.observation_unit, column, len(dataset.units)) for column in (values * weights, weights)
    )
    return total / np.where(weight > 0, weight, np.nan)


def describe_differences(dataset: Dataset, predictions: dict[str, np.ndarray], tolerance: float) -> list[str]:
    """Return, for each pair of classes, how many items and trials have predictions more than `tolerance` apart."""
    count, item = dataset.observations["count"].to_numpy(), dataset.observations["item"]
    item_count = item.n_unique()
    lines = [f"Trials of each participant: {_format_range(np.bincount(dataset.observation_unit, count))}."]
    for (first, first_values), (second, second_values) in combinations(predictions.items(), 2):
        differs = (np.abs(first_values - second_values) > tolerance) & (count > 0)
        trials = _format_range(np.bincount(dataset.observation_unit, differs * count))
        items = f"{item.filter(differs).n_unique():,} of {item_count:,} items, " if item_count > 1 else ""
        lines.append(f"{first} and {second} differ in {items}{trials} of each participant's trials.")
    return lines


def _format_range(counts: np.ndarray) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def require_distinct_classes(signatures: dict[str, Hashable]) -> None:
    """Raise a StratmixError for two classes with equal signatures."""
    seen: dict[Hashable, str] = {}
    for name, signature in signatures.items():
        if (other := seen.setdefault(signature, name)) != name:
            raise StratmixError(
                f"classes.{other} and classes.{name} predict the same in every trial, so the data cannot tell them "
                "apart. Delete one, or add items on which they differ."
            )
