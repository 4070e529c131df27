"""The membership models."""

from stratmix.config.analysis import AnalysisSpec
from stratmix.data.dataset import Dataset
from stratmix.model.membership.base import MembershipModel
from stratmix.model.membership.dirichlet import DirichletMembership, OrderedMembership
from stratmix.model.membership.markov import MarkovMembership
from stratmix.model.membership.regression import RegressionMembership

__all__ = ["MembershipModel", "build_membership_model"]


def build_membership_model(spec: AnalysisSpec, dataset: Dataset, reference: Dataset | None = None) -> MembershipModel:
    """Return the membership model that `spec` and the dataset's design call for."""
    if spec.class_regression:
        return RegressionMembership(spec, dataset, reference)
    if dataset.level_count > 1:
        return MarkovMembership(spec, dataset, reference)
    return (OrderedMembership if spec.baseline else DirichletMembership)(spec, dataset, reference)
