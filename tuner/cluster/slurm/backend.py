"""Workers as tasks of Slurm job arrays."""

import math
import os
import time
from collections.abc import Collection
from pathlib import Path

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.backend import Backend, Finding, NotStarted, Started, Workers, finding
from tuner.cluster.quoting import check_log_path
from tuner.cluster.slurm import checkup
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.allocation import SlurmAllocation
from tuner.cluster.slurm.pool import Pool, SweepJobs, jobs_of
from tuner.cluster.slurm.queue import Queues, why_waiting
from tuner.cluster.slurm.request import check_account, check_installed, resolve, unused_variables
from tuner.common.wording import listing
from tuner.space.sweep import Resources
from tuner.store.profile import JobRequest, Profile
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.submissions import Submissions

CHECK_PAUSES = (1, 2, 4, 8, 16, 30)  # seconds; by default Slurm tries at least once a minute


class Slurm(Backend):
    has_queue = True
    resolve = staticmethod(resolve)

    def __init__(self, poll_seconds: float = math.inf) -> None:
        super().__init__(poll_seconds)
        self._queues = Queues(poll_seconds)

    @property
    def is_silent(self) -> bool:
        return any(queue.refusal for queue in self._queues.values())

    def check_out_folder(self, out: Path) -> None:
        check_log_path(out)

    def check(self, profile: Profile, request: JobRequest) -> None:
        check_installed(profile)
        check_account(profile, request)

    def warnings(self) -> list[str]:
        names = unused_variables()
        return [f"Not used: {listing(names)}; put such options into resources.sbatch."] if names else []

    def examine(
        self, profile: Profile, resources: Resources, account: str | None, out: Path
    ) -> list[Finding]:
        answers = finding("slurm", lambda: checkup.controller_answers(profile, resources))
        return [
            answers,
            finding("request", lambda: checkup.accepts(profile, resources, account, out), after=answers),
            finding("fair share", lambda: checkup.fair_share(profile, resources, account), after=answers),
        ]

    def _pool(self, folder: SweepFolder, version: Version) -> Pool:
        return Pool(folder, self._queues[version.request.cluster])

    def _pools(self, folder: SweepFolder) -> list[Pool]:
        """A pool for each cluster that the sweep has been sent to."""
        submissions = Submissions(folder)
        clusters = {*map(submissions.cluster_of, submissions.read())} or {folder.version().request.cluster}
        return [Pool(folder, self._queues[cluster]) for cluster in sorted(clusters)]

    def start(self, folder: SweepFolder, version: Version, need: Need) -> Started:
        pool = self._pool(folder, version)
        if outdated := [n for n in range(1, version.number) if not version.fits_jobs_of(folder.version(n))]:
            for each in self._pools(folder):
                each.cancel_waiting(outdated)
        pool.read_submissions()
        if pool.hidden and need.busy:
            return Started(notes=[f"Jobs of {listing(pool.hidden)} are at work on it, so none was added."])
        pool.tend(version, need)
        jobs = _once_checked(pool, version.request)
        if jobs.workers and all(job.waits_because(slurm.NEVER_FITS) for job in jobs.workers):
            pool.cancel_waiting(range(version.number + 1))  # some sites keep such a job waiting for ever
            raise NotStarted(f"Slurm: {jobs.stuck()}", folder.out)
        refusal = pool.submitter.refusal or pool.queue.refusal
        if (
            refusal
            and not pool.submitter.submitted
            and not jobs.submissions
            and (need.demand or pool.queue.refusal)
        ):
            raise NotStarted(str(refusal), folder.out)
        arrays = [each for each in pool.submitter.submitted if not each.after]
        notes = [*pool.submitter.notes, *filter(None, [_about_the_pool(pool, jobs, version, need)])]
        workers = sum(each.workers for each in arrays if each.choice == arrays[0].choice)
        return Started(arrays[0].job if arrays else None, workers, notes)

    def queue_behind(self, folder: SweepFolder, earlier: SweepFolder, workers: int) -> None:
        version = folder.version()
        if not version.profile.can_submit:
            arrays = sorted(self._pool(earlier, version).jobs().submissions)
            self._pool(folder, version).stand_behind(version, arrays, workers)

    def workers(self, folder: SweepFolder) -> Workers | None:
        ours = SweepJobs()
        for pool in self._pools(folder):
            submissions, queued = pool.read_submissions(), pool.queue.jobs()
            if queued is None or pool.hidden:
                return None
            found = jobs_of(submissions, queued)
            ours.workers += found.workers
            ours.standby |= found.standby
            ours.submissions |= found.submissions
        # When the last worker has gone, the job that stood behind it is the next.
        waiting = max(ours.waiting_by_choice().values(), default=int(bool(ours.standby and not ours.workers)))
        return Workers(
            len(ours.running), waiting, bool(ours.submissions), ours.stuck(), why_waiting(ours.workers)
        )

    def cancel_waiting(self, folder: SweepFolder) -> None:
        for pool in self._pools(folder):
            pool.cancel_waiting(range(folder.latest_number() + 1))

    def kill(self, folder: SweepFolder, busy: Collection[Owner]) -> bool:
        answers = [_kill(pool) for pool in self._pools(folder)]
        return all(answers)

    def can_ask_about(self, owner: Owner) -> bool:
        return self._queues[owner.cluster].can_ask_about(owner)

    def dead_among(self, owners: Collection[Owner]) -> set[Owner]:
        return {
            dead
            for cluster in {owner.cluster for owner in owners}
            for dead in self._queues[cluster].dead_among(each for each in owners if each.cluster == cluster)
        }

    def allocation(self, folder: SweepFolder, version: Version, choice: int = 0) -> Allocation:
        return SlurmAllocation(folder, version, choice, self._queues)


def _once_checked(pool: Pool, request: JobRequest) -> SweepJobs:
    """The sweep's jobs. Slurm 26.05 finds a job too long only when it first tries to schedule it.

    Its word is waited for, since a QOS may lift the partition's limit.
    """

    def is_unchecked(jobs: SweepJobs) -> bool:
        return bool(jobs.workers) and all(job.waits_because("^(None)?$") for job in jobs.workers)

    jobs = pool.jobs()
    longest = is_unchecked(jobs) and slurm.longest_time(request.partition, request.cluster)
    for pause in CHECK_PAUSES if longest and request.time > longest else ():
        time.sleep(pause)
        if not is_unchecked(jobs := pool.jobs()):
            break
    return jobs


def _kill(pool: Pool) -> bool:
    arrays = pool.jobs().submissions
    owners = {job.user for job in (pool.queue.last_answer or {}).values() if job.array in arrays}
    are_ours = not pool.hidden and owners <= {slurm.user_name()}
    # scancel may exit 0 although it was not allowed to.
    is_done = slurm.cancel(list(arrays), pool.queue.cluster)
    return is_done and not pool.queue.refusal and (are_ours or os.geteuid() == 0)


def _about_the_pool(pool: Pool, jobs: SweepJobs, version: Version, need: Need) -> str | None:
    is_short = len(jobs.workers) < min(version.parallel, need.demand)
    if is_short and pool.submitter.refusal and pool.submitter.refusal.says(slurm.QUOTA_FULL):
        return f"The site's job limit leaves room for {len(jobs.workers)} workers; all trials still run."
    if jobs.workers and not jobs.standby and not version.profile.can_submit:
        return "No further job could be queued; if this one runs out of time, use `tune resume`."
    return jobs.stuck()


BACKEND = Slurm
