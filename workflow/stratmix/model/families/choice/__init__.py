"""Choices among options in many trials: stan/choice.stan."""

from stratmix.model.families.base import FamilyTypes
from stratmix.model.families.choice.checks import ChoiceChecks
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.choice.figures import ChoiceFigures
from stratmix.model.families.choice.prose import ChoiceProse

CHOICE = FamilyTypes(ChoiceFamily, ChoiceChecks, ChoiceFigures, ChoiceProse)
