"""Find CmdStan and its C++ compiler, or install them into the cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from stratmix.errors import StratmixError
from stratmix.locations import get_cache_directory

CMDSTAN_VERSION = "2.39.0"
MIN_CMDSTAN_VERSION = (2, 37)
CONDA_SUBDIRECTORY = Path("bin", "cmdstan")
# These would change the executable without changing its cache key. conda's also hold an unquoted path.
IGNORED_VARIABLE_PREFIXES = ("CXXFLAGS", "CPPFLAGS", "CFLAGS", "LDFLAGS", "MAKEFLAGS", "STAN")


@dataclass(frozen=True)
class Diagnosis:
    """One line of `stratmix doctor`. `detail` says what was found and, for a fault, what to do."""

    subject: str
    is_ok: bool
    detail: str


def find_cmdstan() -> Path | None:
    """Return CmdStan's directory: $CMDSTAN, the interpreter's conda environment, or the copy in the cache."""
    if setting := os.environ.get("CMDSTAN"):
        cmdstan = Path(setting).expanduser().resolve()
        version = _read_version(cmdstan)
        if not version or not (cmdstan / "bin" / "stanc").is_file():
            fault = "is not a built CmdStan"
        elif tuple(map(int, version.split(".")[:2])) < MIN_CMDSTAN_VERSION:
            fault = f"is version {version}, and {'.'.join(map(str, MIN_CMDSTAN_VERSION))} or later is needed"
        else:
            return cmdstan
        raise StratmixError(f"CMDSTAN is set to {setting}, which {fault}. Correct the variable, or unset it.")
    if _read_version(Path(sys.prefix) / CONDA_SUBDIRECTORY):
        return (Path(sys.prefix) / CONDA_SUBDIRECTORY).resolve()
    prefix = _get_cached_prefix()
    return prefix / CONDA_SUBDIRECTORY if (prefix / "installed").exists() else None


def ensure_cmdstan() -> Path:
    """Return CmdStan's directory, after installing it into the cache if there is none."""
    if cmdstan := find_cmdstan():
        return cmdstan
    prefix = _get_cached_prefix()
    with FileLock(f"{prefix}.lock"):
        # A conda prefix cannot be built elsewhere and moved, so a marker written last shows that it is complete.
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _install_cmdstan(prefix)
            (prefix / "installed").touch()
    return prefix / CONDA_SUBDIRECTORY


def get_cmdstan_version() -> str:
    """Return the version in use, or the one that would be installed."""
    cmdstan = find_cmdstan()
    return _read_version(cmdstan) if cmdstan else CMDSTAN_VERSION


def get_build_environment(cmdstan: Path) -> dict[str, str]:
    """Return the environment for running make in `cmdstan`. It is the same whether or not conda is activated."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(IGNORED_VARIABLE_PREFIXES)}
    if prefix := _find_conda_prefix(cmdstan):
        environment["PATH"] = os.pathsep.join([str(prefix / "bin"), environment.get("PATH", os.defpath)])
        if compilers := [*prefix.glob("bin/*-g++"), *prefix.glob("bin/*-clang++")]:
            environment["CXX"] = compilers[0].name
        if sys.platform == "darwin":
            environment.setdefault("SDKROOT", subprocess.getoutput("xcrun --show-sdk-path"))
    return environment


def get_compiler(environment: dict[str, str]) -> str:
    """Return the C++ compiler's command in a build environment."""
    return environment.get("CXX", "clang++" if sys.platform == "darwin" else "g++")


def describe_build_settings(cmdstan: Path) -> tuple[str, ...]:
    """Return the toolchain's part of a cache key: CmdStan's path, version and make/local, and the compiler."""
    local_makefile = cmdstan / "make" / "local"
    local_settings = local_makefile.read_text("utf-8", "replace") if local_makefile.exists() else ""
    return str(cmdstan), _read_version(cmdstan), local_settings, get_compiler(get_build_environment(cmdstan))


