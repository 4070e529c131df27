"""Arrange components into the blocks that stan/trajectory.stan evaluates together."""

from functools import cached_property
from typing import Any

import numpy as np

from stratmix.model.families.trajectory.paths import Paths, index_distinct_rows


class BlockLayout:
    """Units with equal patterns, coefficients and censoring form a group. A block is one path of one group.

    Args:
        paths: The paths.
        cell: (units, any) indices that are equal for units with equal coefficients.
        side: (units, length): 1 for a response that is censored at the upper bound, -1 at the lower, and otherwise 0.
    """

    def __init__(self, paths: Paths, cell: np.ndarray, side: np.ndarray) -> None:
        self.paths = paths
        self.first_unit, self.group = index_distinct_rows(np.column_stack([paths.pattern, cell, side]))
        self.side, self.pattern = side[self.first_unit].astype(int), paths.pattern[self.first_unit]
        self.is_observed = paths.is_observed[self.first_unit]
        self.order = np.argsort(np.where(self.is_observed, self.side != 0, 2), axis=1, kind="stable")
        """(groups, length): the position in time of each row. Uncensored rows come first, and padding last."""

    @cached_property
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's unit and path, sorted by block."""
        unit, path = np.nonzero(self.paths.probability[self.paths.pattern])
        order = np.lexsort((path, self.group[unit]))
        return unit[order], path[order]

    def _find_neighbours(self, time_step: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the distinct time lags, and (groups, length) arrays that link each row to its neighbours."""
        time, item = self.paths.time[self.pattern], self.paths.item[self.pattern]
        length, is_uncensored = time.shape[1], self.is_observed & (self.side == 0)
        position = np.broadcast_to(np.arange(length), time.shape)
        last_uncensored = np.maximum.accumulate(np.where(is_uncensored, position, -1), axis=1)
        previous = np.where(is_uncensored, np.roll(last_uncensored, 1, axis=1), position - 1)
        previous[:, 0] = -1
        following = np.minimum.accumulate(np.where(is_uncensored, position, length)[:, ::-1], axis=1)[:, ::-1]
        row, lags, links = self.order.argsort(axis=1), [], {}
        for name, neighbour in (("previous", previous), ("next", following)):
            inside = neighbour.clip(0, length - 1)
            exists = (neighbour == inside) & (neighbour != position) & (np.take_along_axis(item, inside, 1) == item)
            exists &= self.is_observed  # Padding has lags of 0, which would make a correlation matrix singular.
            lags.append(np.where(exists, np.abs(np.take_along_axis(time, inside, 1) - time) / time_step, np.inf))
            links[f"{name}_row"] = np.where(exists, np.take_along_axis(row, inside, 1), 0) + 1
        # An infinite lag sorts last, and Stan gives that index no correlation.
        gap, gap_index = np.unique(np.array(lags), return_inverse=True)
        links |= {"previous_gap": gap_index[0] + 1, "next_gap": gap_index[1] + 1, "side": self.side}
        return gap[:-1], {name: np.take_along_axis(array, self.order, 1) for name, array in links.items()}

    def build_stan_data(
        self, selected: np.ndarray, response: np.ndarray, time_step: float
    ) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        """Return the Stan data of the blocks, and one unit and the path of each block.

        Args:
            selected: Increasing indices into `components`.
            response: (units, length), with the threshold in place of a censored response.
            time_step: The unit of the autocorrelation's lag.
        """
        unit, path = (array[selected] for array in self.components)
        start = np.flatnonzero(np.diff(self.group[unit] * len(self.paths.class_index) + path, prepend=-1))
        group, block_path = self.group[unit[start]], path[start]
        block, row = np.nonzero(self.is_observed[group])
        gap, links = self._find_neighbours(time_step)
        links = {name: array[group[block], row] for name, array in links.items()}
        is_censored = links["side"] != 0
        counts = self.paths.is_observed.sum(axis=1)
        data = {
            "n_blocks": len(start),
            "n_rows": len(block),
            "block_start": np.append(start, len(unit)) + 1,
            "row_start": np.cumsum([1, *counts[unit[start]]]),
            "n_uncensored": (self.is_observed & (self.side == 0)).sum(axis=1)[group],
            "basis": self.paths.basis[self.pattern[group[block]], block_path[block], self.order[group[block], row]],
            "n_gaps": len(gap),
            "gap": gap,
            "previous_gap": links.pop("previous_gap"),
            "n_censored_rows": is_censored.sum(),
            "n_responses": counts.sum(),
            "response": np.take_along_axis(response, self.order[self.group], 1)[self.paths.is_observed],
            "response_start": (counts.cumsum() - counts)[unit] + 1,
        }
        return data | {name: array[is_censored] for name, array in links.items()}, unit[start], block_path
