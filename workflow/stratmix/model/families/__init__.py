"""The registry of response families."""

from stratmix.model.families.base import FamilyTypes
from stratmix.model.families.choice import CHOICE
from stratmix.model.families.estimate import ESTIMATE
from stratmix.model.families.evidence import EVIDENCE
from stratmix.model.families.judgment import JUDGMENT
from stratmix.model.families.parametric import PARAMETRIC_CHOICE, PARAMETRIC_JUDGMENT
from stratmix.model.families.trajectory import TRAJECTORY

FAMILIES: dict[str, FamilyTypes] = {
    "trajectory": TRAJECTORY,
    "estimate": ESTIMATE,
    "choice": CHOICE,
    "judgment": JUDGMENT,
    "evidence": EVIDENCE,
    "parametric choice": PARAMETRIC_CHOICE,
    "parametric judgment": PARAMETRIC_JUDGMENT,
}
"""`AnalysisSpec.family_name` -> its classes."""
