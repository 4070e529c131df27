"""Numeric judgments in many trials: stan/judgment.stan."""

from stratmix.model.families.base import FamilyTypes
from stratmix.model.families.judgment.checks import JudgmentChecks
from stratmix.model.families.judgment.family import JudgmentFamily
from stratmix.model.families.judgment.figures import JudgmentFigures
from stratmix.model.families.judgment.prose import JudgmentProse

JUDGMENT = FamilyTypes(JudgmentFamily, JudgmentChecks, JudgmentFigures, JudgmentProse)
