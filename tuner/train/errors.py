"""What can be wrong with a dataset, and how the trainer ends when the fault is not its own.

The worker tells causes apart by the lines that `explain` writes.
"""

import atexit
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from tuner.common.errors import UserError

DOWNLOAD, REPACK = "download the dataset again", "copy or pack the dataset again"


class DataError(UserError):
    """A dataset that cannot be used as it is."""


class DecoderError(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"nvJPEG cannot be used here ({reason}); set decoder to cpu, in another --out")


class MissingLibrary(UserError):
    """A library that the image or environment lacks. The message's first words tell the worker so."""

    def __init__(self, purpose: str, package: str, extra: str | None = None) -> None:
        install = f"pip install 'tune-slurm[{extra}]'" if extra else f"pip install {package}"
        fix = f"run `{install}`, or build an image with `tune image --package {package}`"
        super().__init__(f"Image error: {purpose} needs {package}, which {sys.executable} lacks; {fix}")


class BrokenImage(Exception):
    """One file that is no image. It is named and skipped; the run goes on."""


@contextmanager
def explaining_os_errors(where: object, what: str, fix: str = "check its permissions") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{where}: {what} ({error.strerror}); {fix}") from None


def some_of(names: list[str], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def explain(error: UserError | OSError) -> tuple[str, int]:
    """The message and the exit status for an error."""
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


def run_and_leave(main: Callable[[Sequence[str]], int], arguments: Sequence[str]) -> NoReturn:
    """End the process without taking the interpreter apart.

    With that, a gloo thread now and then aborts the process, and a finished trial looks failed.
    """
    try:
        status = exit_status(lambda: main(arguments))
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
