"""One response from each unit: stan/estimate.stan."""

from stratmix.model.families.estimate.family import EstimateFamily

__all__ = ["EstimateFamily"]
