"""Run a compiled Stan program through CmdStan's command line."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stratmix.errors import StratmixError

PARAMETER = "unconstrained"
"""The one parameter of every program."""
NUTS_STATISTICS = {"lp__": "lp", "treedepth__": "tree_depth", "divergent__": "diverging", "energy__": "energy"}
ALLOCATOR_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Without these, glibc returns large arrays to the kernel after each evaluation, and then faults them in again."""


class StanError(StratmixError):
    """A Stan process failed."""


def encode_json(content: dict[str, Any]) -> str:
    return json.dumps(content, default=lambda array: array.tolist(), separators=(",", ":"))


@dataclass(frozen=True)
class StanProgram:
    """A compiled program, and how many copies of it may run at once. Each `data` argument is JSON text."""

    executable: Path
    threads: int = 1

    def map_parallel[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, items))

    def _run_method(self, arguments: str, files: dict[str, str], digits: int = 15) -> tuple[list[str], np.ndarray]:
        """Return the header and the rows that CmdStan writes, given the text of its input `files`."""
        with tempfile.TemporaryDirectory(prefix="stratmix-") as name:
            for file_name, text in files.items():
                Path(name, file_name).write_text(text)
            command = f"{arguments} data file=data.json output file=output.csv refresh=0 sig_figs={digits}"
            process = subprocess.run(
                [self.executable.resolve(), *command.split()],
                cwd=name,
                env=ALLOCATOR_SETTINGS | os.environ,
                capture_output=True,
                text=True,
            )
            if process.returncode:
                raise StanError(f"Stan stopped: {' '.join((process.stderr or process.stdout).split())[-300:]}")
            # A row can hold millions of columns, which suits NumPy better than a data frame.
            with Path(name, "output.csv").open() as file:
                header = next(line for line in file if line[0] != "#")
                return header.strip().split(","), np.loadtxt(file, delimiter=",", ndmin=2)

    def generate_quantities(self, data: str, points: np.ndarray, seed: int, digits: int) -> np.ndarray:
        """Return the generated quantities, in their order of declaration, at each of the (draws, dimension) points."""
        frame = pl.DataFrame(points, [f"{PARAMETER}.{i + 1}" for i in range(points.shape[1])], orient="row")
        arguments = f"generate_quantities fitted_params=points.csv random seed={seed}"
        rows = self._run_method(arguments, {"data.json": data, "points.csv": frame.write_csv()}, digits)[1]
        if len(rows) != len(points):
            raise StanError(f"Stan evaluated {len(rows)} of {len(points)} points.")
        return rows

    def compute_gradients(self, data: str, points: np.ndarray) -> np.ndarray:
        """Return the log density's gradient at each of the (draws, dimension) points."""
        files = {"data.json": data, "points.json": encode_json({"params_r": points})}
        return self._run_method("log_prob unconstrained_params=points.json", files, digits=17)[1][:, 1:]

    def optimise(self, data: str, start: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
        """Return the log density and the point where L-BFGS gains less than `tolerance`; -inf if it fails."""
        files = {"data.json": data, "start.json": encode_json({PARAMETER: start})}
        arguments = f"optimize algorithm=lbfgs tol_obj={tolerance} history_size=20 iter=200 init=start.json"
        try:
            header, rows = self._run_method(arguments, files)
        except StanError:
            return -np.inf, start
        return rows[0, 0], self._select_points(header, rows)[0]

    def sample_chain(
        self, data: str, start: np.ndarray, seed: int, warmup: int, draws: int, acceptance: float
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return NUTS's (draws, dimension) points and statistics. The metric is the identity."""
        arguments = (
            f"sample num_warmup={warmup} num_samples={draws} adapt delta={acceptance} algorithm=hmc engine=nuts "
            f"max_depth=8 metric=unit_e stepsize=0.4 init=start.json random seed={seed}"
        )
        header, rows = self._run_method(arguments, {"data.json": data, "start.json": encode_json({PARAMETER: start})})
        statistics = {name: rows[:, header.index(column)] for column, name in NUTS_STATISTICS.items()}
        return self._select_points(header, rows), statistics

    @staticmethod
    def _select_points(header: list[str], rows: np.ndarray) -> np.ndarray:
        return rows[:, [column.startswith(f"{PARAMETER}.") for column in header]]
