"""Processes on a machine without Slurm: who they are, whether they live, and starting one that stays."""

import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tuner.cluster.slurm.commands import user_name
from tuner.store.records import Owner


def owner_of(pid: int) -> Owner:
    host = socket.gethostname()
    return Owner("workstation", f"{pid}_0", _start_time(pid) or 0, host, user_name(), host)


def pid_of(owner: Owner) -> int:
    return int(owner.job.partition("_")[0])


def is_here(owner: Owner) -> bool:
    return owner.backend == "workstation" and owner.site == socket.gethostname()


def is_dead(owner: Owner) -> bool:
    """Of another machine's processes we know nothing."""
    return is_here(owner) and _start_time(pid_of(owner)) != owner.life


def _start_time(pid: int) -> int | None:
    """What tells a process from a later one with the same id. None when it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if state in "ZX" else int(fields[18])
    except (OSError, ValueError):
        pass
    if Path("/proc/self").exists():
        return None
    try:  # macOS
        os.kill(pid, 0)
    except ProcessLookupError:
        return None
    except PermissionError:
        pass
    return 1


def start_detached(argv: Sequence[str], log: Path) -> Owner:
    """In a session of its own, so that logging out and Ctrl-C leave it running."""
    with log.open("ab") as file:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=log.parent, start_new_session=True
        )
    return owner_of(process.pid)


def kill(owner: Owner) -> None:
    if is_here(owner) and not is_dead(owner):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid_of(owner), signal.SIGKILL)
