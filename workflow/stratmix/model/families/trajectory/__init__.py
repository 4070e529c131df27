"""Responses at several times: stan/trajectory.stan."""

from stratmix.model.families.base import FamilyTypes
from stratmix.model.families.trajectory.checks import TrajectoryChecks
from stratmix.model.families.trajectory.family import TrajectoryFamily
from stratmix.model.families.trajectory.figures import TrajectoryFigures
from stratmix.model.families.trajectory.prose import TrajectoryProse

TRAJECTORY = FamilyTypes(TrajectoryFamily, TrajectoryChecks, TrajectoryFigures, TrajectoryProse)
