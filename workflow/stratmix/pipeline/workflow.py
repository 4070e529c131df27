"""A config as the rules see it. Snakemake's own process imports this, so it imports no numerical library."""

import json
import sys
from base64 import urlsafe_b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from snakemake.logging import logger

from stratmix import locations
from stratmix.config.analysis import AnalysisSpec
from stratmix.config.loader import LoadedConfig, load_config
from stratmix.errors import StratmixError
from stratmix.pipeline import dependencies, output_manifest, paths
from stratmix.pipeline.crashes import CrashRecorder, delete_outdated_outputs
from stratmix.pipeline.job import Job
from stratmix.pipeline.versions import list_versions
from stratmix.pipeline.worker import WorkerError, call_in_worker

CONFIG_PATH_KEY = "stratmix_config"
METADATA_STAMP = Path(".snakemake", f"stratmix-records-{output_manifest.FORMAT}")
INCOMPLETE_DIRECTORY = Path(".snakemake", "incomplete")


class StepError(Exception):
    """A step failed. The cause is in its log, from which the logger plugin prints it."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with an error's message alone, which Snakemake would wrap in a traceback."""
    try:
        yield
    except StratmixError as error:
        sys.exit(f"Error: {error}")
    except WorkerError as error:
        sys.exit(str(error) or "Error: the process was killed, perhaps for lack of memory.")


class Pipeline:
    """The analyses and models of one run. Paths are relative to the results directory."""

    def __init__(self, config: LoadedConfig, config_path: Path) -> None:
        self.config, self.config_path, self.models = config, config_path, config.models
        main_specs = {name: models["main"] for name, models in config.models.items()}
        self.fitted_analyses = [name for name, spec in main_specs.items() if spec.data or spec.simulate]
        self.planned_analyses = [name for name, spec in main_specs.items() if spec.planning]
        self._model_directories = [Path(name, model) for name in self.fitted_analyses for model in self.models[name]]
        self.versions = list_versions()
        self._lock = ExitStack()
        self._crash_recorder = CrashRecorder()
        self._initial_report_time: int | None = None

    @classmethod
    def load(cls, config_files: list[Path], merged_config: dict[str, Any], overrides: dict[str, Any]) -> Self:
        """Read the config file again, because Snakemake merges config files and reads `007` as 7.

        `merged_config` is Snakemake's reading of `config_files`, and `overrides` are those of `--config`.
        """
        if len(config_files) > 1:
            raise StratmixError("Give one config file.")
        path = Path(merged_config.get(CONFIG_PATH_KEY) or next(iter(config_files), locations.ROOT / "config.yaml"))
        return cls(load_config(path, overrides), path.absolute())

    @property
    def result_figures(self) -> list[str]:
        """The files of the figures that every converged model's results have, and that its rule can so declare."""
        specs = (spec for name in self.fitted_analyses for spec in self.models[name].values())
        if any(len(spec.classes) == 1 and spec.has_parameters for spec in specs):
            return paths.FIGURES["results"]
        return [*paths.FIGURES["results"], *paths.SHARE_FIGURES]

    def get_spec(self, wildcards: Any) -> AnalysisSpec:
        """Return the settings of a job's model; for a job of a whole analysis, those of `main`."""
        return self.models[wildcards.analysis][wildcards.get("model", "main")]

    def track_settings(self, ignored_keys: Iterable[str]) -> Callable[[Any], list[str]]:
        """Return a params function: the settings of the job's models, less `ignored_keys`.

        A job without the wildcard `model` or `analysis` depends on every model or analysis.
        """

        def serialize_models(wildcards: Any) -> list[str]:
            analyses = [wildcards.analysis] if wildcards.get("analysis") else self.fitted_analyses
            return [
                f"{analysis}/{name} {self.serialize_settings(spec, ignored_keys)}"
                for analysis in analyses
                for name, spec in self.models[analysis].items()
                if wildcards.get("model", name) == name
            ]

        return serialize_models

    def track_main_settings(self, ignored_keys: Iterable[str]) -> Callable[[Any], str]:
        """Return a params function: the settings of the analysis's main model, less `ignored_keys`."""
        return lambda wildcards: self.serialize_settings(self.models[wildcards.analysis]["main"], ignored_keys)

    def serialize_settings(self, spec: AnalysisSpec, ignored_keys: Iterable[str]) -> str:
        """Return the seed and `spec`, less `ignored_keys`, as JSON."""
        return dependencies.serialize_settings(spec, self.config.config.seed, ignored_keys)

    def identify_data(self, wildcards: Any) -> str:
        """Return what a model's data come from: the files' checksum, or the main model's settings if simulated."""
        spec = self.get_spec(wildcards)
        if spec.simulate:
            return self.track_main_settings(dependencies.IGNORED_BY_CLEANING)(wildcards)
        return dependencies.hash_data(spec)

    def run_step(self, step: str, wildcards: Any, inputs: Any, outputs: Any, log: Any, threads: int) -> None:
        """Run `step` (`module:function` in `pipeline.steps`) in a worker, with the variables of a `run` block."""
        log_path = Path(log[0])
        files = _name_paths(inputs), _name_paths(outputs)
        job = Job(step, self.config, dict(wildcards.items()), *files, log_path, threads, self.versions)
        try:
            call_in_worker("stratmix.pipeline.steps:execute_job", job)
        except WorkerError as error:
            try:
                with log_path.open("a", encoding="utf-8") as file:
                    # The cause starts on the second line, even if the worker did not write the first.
                    file.write(f"\n{error}\n")
            except OSError as log_error:
                print(f"{error}\nError: Cannot write {log_path}: {log_error.strerror}.", file=sys.stderr)
            raise StepError(f"see {log_path}") from None

    def check_directory(self) -> None:
        """Refuse a results directory with another's files, and a run that would replace its own data."""
        output_manifest.check_ownership(Path(), self.config, self.config_path)
        outputs = set(map(Path().resolve().joinpath, output_manifest.list_config_outputs(self.config)))
        for analysis, models in self.models.items():
            if not models["main"].simulate:
                outputs.discard(Path(analysis, paths.SIMULATED_DATA).resolve())
        for spec in (spec for models in self.models.values() for spec in models.values()):
            if shared := outputs.intersection(dependencies.list_data_files(spec)):
                raise StratmixError(f"This run would replace its own data, {min(shared)}. Analyse a copy of it.")

    def start(self) -> None:
        """Before any job: refuse bad input while the earlier results are intact, and lock the directory."""
        call_in_worker("stratmix.pipeline.stages:validate_config", self.config)
        self._lock.enter_context(output_manifest.lock_directory(Path(), self.config, self.config_path))
        self._initial_report_time = get_report_time(Path())
        logger.addHandler(self._crash_recorder)
        self._lock.callback(logger.removeHandler, self._crash_recorder)

    def finish(self) -> None:
        """After the last job: print the summary of a new report, unlock, and raise an error if a fit failed."""
        with self._lock:
            has_failures = Path(paths.FAILURE_MARKER).exists()
            if has_failures or get_report_time(Path()) not in (None, self._initial_report_time):
                print_summary(self.config, Path())
        if has_failures:
            raise StratmixError("\n".join(self._list_convergence_failures()))

    def finish_after_error(self, dag: Any, failed_jobs: Iterable[Any]) -> None:
        """After the last job that could run: report the finished models, unlock, and raise an error for any crash."""
        with self._lock:
            crashes = self._crash_recorder.list_crashes(failed_jobs)
            # Only with the default target does Snakemake's `dag` show every outdated file.
            if not (crashes and self.fitted_analyses and any(job.rule.name == "all" for job in dag.jobs)):
                return
            pending_outputs = {Path(path) for job in dag.needrun_jobs() for path in job.output}
            delete_outdated_outputs(pending_outputs, self._model_directories)
            call_in_worker("stratmix.pipeline.partial_report:write_partial_report", self.config, crashes)
        lines = [f"{crash.title}: see {crash.log_path}." for crash in crashes]
        advice = "The report is incomplete, and there is no archive. The same command retries what crashed."
        raise StratmixError("\n".join([*self._list_convergence_failures(), *lines, advice]))

    def _list_convergence_failures(self) -> list[str]:
        status_paths = filter(Path.exists, (directory / paths.STATUS for directory in self._model_directories))
        return list(filter(None, map(read_failure, status_paths)))


