"""Trajectories as lines."""

import numpy as np
import polars as pl

from stratmix.model.families.base import ResponseFigures
from stratmix.model.families.trajectory.family import TrajectoryFamily
from stratmix.model.families.views import Curves


class TrajectoryFigures(ResponseFigures[TrajectoryFamily]):
    """One line for each unit and item."""

    def build_curves(self, responses: np.ndarray) -> Curves:
        family, observations = self.family, self.family.dataset.observations
        series = observations.select(pl.struct("unit", "item").rle_id()).to_series().to_numpy()
        time = observations["time"].to_numpy()
        if not isinstance(family.spec.time_origin, int | float):
            time = family.paths.time[family.paths.pattern][family.paths.is_observed]
        return Curves(family.dataset.observation_unit, series, time, responses)
