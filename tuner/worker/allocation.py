"""The job that a worker runs in: who it is, how long it has, and what comes after it."""

import math
import os
import shutil
import socket
import time

from tuner.cluster.containers.images import node_local_folder
from tuner.cluster.evidence import Evidence
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.pool import Need, Pool
from tuner.cluster.workstation import processes as workstation
from tuner.store.profile import Profile
from tuner.store.records import Owner
from tuner.store.sweeps import SweepFolder, Version


class Allocation:
    """A process on a workstation. It has no time limit, and its keeper looks after the pool."""

    def __init__(self, version: Version, me: Owner | None = None) -> None:
        self.profile = Profile.from_json(version.profile)
        self.me = me or workstation.owner_of(os.getpid())
        self.evidence = Evidence(self.profile.poll_seconds, self.me.site)
        self.started = time.monotonic()
        self.deadline = math.inf
        self._cache_prefix = f"tune-{os.getuid()}-{self.me.site}-"
        self.cache = f"{self._cache_prefix}{self.me.job}-{self.me.life}"

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def rename(self, name: str) -> None:
        pass

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        return True

    def requeue(self) -> bool:
        return False

    def dismiss_waiting(self, up_to_version: int) -> None:
        pass

    def is_answered(self) -> bool:
        return True

    def was_given_up(self, *, fresh: bool = False) -> bool:
        """Then it must touch no job: its own id may already be a successor's."""
        return False

    def clear_caches(self, *, own: bool) -> None:
        """Killed jobs leave theirs behind, staged data and all, where no epilogue tidies up."""
        owners = {}
        for path in node_local_folder(self.profile).glob(f"{self._cache_prefix}*"):
            job, _, life = path.name.removeprefix(self._cache_prefix).partition("-")
            if life.isdecimal():
                owners[Owner(self.me.backend, job, int(life), self.me.site, self.me.user, self.me.host)] = (
                    path
                )
        for owner in ({self.me} & set(owners)) if own else self.evidence.dead_among(owners):
            shutil.rmtree(owners[owner], ignore_errors=True)


class SlurmAllocation(Allocation):
    def __init__(self, folder: SweepFolder, version: Version) -> None:
        variables = os.environ
        me = Owner(
            backend="slurm",
            # Never SLURM_JOB_ID: the last task's is the whole array's.
            job=f"{variables['SLURM_ARRAY_JOB_ID']}_{variables['SLURM_ARRAY_TASK_ID']}",
            life=int(variables.get("SLURM_RESTART_COUNT", 0)),
            site=variables.get("SLURM_CLUSTER_NAME", ""),
            user=slurm.user_name(),
            host=variables.get("SLURMD_NODENAME") or socket.gethostname(),
        )
        super().__init__(version, me)
        self.pool = Pool(folder, self.evidence, me)
        self.deadline = time.monotonic() + version.request["time"]
        self._nodes = int(version.request["nodes"])
        self._read_deadline()
        if job := (self.evidence.jobs() or {}).get(me.job):
            self.started = min(self.started, self.evidence.asked_at - job.seconds_used)

    def _read_deadline(self) -> None:
        """Slurm's is the true one: modules took time to load, and an administrator may have moved it."""
        job = (self.evidence.jobs() or {}).get(self.me.job)
        if job and job.phase == "running" and job.seconds_left is not None:
            self.deadline = self.evidence.asked_at + job.seconds_left

    def rename(self, name: str) -> None:
        slurm.succeeds("scontrol", "update", f"JobId={self.me.job}", f"JobName={name}")

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        self._read_deadline()
        if not self.profile.can_submit or self.was_given_up():
            return not self.evidence.refusal
        answered = self.pool.tend(version, need, leaving=leaving)
        if self.pool.refusal:
            print(f"Slurm refused a further job: {self.pool.refusal}", flush=True)
        return answered

    def requeue(self) -> bool:
        return self.profile.can_requeue and slurm.succeeds("scontrol", "requeue", self.me.job)

    def dismiss_waiting(self, up_to_version: int) -> None:
        self.pool.dismiss(range(up_to_version + 1))

    def is_answered(self) -> bool:
        return self.evidence.jobs(fresh=True) is not None

    def was_given_up(self, *, fresh: bool = False) -> bool:
        self.evidence.jobs(fresh=fresh)
        return bool(self.evidence.dead_among([self.me]))

    def clear_caches(self, *, own: bool) -> None:
        if own and self._nodes > 1 and not os.environ.get("SLURM_TMPDIR") and self.seconds_left() > 0:
            slurm.run_on_each_node(
                self._nodes, ["rm", "-rf", str(node_local_folder(self.profile) / self.cache)]
            )
        super().clear_caches(own=own)


def allocation_for(folder: SweepFolder, version: Version) -> Allocation:
    return SlurmAllocation(folder, version) if version.profile["backend"] == "slurm" else Allocation(version)
