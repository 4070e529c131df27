"""Classify new participants, for the command line and the Python API."""

import os
from pathlib import Path
from typing import Any

from stratmix.analysis.classification import classify_participants
from stratmix.data.dataset import Dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.tables import Table, build_classification_table


def classify_source(model: MixtureModel, fit: Fit, source: Path | Any, condition: str | None) -> tuple[Table, Dataset]:
    """Return the classification of the participants in a file or frame, and their cleaned data.

    `condition` is every participant's condition, in place of a column.
    """
    program = StanProgram(compile_program(model.spec.stan_program), os.process_cpu_count() or 1)
    frame, dataset = classify_participants(program, model, fit, source, condition)
    return build_classification_table(frame, dataset.simulated), dataset
