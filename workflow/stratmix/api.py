"""Fit a data frame from Python, through the same stages as the workflow's rules."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from stratmix.analysis.migration import describe_format2_extrapolation
from stratmix.config.loader import parse_config
from stratmix.errors import StratmixError
from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel
from stratmix.pipeline.classify import classify_source
from stratmix.pipeline.stages import AnalysisStages, ModelStages
from stratmix.reporting import outputs
from stratmix.reporting.tables import Table, build_comparison_tables, build_model_tables

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

type Frame = pd.DataFrame | pl.DataFrame


class Result:
    """One model's results. Tables and figures have the names of the files that a run writes."""

    tables: dict[str, Frame]
    """In the library of the frame that was fitted."""
    warnings: list[str]
    variants: dict[str, Result]
    """Those that converged."""
    model: MixtureModel
    fit: Fit

    def __init__(self, stages: ModelStages) -> None:
        assert stages.result
        analysis, self._stages = stages.analysis, stages
        self.model, self.fit, self.variants = stages.model, stages.fit, {}
        self._comparison = analysis.comparison if stages is analysis.main else None
        tables, findings = build_model_tables(stages.result), stages.result.findings
        if self._comparison:
            tables |= build_comparison_tables(self._comparison, self.model.dataset.simulated)
            findings = findings + self._comparison.findings
            variants = {name: each for name, each in analysis.models.items() if each is not stages and each.result}
            self.variants = {name: Result(each) for name, each in variants.items()}
        self.tables = {name: _convert_table(table, analysis.frame) for name, table in tables.items()}
        self.warnings = [*stages.spec.notes, *(finding.text for finding in findings)]

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The figures, which are drawn on first use."""
        from stratmix.reporting.figures import draw_comparison_figure

        figures: dict[str, Figure] = {}
        for group in outputs.FIGURES:
            figures.update(self._stages.draw_figures(group))
        if self._comparison:
            figures[outputs.COMPARISON_FIGURE] = draw_comparison_figure(self._comparison, self.model.dataset.simulated)
        return figures

    @property
    def draws(self) -> xr.DataTree:
        """The content of posterior.nc, for ArviZ."""
        return self._stages.datatree

    def classify(self, frame: Frame, condition: str | None = None) -> Frame:
        """Return class probabilities for the new participants in `frame`, without refitting.

        `condition` is every participant's condition, in place of a column.
        """
        table, dataset = classify_source(self.model, self.fit, frame, condition)
        if dataset.excluded:
            excluded = "; ".join(f"{participant} ({reason})" for participant, reason in dataset.excluded)
            warnings.warn(f"Left out: {excluded}.", stacklevel=2)
        if warning := describe_format2_extrapolation(self.model, dataset):
            warnings.warn(warning, stacklevel=2)
        return _convert_table(table, frame)

    def __repr__(self) -> str:
        names = {"tables": list(self.tables), "variants": list(self.variants)}
        return "\n".join([*(f"{label}: {', '.join(each)}" for label, each in names.items() if each), *self.warnings])


class NotConverged(StratmixError):
    """The main model did not converge. `draws` and `figures` hold its draws and its trace and rank plots."""

    def __init__(self, message: str, draws: xr.DataTree, figures: dict[str, Figure]) -> None:
        super().__init__(message)
        self.draws, self.figures = draws, figures


def analyse(frame: Frame, *, seed: int = 1, name: str = "study", **settings: Any) -> Result:
    """Fit the main model and its variants to a pandas or polars frame.

    Args:
        frame: The data, in any layout that a file may have.
        seed: With a config's seed and its analysis's `name`, the tables are those of `stratmix run`.
        name: The analysis's name.
        settings: The keys of one analysis in a config, with `data` but without `data.path` and `simulate`.

    Raises:
        StratmixError: If the settings or the data are invalid.
        NotConverged: If the main model does not converge.
    """
    config = parse_config({"seed": seed, "analyses": {name: settings}}, Path(), "analyse")
    if settings.get("simulate") or not settings.get("data"):
        raise StratmixError("analyse: give `data`, which names the frame's columns, and no `simulate`.")
    analysis = AnalysisStages(config, name, os.process_cpu_count() or 1, frame=frame)
    analysis.validate()
    main = analysis.main
    if main.fit.problems:
        advice = " ".join([*main.model.prose.list_convergence_advice(), "See this error's `draws`."])
        message = f"The fit did not converge: {'; '.join(main.fit.problems)}. {advice}"
        raise NotConverged(message, main.datatree, {**main.draw_figures("chains")})
    return Result(main)


def _convert_table(table: Table, template: Frame) -> Frame:
    """Return the table's frame in the library of `template`."""
    if isinstance(template, pl.DataFrame):
        return table.frame
    import pandas as pd

    return pd.DataFrame(table.frame.to_dict(as_series=False))
