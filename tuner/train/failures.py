"""How the trainer ends when the fault is not its own. The worker tells causes apart by these lines."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from tuner.errors import UserError
from tuner.train.data.errors import DataError


def explain(error: UserError | OSError) -> tuple[str, int]:
    """The message and the exit status."""
    if isinstance(error, OSError):
        return f"OSError: {error}", 1
    return f"Data error: {error}" if isinstance(error, DataError) else str(error), 2


def exit_status(command: Callable[[], int]) -> int:
    try:
        return command()
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.errno is None:
            raise  # not the system's, so its traceback is needed
        message, status = explain(error)
        print(message, file=sys.stderr, flush=True)
        return status


def run_and_leave(command: Callable[[], int]) -> NoReturn:
    """End the process without taking the interpreter apart.

    With that, a gloo thread now and then aborts the process, and a finished trial looks failed.
    """
    try:
        status = command()
    except SystemExit as leaving:
        if not isinstance(leaving.code, int):
            raise
        status = leaving.code
    except Exception:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
