"""Keeps a sweep's Slurm jobs in step with its work. The user's command and every worker do this."""

import math
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tuner.cluster.allocation import Need
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm import options
from tuner.cluster.slurm.commands import Phase
from tuner.cluster.slurm.queue import Queue
from tuner.cluster.slurm.submitter import Submitter
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.speeds import speeds_of
from tuner.store.sweeps.submissions import Submission, Submissions

IN_FLIGHT_SECONDS = 600  # the longest that someone else's sbatch, with its repeats, can take
USERS_IN_FLIGHT_SECONDS = 10
MOST_BARREN = 8  # submissions by workers without a single attempt in between


@dataclass
class SweepJobs:
    """A sweep's jobs in the queue."""

    workers: list[slurm.Job] = field(default_factory=list)  # running, or waiting for nothing but a node
    ending: list[slurm.Job] = field(default_factory=list)
    standby: dict[str, Submission] = field(default_factory=dict)  # arrays that wait for other arrays
    submissions: dict[str, Submission] = field(default_factory=dict)  # by array

    @property
    def running(self) -> list[slurm.Job]:
        return [job for job in self.workers if job.phase != Phase.WAITING]

    @property
    def waiting(self) -> list[slurm.Job]:
        return [job for job in self.workers if job.phase == Phase.WAITING]

    def waiting_by_choice(self) -> Counter[int]:
        """How many workers wait for each type of GPU."""
        return Counter(self.submissions[job.array].choice for job in self.waiting)

    @property
    def arrays(self) -> list[str]:
        return sorted({job.array for job in self.workers + self.ending})

    def stuck(self) -> str | None:
        """Why no worker will ever start by itself, and what to do, if that is so."""
        for_ever = f"{slurm.HELD}|{slurm.NEVER_FITS}"
        if not self.workers or not all(job.waits_because(for_ever) for job in self.workers):
            return None
        job = self.workers[0]
        if job.waits_because(slurm.HELD):
            return f"job {job.array} is held ({job.reason}); `scontrol release {job.array}` lets it start"
        return slurm.explain_refusal(f"job {job.array} can never start here ({job.reason})")


def jobs_of(submissions: Sequence[Submission], jobs: Mapping[str, slurm.Job]) -> SweepJobs:
    by_array = {submission.job: submission for submission in submissions if submission.job}
    by_token = {submission.token: submission for submission in submissions}
    found = [
        (job, submission)
        for job in jobs.values()
        if job.phase != Phase.ENDED and (submission := by_array.get(job.array) or by_token.get(job.comment))
    ]
    ours = SweepJobs(submissions={job.array: submission for job, submission in found})
    for job, submission in found:
        if job.phase == Phase.WAITING and any(array in ours.submissions for array in submission.after):
            ours.standby[job.array] = submission
        else:
            (ours.ending if job.phase == Phase.ENDING else ours.workers).append(job)
    return ours


