"""The job that a worker runs in: who it is, how long it has, how it starts ranks, and what comes after it."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.cluster.containers.images import node_local_folder
from tuner.cluster.devices import first_gpu_name
from tuner.store.reading import DeadAmong
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version


@dataclass(frozen=True)
class Need:
    """What a sweep wants of its pool of workers."""

    demand: int  # trials that a worker could start now
    busy: Collection[str] = ()  # jobs that are running trials
    attempts: int = 0
    bad_nodes: Collection[str] = ()
    min_time: int = 0  # seconds: the shortest job that is worth having; 0 for none but a whole one
    memory: int = 0  # MB on each node, where trials need more than the sweep first asked for


def usual_grace(time_limit: int) -> int:
    """The seconds that a trial gets to save before a job's end, unless the user says otherwise."""
    return max(1, min(300, time_limit // 6))


class Allocation:
    """The job that a worker runs in.

    This base is a process on this machine: it has no time limit, and someone else looks after the pool.
    """

    has_queue = False  # it keeps its pool itself, and its ranks and its successors may be on other nodes
    master_address = "127.0.0.1"

    def __init__(self, folder: SweepFolder, version: Version, me: Owner, choice: int = 0) -> None:
        """`choice`: which of the request's types of GPU the job asked for."""
        self.folder, self.version, self.me = folder, version, me
        self.profile, self.request = version.profile, version.request.choices[choice]
        self.cut_to = 0  # seconds, where the scheduler shortened the job so that it could start sooner
        self.wait_ratio = 0.0  # of such a job: its wait in the queue, over its length
        self.memory = math.inf  # MB on each node, where a job with more could be had
        self.started = time.monotonic()
        self.deadline = math.inf
        self._cache_prefix = f"tune-{os.getuid()}-{me.site}-"
        self.cache = f"{self._cache_prefix}{me.job}-{me.life}"

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def grace_time(self) -> int:
        is_shorter = self.cut_to and not self.request.keeps_grace
        return usual_grace(self.cut_to) if is_shorter else self.request.grace_time

    @cached_property
    def gpu(self) -> str:
        """The type of its GPUs: as it was asked for, or else as the driver names it. Empty if unknown."""
        if self.request.gpu_type or not self.request.gpus or self.profile.fake_gpus:
            return self.request.gpu_type or ""
        return first_gpu_name()

    def more_memory(self) -> int:
        """The megabytes to ask for after a trial ran out of them here; 0 if no more can be had."""
        return 0

    def is_surplus(self) -> bool:
        """Whether jobs for another type of GPU have started first, and filled the pool."""
        return False

    def rank_commands(self, launcher: Sequence[str], version: Version) -> list[list[str]]:
        """The commands that start a Python with the arguments `launcher` for each rank."""
        return [[sys.executable, *launcher, str(rank)] for rank in range(self.request.tasks_per_node)]

    def end_ranks(self, process: "subprocess.Popen[bytes]") -> None:
        """End one of `rank_commands`, whose standard input has just been closed. Here that is enough."""

    def rename(self, name: str) -> None:
        pass

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        """Top the pool up. False when nothing is sure to come after this job."""
        return True

    def call_up(self, folder: SweepFolder, version: Version, need: Need) -> None:
        """Start workers for the next stage, unless `Backend.queue_behind` has seen to them."""

    def is_preempted(self, *, fresh: bool = False) -> bool:
        """Whether the job has been preempted: it has a grace time left, and will then be ended."""
        return False

    @property
    def next_poll(self) -> float:
        """When the scheduler may be asked again."""
        return math.inf

    def requeue(self, need: Need) -> bool:
        """Put this job back in the queue.

        False if it cannot be, or would not ask for what a new job would.
        """
        return False

    def cancel_waiting(self, up_to_version: int) -> None:
        pass

    def is_answered(self) -> bool:
        return True

    def was_given_up(self, *, fresh: bool = False) -> bool:
        """Whether the scheduler has given this job up.

        It must then touch no job, since its own id may already be a successor's.
        """
        return False

    def clear_own_cache(self) -> None:
        shutil.rmtree(node_local_folder(self.profile) / self.cache, ignore_errors=True)

    def clear_dead_caches(self, dead_among: DeadAmong) -> None:
        """Remove the caches that killed jobs left on this node, where no epilogue tidies up."""
        caches = {}
        for path in node_local_folder(self.profile).glob(f"{self._cache_prefix}*"):
            job, _, life = path.name.removeprefix(self._cache_prefix).partition("-")
            if life.isdecimal():
                caches[replace(self.me, job=job, life=int(life))] = path
        for owner in dead_among(caches):
            shutil.rmtree(caches[owner], ignore_errors=True)
