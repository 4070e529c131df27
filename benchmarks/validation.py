"""The simulation studies of docs/validation.md: error rates under violated assumptions, and calibration."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import Context, Row
from benchmarks.violations import VIOLATIONS, Study, simulate_study
from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.analysis.calibration import run_replicate, summarise_calibration
from stratmix.config.loader import parse_spec
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import run_short_fit
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

STUDY_COUNTS = {False: 100, True: 20}
"""Without and with a real difference."""
VIOLATION_PROBABILITY = 0.35
CALIBRATIONS = (("trajectory", 10, 200), ("trajectory", 100, 100), ("estimate", 10, 200), ("estimate", 100, 100))
"""Kind, participants in each condition, and replicates."""


def build_study_model(study: Study, **changes: Any) -> tuple[StanProgram, MixtureModel]:
    spec = parse_spec(study.analysis | changes)
    assert spec.data
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout, study.frame))
    return StanProgram(compile_program(model.spec.stan_program)), model


def _run_study(seed: int, has_effect: bool, index: int) -> list[float]:
    """Return the larger of the contrast's and the omnibus log10 BF10, by default and with `robust: false`."""
    rng, kind = np.random.default_rng([seed, has_effect, index]), list(VIOLATIONS)[index % 2]
    violations = {name for name in VIOLATIONS[kind] if rng.random() < VIOLATION_PROBABILITY}
    study = simulate_study(kind, violations or {rng.choice(VIOLATIONS[kind])}, rng.choice([40, 60]), rng, has_effect)
    results = []
    for robust in (True, False):
        program, model = build_study_model(study, robust=robust)
        fit = run_short_fit(program, model, rng)
        tables = {} if fit.problems else tabulate_bayes_factors(program, model, fit, rng, robustness=False)[0]
        results.append(_find_largest_log10(tables["bayes_factors"]) if tables else np.nan)
    return results


def _find_largest_log10(tests: pl.DataFrame) -> float:
    """Return the largest log10 BF10, or NaN if a bound or a missing value leaves open whether it is above 1."""
    largest = np.fmax.reduce(tests["log10_bf10"].to_numpy())
    is_exact = not tests["log10_bf10"].has_nulls() and not any(tests["bound"])
    return largest if is_exact or largest > 1 else np.nan


def measure_error_rates(context: Context) -> Iterator[Row]:
    for has_effect, count in STUDY_COUNTS.items():
        with ProcessPoolExecutor() as pool:
            log10 = np.array(list(pool.map(partial(_run_study, context.seed, has_effect), range(count))))
        for setting, own in zip(("default", "`robust: false`"), log10.T, strict=True):
            yield {
                "true shares": "different" if has_effect else "equal",
                "setting": setting,
                "studies": str(count),
                "BF₁₀ > 10": f"{(own > 1).sum()} ({(own[::2] > 1).sum()} trajectories)",
                "no result": str(np.isnan(own).sum()),
            }


def _run_replicate(seed: int, kind: str, size: int, index: int) -> dict[str, Any] | None:
    study = simulate_study(kind, (), 20, np.random.default_rng(seed))
    program, model = build_study_model(study, calibration={"participants": size})
    return run_replicate(program, model, np.random.default_rng([seed, size, index]))


def measure_calibration(context: Context) -> Iterator[Row]:
    for kind, size, count in CALIBRATIONS:
        with ProcessPoolExecutor() as pool:
            replicates = list(pool.map(partial(_run_replicate, context.seed, kind, size), range(count)))
        yield {"kind": kind, "participants": f"2 × {size}", "verdict": summarise_calibration(replicates).verdict}
