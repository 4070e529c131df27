"""Strategies with participant-level parameters: speed, calibration, nested models and published results."""

import json
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml
from scipy.special import expit

from benchmarks.common import Context, Row, build_row, get_cpu_seconds, measure_run, write_study
from stratmix.analysis.calibration import run_replicate, summarise_calibration
from stratmix.config.loader import load_config, parse_spec
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program, compile_stan_file
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

PUBLISHED = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text())
BLAND = {
    "center": [(-0.03, 0.014), (0.233, 0.02), (-3.498, 0.072)],
    "spread": [(0.165, 0.015), (0.248, 0.016), (0.829, 0.066)],
}
"""The posterior means and SDs of alpha, beta and log lambda, in Table 6.1 of Bland's Structural Bayesian Techniques."""
CALIBRATED_CASES = {
    "discounting": {},
    "bandit": {"payoffs": {"reward": {"left": "random < 0.7", "right": "random < 0.3"}}},
}
CALIBRATION_COUNT, NESTED_STUDY_COUNT, TWO_STEP_SEED_COUNT = 100, 20, 3
HAS_TWO_RATES = np.arange(40) >= 10
"""In Piray et al.'s simulated file, and in our studies like it."""


def create_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(mp_context=get_context("spawn"))  # polars's threads do not survive a fork.


def build_model(settings: dict[str, Any], frame: pl.DataFrame, threads: int = 1) -> tuple[StanProgram, MixtureModel]:
    spec = parse_spec(settings)
    assert spec.data
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))
    return StanProgram(compile_program(spec.stan_program), threads), model


def _time_baseline(context: Context, directory: Path) -> tuple[float, float]:
    """Return the wall and CPU seconds of baseline.stan's two fits, with CmdStan's defaults and every core."""
    from cmdstanpy import CmdStanModel

    frame = pl.read_csv(directory / "discounting.csv")
    by_person = frame.group_by("id", maintain_order=True).agg(
        pl.all(), is_later=(pl.col("choice") == "later").cast(int)
    )
    data = {name: by_person[name].to_list() for name in ("sooner_amount", "later_amount", "delay", "is_later")}
    data |= {"N": len(by_person), "T": len(frame) // len(by_person)}
    data["design"] = [0.5 if group[0] == "B" else -0.5 for group in by_person["group"]]
    model = CmdStanModel(exe_file=compile_stan_file(directory / "baseline.stan"))
    start, start_cpu = time.perf_counter(), get_cpu_seconds()
    for is_hyperbolic in (0, 1):
        model.sample(data | {"is_hyperbolic": is_hyperbolic}, seed=context.seed, show_progress=False)
    return time.perf_counter() - start, get_cpu_seconds() - start_cpu


def measure_speed(context: Context) -> Iterator[Row]:
    directory = context.shared / "reference/parameters"
    for suffix in ("yaml", "csv"):
        shutil.copy(directory / f"discounting.{suffix}", context.directory)
    before = measure_run(config := context.directory / "discounting.yaml").wall_seconds
    wall_seconds, cpu_seconds = _time_baseline(context, directory)
    seconds = (before + measure_run(config).wall_seconds) / 2
    result = (
        f"{seconds / wall_seconds:.2f} × two NUTS fits ({seconds:.0f} s; {wall_seconds:.0f} s, {cpu_seconds:.0f} CPU s)"
    )
    yield build_row("discounting, 120 participants, file to archive", result, "0.25 ×")
    small = measure_run(write_study(context, "learning-200"))
    large = measure_run(write_study(context, "learning-200", 10), track_memory=True)
    result = f"{large.wall_seconds / small.wall_seconds:.1f} × the time of 200 ({large.wall_seconds:.0f} s and "
    result += f"{small.wall_seconds:.0f} s); {large.peak_gigabytes:.1f} GB"
    yield build_row("learning, 2,000 participants × 200 trials", result, "12 ×; 2 GB")


def _run_replicate(context: Context, case: str, index: int) -> dict[str, Any] | None:
    path = context.shared / f"reference/parameters/{case}.yaml"
    spec = load_config(path, {"analyses": {case: CALIBRATED_CASES[case]}}).models[case]["main"]
    assert spec.data
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout))
    program = StanProgram(compile_program(spec.stan_program))
    return run_replicate(program, model, np.random.default_rng([context.seed, index]))


