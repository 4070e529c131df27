"""Choices and judgments from strategies with participant-level parameters: stan/parametric.stan."""

from stratmix.model.families.base import FamilyTypes, ResponseFigures
from stratmix.model.families.parametric.checks import ParametricChoiceChecks, ParametricJudgmentChecks
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.parametric.judgment import ParametricJudgmentFamily
from stratmix.model.families.parametric.prose import ParametricChoiceProse, ParametricJudgmentProse

# Their figures are drawn from the participants' posteriors, in analysis/plot_data/parameters.py.
PARAMETRIC_CHOICE = FamilyTypes(ParametricChoiceFamily, ParametricChoiceChecks, ResponseFigures, ParametricChoiceProse)
PARAMETRIC_JUDGMENT = FamilyTypes(
    ParametricJudgmentFamily, ParametricJudgmentChecks, ResponseFigures, ParametricJudgmentProse
)
