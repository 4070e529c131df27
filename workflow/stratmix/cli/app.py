"""The `stratmix` command. Each command imports what it needs, so that help is quick."""

import gc
import os
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stratmix import locations
from stratmix._version import __version__
from stratmix.atomic import write_atomically
from stratmix.errors import StratmixError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
FORWARD_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}


class Preset(StrEnum):
    STOCK_FLOW = "stock-flow"
    BASE_RATE = "base-rate"
    PLAIN = "plain"


@app.callback(invoke_without_command=True)
def handle_options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Which strategy each participant used, how sure that is, and whether a condition changed it."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command("init")
def write_config(
    file: Annotated[Path, typer.Argument(help="Your data: a file, a directory or a quoted glob.")],
    preset: Annotated[Preset | None, typer.Option(help="The classes. By default, chosen by the layout.")] = None,
    out: Annotated[Path | None, typer.Option(help="The config to write. By default, beside the file.")] = None,
) -> None:
    """Write a config from a file's columns, and validate it."""
    from stratmix.cli.init_config import build_initial_config
    from stratmix.config.base import UNSET
    from stratmix.config.loader import load_config
    from stratmix.pipeline.stages import validate_config

    out = out or _get_default_config_path(file)
    _require_unused_path(out)
    text = build_initial_config(file, preset.value if preset else None, out.absolute().parent)
    # Written even if invalid, because the cause may be a wrong guess, and many faults are resolved by a key.
    write_atomically(out, text)
    next_step = f"Then: stratmix check {shlex.quote(str(out))}"
    if UNSET in text:
        print(f"Wrote {out}. Replace each {UNSET} in it, and check the guesses. {next_step}")
        return
    try:
        validate_config(load_config(out))
    except StratmixError as error:
        raise StratmixError(f"{error}\nWrote {out}, but correct it or the data first. {next_step}") from error
    print(f"Wrote {out}. Read it, since the columns are guesses. {next_step}")


@app.command("check")
def check_config(config: Annotated[Path | None, typer.Argument(help="By default, the two papers.")] = None) -> None:
    """Validate a config and its data, without fitting."""
    from stratmix.cli.preview import print_preview
    from stratmix.config.loader import load_config

    print_preview(load_config(config or locations.ROOT / "config.yaml"))


@app.command("run", context_settings=FORWARD_ARGUMENTS, options_metavar="[CONFIG] [OPTIONS] [SNAKEMAKE ARGUMENTS]")
def run_config(
    context: typer.Context, out: Annotated[Path, typer.Option(help="The results directory.")] = Path("results")
) -> None:
    """Run a config's analyses; with none, the two papers'.

    Other arguments go to Snakemake, such as --cores 2, -n, --profile slurm, or the targets calibrate, recover and plan.
    """
    from stratmix.pipeline import launch

    config_path, arguments = launch.split_arguments(context.args)
    if not launch.run_workflow(config_path, out, arguments):
        raise typer.Exit(1)


@app.command("classify")
def classify_file(
    results: Annotated[Path, typer.Argument(help="A results directory, or one model's directory in it.")],
    file: Annotated[Path, typer.Argument(help="New participants, in the columns of the fitted file.")],
    out: Annotated[Path | None, typer.Option(help="The CSV file to write. By default, print it.")] = None,
    condition: Annotated[str | None, typer.Option(help="Everyone's condition, in place of a column.")] = None,
) -> None:
    """Classify new participants from a finished fit."""
    from stratmix.analysis.migration import describe_format2_extrapolation
    from stratmix.analysis.storage import open_fit
    from stratmix.pipeline.classify import classify_source

    _require_unused_path(out)
    model, fit = open_fit(results)
    table, dataset = classify_source(model, fit, file, condition)
    if out:
        write_atomically(out, table.csv())
    else:
        print(table.csv(), end="")
    if warning := describe_format2_extrapolation(model, dataset):
        print(warning, file=sys.stderr)
    for participant, reason in dataset.excluded:
        print(f"Left out {participant}: {reason}.", file=sys.stderr)
    print(f"Classified {dataset.participants.height}{f' into {out}' if out else ''}.", file=sys.stderr)


@app.command("verify", context_settings=FORWARD_ARGUMENTS)
def verify_archive(
    context: typer.Context,
    archive: Annotated[Path, typer.Argument(help="An archive.zip.")],
    rerun: Annotated[bool, typer.Option("--rerun", help="Also repeat the analysis, and compare.")] = False,
) -> None:
    """Check an archive's checksums."""
    from stratmix.reporting.archive.container import unpack_archive

    if context.args and not rerun:
        raise StratmixError(f"Unknown argument {context.args[0]}. With --rerun, other arguments go to Snakemake.")
    members = unpack_archive(archive)
    print(f"All {len(members) - 1} checksums match.", flush=True)
    if rerun:
        from stratmix.pipeline.verify import rerun_archive

        count = rerun_archive(members, context.args)
        print(f"The rerun agrees, within Monte Carlo error, on all {count} numbers. Its files have been deleted.")


@app.command("doctor")
def check_toolchain() -> None:
    """Check the cache, CmdStan, make and the C++ compiler."""
    from stratmix.inference.toolchain import diagnose_toolchain

    diagnoses = diagnose_toolchain()
    for diagnosis in diagnoses:
        print(f"{'ok' if diagnosis.is_ok else 'MISSING':8}{diagnosis.subject}: {diagnosis.detail}")
    raise typer.Exit(0 if all(diagnosis.is_ok for diagnosis in diagnoses) else 1)


def _get_default_config_path(data_path: Path) -> Path:
    """Return a path beside the file or directory, or for a glob beside the directory that it searches."""
    if not data_path.exists() and set(str(data_path)) & set("*?["):
        data_path = next(parent for parent in data_path.parents if parent.is_dir())
    if not data_path.is_dir():
        return data_path.with_suffix(".yaml")
    directory = data_path.resolve()
    return Path(os.path.relpath(f"{directory}.yaml" if directory != Path.cwd() else "config.yaml"))


def _require_unused_path(path: Path | None) -> None:
    if path and path.exists():
        raise StratmixError(f"{path} exists already. Delete it, or give another --out.")


def main() -> None:
    """Run the command, and show an expected error without a traceback."""
    try:
        app()
    except (StratmixError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # The collections at the interpreter's exit would otherwise visit every library's objects.