def measure_calibration(context: Context) -> Iterator[Row]:
    for case in CALIBRATED_CASES:
        with create_pool() as pool:
            replicates = list(pool.map(partial(_run_replicate, context, case), range(CALIBRATION_COUNT)))
        yield {"case": case, "verdict": summarise_calibration(replicates).verdict}


def simulate_nested_study(rng: np.random.Generator) -> pl.DataFrame:
    """Return 100 simulated trials of each learner, without the package's simulator. Reward rates drift."""
    count, trial_count = len(HAS_TWO_RATES), 100
    single = expit(rng.normal(-1, 0.5, count))
    gain, loss = (np.where(HAS_TWO_RATES, expit(rng.normal(center, 0.5, count)), single) for center in (1.4, -0.4))
    beta, person = np.exp(rng.normal(np.log(3), 0.4, count)), np.arange(count)
    value, log_odds, frames = np.zeros((count, 2)), rng.normal(0, 1, (count, 2)), []
    for trial in range(trial_count):
        action = (rng.random(count) < expit(beta * (value[:, 1] - value[:, 0]))).astype(int)
        outcome = np.where(rng.random(count) < expit(log_odds[person, action]), 1, -1)
        error = outcome - value[person, action]
        value[person, action] += np.where(error > 0, gain, loss) * error
        log_odds = 0.95 * log_odds + rng.normal(0, 0.3, (count, 2))
        frames.append(pl.DataFrame({"id": person, "trial": trial, "actions": action + 1, "outcome": outcome}))
    return pl.concat(frames)


def _run_nested_study(seed: int, index: int) -> tuple[float, float]:
    """Return the posterior mean share of two rates and the proportion classified correctly; NaN without convergence."""
    rng = np.random.default_rng([seed, index])
    fit = fit_model(*build_model(PUBLISHED["piray_bandit_simulated"], simulate_nested_study(rng)), rng)
    if not fit.scores:
        return np.nan, np.nan
    return fit.posterior_means["share"][0, 1], np.mean(fit.scores.class_probability.argmax(axis=1) == HAS_TWO_RATES)


def measure_nested_models(context: Context) -> Iterator[Row]:
    with create_pool() as pool:
        share, accuracy = np.array(
            list(pool.map(partial(_run_nested_study, context.seed), range(NESTED_STUDY_COUNT)))
        ).T
    yield {
        "converged": f"{np.isfinite(share).sum()} of {len(share)}",
        "mean share of two rates": f"{np.nanmean(share):.3f} (SD {np.nanstd(share, ddof=1):.3f}; true 0.75)",
        "classified correctly": f"{np.nanmean(accuracy):.0%}",
    }


def _split_stages(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the two-step file with a row for each stage."""
    reward = (pl.col("outcome") == 1).cast(int)
    return pl.concat(
        frame.select("id", trial=2 * pl.col("trial") + stage, stage=stage, state="state2", choice=choice, reward=reward)
        for stage, choice in ((1, "choice1"), (2, "choice2"))
    )


def compare_published_results(context: Context) -> Iterator[Row]:
    frames = {name: pl.read_csv(context.shared / f"data/parameters/{name}.csv") for name in PUBLISHED}
    frames["piray_two_step"] = _split_stages(frames["piray_two_step"])
    for index, name in enumerate([*PUBLISHED, *["piray_two_step"] * (TWO_STEP_SEED_COUNT - 1)]):
        (program, model), start = build_model(PUBLISHED[name], frames[name], threads=2), time.perf_counter()
        fit = fit_model(program, model, np.random.default_rng([context.seed, index]))
        means = fit.posterior_means
        result = f"shares {json.dumps(means['share'][0].round(3).tolist())}"
        if name == "bruhin2019":
            distances = [(means[key] - np.array(known)[:, 0]) / np.array(known)[:, 1] for key, known in BLAND.items()]
            result = f"within {np.abs(distances).max():.2f} of Bland's posterior SDs"
        elif fit.scores and name == "piray_bandit_simulated":
            result += f"; {np.sum(fit.scores.class_probability.argmax(axis=1) == HAS_TWO_RATES)} of 40 right"
        elif fit.scores:
            result += f"; classes {''.join(map(str, fit.scores.class_probability.argmax(axis=1)))}"
        sampling = "{method}, {attempts} attempts, error {integration_error:.2f}, shift {integration_shift:.2f}"
        yield {"file": name, "result": result, "fit": "; ".join(fit.problems) or sampling.format(**fit.sampling)} | {
            "seconds": f"{time.perf_counter() - start:.0f}"
        }
