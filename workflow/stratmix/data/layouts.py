"""What differs between the row layouts that `DataLayout.rows` names."""

from typing import ClassVar

from stratmix.config.data import Data, DataLayout
from stratmix.data import limits
from stratmix.data.dataset import Dataset

# Times count as shared if the trajectories fill this much of the grid of all times.
MIN_SHARED_TIME_DENSITY = 0.25


class RowLayout:
    """One row for each unit."""

    roles: ClassVar[tuple[str, ...]] = ()
    """The keys of `data` that describe a unit's rows."""
    sort_keys: ClassVar[tuple[str, ...]] = ("time",)
    """The columns of `read_responses` that order a unit's observations, where they exist."""
    repeated_id_advice: ClassVar[str] = ""

    def allows_repeated_ids(self, data: Data) -> bool:
        return bool(data.time)

    def enforce_limits(self, dataset: Dataset, source: str) -> None:
        """Raise a StratmixError for a unit with too many observations."""

    def has_shared_times(self, dataset: Dataset) -> bool:
        """Return whether each unit has one series at common times, so that a wide table suits the responses."""
        return False


class TrialRows(RowLayout):
    """Any number of trials for each unit."""

    roles = ("item", "block", "trial", "count")
    sort_keys = ("block_rank", "time")

    def allows_repeated_ids(self, data: Data) -> bool:
        return not data.responses


class TimeRows(RowLayout):
    """Responses at times, in a wide or a long table."""

    roles = ("time", "item")
    sort_keys = ("item", "time")
    repeated_id_advice = "If each row is one time, give data.time; if it is one stimulus, give data.item."

    def enforce_limits(self, dataset: Dataset, source: str) -> None:
        lengths = dataset.observations.group_by("unit", "item").len()["len"]
        advice = "Check data.time; if a participant has several trajectories, give data.item."
        limits.TIMES.enforce(f"A trajectory in {source}", int(lengths.to_numpy().max()), advice)

    def has_shared_times(self, dataset: Dataset) -> bool:
        observations, time_count = dataset.observations, len(dataset.times)
        is_dense = len(observations) >= MIN_SHARED_TIME_DENSITY * len(dataset.units) * time_count
        return is_dense and time_count <= limits.TIMES.maximum and (observations["item"] == "").all()


def get_row_layout(layout: DataLayout) -> RowLayout:
    """Return the behaviour of `layout`'s rows."""
    return {"single": RowLayout, "times": TimeRows, "trials": TrialRows}[layout.rows]()
