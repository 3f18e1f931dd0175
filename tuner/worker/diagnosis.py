"""From how a program ended and what it last printed, to why."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from tuner.cluster.slurm.commands import NO_ANSWER

TAIL_BYTES = 64_000
TELLING_LINES = 4
NO_CONTROLLER = "Slurm's controller did not answer srun"

# The first cause with a matching line wins. None: nothing is wrong with the trial, so it is tried again.
SIGNS: list[tuple[str | None, str]] = [
    ("host_memory", r"unable to write to file </torch_|[Oo]ut of shared memory"),
    (
        "disk",
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing|File too large",
    ),
    (
        "gpu_memory",
        r"CUDA out of memory|CUDA error: out of memory|cuda\.OutOfMemoryError|_STATUS_ALLOC_FAILED",
    ),
    ("host_memory", r"oom[-_]kill|Out Of Memory|\bMemoryError|[Cc]an(no|')t allocate memory|std::bad_alloc"),
    ("host_memory", r"[Ee]xceeded (job|step) memory limit"),
    ("container", r"^(FATAL: {2,}|Image error:)"),
    ("data", r"^Data error:"),
    ("node", r"no usable GPU|No CUDA GPUs are available|uncorrectable ECC|fallen off the bus|\bXid\b"),
    ("node", r"CUDA(-capable device.* busy| driver initialization failed| unknown error)|no NVIDIA driver"),
    ("node", r"Stale file handle|Input/output error|Transport endpoint is not connected"),
    (None, r"[Aa]ddress already in use|EADDRINUSE"),
]
LOST_PEER = re.compile(
    r"Connection (closed|reset) by peer|remote process exited|[Cc]ollective operation timeout"
)
FROM_SLURM = re.compile(r"^(srun|slurmstepd)(-\S+)?: |^\[\S+\] error: ")
FROM_RUNTIME = re.compile(r"^(INFO|WARNING): {2,}")
LAUNCHER_CHATTER = re.compile(r"^[WE]\d{4} \d\d:|^\[rank\d+\]:\[W")
EXCEPTION = re.compile(r"^(\[rank\d+\]: )?[\w.]*(Error|Exception|Interrupt)\b")
KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


@dataclass(frozen=True)
class Diagnosis:
    cause: str | None  # None: an interruption
    detail: str
    node: str | None = None  # where the first rank failed


def log_tail(path: Path, start: int) -> list[str]:
    """The last lines that were added to a log since it was `start` bytes long."""
    try:
        with path.open("rb") as file:
            file.seek(max(start, path.stat().st_size - TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except OSError:
        return []
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def diagnose(status: int, lines: list[str], *, started: bool = True, data: str | None = None) -> Diagnosis:
    """`status` is that of the first rank to fail. A signal makes it negative, or over 128 in a wrapper."""
    number = -status if status < 0 else status - 128
    was_killed = number in KILLS
    # What a program survived earlier, such as running out of memory while probing, is not why it ended.
    by_slurm = [line for line in lines if FROM_SLURM.search(line)]
    telling = [] if was_killed else _telling(lines)
    for cause, pattern in SIGNS:
        if any(re.search(pattern, line) for line in by_slurm + telling):
            found = [line for line in by_slurm if re.search(pattern, line)]
            return Diagnosis(cause, _join(found or telling))
    if was_killed:
        return Diagnosis(None, f"killed by {signal.Signals(number).name}")
    if not started and any(re.search(NO_ANSWER, line) for line in by_slurm):
        return Diagnosis(None, NO_CONTROLLER)
    if not started:
        return Diagnosis("node", _join(by_slurm or telling) or f"srun ended with status {status}")
    last = telling[-1] if telling else ""
    if LOST_PEER.search(last):
        return Diagnosis(None, "it lost touch with another rank")
    if "FileNotFoundError" in last and _is_about_data(last, data):
        return Diagnosis("data", _join(telling))
    if 0 < number < signal.NSIG and number in set(signal.Signals):
        telling.append(f"ended by {signal.Signals(number).name}")
    return Diagnosis("program", _join(telling) or f"exit status {status}")


def _is_about_data(line: str, data: str | None) -> bool:
    return bool(data and data in line) or re.search(r"(?i)data(set)?s?\b|imagenet|cifar", line) is not None


def _telling(lines: list[str]) -> list[str]:
    """The end of the program's own last traceback, or else its last lines."""
    own = [
        line
        for line in lines
        if not (FROM_SLURM.search(line) or FROM_RUNTIME.search(line) or LAUNCHER_CHATTER.search(line))
        if line.strip(" ^~")
    ]
    raised = [index for index, line in enumerate(own) if EXCEPTION.search(line)]
    # Other ranks only notice that one has gone, and torchrun only that a child has.
    firsthand = [i for i in raised if not LOST_PEER.search(own[i]) and "ChildFailedError" not in own[i]]
    is_traceback = raised and (len(own) - raised[-1] <= 40)
    end = (firsthand or raised)[-1] + 1 if is_traceback else len(own)
    return own[:end][-TELLING_LINES:]


def _join(lines: list[str]) -> str:
    return "\n".join(line[:400] for line in lines[-TELLING_LINES:])
