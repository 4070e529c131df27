"""Log marginal likelihoods that were computed elsewhere: stan/evidence.stan."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.families.evidence import EvidenceSpec
from stratmix.data.dataset import PREDICTOR_PREFIX, VARIABLE_PREFIX, Dataset
from stratmix.errors import StratmixError
from stratmix.model.families.base import (
    Components,
    Discrepancies,
    FamilyTypes,
    ResponseChecks,
    ResponseFamily,
    ResponseFigures,
    ResponseProse,
)
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Parameter, ValueIndex, Values

DEFAULT_SEPARATION = 2.0
"""The log Bayes factor of the true class over another has a mean of separation², here 4."""


class EvidenceFamily(ResponseFamily[EvidenceSpec]):
    """A constant log likelihood for each unit and class. `responses` has the shape (units, classes)."""

    has_responses = False
    simulation_settings = ("separation",)

    @property
    def parameters(self) -> list[Parameter]:
        return []

    @cached_property
    def responses(self) -> np.ndarray:
        texts = self.spec.data_layout.numeric_predictors
        return np.column_stack([self.dataset.get_numeric_predictor(text) for text in texts])

    @cached_property
    def components(self) -> Components:
        unit, class_index = np.indices(self.responses.shape)
        return Components(unit.ravel(), class_index.ravel(), self.responses.ravel())

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        return {}

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        """Return the exact log likelihoods of x ~ Normal(separation * indicator of the class, I)."""
        means = values.get("separation", DEFAULT_SEPARATION) * np.eye(len(self.classes))
        return -0.5 * np.square(rng.normal(means[classes])[:, None] - means).sum(axis=2)

    def build_dataset(self, responses: np.ndarray) -> Dataset:
        columns = [
            pl.Series(prefix + text, column)
            for text, column in zip(self.spec.data_layout.numeric_predictors, responses.T, strict=True)
            for prefix in (PREDICTOR_PREFIX, VARIABLE_PREFIX)
        ]
        return self.dataset.__replace__(observations=self.dataset.observations.with_columns(columns))

    def validate_data(self) -> None:
        if self.dataset is not self.reference:
            return
        seen: dict[bytes, str] = {}
        for name, column in zip(self.classes, self.responses.T, strict=True):
            if (other := seen.setdefault(column.tobytes(), name)) != name:
                raise StratmixError(
                    f"classes.{other} and classes.{name} have the same log evidence for every participant, so the "
                    "data cannot tell them apart. Delete one, or correct its `log_evidence`."
                )


class EvidenceChecks(ResponseChecks[EvidenceFamily]):
    """Log evidences have no predictive checks."""

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        best_two = np.sort(responses, axis=1)[:, -2:]
        return UnitValues(np.ptp(best_two, axis=1), "Log Bayes factor of the best class over the next", 1e-6)

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        return Discrepancies()


class EvidenceProse(ResponseProse[EvidenceFamily]):
    """The methods text, and the number of units that each class fits best."""

    def describe_methods(self) -> str:
        classes = ", ".join(self.family.classes)
        return (
            f"Each participant's log marginal likelihood under each class ({classes}) was computed "
            "beforehand and taken as known, as in random-effects Bayesian model selection (Stephan et al., 2009)."
        )

    def describe_design(self) -> list[str]:
        classes = self.family.classes
        counts = np.bincount(self.family.responses.argmax(axis=1), minlength=len(classes))
        listed = "; ".join(f"{name} ({count})" for name, count in zip(classes, counts, strict=True))
        return [f"Largest log evidence: {listed}."]


EVIDENCE = FamilyTypes(EvidenceFamily, EvidenceChecks, ResponseFigures, EvidenceProse)
