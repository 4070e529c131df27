"""The mixture model: one response family, one membership model and the contaminant class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stratmix.config.analysis import CONTAMINANT, AnalysisSpec
from stratmix.data.dataset import Dataset
from stratmix.model.families import FAMILIES
from stratmix.model.families.base import ResponseChecks, ResponseFamily, ResponseFigures, ResponseProse
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.membership import MembershipModel, build_membership_model
from stratmix.model.parameters import BetaOne, Parameter, Values
from stratmix.model.transforms import ParameterSpace

CONTAMINANT_PRIOR_BETA = 19
"""The contaminant rate is Beta(1, 19), with a mean of 5%."""


@dataclass(frozen=True)
class MixtureModel:
    """An analysis's settings, with the participants whom it describes."""

    spec: AnalysisSpec
    dataset: Dataset
    reference: Dataset | None = None
    """The fitted dataset, if `dataset` is another one: see `ResponseFamily`."""

    @cached_property
    def family(self) -> ResponseFamily:
        return FAMILIES[self.spec.family_name].family(self.spec, self.dataset, self.reference)

    @cached_property
    def checks(self) -> ResponseChecks:
        return FAMILIES[self.spec.family_name].checks(self.family)

    @cached_property
    def figures(self) -> ResponseFigures:
        return FAMILIES[self.spec.family_name].figures(self.family)

    @cached_property
    def prose(self) -> ResponseProse:
        return FAMILIES[self.spec.family_name].prose(self.family)

    @property
    def parametric_family(self) -> ParametricFamily | None:
        """The family, if it has participant-level parameters."""
        return self.family if isinstance(self.family, ParametricFamily) else None

    @cached_property
    def membership(self) -> MembershipModel:
        return build_membership_model(self.spec, self.dataset, self.reference)

    @property
    def classes(self) -> list[str]:
        """The configured classes, whose shares sum to 1."""
        return list(self.spec.classes)

    @property
    def all_classes(self) -> list[str]:
        """The configured classes, followed by the contaminant class if the model adds it."""
        return [*self.classes, CONTAMINANT] if self.spec.has_contaminant else self.classes

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Every population parameter that is not empty, including derived and unreported ones."""
        conditions = self.dataset.conditions if self.spec.has_contaminant else []
        rate = Parameter("contaminant_rate", BetaOne(CONTAMINANT_PRIOR_BETA), {"condition": conditions})
        return [each for each in (*self.membership.parameters, rate, *self.family.parameters) if each.size]

    @property
    def reported_parameters(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_reported]

    @cached_property
    def space(self) -> ParameterSpace:
        return ParameterSpace(self.parameters)

    def add_derived_values(self, values: Values) -> Values:
        """Return `values` with the parameters that have no prior."""
        return values | self.membership.derive_values(values) | self.family.derive_values(values)

    def sample_prior(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> Values:
        """Return draws from the prior, with leading dimensions `size`."""
        return self.add_derived_values(self.space.sample_prior(rng, size))

    def sample_classes(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Return each unit's index into `all_classes`, at one draw of the parameters."""
        classes = self.membership.sample_classes(values, rng)
        if self.spec.has_contaminant:
            rate = values["contaminant_rate"][self.dataset.unit_condition]
            classes[rng.random(len(classes)) < rate] = len(self.classes)
        return classes

    def with_dataset(self, dataset: Dataset) -> Self:
        """Return the same model, with the same parameters, for other participants in the same conditions."""
        return type(self)(self.spec, dataset, self.reference or self.dataset)

    def validate_data(self) -> None:
        """Raise a StratmixError for data that the model cannot describe, or that seem to be in other units."""
        self.membership.validate_data()
        self.family.validate_data()
        if self.spec.check_units:
            self.checks.check_units()
