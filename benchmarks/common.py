"""The benchmarks' simulated inputs, and how a command is measured."""

import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml

from stratmix import locations
from stratmix.config.loader import dump_spec, load_config, parse_spec
from stratmix.config.variants import merge_settings
from stratmix.data.cleaning import load_dataset
from stratmix.data.export import export_dataset, write_csv
from stratmix.inference.compile import compile_program
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.simulation import simulate_dataset

STRATMIX = [sys.executable, "-m", "stratmix"]
INPUTS = yaml.safe_load(Path(__file__).with_name("inputs.yaml").read_text())

type Row = dict[str, str]


@dataclass(frozen=True)
class Context:
    directory: Path
    """For inputs and results."""
    shared: Path
    """Holds reference/ and data/."""
    seed: int
    previous: Path | None
    """A checkout of an earlier release."""


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float
    cpu_seconds: float
    peak_gigabytes: float


def build_analysis(name: str) -> dict[str, Any]:
    """Return the settings of an input of inputs.yaml."""
    settings = dict(INPUTS[name])
    source = load_config(locations.ROOT / settings.pop("config")).models[settings.pop("analysis")]["main"]
    analysis = merge_settings(dump_spec(source), {"published": None, "variants": None} | settings)
    analysis["simulate"].pop("samples", None)
    return analysis


def write_study(context: Context, name: str, multiple: float = 1, **changes: Any) -> Path:
    """Simulate an input of inputs.yaml with `multiple` times the participants. Return the config of its file."""
    analysis = build_analysis(name)
    for counts in analysis["simulate"]["counts"].values():
        counts.update({label: round(count * multiple) for label, count in counts.items()})
    spec = parse_spec(analysis)
    dataset, data, _ = simulate_dataset(spec, np.random.default_rng(context.seed))
    frame, data = export_dataset(dataset, data, spec.data_layout)
    stem = "-".join(map(str, [name, len(dataset.participants), *changes.values()]))
    write_csv(frame, context.directory / f"{stem}.csv")
    section = data.model_dump(mode="json", exclude_defaults=True) | {"path": f"{stem}.csv"}
    analysis = merge_settings(analysis, {"simulate": None, "data": section} | changes)
    path = context.directory / f"{stem}.yaml"
    path.write_text(yaml.safe_dump({"seed": context.seed, "analyses": {"study": analysis}}, sort_keys=False))
    return path


def load_model(config: Path) -> tuple[StanProgram, MixtureModel]:
    """Return the compiled program and the model of a config's first analysis."""
    spec = next(iter(load_config(config).models.values()))["main"]
    assert spec.data
    model = MixtureModel(spec, load_dataset(spec.data, spec.data_layout))
    return StanProgram(compile_program(model.spec.stan_program), psutil.cpu_count() or 1), model


def get_cpu_seconds() -> float:
    """Return the CPU time of this process, and of its children that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure_command(command: Sequence[Any], track_memory: bool = False, **options: Any) -> Measurement:
    """Run a command. Its memory is the largest sum of its processes' proportional set sizes."""
    start, start_cpu, peak = time.perf_counter(), get_cpu_seconds(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while track_memory and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.5)
        if process.wait():
            raise RuntimeError(f"{command} failed")
    return Measurement(time.perf_counter() - start, get_cpu_seconds() - start_cpu, peak / 1e9)


def measure_run(config: Path, track_memory: bool = False) -> Measurement:
    """Measure `stratmix run` from the file to the archive, into a directory named like the config."""
    load_model(config)  # Compiles, if need be.
    shutil.rmtree(config.with_suffix(""), ignore_errors=True)
    return measure_command([*STRATMIX, "run", config, "--out", config.with_suffix("")], track_memory)


def build_row(measure: str, result: str, target: str = "") -> Row:
    return {"measure": measure, "result": result, "target": target}