class Pool:
    """A sweep's jobs on one cluster. Workers wait for each type of GPU, and the first to start stay."""

    def __init__(self, folder: SweepFolder, queue: Queue, me: Owner | None = None) -> None:
        self.folder = folder
        self.queue = queue
        self.me = me
        self.submissions = Submissions(folder)
        self.submitter = Submitter(self.submissions, queue)
        self.hidden: list[str] = []  # who has submitted for this sweep, and whose jobs cannot be seen
        self._released: set[tuple[str, int]] = set()
        self._updated: dict[str, list[str]] = {}  # by array: the last change to what it asks for

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        """Top the pool up, and put jobs behind it. False when Slurm did not answer, so nothing is sure."""
        profile = version.profile
        fresh = leaving or self.me is None
        choices = list(range(1 if speeds_of(version.sweep) else len(version.request.choices)))
        # Jobs that end at once must not be replaced without end.
        allowance = dict.fromkeys(choices, min(version.parallel, need.demand))
        self.submitter.refusal = None
        while True:
            # In this order: a job that is in the records is then in the queue too, or has ended.
            submissions = self.read_submissions()
            jobs = self.queue.jobs(fresh=fresh)
            if jobs is None:
                return False
            ours = jobs_of(submissions, jobs)
            self._release(ours)
            if leaving and self.me:
                ours.workers = [job for job in ours.workers if job.id != self.me.job]
            refused = self.submitter.refused(version)
            self._update_waiting(version, need, ours, refused)
            if choices[1:] and ours.waiting and len(ours.running) >= version.parallel:
                if not fresh:
                    fresh = True
                    continue
                slurm.cancel([job.id for job in ours.waiting], self.queue.cluster, only_waiting=True)
                ours.workers = ours.running
            mine = [job for job in jobs.values() if job.user in ("", slurm.user_name())]
            room = (profile.max_jobs or math.inf) - sum(job.phase != Phase.ENDED for job in mine)
            usable = [each for each in choices if options.refused_gpu_type(each) not in refused] or choices
            lacking = {
                each: min(_shortfall(version, need, ours, room, each), allowance[each]) for each in usable
            }
            choice = next((each for each in usable if lacking[each]), usable[0])
            count = lacking[choice]
            after = [] if count else _to_stand_behind(version, ours)
            if not (count or after):
                return True
            if not fresh:
                fresh = True  # an old answer is good enough only for doing nothing
                continue
            if self._leave_to_others(submissions, jobs, need):
                return True
            wanted = count or (1 if profile.can_submit else min(len(ours.workers), version.parallel) or 1)
            intent = Submission(len(submissions) + 1, version.number, wanted, after, self.me, need.attempts)
            intent = replace(intent, choice=choice, min_time=need.min_time, memory=need.memory)
            if not self.submissions.intend(intent):
                continue
            if self.submitter.submit(version, intent, need):
                allowance[choice] -= 0 if after else self.submitter.submitted[-1].workers
                if after and profile.can_submit:
                    slurm.cancel(list(ours.standby), self.queue.cluster, only_waiting=True)
                    self.queue.jobs(fresh=True)
                    return True
            elif after:
                return True
            else:
                allowance[choice] = 0

    def read_submissions(self) -> list[Submission]:
        """All of the sweep's submissions. Those to another cluster get no job, as ids differ by cluster."""
        submissions = [
            each
            if self.submissions.cluster_of(each) == self.queue.cluster
            else replace(each, job="", token="none", by=None)
            for each in self.submissions.read()
        ]
        self.hidden = sorted(user for user in self.submissions.users() if not self.queue.can_see(user))
        return submissions

    def _update_waiting(self, version: Version, need: Need, ours: SweepJobs, refused: set[str]) -> None:
        """Make the waiting jobs ask for what a new job would. They keep their place in the queue."""
        for array in sorted({job.array for job in ours.waiting} | ours.standby.keys()):
            asked = ours.submissions[array]
            words = options.updates(version.request, asked, need, refused)
            if words and words != self._updated.get(array):
                self._updated[array] = words
                slurm.scontrol(self.queue.cluster, "update", f"JobId={array}", *words)

    def stand_behind(self, version: Version, arrays: list[str], workers: int) -> None:
        """Queue a later stage's workers behind the earlier one's, where those cannot submit."""
        self.cancel_waiting(range(version.number + 1))
        intent = Submission(len(self.read_submissions()) + 1, version.number, workers, arrays)
        if arrays and self.submissions.intend(intent) and self.submitter.submit(version, intent, Need(0)):
            self.tend(version, Need(0))

    def jobs(self) -> SweepJobs:
        return jobs_of(self.read_submissions(), self.queue.jobs(fresh=True) or {})

    def cancel_waiting(self, versions: Collection[int]) -> None:
        """Cancel the jobs of these versions that have not started."""
        ours = self.jobs()
        waiting = {job.array for job in ours.waiting} | set(ours.standby)
        doomed = sorted(array for array in waiting if ours.submissions[array].version in versions)
        slurm.cancel(doomed, self.queue.cluster, only_waiting=True)

    def _release(self, ours: SweepJobs) -> None:
        """Release jobs that Slurm held after a failed launch.

        Whatever waits behind them would wait for ever.
        """
        for job in ours.workers:
            if job.waits_because(slurm.HELD_BY_SLURM) and (job.id, job.restarts) not in self._released:
                self._released.add((job.id, job.restarts))
                slurm.scontrol(self.queue.cluster, "release", job.id)

    def _leave_to_others(
        self, submissions: Sequence[Submission], jobs: Mapping[str, slurm.Job], need: Need
    ) -> bool:
        recent = submissions[-MOST_BARREN:]
        barren = [each for each in recent if each.by and each.job and each.attempts == need.attempts]
        if self.me and len(barren) == MOST_BARREN:
            return True
        last = submissions[-1] if submissions else None
        if not last or last.job is not None or last.by == self.me:
            return False
        # Whether a user's command still lives cannot be asked, so it is not waited for long.
        patience = IN_FLIGHT_SECONDS if last.by else USERS_IN_FLIGHT_SECONDS
        return (
            abs(time.time() - last.made) < patience
            and all(job.comment != last.token for job in jobs.values())
            and not (last.by and self.queue.dead_among([last.by]))
        )


def _shortfall(version: Version, need: Need, ours: SweepJobs, room: float, choice: int) -> int:
    """How many more workers should wait for this type of GPU."""
    profile, waiting = version.profile, ours.waiting_by_choice()[choice]
    free = sum(job.id not in need.busy for job in ours.running) + waiting
    wanted = math.ceil(need.demand / version.sweep.resources.trials_per_gpu)
    missing = min(version.parallel - len(ours.running) - waiting, wanted - free, profile.max_array)
    # Leave room under the job limit for what has to stand behind the workers.
    if profile.can_submit:
        fits = room - (not ours.standby)
    else:
        fits = min(room, (room + len(ours.workers)) / (1 + version.request.chain) - len(ours.workers))
    return max(0, int(min(missing, max(fits, 0 if ours.workers else 1))))


def _to_stand_behind(version: Version, ours: SweepJobs) -> list[str]:
    """The arrays that a further job should wait for; none when enough jobs wait already."""
    if not ours.workers:
        return []
    working = {job.array for job in ours.workers}
    if version.profile.can_submit:
        covered = any(working <= set(standby.after) for standby in ours.standby.values())
        return [] if covered else ours.arrays
    return [] if len(ours.standby) >= version.request.chain else sorted({*ours.arrays, *ours.standby})
