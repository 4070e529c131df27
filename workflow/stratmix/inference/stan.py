"""Run a compiled Stan program through cmdstanpy, and report a process that fails."""

import json
import logging
import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from stratmix.errors import StratmixError

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

PARAMETER = "unconstrained"
"""The one parameter of every program."""
SIGNIFICANT_DIGITS = 15
"""Imported log evidence can be in the millions, and differ in its decimals."""
NUTS_STATISTICS = {"lp__": "lp", "treedepth__": "tree_depth", "divergent__": "diverging", "energy__": "energy"}
ALLOCATOR_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Without these, glibc returns large arrays to the kernel after each evaluation, and then faults them in again."""
POINTS_CONFIG = {"model_name": "points", "method_config": {}} | {
    f"stan_{part}_version": "" for part in ("major", "minor", "patch")
}
"""cmdstanpy generates quantities only from a fit. Pathfinder's is a plain table of points, with this description."""
EXIT_CODE_PATTERN = re.compile(r"(?:error: code '|with return code |exited with code ')(-?\d+)")

_active_logs: dict[Path, list[str]] = {}
"""The directory of each running call -> what cmdstanpy has logged during it."""


class StanError(StratmixError):
    """A Stan process was killed, crashed or could not run. This says nothing about the model or its convergence."""


def encode_json(content: dict[str, Any]) -> str:
    return json.dumps(content, default=lambda array: array.tolist(), separators=(",", ":"))


def _intercept_log_record(record: logging.LogRecord) -> bool:
    """Divert cmdstanpy's log during our calls. Most of its methods give the exit code only there."""
    logs = list(_active_logs.values())
    if record.levelno >= logging.ERROR:
        for log in logs:
            log.append(record.getMessage())
    return not logs


logging.getLogger("cmdstanpy").addFilter(_intercept_log_record)


def _raise_for_signal(messages: list[str]) -> None:
    """Raise a StanError if `messages` report that a signal ended a process."""
    for code in map(int, EXIT_CODE_PATTERN.findall(" ".join(messages))):
        if code >= 0:
            continue
        description = f"signal {-code} ({signal.strsignal(-code)})"
        if -code in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
            raise StanError(f"The Stan process crashed with {description}. Check the free memory, and run again.")
        raise StanError(
            f"The Stan process was killed by {description}. The usual cause is a limit on memory, time or disk "
            "space. Raise it, and run again."
        )


@contextmanager
def _open_call(data: str) -> Iterator[Path]:
    """Yield a temporary directory with data.json, for one call of cmdstanpy. Raise a StanError if the call fails."""
    log: list[str] = []
    with tempfile.TemporaryDirectory(prefix="stratmix-") as name:
        _active_logs[directory := Path(name)] = log
        try:
            (directory / "data.json").write_text(data)
            yield directory
        except (RuntimeError, ValueError, OSError) as error:
            _raise_for_signal([*log, str(error)])
            console = "".join(path.read_text(errors="replace") for path in directory.glob("*stdout*.txt"))
            cause = " ".join(f"{' '.join(log)} {console[-200:]} {str(error)[:200]}".split())
            raise StanError(f"The Stan process failed. Check the free space in {directory.parent}. {cause}") from None
        finally:
            del _active_logs[directory]
    _raise_for_signal(log)  # `generate_quantities` ignores the exit code.


def _write_points(directory: Path, points: np.ndarray) -> str:
    frame = pl.DataFrame(points, [f"{PARAMETER}.{i + 1}" for i in range(points.shape[1])], orient="row")
    (directory / "points.csv").write_text(frame.write_csv())
    return str(directory / "points.csv")


def _require_rows(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    if len(rows) != len(points):
        raise ValueError(f"It evaluated {len(rows)} of {len(points)} points.")
    return rows


@cache
def _load_model(executable: Path) -> CmdStanModel:
    from cmdstanpy import CmdStanModel

    for name, value in ALLOCATOR_SETTINGS.items():
        os.environ.setdefault(name, value)
    return CmdStanModel(exe_file=executable)


@dataclass(frozen=True)
class StanProgram:
    """A compiled program, and how many copies of it may run at once. Each `data` argument is JSON text."""

    executable: Path
    threads: int = 1

    @property
    def _model(self) -> CmdStanModel:
        return _load_model(self.executable)

    def map_parallel[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, items))

    def generate_quantities(self, data: str, points: np.ndarray, seed: int) -> np.ndarray:
        """Return the generated quantities, in their order of declaration, at each of the (draws, dimension) points."""
        from cmdstanpy import CmdStanPathfinder

        with _open_call(data) as directory:
            (directory / "points.json").write_text(json.dumps(POINTS_CONFIG))
            quantities = self._model.generate_quantities(
                directory / "data.json",
                CmdStanPathfinder.from_files(_write_points(directory, points), directory / "points.json"),
                seed=seed,
                gq_output_dir=directory,
                sig_figs=SIGNIFICANT_DIGITS,
            )
            # A row can hold millions of columns, which suits NumPy better than the data frame behind `draws()`.
            with Path(quantities.csv_files[0]).open() as file:
                complete_lines = (line for line in file if line[0] != "#" and line[-1] == "\n")
                return _require_rows(np.loadtxt(complete_lines, delimiter=",", skiprows=1, ndmin=2), points)

    def compute_gradients(self, data: str, points: np.ndarray) -> np.ndarray:
        """Return the log density's gradient at each of the (draws, dimension) points."""
        with _open_call(data) as directory:
            path: Any = _write_points(directory, points)
            frame = self._model.log_prob(path, directory / "data.json", sig_figs=SIGNIFICANT_DIGITS)
            return _require_rows(frame.to_numpy(float)[:, 1:], points)

    def optimise(self, data: str, start: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
        """Return the log density and the point where L-BFGS gains less than `tolerance`.

        The log density is -inf if it, or its gradient, is not finite at `start`.
        """
        with _open_call(data) as directory:
            (directory / "start.json").write_text(encode_json({PARAMETER: start}))
            try:
                estimate = self._model.optimize(
                    directory / "data.json",
                    inits=directory / "start.json",
                    seed=0,
                    algorithm="lbfgs",
                    tol_obj=tolerance,
                    history_size=20,
                    iter=200,
                    require_converged=False,
                    output_dir=directory,
                    refresh=1000,
                    sig_figs=SIGNIFICANT_DIGITS,
                )
            except RuntimeError as error:
                if "Initialization failed" not in str(error):
                    raise
                return -np.inf, start
            return float(estimate.optimized_params_np[0]), estimate.stan_variable(PARAMETER)

    def sample_chain(
        self, data: str, start: np.ndarray, seed: int, warmup: int, draws: int, acceptance: float
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return NUTS's (draws, dimension) points and statistics. The metric is the identity."""
        with _open_call(data) as directory:
            chain = self._model.sample(
                directory / "data.json",
                inits={PARAMETER: start},
                seed=int(seed),
                chains=1,
                iter_warmup=warmup,
                iter_sampling=draws,
                adapt_delta=acceptance,
                max_treedepth=8,
                metric="unit_e",
                step_size=0.4,
                output_dir=directory,
                show_progress=False,
                sig_figs=SIGNIFICANT_DIGITS,
            )
            columns = chain.method_variables()
            return chain.stan_variable(PARAMETER), {name: columns[key][:, 0] for key, name in NUTS_STATISTICS.items()}
