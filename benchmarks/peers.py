"""stratmix beside JAGS, StepMix and its own previous release."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import (
    Context,
    Row,
    build_row,
    get_cpu_seconds,
    load_model,
    measure_command,
    measure_run,
    write_study,
)
from benchmarks.jags import JagsRun, run_jags
from benchmarks.validation import build_study_model
from benchmarks.violations import simulate_study
from stratmix import locations
from stratmix.inference.fit import fit_model

CHAIN_COUNT = 4
FIT_COUNT = 5
"""The effective sample size varies between fits, so it is averaged."""
STOCK_FLOW_NODES = ["pi", "bup", "bdown", "bflat", "bdrop", "amu", "asd", "emu", "esd"]


def _compare_efficiency(name: str, config: Path, jags: JagsRun, seed: int, target: str) -> Row:
    """Our time is the whole fit: the search, adaptation, diagnostics and classification."""
    (program, model), start = load_model(config), get_cpu_seconds()
    fits = [fit_model(program, model, rng) for rng in np.random.default_rng(seed).spawn(FIT_COUNT)]
    seconds = (get_cpu_seconds() - start) / FIT_COUNT
    ess = np.mean([min(row["ess_bulk"] for row in fit.parameter_summary) for fit in fits])
    assert not any(fit.problems for fit in fits)
    detail = f"{ess:.0f} in {seconds:.1f} s; JAGS {jags.min_ess:.0f} in {jags.cpu_seconds:.0f} s"
    ratio = ess / seconds / (jags.min_ess / jags.cpu_seconds)
    return build_row(f"smallest bulk ESS per CPU second, {name}", f"{ratio:.0f} × JAGS ({detail})", target)


def measure_trajectories(context: Context) -> Iterator[Row]:
    rng, tidy = np.random.default_rng(context.seed), write_study(context, "tidy")
    dataset = load_model(tidy)[1].dataset
    size = len(dataset.participants)
    data = {"N": size, "T": 10, "K": 3, "R": dataset.observations["response"].to_numpy().reshape(size, 10)}
    data |= {"w": dataset.unit_condition + 1, "phi": np.ones(9), "one": np.ones(4)}
    starts = [
        {"z": rng.integers(1, 5, size), "alpha": rng.normal(90, 10, size), "eps": rng.uniform(2, 15, size)}
        | {".RNG.seed": rng.integers(2**31)}
        for _ in range(CHAIN_COUNT)
    ]
    source = context.shared / "reference/baseline.jags"

    def time_runs(*offsets: int) -> list[dict[bool, float]]:
        """The number of modes, and so the time, varies between simulated files."""
        contexts = [replace(context, seed=context.seed + offset) for offset in offsets]
        return [
            {robust: measure_run(write_study(each, "drawn", robust=robust)).wall_seconds for robust in (False, True)}
            for each in contexts
        ]

    # A shared machine's speed drifts, so our runs come both before and after those of JAGS.
    runs = time_runs(0, 1, 2)
    setup, jags = (run_jags(context.directory, source, data, starts, STOCK_FLOW_NODES, n) for n in (10, 5000))
    runs += time_runs(3, 4, 5)
    # Every iteration costs the same, so the time of 25,000 follows from that of 5,000.
    jags_seconds = setup.wall_seconds + 5 * (jags.wall_seconds - setup.wall_seconds)
    yield _compare_efficiency("tidy data, `robust: false`", tidy, jags, context.seed, "200 ×")
    yield build_row(
        "JAGS, 4 × 25,000 iterations, 202 participants, extrapolated from 4 × 5,000", f"{jags_seconds:.0f} s"
    )
    seconds = {robust: np.median([run[robust] for run in runs]) for robust in (False, True)}
    for robust, label in ((False, "`robust: false`"), (True, "default")):
        result = f"{jags_seconds / seconds[robust]:.0f} × as fast as JAGS ({seconds[robust]:.1f} s; "
        result += f"the slowest of {len(runs)} files took {max(run[robust] for run in runs):.1f} s)"
        yield build_row(f"file to archive, 202 participants, {label}", result, "40 ×")
    medium = measure_run(write_study(context, "drawn", 10, robust=True)).wall_seconds
    result = f"{medium / seconds[True]:.1f} × the time of 202 ({medium:.0f} s)"
    yield build_row("2,020 participants, default", result, "at most 10 ×")
    large = measure_run(config := write_study(context, "drawn", 100), track_memory=True)
    tests = pl.read_csv(config.with_suffix("") / "study/main/bayes_factors.csv", infer_schema=False)
    inexact = len(tests.filter((pl.col("bound") == "lower") | pl.col("log10_bf10").is_null()))
    result = f"{large.wall_seconds / jags_seconds:.2f} × JAGS's time for 202 ({large.wall_seconds:.0f} s), "
    result += f"{large.peak_gigabytes:.1f} GB, {inexact} bounds"
    yield build_row("20,200 participants, `robust: false`", result, "0.5 ×, 2 GB, none")


def measure_slow_trajectories(context: Context) -> Iterator[Row]:
    """The designs in which participants share few computations."""
    for violation in ("smooth", "ceiling", "own-times"):
        study = simulate_study("trajectory", {violation}, 100, np.random.default_rng(context.seed))
        (program, model), start = build_study_model(study), get_cpu_seconds()
        fit = fit_model(program, model, np.random.default_rng(context.seed))
        assert not fit.problems
        yield build_row(f"fit of 200 trajectories, {violation}", f"{get_cpu_seconds() - start:.1f} CPU s")


def measure_choices(context: Context) -> Iterator[Row]:
    config, rng = context.shared / "reference/choice/dalbo2011.yaml", np.random.default_rng(context.seed)
    model = load_model(config)[1]
    dataset, class_count = model.dataset, len(model.classes)
    data = {
        "G": len(dataset.conditions),
        "K": class_count,
        "N": len(dataset.units),
        "R": len(dataset.observations),
        "concentration": np.ones(class_count),
        "condition": dataset.unit_condition + 1,
        "id": dataset.observation_unit + 1,
        "response": (dataset.observations["response"] == "c").to_numpy().astype(int),
        "prediction": np.column_stack([dataset.get_label_predictor(name) == "c" for name in model.classes]).astype(int),
    }
    starts = [{".RNG.seed": rng.integers(2**31)} for _ in range(CHAIN_COUNT)]
    jags = run_jags(context.directory, Path(__file__).with_name("choice.jags"), data, starts, ["share", "error"], 500)
    yield _compare_efficiency("Dal Bó and Fréchette's choices (real data)", config, jags, context.seed, "50 ×")
    small, large = (measure_run(write_study(context, "choice", size / 80), size > 500) for size in (500, 5000))
    result = f"{large.wall_seconds / small.wall_seconds:.1f} × the time of 500 "
    result += f"({large.wall_seconds:.0f} s and {small.wall_seconds:.0f} s), {large.peak_gigabytes:.1f} GB"
    yield build_row("5,000 participants × 200 choices", result, "at most 10 ×, 2 GB")


def measure_regression(context: Context) -> Iterator[Row]:
    """StepMix fits a latent class model with the same covariates to the same binary choices."""
    from stepmix import StepMix

    for size in (500, 5000):
        ours = measure_run(config := write_study(context, "regression", size / 100)).wall_seconds
        model = load_model(config)[1]
        choices = (model.dataset.observations["response"] == "A").to_numpy().reshape(size, -1).astype(int)
        options = {"measurement": "binary", "structural": "covariate", "verbose": 0, "progress_bar": 0}
        peer, start = StepMix(len(model.classes), random_state=context.seed, **options), time.process_time()
        peer.fit(choices, model.membership.design)
        fitted = time.process_time()  # It uses one core, so this is its wall time on an idle machine.
        peer.bootstrap(choices, model.membership.design, n_repetitions=50, progress_bar=False)
        seconds = fitted - start + 4 * (time.process_time() - fitted)
        result = f"{ours / seconds:.2f} × StepMix with 200 bootstrap fits ({ours:.0f} s and {seconds:.0f} s)"
        yield build_row(f"regression, {size:,} participants, file to archive", result, "0.5 ×")


def measure_snakemake(context: Context) -> Iterator[Row]:
    """The default run with compiled programs, and its ratio to that of `context.previous`."""

    def measure(root: Path, name: str) -> float:
        command = [sys.executable, "-m", "snakemake", "--cores", 4, "-d", context.directory / name]
        options = {
            "cwd": root,
            "env": os.environ | {"PYTHONPATH": str(root / "workflow")},
            "stderr": subprocess.DEVNULL,
        }
        measure_command([*command, "--until", "compile"], **options)
        return measure_command(command, **options).wall_seconds

    seconds = measure(locations.ROOT, "default")
    result = f"{seconds:.0f} s"
    if context.previous:
        previous_seconds = measure(context.previous, "previous")
        result = f"{seconds / previous_seconds:.2f} × the previous release ({result} and {previous_seconds:.0f} s)"
    yield build_row("`snakemake --cores 4`, compiled", result, "0.6 ×")
