"""One response from each unit: stan/estimate.stan."""

from stratmix.model.families.base import FamilyTypes, ResponseFigures
from stratmix.model.families.estimate.checks import EstimateChecks
from stratmix.model.families.estimate.family import EstimateFamily
from stratmix.model.families.estimate.prose import EstimateProse

ESTIMATE = FamilyTypes(EstimateFamily, EstimateChecks, ResponseFigures, EstimateProse)
