"""What the report and the archive are made from."""

from dataclasses import dataclass, field
from pathlib import Path

from stratmix.analysis.result import AnalysisResult, ComparisonResult, Finding
from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel


@dataclass(frozen=True)
class ModelOutputs:
    """One fitted model."""

    name: str
    directory: Path
    """Holds its figures, posterior.nc and any FAILED.txt."""
    model: MixtureModel
    fit: Fit | None
    """None if a job crashed before the fit was stored."""
    result: AnalysisResult | None
    """None if the fit did not converge, or if a job crashed."""

    @property
    def has_crashed(self) -> bool:
        return not self.result and not (self.fit and self.fit.problems)

    @property
    def failure(self) -> str:
        """Why there is no `result`, as a sentence's predicate."""
        return "was not completed, because a job crashed" if self.has_crashed else "did not converge"


@dataclass(frozen=True)
class AnalysisOutputs:
    """One analysis of a config."""

    name: str
    directory: Path
    """Holds the comparison's figure."""
    seed: int
    models: list[ModelOutputs]
    """`main`, then the variants in the config's order."""
    comparison: ComparisonResult | None
    """None if no model converged, or if the job that compares them crashed."""
    findings: list[Finding] = field(default_factory=list)
    """What is missing because a job crashed."""

    @property
    def main(self) -> ModelOutputs:
        return self.models[0]

    @property
    def title(self) -> str:
        return self.main.model.spec.title or self.name

    @property
    def featured(self) -> ModelOutputs | None:
        """The model whose results lead a summary: the first that converged."""
        return next((outputs for outputs in self.models if outputs.result), None)

    def describe_missing_results(self) -> str:
        """Return why no model is featured, as a sentence without its full stop."""
        if any(outputs.has_crashed for outputs in self.models):
            return "A job crashed before any model was completed"
        return "No model converged"
