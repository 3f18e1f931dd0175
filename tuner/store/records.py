"""What reading a run folder gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.space.sweep import Params, Sweep

STATES = ("pending", "running", "paused", "completed", "stopped", "diverged", "failed", "cancelled")

Curve = Sequence[tuple[int, float]]


@dataclass(frozen=True, slots=True)
class Owner:
    """The worker that made a claim, in enough detail to ask whether it still lives."""

    backend: str  # slurm or workstation
    job: str  # ARRAY_TASK, as in 1234_5; a process id on a workstation
    life: int  # Slurm's restart count, or the process's start time: ids alone get reused
    site: str  # Slurm's cluster name, or the workstation's host name
    user: str
    host: str


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    number: int
    owner: Owner
    version: int  # of the sweep, which names the code and the resources
    started: float  # by the worker's clock: for display, never for decisions
    seconds: float
    gpu_hours: float
    # running, lost, interrupted, paused, stopped, completed, diverged, failed or cancelled
    outcome: str
    cause: str | None = None
    detail: str = ""  # why it ended, or the telling lines of its log
    position: float = 0.0  # epochs done, with the part of one that a checkpoint holds
    clean_slate: bool = False  # the user has since asked for a retry, or deleted its checkpoints


@dataclass(slots=True)
class TrialRecord:
    run: str
    config: str
    params: Params  # every value that affects results
    sweep: str
    state: str = "pending"
    cause: str | None = None
    detail: str = ""
    epochs: int = 0  # the last one reported
    curve: Curve = ()  # (epoch, finite value of the sweep's metric), by epoch
    attempts: int = 0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    lost_gpu_hours: float = 0.0  # the part spent in attempts that were killed or failed
    confirms: str | None = None  # the id of the trial that this one repeats on a fresh seed
    keys: Sequence[str] = ()  # the names that the program reported
    damaged_lines: int = 0  # in its metrics files
    pausable: bool = True
    owner: Owner | None = None  # of the last attempt
    version: int = 0  # of the sweep at the last attempt; 0 when another sweep made that

    @property
    def id(self) -> str:
        """Also the trial's folder, relative to the run folder."""
        return f"{self.config}/{self.run}"


@dataclass(frozen=True)
class SweepRecord:
    sweep: Sweep  # as last submitted
    # active, finished, cancelled, halted, or idle: work is left but no job is there to do it
    state: str
    detail: str = ""  # why it halted or finished early
    gpus: int = 0  # that one trial holds, over all nodes
    parallel: int = 1
    workers_running: int | None = None  # None: the scheduler was not asked, or did not answer
    workers_waiting: int | None = None
    cluster: str = ""
    data: str | None = None
    image: str | None = None
    only_confirms: bool = False


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    sweeps: dict[str, SweepRecord]
    trials: list[TrialRecord]
    notes: list[str] = field(default_factory=list)  # warnings for the reader
