"""The stages of an analysis. The rules' steps and `stratmix.analyse` both ask these classes for what they need.

Each stage is a cached property that is computed from earlier ones, unless its file is among the `inputs`.
"""

import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from stratmix.analysis import storage
from stratmix.analysis.comparison import compare_models, fit_one_class_model
from stratmix.analysis.result import AnalysisResult, ComparisonResult
from stratmix.analysis.summary import analyse_fit
from stratmix.analysis.validation import validate_model, validate_planning
from stratmix.config.analysis import AnalysisSpec
from stratmix.config.data import Data
from stratmix.config.loader import LoadedConfig
from stratmix.data.cleaning import load_dataset
from stratmix.data.dataset import Dataset
from stratmix.data.export import export_dataset
from stratmix.errors import StratmixError, prefix_errors
from stratmix.formatting import format_count
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import simulate_dataset

if TYPE_CHECKING:
    import xarray as xr

    from stratmix.reporting.figures.style import StyledFigure


@dataclass
class AnalysisStages:
    """One analysis of a config, from its data to the comparison of its models."""

    config: LoadedConfig
    name: str
    threads: int = 1
    inputs: Mapping[str, list[Path]] = field(default_factory=dict)
    """Stage -> the files that hold it, relative to the results directory, for any of the analyses and models."""
    frame: Any = None
    """A pandas or polars frame, in place of the file `data.path`."""
    _datasets: dict[str, Dataset] = field(default_factory=dict, init=False)

    @cached_property
    def models(self) -> dict[str, ModelStages]:
        """`main`, then the variants."""
        return {name: ModelStages(self, name, spec) for name, spec in self.config.models[self.name].items()}

    @property
    def main(self) -> ModelStages:
        return self.models["main"]

    @property
    def has_data(self) -> bool:
        return bool(self.main.spec.data or self.main.spec.simulate)

    @cached_property
    def simulation(self) -> tuple[pl.DataFrame, Data]:
        """The content of simulated.csv, and the `data` section that reads it."""
        spec = self.main.spec
        dataset, data, classes = simulate_dataset(spec, self.create_rng("simulate"))
        return export_dataset(dataset, data, spec.data_layout, {"true_class": classes})

    @cached_property
    def one_class_fit(self) -> Fit | None:
        """None if the main model has no one-class counterpart, which is stored as an empty file."""
        if path := self.find_input("one_class_fit", self.main.directory):
            return storage.load_fit(path, self.main.model) if path.stat().st_size else None
        return fit_one_class_model(self.main.program, self.main.model, self.create_rng("one class"))

    @cached_property
    def comparison(self) -> ComparisonResult | None:
        """None if no model converged."""
        if path := self.find_input("comparison", Path(self.name)):
            return storage.load_comparison(path)
        results = {name: stages.result for name, stages in self.models.items()}
        if not any(results.values()):
            return None
        return compare_models(results, self.one_class_fit if results["main"] else None)

    def validate(self) -> None:
        """Raise a StratmixError for any fault that can be found without a fit."""
        with prefix_errors(self.name):
            if self.main.spec.planning:
                validate_planning(self.main.spec)
            elif not self.has_data:
                raise StratmixError("there is nothing to analyse. Give `data`, `simulate` or `planning`.")
        for stages in self.models.values() if self.has_data else ():
            model = stages.model
            with prefix_errors(stages.directory.as_posix()):
                validate_model(model)

    def load_dataset(self, spec: AnalysisSpec) -> Dataset:
        """Return the cleaned data of one of the models. Models that read the same columns share one dataset."""
        frame, data = self.simulation if spec.simulate else (self.frame, spec.data)
        assert data
        key = repr((data, spec.data_layout))
        if key not in self._datasets:
            self._datasets[key] = load_dataset(data, spec.data_layout, frame)
        return self._datasets[key]

    def find_input(self, stage: str, directory: Path) -> Path | None:
        """Return the input file that holds `stage` for the analysis or model in `directory`."""
        return next((path for path in self.inputs.get(stage, ()) if path.is_relative_to(directory)), None)

    def create_rng(self, *purpose: object) -> np.random.Generator:
        """Return a stream that depends on the seed, the analysis and `purpose`, and so not on the order of jobs."""
        checksums = (zlib.crc32(str(part).encode()) for part in (self.name, *purpose))
        return np.random.default_rng([self.config.config.seed, *checksums])


@dataclass
class ModelStages:
    """One model of an analysis: model -> fit -> result -> figures."""

    analysis: AnalysisStages
    name: str
    spec: AnalysisSpec

    @property
    def directory(self) -> Path:
        """The model's directory, relative to the results directory."""
        return Path(self.analysis.name, self.name)

    @cached_property
    def program(self) -> StanProgram:
        name = self.spec.stan_program
        stored = next((path for path in self.analysis.inputs.get("program", ()) if path.name == name), None)
        return StanProgram(stored.absolute() if stored else compile_program(name), self.analysis.threads)

    @cached_property
    def model(self) -> MixtureModel:
        path = self.analysis.find_input("model", self.directory)
        dataset = storage.load_model(path).dataset if path else self.analysis.load_dataset(self.spec)
        return MixtureModel(self.spec, dataset)

    @cached_property
    def fit(self) -> Fit:
        if path := self.analysis.find_input("fit", self.directory):
            return storage.load_fit(path, self.model)
        self.log_progress(f"fitting {format_count(self.model.dataset.participants.height, 'participant')}")
        return fit_model(self.program, self.model, self.create_rng("fit"), self.log_progress)

    @cached_property
    def result(self) -> AnalysisResult | None:
        """None if the fit did not converge."""
        if self.fit.problems:
            return None
        if path := self.analysis.find_input("result", self.directory):
            return storage.load_result(path, self.model, self.fit)
        self.log_progress("computing Bayes factors and checking the fit")
        return analyse_fit(self.program, self.model, self.fit, self.create_rng("analyse"), self.log_progress)

    @cached_property
    def datatree(self) -> xr.DataTree:
        from stratmix.analysis.datatree import build_datatree

        return build_datatree(self.model, self.fit, self.create_rng("datatree"))

    def draw_figures(self, group: str) -> dict[str, StyledFigure]:
        """Return one group of `reporting.outputs.FIGURES`. A failed fit has only the group `chains`."""
        from stratmix.reporting import figures

        if group == "chains":
            return figures.draw_chain_figures(self.model, self.fit)
        if not self.result:
            return {}
        if group == "results":
            return figures.draw_result_figures(self.result)
        return figures.draw_check_figures(self.result, self.create_rng("figures"))

    def create_rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """Return this model's stream for `purpose`."""
        return self.analysis.create_rng(purpose, self.name, *indices)

    def log_progress(self, message: str) -> None:
        """Print `message` to standard error, after the model's directory."""
        sys.stderr.write(f"{self.directory}: {message}\n")


def validate_config(config: LoadedConfig) -> list[AnalysisStages]:
    """Read the data and make every check that needs no fit, without writing anything. Return the analyses."""
    analyses = [AnalysisStages(config, name) for name in config.models]
    for analysis in analyses:
        analysis.validate()
    return analyses
