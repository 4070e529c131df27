"""Run Snakemake on the workflow that stratmix includes."""

import json
import os
import re
import sys
import tempfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import yaml

from stratmix import locations
from stratmix.errors import StratmixError
from stratmix.pipeline import worker

# With these options, Snakemake describes the workflow and runs no job.
QUERY_PATTERN = re.compile(r"-[pFk]*n[pFk]*$|--(dry|list|lint|dag|d3dag|\w*graph|(detailed-)?summary|version)")
TARGETS = ("all", "calibrate", "recover", "plan")
PARTIAL_RUN_ARGUMENTS = {*TARGETS, "--until", "-U", "--omit-from", "-O"} - {"all"}
CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
PROFILE_OPTIONS = ("--profile", "--workflow-profile")


def split_arguments(arguments: list[str]) -> tuple[Path, list[str]]:
    """Return the config's path and Snakemake's arguments. The config comes first, or is a YAML file named later."""
    if any(argument.startswith(("--configfile", "--directory")) or argument == "-d" for argument in arguments):
        raise StratmixError("Name the config and the directory like this: stratmix run CONFIG --out DIRECTORY.")
    for index, (previous, argument) in enumerate(pairwise(["", *arguments])):
        if argument.startswith("-") or argument in TARGETS or previous in PROFILE_OPTIONS:
            continue
        if index == 0 or (argument.lower().endswith(CONFIG_SUFFIXES) and "=" not in argument):
            return Path(argument), [*arguments[:index], *arguments[index + 1 :]]
    return locations.ROOT / "config.yaml", arguments


def expand_profiles(arguments: list[str]) -> list[str]:
    """Return `arguments` with `--profile slurm` meaning stratmix's profile, overridden by the user's of that name."""
    from snakemake.cli import get_profile_dir

    words = [word for each in arguments for word in (each.split("=", 1) if each.startswith("--profile=") else [each])]
    expanded = []
    for previous, word in pairwise(["", *words]):
        if (previous, word) == ("--profile", "slurm"):
            expanded.append(str(locations.ROOT / "workflow/profiles/slurm"))
            if user_profile := get_profile_dir("slurm"):
                expanded += ["--profile", str(user_profile[1].absolute())]
        else:
            expanded.append(word)
    return expanded


def run_workflow(config_path: Path, output_directory: Path, arguments: list[str]) -> bool:
    """Run Snakemake in this process, and return whether it succeeded. `arguments` override the default options."""
    is_query = any(map(QUERY_PATTERN.match, arguments))
    if not is_query:
        worker.start_server()  # Its imports overlap with those below.
    from stratmix.config.loader import load_config
    from stratmix.pipeline import workflow

    config_path, root = config_path.absolute(), output_directory.absolute()
    config = load_config(config_path)
    try:
        (root / ".snakemake").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StratmixError(f"Cannot create the directory {root}: {error.strerror}.") from None
    option_names = {argument.split("=")[0] for argument in arguments}
    options = ["--snakefile", str(locations.ROOT / "Snakefile"), *_list_default_options(is_query)]
    is_local = option_names.isdisjoint({"--profile", "--executor"})
    if is_local:
        options += ["--cores", "all"]
    # Snakemake finds its helper programs on PATH, whether or not the environment is activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    initial_report_time = workflow.get_report_time(root)
    # Snakemake fails on some configs that stratmix reads, so it gets a file that holds only the path.
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=root / ".snakemake") as file, chdir(Path.cwd()):
        json.dump({workflow.CONFIG_PATH_KEY: str(config_path)}, file)
        file.flush()
        options += ["--configfile", file.name, "--directory", str(root), *expand_profiles(arguments)]
        if not _call_snakemake(options, is_local):
            return False
    # Snakemake's hooks print the summary, but it calls none if the results are up to date.
    is_complete = not is_query and option_names.isdisjoint(PARTIAL_RUN_ARGUMENTS)
    if is_complete and initial_report_time and workflow.get_report_time(root) == initial_report_time:
        with workflow.exit_on_error():
            workflow.print_summary(config, root)
    return True


def _call_snakemake(arguments: list[str], is_local: bool) -> bool:
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception

    try:
        parser, settings = parse_args(arguments)
        if is_local:
            # The rate limit is for schedulers, and delays the exit by a second. No option turns it off.
            settings.max_jobs_per_timespan = None
        return args_to_api(settings, parser)
    except SystemExit as exit_request:
        if isinstance(exit_request.code, str):
            print(exit_request.code, file=sys.stderr)
        return not exit_request.code
    except Exception as error:
        print_exception(error)
        return False


def _list_default_options(is_query: bool) -> list[str]:
    """Return the default profile as options, because Snakemake announces a profile regardless of its logger."""
    profile = yaml.safe_load((locations.ROOT / "profiles/default/config.yaml").read_bytes())
    if is_query:
        del profile["logger"]
    options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in profile.items()]
    return [*options, "--workflow-profile", "none"]
