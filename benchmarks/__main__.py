"""python -m benchmarks [SECTION ...]: print the rows of the tables in docs/benchmarks.md and docs/validation.md."""

import argparse
import os
import platform
import secrets
import tempfile
from functools import partial
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1")  # As in the workflow. It must be set before NumPy is imported.

from benchmarks import interfaces, parameters, peers, seeds, validation
from benchmarks.common import Context

SECTIONS = {
    "trajectories": peers.measure_trajectories,
    "designs": peers.measure_slow_trajectories,
    "choices": peers.measure_choices,
    "regression": peers.measure_regression,
    "parameters": parameters.measure_speed,
    "snakemake": peers.measure_snakemake,
    "small": partial(interfaces.measure_interfaces, multiple=1),
    "large": partial(interfaces.measure_interfaces, multiple=10),
    "seeds": seeds.measure_seed_agreement,
    "error-rates": validation.measure_error_rates,
    "calibration": validation.measure_calibration,
    "parameter-calibration": parameters.measure_calibration,
    "nested": parameters.measure_nested_models,
    "published": parameters.compare_published_results,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds reference/ and data/")
parser.add_argument("--previous", type=Path, help="a checkout of the previous release, to compare with")
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="a fresh one by default")
options = parser.parse_args()
print(f"Seed {options.seed}; {os.cpu_count()} cores, {platform.machine()}. Data are simulated unless marked.")
for section in options.sections or SECTIONS:
    with tempfile.TemporaryDirectory(prefix="stratmix-") as directory:
        context = Context(Path(directory), options.shared.resolve(), options.seed, options.previous)
        for index, row in enumerate(SECTIONS[section](context)):
            lines = [row.values()] if index else [[], row, ["---"] * len(row), row.values()]
            print(*(f"| {' | '.join(cells)} |" if cells else "" for cells in lines), sep="\n", flush=True)
