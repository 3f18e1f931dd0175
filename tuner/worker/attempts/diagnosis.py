"""From how a program ended and what it last printed, to why."""

import errno
import re
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

from tuner.cluster.slurm.commands import NO_ANSWER
from tuner.common.errors import UserError
from tuner.common.state import Cause, Reason
from tuner.metrics.divergence import lines_about_nan
from tuner.store.trials.causes import REASON_WORDS

TAIL_BYTES = 64_000
TELLING_LINES = 4

# The first cause with a matching line wins. None: nothing is wrong with the trial, so it is tried again.
SIGNS: list[tuple[Cause | None, str]] = [
    (Cause.HOST_MEMORY, r"unable to write to file </torch_|[Oo]ut of shared memory"),
    (Cause.DISK, r"No space left on device|Disk quota exceeded|File too large"),
    (Cause.DISK, r"PytorchStreamWriter failed writing"),
    (Cause.GPU_MEMORY, r"CUDA (error: )?out of memory|cuda\.OutOfMemoryError|_STATUS_ALLOC_FAILED"),
    (Cause.HOST_MEMORY, r"oom[-_]kill|Out Of Memory|[Ee]xceeded (job |step )?memory limit"),
    (Cause.HOST_MEMORY, r"\bMemoryError|[Cc]an(no|')t allocate memory|std::bad_alloc"),
    (Cause.CONTAINER, r"^(FATAL: {2,}|Image error:)"),
    (Cause.DATA, r"^Data error:"),
    (
        Cause.SETUP,
        r"^srun: .*(unrecognized option|invalid option|requires an argument|[Ii]nvalid .*(spec|arg|value))",
    ),
    (
        Cause.SETUP,
        r"\bpyxis: |spank: required plugin|execve\(\): .*(No such file|Permission denied|Exec format)",
    ),
    (
        Cause.SETUP,
        r"Unable to create step.*(More processors|Invalid|not available|Memory required|Node count)",
    ),
    (Cause.SETUP, r"NVIDIA driver on your system is too old|CUDA driver version is insufficient"),
    (Cause.SETUP, r"no kernel image is available for execution"),
    (Cause.NODE, r"no usable GPU|No CUDA GPUs are available|uncorrectable ECC|fallen off the bus|\bXid\b"),
    (Cause.NODE, r"CUDA(-capable device.* busy| driver initialization failed| unknown error)"),
    (Cause.NODE, r"no NVIDIA driver"),
    (
        Cause.NODE,
        r"Stale file handle|Input/output error|[Tt]ransport endpoint (is not connected|shutdown)",
    ),
    (None, r"[Aa]ddress already in use|EADDRINUSE"),
]
LOST_PEER = re.compile(
    r"Connection (closed|reset) by peer|remote process exited|[Cc]ollective operation timeout|ncclRemoteError"
    r"|NCCL communicator was aborted|ProcessGroupNCCL's watchdog got stuck"
)
NETWORK_FAULT = re.compile(r"ncclSystemError|NCCL error.*unhandled system error")
FROM_SLURM = re.compile(r"^(srun|slurmstepd)(-\S+)?: |^\[\S+\] error: ")
NATIVE_STACK = re.compile(r"^(\[rank\d+\]: ?)?(frame #\d+: |Exception raised from )")
FROM_RUNTIME = re.compile(r"^(INFO|WARNING): {2,}")
LAUNCHER_CHATTER = re.compile(r"^[WE]\d{4} \d\d:|^\[rank\d+\]:\[W")
EXCEPTION = re.compile(r"^(\[rank\d+\]: )?[\w.]*(Error|Exception|Interrupt)\b")
LAUNCHER_FAILED = re.compile(r"ChildFailedError|ProcessExitedException|CalledProcessError")
MISTAKE_IN_CODE = re.compile(r"(Attribute|Import|ModuleNotFound|Name|Syntax|Key|FileNotFound)Error")
CHAINED = re.compile(r"(The|During handling of the) above exception")
SURVIVED = re.compile(r"Exception (ignored|in thread)|--- Logging error ---")
DATA_FOLDER = re.compile(r"(data|datasets?)([-_].*)?|.*(imagenet|cifar).*", re.IGNORECASE)
CAUSE_OF_ERRNO = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], Cause.DISK),
    **dict.fromkeys([errno.ESTALE, errno.EIO, errno.ENOTCONN, errno.ESHUTDOWN], Cause.NODE),
    errno.ENOMEM: Cause.HOST_MEMORY,
}
KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause | None  # None: an interruption
    detail: str
    node: str | None = None  # where the first rank failed
    reason: Reason = Reason.OUTSIDE  # of an interruption
    diverged: bool = False  # the program failed over a number that is not finite


@dataclass(frozen=True)
class Traceback:
    """A Python traceback that ends a log, although the exit status was 0."""

    diagnosis: Diagnosis
    time: float  # by the file system's clock