def list_make_arguments(cmdstan: Path, build_directory: Path) -> list[str]:
    """Return the arguments that let make build under any path, and leave a conda package unchanged."""
    prefix = _find_conda_prefix(cmdstan)
    if not prefix:
        return []
    # The executable finds TBB and the C++ library by this path, so it runs without conda's activation.
    # DT_RPATH, unlike DT_RUNPATH, also overrides the LD_LIBRARY_PATH that a cluster's modules set.
    link_flags = ["-L../../lib", "-Xlinker", "-rpath", "-Xlinker", str(prefix / "lib")]
    if sys.platform == "linux":
        # conda adds the prefix, unquoted, to GCC's link command. GCC's built-in specs remove it.
        environment = get_build_environment(cmdstan)
        specs = subprocess.check_output([get_compiler(environment), "-dumpspecs"], env=environment)
        (build_directory / "specs").write_bytes(specs)
        link_flags += ["-Wl,--disable-new-dtags", f"-specs={build_directory / 'specs'}"]
    return [
        "TBB_INC=../../include",
        "LDFLAGS_TBB=" + shlex.join(link_flags).replace("$", "$$"),
        "--old-file=src/cmdstan/main.o",
    ]


def diagnose_toolchain() -> list[Diagnosis]:
    """Check the cache, CmdStan, make and the compiler, without installing anything."""
    cache = get_cache_directory()
    is_writable = os.access(next(path for path in (cache, *cache.parents) if path.exists()), os.W_OK)
    advice = f"Cannot write to {cache}. Set STRATMIX_CACHE to another directory."
    diagnoses = [Diagnosis("cache", is_writable, str(cache) if is_writable else advice)]
    try:
        cmdstan = find_cmdstan()
    except StratmixError as error:
        return [*diagnoses, Diagnosis("CmdStan", False, str(error))]
    if not cmdstan:
        detail = f"Not installed yet. The first run installs {CMDSTAN_VERSION} into the cache."
        return [*diagnoses, Diagnosis("CmdStan", True, detail)]
    diagnoses.append(Diagnosis("CmdStan", True, f"{_read_version(cmdstan)} in {cmdstan}"))
    environment = get_build_environment(cmdstan)
    for subject, command in [("make", "make"), ("C++ compiler", shlex.split(get_compiler(environment))[0])]:
        path = shutil.which(command, path=environment.get("PATH"))
        advice = f"{command} is not on PATH. Install it, or unset CMDSTAN to get a CmdStan that includes it."
        diagnoses.append(Diagnosis(subject, bool(path), path or advice))
    return diagnoses


def _read_version(cmdstan: Path) -> str:
    makefile = cmdstan / "makefile"
    match = makefile.is_file() and re.search(r"CMDSTAN_VERSION := (\S+)", makefile.read_text("utf-8"))
    return match[1] if match else ""


def _get_cached_prefix() -> Path:
    return get_cache_directory() / f"cmdstan-{CMDSTAN_VERSION}"


def _find_conda_prefix(cmdstan: Path) -> Path | None:
    prefix = cmdstan.parent.parent
    return prefix if cmdstan == prefix / CONDA_SUBDIRECTORY and (prefix / "conda-meta").is_dir() else None


def _install_cmdstan(prefix: Path) -> None:
    import asyncio
    from multiprocessing.pool import ThreadPool

    import rattler

    async def install_packages() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"cmdstan =={CMDSTAN_VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix / "pkgs", show_progress=sys.stderr.isatty())

    print(f"Installing CmdStan {CMDSTAN_VERSION} and a C++ compiler into {prefix} (once only).", file=sys.stderr)
    try:
        # A notebook's main thread already has an event loop. This pool, unlike an executor, yields to Ctrl-C.
        with ThreadPool(1) as pool:
            pool.apply(asyncio.run, [install_packages()])
    except Exception as error:  # rattler's errors share no base class.
        raise StratmixError(
            f"Could not install CmdStan {CMDSTAN_VERSION} from conda-forge: {error}\n"
            "Check the network connection and run again, or set CMDSTAN to a CmdStan that you have."
        ) from error
