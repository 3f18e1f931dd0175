"""Why trials fail, what to do about each cause, and when another attempt can succeed."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.common.state import Cause, Outcome, Reason
from tuner.store.records import AttemptRecord


@dataclass(frozen=True)
class Remedy:
    advice: str
    flags: str = ""  # for `tune resume OUT --failed`


REMEDIES = {
    Cause.GPU_MEMORY: Remedy("Lower batch_size, raise accumulate, or add GPUs", "--gpus N"),
    Cause.HOST_MEMORY: Remedy("Ask for more memory", "--memory 64G"),
    Cause.NODE: Remedy("Check the GPU and its driver (tune doctor --job helps)"),
    Cause.DATA: Remedy("Check the path and the files", "--data PATH"),
    Cause.CONTAINER: Remedy("Check the image and binds (tune doctor helps)", "--image FILE"),
    Cause.SETUP: Remedy("Mend the profile's srun_args or the image, as the message says", "--cluster NAME"),
    Cause.DISK: Remedy("Free space or quota (tune clean helps)"),
    Cause.NO_PROGRESS: Remedy("Give it longer jobs or checkpoints", "--time 24:00:00"),
    Cause.NO_METRIC: Remedy("Mend program.metrics and submit again. If it is right as it stands"),
    Cause.ISOLATION: Remedy("Mend the entry as the message says, and submit again. If it was a false alarm"),
    Cause.ENTRY: Remedy("Mend the entry as the message says (tune try helps), and submit again. Otherwise"),
    Cause.PROGRAM: Remedy("Mend the program", "--new-code"),
}
REASON_WORDS = {
    Reason.NO_CONTROLLER: "Slurm's controller did not answer srun",
    Reason.SHARED_FAILURE: "the process that it shared failed, so it goes on alone",
    Reason.BUDGET: "the gpu_hours budget is spent",
    Reason.TIME_LIMIT: "time limit",
    Reason.SHORT_JOB: "time limit of a job that was shortened to start sooner",
    Reason.PREEMPTED: "preempted, or its job was cancelled",
    Reason.HUNG: "hung: no sign of life for longer than resources.hang_time",
}
# The other causes would fail the same way again.
RETRIES = {Cause.NODE: 3, Cause.CONTAINER: 1, Cause.SETUP: 1}
# Attempts in a row that may get no further. Being killed is not the trial's fault, so it counts for less.
FRUITLESS_TURNS = 3
FRUITLESS_KILLS = 10
MAY_BE_THE_SAVE = (Cause.PROGRAM, Cause.DATA)  # these are tried again only while there are saves to try
OWN_FAULTS = (Reason.TIME_LIMIT, Reason.HUNG)


def may_retry(cause: Cause, earlier: Sequence[AttemptRecord]) -> bool:
    """Whether a failure of this cause gets another attempt.

    Failures before the trial last advanced do not count, since a long trial can meet several bad nodes.
    """
    return sum(attempt.cause == cause for attempt in _fruitless(earlier)) < RETRIES.get(cause, 0)


def stalled(attempts: Sequence[AttemptRecord]) -> str | None:
    """Why to give up on a trial whose attempts, all ended, get nowhere."""
    fruitless = [attempt for attempt in _fruitless(attempts) if attempt.outcome != Outcome.CANCELLED]
    fruitless = [attempt for attempt in fruitless if attempt.cause not in MAY_BE_THE_SAVE]
    own = [attempt for attempt in fruitless if attempt.reason in OWN_FAULTS]
    if len(own) < FRUITLESS_TURNS and len(fruitless) < FRUITLESS_KILLS:
        return None
    last = fruitless[-1]
    return f"{len(fruitless)} attempts in a row got no further; the last: {last.detail or last.outcome}"


def _fruitless(attempts: Sequence[AttemptRecord]) -> Sequence[AttemptRecord]:
    """The attempts since the trial last advanced."""
    furthest, since = 0.0, 0
    for index, attempt in enumerate(attempts):
        if attempt.clean_slate:
            furthest, since = 0.0, index + 1
        elif attempt.position > furthest:
            furthest, since = attempt.position, index + 1
    return attempts[since:]
