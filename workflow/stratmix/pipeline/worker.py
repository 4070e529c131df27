"""Call functions in processes forked from one server, so that a run imports its libraries once."""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import signal
import traceback
from multiprocessing.connection import Connection
from typing import Any

from stratmix.errors import StratmixError

# A forked process imports `__main__` unless the server has done so.
PRELOADED_MODULES = ["__main__", "stratmix.pipeline.preload"]
SERVER_ENVIRONMENT = {
    # The matrices are small, and a sum must not depend on the number of cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    # The server must not import a user's file from the current directory.
    "PYTHONSAFEPATH": "1",
}


class WorkerError(Exception):
    """A call failed. Its text is for the user, and is empty if the process was killed."""


def start_server() -> None:
    """Start the server unless it is running. Its imports proceed in the background."""
    os.environ.update(SERVER_ENVIRONMENT)
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    multiprocessing.forkserver.ensure_running()


def call_in_worker(function_name: str, *arguments: Any) -> None:
    """Call `function_name` (`module:function`) in a new process, and wait for it. Raise a WorkerError if it fails.

    The caller need not import the module, and `arguments` must be picklable.
    """
    start_server()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("forkserver").Process(
        target=_call_function, args=(sender, function_name, arguments)
    )
    with receiver:
        with sender:
            process.start()
        try:
            message = receiver.recv()
        except EOFError:
            message = ""
    process.join()
    if message == "" and process.exitcode not in (-signal.SIGKILL, -signal.SIGTERM):
        message = f"Error: the process crashed with exit code {process.exitcode} (if negative, a signal's number)."
    if message is not None:
        raise WorkerError(message)


def _call_function(sender: Connection, function_name: str, arguments: tuple[Any, ...]) -> None:
    message = None
    try:
        pkgutil.resolve_name(function_name)(*arguments)
    except KeyboardInterrupt:
        message = "Interrupted. The same command resumes the run."
    except (StratmixError, OSError) as error:
        message = f"Error: {error}"
    except Exception:
        message = f"Error: {traceback.format_exc()}"
    sender.send(message)