def print_summary(config: LoadedConfig, root: Path) -> None:
    """Print the summary of the finished run in `root`."""
    call_in_worker("stratmix.pipeline.summary:print_summary", config, root)


def get_report_time(root: Path) -> int | None:
    """Return the report's modification time, or None if there is no report."""
    return (root / paths.REPORT).stat().st_mtime_ns if (root / paths.REPORT).exists() else None


def read_failure(status_path: str | Path) -> str | None:
    """Return why a fit did not converge, or None if it did."""
    return json.loads(Path(status_path).read_bytes())["failure"]


def ensure_metadata_stamp() -> str:
    """Return a file as old as Snakemake's metadata. Without those it detects no changed param, so all must rerun."""
    if not METADATA_STAMP.exists():
        METADATA_STAMP.parent.mkdir(exist_ok=True)
        METADATA_STAMP.touch()
    return str(METADATA_STAMP)


def list_incomplete_outputs() -> set[str]:
    """Return the outputs of the jobs that Snakemake started but, being killed or out of space, never recorded.

    It marks each with a file whose name is the path in Base64, split into directories if it is long.
    """
    markers = (path.relative_to(INCOMPLETE_DIRECTORY) for path in INCOMPLETE_DIRECTORY.rglob("[!.]*") if path.is_file())
    return {urlsafe_b64decode("".join(marker.parts).replace("@", "")).decode() for marker in markers}


def scale_resource(base: int, per_megabyte: int = 0) -> Callable[..., int]:
    """Return a resource function: `base`, plus `per_megabyte` of cleaned data, times the attempt's number."""

    def compute_amount(wildcards: Any, input: Any, attempt: int) -> int:
        size = sum(Path(path).stat().st_size for path in input if path.endswith(paths.MODEL))
        return attempt * (base + int(per_megabyte * size / 1e6))

    return compute_amount


def list_batch_ranges(total: int, batch_size: int) -> list[str]:
    """Return `start-stop` for each batch."""
    return [f"{start}-{min(start + batch_size, total)}" for start in range(0, total, batch_size)]


def _name_paths(files: Any) -> dict[str, list[Path]]:
    return {name: list(map(Path, [value] if isinstance(value, str) else value)) for name, value in files.items()}
