"""Processes on a machine without Slurm: who they are, whether they live, and starting one that stays."""

import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from tuner.cluster.slurm.commands import user_name
from tuner.store.records import Owner

NAME = "workstation"
TICKS = os.sysconf("SC_CLK_TCK")  # in a second
UNKNOWN_START = 1  # what the first release recorded on a Mac


def owner_of(pid: int) -> Owner:
    host = socket.gethostname()
    return Owner(NAME, f"{pid}_0", _start_time(pid) or 0, host, user_name(), host)


def pid_of(owner: Owner) -> int:
    return int(owner.job.partition("_")[0])


def is_here(owner: Owner) -> bool:
    return owner.backend == NAME and owner.site == socket.gethostname()


def is_alive(owner: Owner) -> bool:
    """Here, that is. The boot time that psutil counts from can waver by a second."""
    started = _start_time(pid_of(owner)) if is_here(owner) else None
    return started is not None and (abs(started - owner.life) <= TICKS or owner.life == UNKNOWN_START)


def _start_time(pid: int) -> int | None:
    """In ticks since boot: it tells a process from a later one with the same id. None when it has ended."""
    try:
        process, booted = psutil.Process(pid), psutil.boot_time()
        if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return None
        return round((process.create_time() - booted) * TICKS)
    except psutil.Error:
        return None


def start_detached(argv: Sequence[str], log: Path) -> Owner:
    """In a session of its own, so that logging out and Ctrl-C leave it running."""
    with log.open("ab") as file:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=log.parent, start_new_session=True
        )
    return owner_of(process.pid)
