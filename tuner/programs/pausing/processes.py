"""An attempt's processes on this node, known by their variables, whichever session they are in."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tuner.workspace.trial_files import TrialFiles


def processes_of(files: TrialFiles) -> list[psutil.Process]:
    found, user = [], psutil.Process().uids().real
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().real == user and process.environ().get("TUNE_METRICS") == str(files.metrics):
                found.append(process)
    return found


def files_being_written(processes: Sequence[psutil.Process]) -> Iterator[Path]:
    for process in processes:
        with suppress(psutil.Error, OSError):
            yield from (Path(file.path) for file in process.open_files() if getattr(file, "mode", "w") != "r")


@contextmanager
def suspended(processes: Sequence[psutil.Process]) -> Iterator[None]:
    send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)


def send(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
