"""Every kind and membership model, through each interface that users call."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.common import STRATMIX, Context, Row, build_analysis, load_model, measure_command, write_study
from stratmix import locations

FROM_PYTHON = """
import sys, polars, stratmix, yaml
settings = yaml.safe_load(open(sys.argv[1]))["analyses"]["study"]
del settings["data"]["path"]
stratmix.analyse(polars.read_csv(sys.argv[2], infer_schema=False), **settings)
"""
INPUTS = ("drawn", "estimate", "choice", "judgment", "evidence", "regression", "within", "learning")
PLANNED_SIZE, PLANNED_STUDIES = 30, 10
CALIBRATED_SIZE, CALIBRATED_STUDIES = 10, 20
"""Sizes are participants in each condition, before they are multiplied."""


def write_simulation_config(config: Path, name: str, multiple: int) -> Path:
    """Return a copy of `config` that plans studies like the input `name`, and calibrates, each in two batches."""
    content, planning = yaml.safe_load(config.read_text()), build_analysis(name)["simulate"]
    planning["shares"] = {}
    for condition, counts in planning.pop("counts").items():
        counts.pop("contaminant", None)
        planning["shares"][condition] = {label: count / sum(counts.values()) for label, count in counts.items()}
    planning |= {"sizes": [PLANNED_SIZE * multiple], "studies": PLANNED_STUDIES, "batch": PLANNED_STUDIES // 2}
    calibration = {"participants": CALIBRATED_SIZE * round(multiple**0.5)}
    calibration |= {"replicates": CALIBRATED_STUDIES, "batch": CALIBRATED_STUDIES // 2}
    content["analyses"]["study"] |= {"planning": planning, "calibration": calibration}
    (path := config.with_stem(f"{config.stem}-studies")).write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def measure_interfaces(context: Context, multiple: int) -> Iterator[Row]:
    """Yield wall seconds, with default settings."""
    for name in INPUTS:
        config = write_study(context, name, multiple, robust=True)
        size = len(load_model(config)[1].dataset.participants)  # This also compiles, if need be.
        results, data = config.with_suffix(""), config.with_suffix(".csv")
        studies = [*STRATMIX, "run", write_simulation_config(config, name, multiple), "--out", f"{results}-studies"]
        snakemake = [sys.executable, "-m", "snakemake", "--cores", 4, "-d", f"{results}-snakemake"]
        commands = {
            "snakemake": [*snakemake, "--configfile", config],
            "run": [*STRATMIX, "run", config, "--out", results],
            "analyse": [sys.executable, "-c", FROM_PYTHON, config, data],
            "check": [*STRATMIX, "check", config],
            "classify": [*STRATMIX, "classify", results, data],
            "plan": [*studies, "plan"],
            # So few replicates give no verdict worth having, and a failed one would be an error.
            "calibrate": [*studies, "calibrate", "--until", "write_calibration"],
        }
        yield {"input": name, "participants": f"{size:,}"} | {
            f"`{key}`": f"{measure_command(command, cwd=locations.ROOT, stderr=subprocess.DEVNULL).wall_seconds:.1f}"
            for key, command in commands.items()
        }