def ends_in_traceback(lines: list[str]) -> bool:
    """Whether the output ends in a crash, but for a line or two of a wrapper's.

    What Python ignores at its exit, or in a thread, is no crash.
    """
    starts = [index for index, line in enumerate(lines) if "Traceback (most recent call last)" in line]
    headings = [lines[start - 1] if start else "" for start in starts]
    first_of_chain = next((line for line in reversed(headings) if not CHAINED.search(line)), "")
    if not starts or SURVIVED.search(first_of_chain):
        return False
    return any(map(EXCEPTION.search, lines[starts[-1] :][-3:]))


def diagnose_own(error: OSError | UserError) -> Diagnosis:
    """Why the worker itself failed to start a trial. The only mistake that it can meet is in the image."""
    if isinstance(error, UserError):
        return Diagnosis(Cause.CONTAINER, f"Image error: {error}")
    if isinstance(error, shutil.Error):  # it keeps only the words of each copy's error
        return diagnose(1, [str(error)])
    return Diagnosis(CAUSE_OF_ERRNO.get(error.errno or 0, Cause.PROGRAM), _join([str(error)]))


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
    """Why a program failed.

    `status` is that of the first rank to fail. A signal makes it negative, or over 128 in a wrapper.
    """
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
        return Diagnosis(None, REASON_WORDS[Reason.NO_CONTROLLER], reason=Reason.NO_CONTROLLER)
    if not started:
        return Diagnosis(Cause.NODE, _join(by_slurm or telling) or f"srun ended with status {status}")
    last = telling[-1] if telling else ""
    # NCCL adds lines of advice to its errors, and its watchdog aborts the process without a traceback.
    ending = telling if number == signal.SIGABRT or not EXCEPTION.search(last) else [last]
    if any(map(NETWORK_FAULT.search, ending)):
        return Diagnosis(Cause.NODE, _join(telling))
    if any(map(LOST_PEER.search, ending)):
        return Diagnosis(None, "it lost touch with another rank")
    if "FileNotFoundError" in last and _is_about_data(last, data):
        return Diagnosis(Cause.DATA, _join(telling))
    if 0 < number < signal.NSIG and number in set(signal.Signals):
        telling.append(f"ended by {signal.Signals(number).name}")
    return Diagnosis(Cause.PROGRAM, _join(telling) or f"exit status {status}")


def words_about_nan(stdout: list[str], stderr: list[str]) -> str:
    """What a failed program said last about a number that is not finite. Empty if it had another reason."""
    for lines in (stderr, stdout):
        raised = [
            index
            for index, line in enumerate(lines)
            if EXCEPTION.search(line) and not (LOST_PEER.search(line) or LAUNCHER_FAILED.search(line))
        ]
        if raised and len(lines) - raised[-1] <= 40:
            # An exception speaks for itself, but a bare assertion only by the code above it.
            start = raised[-1] - 2 * lines[raised[-1]].endswith("AssertionError")
            is_a_bug = MISTAKE_IN_CODE.search(lines[raised[-1]])
            return (
                "" if is_a_bug else _join(lines_about_nan(lines[max(0, start) : raised[-1] + TELLING_LINES]))
            )
    own = [[line for line in lines if not FROM_SLURM.search(line)] for lines in (stdout, stderr)]
    return _join([line for lines in own for line in lines_about_nan(lines[-TELLING_LINES:])])


def _is_about_data(line: str, data: str | None) -> bool:
    """Whether what is missing is the sweep's data, or lies in a folder that is named like data."""
    quoted = re.findall(r"['\"]([^'\"]+)['\"]", line)
    if data and data in line:
        return True
    if not quoted:
        return re.search(r"(?i)\b(data|datasets?|imagenet|cifar\d*)\b", line) is not None
    missing = Path(quoted[-1])
    # Many clusters keep everything under /data, so a folder that is there proves nothing.
    absent = [path.name for path in (missing, *missing.parents) if not (path.is_absolute() and path.exists())]
    return any(map(DATA_FOLDER.fullmatch, absent))


def _telling(lines: list[str]) -> list[str]:
    """The end of the program's own last traceback, or else its last lines."""
    noise = (FROM_SLURM, FROM_RUNTIME, LAUNCHER_CHATTER, NATIVE_STACK)
    own = [line for line in lines if line.strip(" ^~") and not any(kind.search(line) for kind in noise)]
    raised = [index for index, line in enumerate(own) if EXCEPTION.search(line)]
    # Other ranks only notice that one has gone, and torchrun only that a child has.
    firsthand = [i for i in raised if not LOST_PEER.search(own[i]) and not LAUNCHER_FAILED.search(own[i])]
    is_traceback = raised and (len(own) - raised[-1] <= 40)
    end = (firsthand or raised)[-1] + 1 if is_traceback else len(own)
    return own[:end][-TELLING_LINES:]


def _join(lines: list[str]) -> str:
    return "\n".join(line[:400] for line in lines[-TELLING_LINES:])
