"""The states of trials and sweeps, and the two pure functions that derive them.

The values are stored in run folders and printed by --json, so they never change.
"""

from enum import StrEnum, auto


class State(StrEnum):
    """The state of a trial."""

    PENDING = auto()
    RUNNING = auto()
    PAUSED = auto()
    COMPLETED = auto()
    STOPPED = auto()
    DIVERGED = auto()
    FAILED = auto()
    CANCELLED = auto()


WAITING = (State.PENDING, State.PAUSED)  # a free worker could take it up
OPEN = (*WAITING, State.RUNNING)


class Outcome(StrEnum):
    """How one attempt at a trial ended."""

    RUNNING = auto()
    LOST = auto()  # its worker died without recording an end
    INTERRUPTED = auto()
    PAUSED = auto()
    COMPLETED = auto()
    STOPPED = auto()
    DIVERGED = auto()
    FAILED = auto()
    CANCELLED = auto()


class Cause(StrEnum):
    """Why an attempt failed."""

    GPU_MEMORY = auto()
    HOST_MEMORY = auto()
    NODE = auto()
    DATA = auto()
    CONTAINER = auto()
    SETUP = auto()  # of the site or its profile, such as an option that srun does not know
    DISK = auto()
    NO_PROGRESS = auto()
    NO_METRIC = auto()  # it ran to its end, and `program.metrics` read nothing
    ISOLATION = auto()  # it used files that are another run's too, so its results may not be its own
    ENTRY = auto()  # a value did not arrive, or another number was read than the one that was meant
    PROGRAM = auto()

    @classmethod
    def _missing_(cls, value: object) -> "Cause":
        return cls.PROGRAM  # a later release's, in a folder that frozen workers still read


MEMORY_CAUSES = (Cause.GPU_MEMORY, Cause.HOST_MEMORY)


class Reason(StrEnum):
    """Why an attempt that did not fail ended early. When there are several, the last in this list counts."""

    OUTSIDE = auto()  # a signal, a lost rank or a port that was taken
    NO_CONTROLLER = auto()
    SHARED_FAILURE = auto()
    PAUSE = auto()
    BUDGET = auto()
    TIME_LIMIT = auto()
    SHORT_JOB = auto()  # the time limit of a job that Slurm had shortened to fit a gap
    PREEMPTED = auto()
    HUNG = auto()
    CANCEL = auto()
    STOP = auto()
    MARKED = auto()  # by `tune stop`, or to keep within `paused_space`
    DIVERGED = auto()

    @classmethod
    def _missing_(cls, value: object) -> "Reason":
        return cls.OUTSIDE

    def overrides(self, other: "Reason | None") -> bool:
        order = list(Reason)
        return other is None or order.index(self) > order.index(other)

    @property
    def outcome(self) -> Outcome:
        return _OUTCOME_OF.get(self, Outcome.INTERRUPTED)


_OUTCOME_OF = {
    Reason.PAUSE: Outcome.PAUSED,
    Reason.BUDGET: Outcome.PAUSED,
    Reason.CANCEL: Outcome.CANCELLED,
    Reason.STOP: Outcome.STOPPED,
    Reason.MARKED: Outcome.STOPPED,
    Reason.DIVERGED: Outcome.DIVERGED,
}


class SweepState(StrEnum):
    ACTIVE = auto()
    IDLE = auto()  # work is left, but no job is there to do it
    FINISHED = auto()
    HALTED = auto()
    CANCELLED = auto()


BROKEN_OFF = (SweepState.HALTED, SweepState.CANCELLED)  # until the user resumes, no worker claims a trial

_STATE_AFTER = {
    Outcome.RUNNING: State.RUNNING,
    Outcome.PAUSED: State.PAUSED,
    Outcome.COMPLETED: State.COMPLETED,
    Outcome.STOPPED: State.STOPPED,
    Outcome.DIVERGED: State.DIVERGED,
    Outcome.FAILED: State.FAILED,
}
_LEFT_OVER = {SweepState.CANCELLED: State.CANCELLED, SweepState.FINISHED: State.STOPPED}


def trial_state(
    last: Outcome | None,
    *,
    retry: bool = False,
    dropped: bool = False,
    marked: bool = False,
    sweep: SweepState = SweepState.ACTIVE,
) -> State:
    """From the outcome of its last attempt, if any. One that was cut off waits, like a trial not yet begun.

    `retry`: it is to be tried again all the same. `dropped`: its entry no longer has it.
    `marked`: it is to go no further.
    """
    state = State.PENDING if last is None or retry else _STATE_AFTER.get(last, State.PENDING)
    if marked and state in WAITING:
        return State.STOPPED
    if dropped and state in OPEN:
        return State.CANCELLED
    return _LEFT_OVER.get(sweep, state) if state in WAITING else state


def sweep_state(
    ending: SweepState | None, *, is_busy: bool, has_jobs: bool = True, has_work: bool = True
) -> SweepState:
    """A sweep's state, from its recorded ending if any. `is_busy`: a trial runs. `has_work`: one could."""
    if ending in BROKEN_OFF or (ending and not is_busy):
        return ending
    if is_busy or has_jobs:
        return SweepState.ACTIVE
    return SweepState.IDLE if has_work else SweepState.FINISHED
