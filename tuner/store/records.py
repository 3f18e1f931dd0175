"""The records that reading a run folder returns."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.common.state import Cause, Outcome, Reason, State, SweepState, trial_state
from tuner.metrics.axis import Counting
from tuner.metrics.records import Curve
from tuner.programs.pausing.continuation import Finding
from tuner.space.sweep import Params, Sweep


@dataclass(frozen=True, slots=True)
class Owner:
    """The worker that made a claim, in enough detail to ask whether it still lives."""

    backend: str  # slurm or workstation
    job: str  # ARRAY_TASK, as in 1234_5; a process id on a workstation
    life: int  # Slurm's restart count, or the process's start time: ids alone get reused
    site: str  # Slurm's cluster name, or the workstation's host name
    user: str
    host: str
    cluster: str = ""  # as its job named it to Slurm, where that is not the one that answers by default


@dataclass(frozen=True)
class Ending:
    """How an attempt ended."""

    outcome: Outcome
    cause: Cause | None = None
    reason: Reason | None = None
    detail: str = ""  # for people: the reason in words, or the telling lines of its log
    retry: bool = False  # it failed, and another attempt may not
    position: float = 0.0
    node: str | None = None  # where the first rank failed
    memory_needed: int = 0  # MB for the job of its next attempt, after it ran out of host memory


@dataclass(frozen=True, slots=True)
class Timing:
    """The seconds of a job in which a trial gets no further."""

    start: float  # until it trains
    stretch: float = 0.0  # between two saves: the most that is lost at the job's end
    save: float | None = None  # from being asked to stop until it had ended; None until it was asked
    wait_ratio: float = 0.0  # where its job was shortened: that job's wait in the queue, over its length


@dataclass
class Usage:
    seconds: float = 0.0
    gpu_hours: float = 0.0
    redone: float = 0.0  # the share of the earlier attempts' points that it had to train again
    note: str = ""  # for the user, about how the entry describes the program
    numbers: dict[str, float] | None = None  # the last reports of those that the search goes by
    checkpoint_bytes: int = 0  # at its end
    other_bytes: int = 0  # in the rest of the trial's folder
    gpu: str = ""  # the type that it ran on
    has_reported: bool = False
    peak_memory: int = 0  # MB of host memory, on its first node
    timing: Timing | None = None


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    number: int
    owner: Owner
    version: int  # of the sweep, which names the code and the resources
    started: float  # by the worker's clock: for display, never for decisions
    seconds: float
    gpu_hours: float
    outcome: Outcome
    cause: Cause | None = None
    detail: str = ""
    position: float = 0.0  # epochs done, with the part of one that a checkpoint holds
    clean_slate: bool = False  # the user has since asked for a retry, or deleted its checkpoints
    reason: Reason | None = None


@dataclass(slots=True)
class TrialRecord:
    run: str
    config: str
    params: Params  # every value that affects results
    sweep: str
    state: State = State.PENDING
    cause: Cause | None = None
    detail: str = ""
    epochs: int | float = 0  # its progress: the last epoch reported, a part of one, or a step
    curve: Curve = ()  # (epoch, finite value of the sweep's metric), by epoch
    attempts: int = 0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    cut_off_seconds: float = 0.0  # in attempts that were interrupted, killed or failed
    redone_seconds: float = 0.0  # the part of its time whose work it had to do again
    confirms: str | None = None  # the id of the trial that this one repeats on a fresh seed
    keys: Sequence[str] = ()  # the names that the program reported
    counting: Counting | None = None  # what was known of how the program counts, when its curve was placed
    damaged_lines: int = 0  # in its metrics files
    note: str = ""  # for the user, about how the entry describes the program
    numbers: dict[str, float] | None = None  # the last reports of those that the search goes by
    why: str = ""  # the search added it
    first_started: float = 0.0  # by a worker's clock
    mark: str = ""  # why it is to go no further, whatever the search thinks
    checkpoint_bytes: int = 0  # when its last attempt ended, unless they were deleted since
    other_bytes: int = 0
    gpu: str = ""  # the type on which it made its last report; empty without one, and in format 1
    peak_memory: int = 0  # MB of host memory
    memory_needed: int = 0  # MB, once it has run out of host memory
    timing: Timing | None = None
    # Of the last attempt
    started: float = 0.0
    outcome: Outcome | None = None
    reason: Reason | None = None
    retry: bool = False
    owner: Owner | None = None
    version: int = 0  # of the sweep; 0 when another sweep made the attempt
    fingerprint: str = ""  # of the code and settings that ran; empty in format 1

    @property
    def id(self) -> str:
        """The trial's id, which is also its folder, relative to the run folder."""
        return f"{self.config}/{self.run}"

    @property
    def short_id(self) -> str:
        """The id that users see and type. It begins with a letter, so that it is never taken for a rank."""
        digest = hashlib.sha256(self.id.encode(errors="surrogateescape")).digest()
        return chr(ord("a") + digest[-1] % 26) + base64.b32encode(digest[:5])[:6].decode().lower()

    def state_in(self, sweep: SweepState = SweepState.ACTIVE, *, dropped: bool = False) -> State:
        return trial_state(
            self.outcome, retry=self.retry, dropped=dropped, marked=bool(self.mark), sweep=sweep
        )


@dataclass(frozen=True)
class SweepEnd:
    state: SweepState  # finished, halted or cancelled
    detail: str = ""  # why it halted, or finished early
    lacks_metric: bool = False  # it halted because no trial reports its metric


@dataclass(frozen=True)
class SweepRecord:
    sweep: Sweep  # as last submitted
    state: SweepState
    end: SweepEnd | None = None
    gpus: int = 0  # that one trial holds, over all nodes
    parallel: int = 1
    workers_running: int | None = None  # None: the scheduler was not asked, or did not answer
    workers_waiting: int | None = None
    why_waiting: str = ""  # Slurm's reason in words, and when it expects the next worker to start
    memory: int | None = None  # MB on each node, as its jobs first asked
    speed_gpu: str = ""  # the type of GPU whose speeds count; see `store/sweeps/speeds.py`
    cluster: str = ""
    data: str | None = None
    image: str | None = None
    only_confirms: bool = False
    added: Sequence[str] = ()  # the ids of the trials that `tune add` added
    continues: Finding | None = None  # whether its program continues after a pause, once that is known


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    sweeps: dict[str, SweepRecord]
    trials: list[TrialRecord]  # those that count; see `set_apart`
    notes: list[str] = field(default_factory=list)  # warnings for the reader
    out_of_reach: set[Owner] = field(default_factory=set)  # workers of which nothing can be learned here
    # Results of earlier code or of a stage that is gone. They are kept here so that nothing ranks them.
    set_apart: "Snapshot | None" = None
