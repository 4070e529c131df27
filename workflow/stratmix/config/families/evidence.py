"""The config of `kind: evidence`."""

from typing import Literal, Self

from pydantic import model_validator

from stratmix.config.analysis import AnalysisSpec
from stratmix.config.base import Section
from stratmix.config.data import DataLayout, Name


class EvidenceClass(Section):
    """A model that was fitted to each participant elsewhere."""

    log_evidence: Name
    """The column or expression of each participant's natural log marginal likelihood, such as `-bic / 2`."""


class EvidenceSpec(AnalysisSpec):
    """Each participant has a log marginal likelihood under each class."""

    kind: Literal["evidence"]
    """The response family."""
    classes: dict[str, EvidenceClass]
    """Name -> its log evidence."""

    @property
    def has_contaminant(self) -> bool:
        return False

    def build_family_layout(self) -> DataLayout:
        return DataLayout(
            "single",
            response="none",
            numeric_predictors=tuple(definition.log_evidence for definition in self.classes.values()),
            repeated_id_advice="Give each participant one row, with one column of log evidence for each class.",
        )

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        columns = [definition.log_evidence for definition in self.classes.values()]
        if len(set(columns)) < len(columns):
            raise ValueError(f"two classes have `log_evidence: {max(columns, key=columns.count)}`. Give each its own")
        if self.contaminant:
            raise ValueError("imported evidence has no contaminant class. Add a class with a guessing model's evidence")
        if self.recovery.truth == "prior":
            raise ValueError(
                "imported evidence has no responses to simulate from the prior, so recovery resamples the fitted rows. "
                "Delete `recovery.truth: prior`"
            )
        self_keys = [key for key in ("bounds", "resolution") if getattr(self, key)]
        data_keys = ("response", "responses", "time", "item", "trial", "count")
        if unused := self_keys + [f"data.{key}" for key in data_keys if getattr(self.data, key, None)]:
            raise ValueError(f"imported evidence has no responses. Delete `{unused[0]}`")
        return self
