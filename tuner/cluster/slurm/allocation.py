"""A worker's own task of a job array."""

import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.containers.images import node_local_folder, srun_options
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm import options, survey
from tuner.cluster.slurm.commands import Phase
from tuner.cluster.slurm.pool import Pool, jobs_of
from tuner.cluster.slurm.queue import Queues
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version


class SlurmAllocation(Allocation):
    has_queue = True

    def __init__(self, folder: SweepFolder, version: Version, choice: int, queues: Queues) -> None:
        me = Owner(
            backend="slurm",
            # Never SLURM_JOB_ID: the last task's is the whole array's.
            job=f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}",
            life=int(os.environ.get("SLURM_RESTART_COUNT", 0)),
            site=os.environ.get("SLURM_CLUSTER_NAME", ""),
            user=slurm.user_name(),
            host=os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
            cluster=version.request.cluster,
        )
        super().__init__(folder, version, me, choice)
        queue = queues[me.cluster]
        self._queues, self._queue, queue.site = queues, queue, me.site
        self.master_address = _address_of(me.host)
        self._pool = Pool(folder, queue, me)
        self.deadline = time.monotonic() + self.request.time
        self._limit: int | None = None
        self._was_answered = True
        self._read_deadline()
        if job := (queue.jobs() or {}).get(me.job):
            self.started = min(self.started, queue.asked_at - job.seconds_used)
        if self.request.may_grow and options.MEMORY not in self._pool.submitter.refused(version):
            self.memory = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or math.inf

    def _read_deadline(self) -> None:
        """Ask Slurm when the job ends: modules took time to load, and an administrator may have moved it."""
        job = (self._queue.jobs() or {}).get(self.me.job)
        if job and job.phase == Phase.RUNNING and job.seconds_left is not None:
            self.deadline = self._queue.asked_at + job.seconds_left
            if self._limit != job.time_limit:
                self._limit = job.time_limit
                self._note_cut(job.time_limit or self.request.time)

    def _note_cut(self, limit: int) -> None:
        """Note whether Slurm shortened this job to fit a gap.

        A site or an administrator may lower a limit too, but then no other job would get a longer one.
        """
        self.cut_to, self.wait_ratio = 0, 0.0
        if limit >= self.request.time:
            return
        shown = slurm.ask(["scontrol", "show", "job", self.me.job], self.me.cluster) or ""
        if "TimeMin=N/A" not in shown:
            self.cut_to, self.wait_ratio = limit, _seconds_waited(shown) / limit

    def more_memory(self) -> int:
        """Twice the job's memory, up to the part of a node that goes with its GPUs."""
        if math.isinf(self.memory):
            return 0
        share = 0
        with suppress(slurm.SlurmError):
            share = survey.memory_share(self.request, survey.node_kinds(self.me.cluster))
        more = min(2 * int(self.memory), share)
        return more if more > 1.05 * self.memory else 0

    def is_surplus(self) -> bool:
        if not self.version.request.other_gpus:
            return False
        running = jobs_of(self._pool.read_submissions(), self._queue.jobs() or {}).running
        order = [job.id for job in sorted(running, key=lambda job: (job.start, job.id))]
        return self.me.job in order[self.version.parallel :]

    def rank_commands(self, launcher: Sequence[str], version: Version) -> list[list[str]]:
        request = self.request
        srun = [
            *("srun", "--kill-on-bad-exit=1", "--export=ALL", "--input=none"),
            f"--nodes={request.nodes}",
            f"--ntasks={request.nodes * request.tasks_per_node}",
            f"--ntasks-per-node={request.tasks_per_node}",
            f"--cpus-per-task={request.cpus_per_task}",  # Slurm 22.05 does not hand this on from sbatch
        ]
        if version.sweep.resources.trials_per_gpu > 1:
            srun.append("--overlap")
        into_image = srun_options(self.profile, version.image)
        # Where srun itself enters the container, the host's interpreter is out of reach.
        python = self.profile.python if into_image else sys.executable
        return [[*srun, *self.profile.srun_args, *into_image, python, *launcher]]

    def end_ranks(self, process: "subprocess.Popen[bytes]") -> None:
        """Send srun SIGUSR2, which it passes on to the launchers.

        SIGTERM would make it kill them untidily.
        """
        process.send_signal(signal.SIGUSR2)
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=3)
        process.terminate()

    def rename(self, name: str) -> None:
        slurm.scontrol(self.me.cluster, "update", f"JobId={self.me.job}", f"JobName={name}")

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        self._read_deadline()
        has_moved = version.request.cluster != self.me.cluster  # and its workers there look after it
        if not self.profile.can_submit or has_moved or self.was_given_up():
            return not self._queue.refusal
        answered = self._pool.tend(version, need, leaving=leaving)
        if self._was_answered and not (answered or leaving):
            print("Slurm does not answer; what runs goes on", flush=True)
        self._was_answered = answered
        while self._pool.submitter.notes:
            print(self._pool.submitter.notes.pop(0), flush=True)
        if self._pool.submitter.refusal:
            print(f"Slurm refused a further job: {self._pool.submitter.refusal}", flush=True)
        return answered

    def call_up(self, folder: SweepFolder, version: Version, need: Need) -> None:
        if self.profile.can_submit:
            pool = Pool(folder, self._queues[version.request.cluster], self.me)
            pool.tend(version, need, leaving=True)
            if pool.submitter.refusal:
                print(f"Slurm refused the next stage's job: {pool.submitter.refusal}", flush=True)

    def is_preempted(self, *, fresh: bool = False) -> bool:
        jobs = self._queue.jobs(fresh=True) if fresh else self._queue.last_answer
        job = (jobs or {}).get(self.me.job)
        if job and job.is_preempted:
            self._read_deadline()
        return bool(job and job.is_preempted)

    @property
    def next_poll(self) -> float:
        return self._queue.asked_at + self.profile.poll_seconds

    def requeue(self, need: Need) -> bool:
        """Requeue the job, unless it was shortened.

        It would stay so, and only an operator may lengthen it.
        """
        ours = jobs_of(self._pool.read_submissions(), self._queue.last_answer or {})
        asked = ours.submissions.get(self.me.job.partition("_")[0])
        is_outdated = asked and options.updates(
            self.request, asked, need, self._pool.submitter.refused(self.version)
        )
        # A new job may wait for any type of GPU.
        is_alike = not (self.cut_to or is_outdated or self.version.request.other_gpus)
        if not self.profile.can_requeue or (self.profile.can_submit and not is_alike):
            return False
        return slurm.scontrol(self.me.cluster, "requeue", self.me.job)

    def cancel_waiting(self, up_to_version: int) -> None:
        self._pool.cancel_waiting(range(up_to_version + 1))

    def is_answered(self) -> bool:
        return self._queue.jobs(fresh=True) is not None

    def was_given_up(self, *, fresh: bool = False) -> bool:
        self._queue.jobs(fresh=fresh)
        return bool(self._queue.dead_among([self.me]))

    def clear_own_cache(self) -> None:
        if self.request.nodes > 1 and not os.environ.get("SLURM_TMPDIR") and self.seconds_left() > 0:
            cache = node_local_folder(self.profile) / self.cache
            slurm.run_on_each_node(self.request.nodes, ["rm", "-rf", str(cache)])
        super().clear_own_cache()


def _seconds_waited(shown: str) -> float:
    """From when a job could have started until it did, by the text of `scontrol show job`. 0 if unknown."""
    times = dict(re.findall(r"\b(EligibleTime|StartTime)=(\S+)", shown))
    with suppress(KeyError, ValueError):
        began, ended = (datetime.fromisoformat(times[name]) for name in ("EligibleTime", "StartTime"))
        return (ended - began).total_seconds()
    return 0.0


def _address_of(node: str) -> str:
    """A node's address. A NodeName need not be a host's name (`slurm.conf(5)`)."""
    with suppress(OSError):
        socket.getaddrinfo(node, None)
        return node
    found = re.search(r"\bNodeAddr=(\S+)", slurm.ask(["scontrol", "show", "node", node], "") or "")
    return found[1] if found else socket.gethostname()
