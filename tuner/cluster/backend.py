"""The interface of a backend: what starts, lists and cancels workers, and knows which are dead."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar, Literal

from tuner.cluster.allocation import Allocation, Need, usual_grace
from tuner.common.errors import UserError
from tuner.space.schema.quantities import format_time
from tuner.space.sweep import Resources
from tuner.store.profile import BACKENDS, JobRequest, Profile
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version

LONGEST_GRACE = 65535  # the most that Slurm's --signal accepts
Status = Literal["ok", "warning", "failed", "skipped"]
Answer = tuple[Status, str]


@dataclass(frozen=True)
class Finding:
    """What a check of `tune doctor` says."""

    check: str
    status: Status
    detail: str  # for a warning or a failure, it ends with the fix


class NotStarted(UserError):
    """No worker could be started for a sweep that is saved already."""

    def __init__(self, problem: str, out: Path) -> None:
        super().__init__(f"{problem}\nThe sweep is saved in {out}; submit or resume it again.")
        self.problem = problem


@dataclass(frozen=True)
class Started:
    job_id: str | None = None  # None when no new worker was needed
    workers: int = 0
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Workers:
    running: int
    waiting: int
    has_jobs: bool  # of any kind, even one that is ending or stands behind others
    stuck: str | None = None  # why none will ever start by itself
    why_waiting: str = ""  # about the worker that should start next


class Backend(ABC):
    has_queue: ClassVar[bool]  # workers wait for other machines, and have a time limit

    def __init__(self, poll_seconds: float = math.inf) -> None:
        self.poll_seconds = poll_seconds  # for how long an answer of the scheduler is good

    @property
    def is_silent(self) -> bool:
        """Whether the last question to the scheduler went unanswered."""
        return False

    @abstractmethod
    def resolve(self, profile: Profile, resources: Resources, account: str | None) -> JobRequest:
        """What one job asks for, or an error with the nearest that the site gives. It needs no scheduler."""

    def check_out_folder(self, out: Path) -> None:
        """Refuse a path that its jobs could not log to. It touches nothing."""
        return

    @abstractmethod
    def check(self, profile: Profile, request: JobRequest) -> None:
        """Refuse what would keep every job from starting."""

    def warnings(self) -> list[str]:
        """Warnings about the user's environment."""
        return []

    @abstractmethod
    def examine(
        self, profile: Profile, resources: Resources, account: str | None, out: Path
    ) -> list[Finding]:
        """The findings of `tune doctor` about the scheduler. It starts no job."""

    @abstractmethod
    def start(self, folder: SweepFolder, version: Version, need: Need) -> Started:
        """Start the workers that the version lacks. Safe to repeat: those that are there are counted."""

    @abstractmethod
    def queue_behind(self, folder: SweepFolder, earlier: SweepFolder, workers: int) -> None:
        """Have a later stage's workers wait for the earlier one, unless its workers can call them up."""

    @abstractmethod
    def workers(self, folder: SweepFolder) -> Workers | None:
        """The sweep's running and waiting workers; None when that cannot be known."""

    def cancel_waiting(self, folder: SweepFolder) -> None:
        return None

    @abstractmethod
    def kill(self, folder: SweepFolder, busy: Collection[Owner]) -> bool:
        """End the sweep's workers at once. False when the scheduler did not answer, or would not."""

    @abstractmethod
    def can_ask_about(self, owner: Owner) -> bool:
        """Whether the scheduler can say if this worker lives.

        It cannot for another machine or cluster, nor for private jobs.
        """

    @abstractmethod
    def dead_among(self, owners: Collection[Owner]) -> set[Owner]:
        """The workers that the scheduler says are gone; a clock or silence never counts.

        Read the owners before asking.
        """

    @abstractmethod
    def allocation(self, folder: SweepFolder, version: Version, choice: int = 0) -> Allocation:
        """The job that the calling worker runs in. `choice` says which type of GPU that job asked for."""


class Backends:
    """All backends, each loaded when it is first needed. A sweep that was moved has workers of several."""

    def __init__(self, poll_seconds: float = math.inf) -> None:
        self._poll_seconds = poll_seconds
        self._loaded: dict[str, Backend] = {}

    def __getitem__(self, name: str) -> Backend:
        if name not in self._loaded:
            self._loaded[name] = import_module(f"tuner.cluster.{name}.backend").BACKEND(self._poll_seconds)
        return self._loaded[name]

    @property
    def is_silent(self) -> bool:
        return any(backend.is_silent for backend in self._loaded.values())

    def can_ask_about(self, owner: Owner) -> bool:
        return owner.backend in BACKENDS and self[owner.backend].can_ask_about(owner)

    def dead_among(self, owners: Iterable[Owner]) -> set[Owner]:
        askable = list(filter(self.can_ask_about, owners))
        dead: set[Owner] = set()
        for name in {owner.backend for owner in askable}:
            dead |= self[name].dead_among([owner for owner in askable if owner.backend == name])
        return dead


def backend_of(profile: Profile) -> Backend:
    return Backends()[profile.backend]


def grace_time(resources: Resources, time_limit: int) -> int:
    if resources.grace_time is None:
        return usual_grace(time_limit)
    if resources.grace_time > min(time_limit - 1, LONGEST_GRACE):
        raise UserError(
            f"resources.grace_time: {resources.grace_time} s to save leaves too little of a job of "
            f"{format_time(time_limit)}; lower it, or raise --time"
        )
    return resources.grace_time


def finding(check: str, examine: Callable[[], Answer], *, after: Finding | None = None) -> Finding:
    """Run one check. A check that depends on a failed one is skipped, so that each fault is told once."""
    if after and after.status == "failed":
        return Finding(check, "skipped", f"mend the {after.check} check first")
    try:
        return Finding(check, *examine())
    except UserError as error:
        return Finding(check, "failed", str(error).removeprefix(f"{check}: "))
