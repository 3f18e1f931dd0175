"""Workers as tasks of Slurm job arrays."""

import math
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.backend import Backend, Finding, NotStarted, Started, Workers, finding
from tuner.cluster.quoting import check_log_path
from tuner.cluster.slurm import checkup
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.allocation import SlurmAllocation
from tuner.cluster.slurm.commands import Phase
from tuner.cluster.slurm.pool import Pool, SweepJobs, jobs_of
from tuner.cluster.slurm.queue import Queue, my_jobs, spell_start
from tuner.cluster.slurm.request import check_account, check_installed, resolve, unused_variables
from tuner.common.wording import listing
from tuner.space.schema.quantities import parse_memory
from tuner.space.sweep import Resources
from tuner.store.profile import JobRequest, Profile
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version


class Slurm(Backend):
    has_queue = True
    resolve = staticmethod(resolve)

    def __init__(self, poll_seconds: float = math.inf) -> None:
        super().__init__(poll_seconds)
        self._queue = Queue(poll_seconds)

    @property
    def is_silent(self) -> bool:
        return self._queue.refusal is not None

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
        answers = finding("slurm", lambda: checkup.controller_answers(profile))
        return [
            answers,
            finding("request", lambda: checkup.accepts(profile, resources, account, out), after=answers),
            finding("fair share", lambda: checkup.fair_share(profile, resources, account), after=answers),
        ]

    def start(self, folder: SweepFolder, version: Version, need: Need) -> Started:
        pool = Pool(folder, self._queue)
        if outdated := [n for n in range(1, version.number) if not version.fits_jobs_of(folder.version(n))]:
            pool.cancel_waiting(outdated)
        pool.read_submissions()
        if pool.hidden and need.busy:
            return Started(notes=[f"Jobs of {listing(pool.hidden)} are at work on it, so none was added."])
        pool.tend(version, need)
        jobs = pool.jobs()
        if jobs.workers and all(job.waits_because(slurm.NEVER_FITS) for job in jobs.workers):
            pool.cancel_waiting(range(version.number + 1))  # some sites keep such a job waiting for ever
            raise NotStarted(f"Slurm: {jobs.stuck()}", folder.out)
        refusal = pool.refusal or self._queue.refusal
        if refusal and not pool.submitted and not jobs.versions and (need.demand or self.is_silent):
            raise NotStarted(str(refusal), folder.out)
        arrays = [each for each in pool.submitted if not each.after]
        note = _about_the_pool(pool, jobs, version, need)
        job_id = arrays[0].job if arrays else None
        return Started(job_id, sum(each.workers for each in arrays), [note] if note else [])

    def queue_behind(self, folder: SweepFolder, earlier: SweepFolder, workers: int) -> None:
        version = folder.version()
        if not version.profile.can_submit:
            arrays = sorted(Pool(earlier, self._queue).jobs().versions)
            Pool(folder, self._queue).stand_behind(version, arrays, workers)

    def workers(self, folder: SweepFolder) -> Workers | None:
        pool = Pool(folder, self._queue)
        submissions = pool.read_submissions()
        queued = self._queue.jobs()
        if queued is None or pool.hidden:
            return None
        jobs = jobs_of(submissions, queued)
        waiting = sum(job.phase == Phase.WAITING for job in jobs.workers)
        return Workers(len(jobs.workers) - waiting, waiting, bool(jobs.versions), jobs.stuck())

    def cancel_waiting(self, folder: SweepFolder) -> None:
        Pool(folder, self._queue).cancel_waiting(range(folder.latest_number() + 1))

    def kill(self, folder: SweepFolder, busy: Collection[Owner]) -> bool:
        pool = Pool(folder, self._queue)
        arrays = pool.jobs().versions
        owners = {job.user for job in (self._queue.last_answer or {}).values() if job.array in arrays}
        are_ours = not pool.hidden and owners <= {slurm.user_name()}
        # scancel may exit 0 although it was not allowed to.
        return slurm.cancel(list(arrays)) and not self.is_silent and (are_ours or os.geteuid() == 0)

    def can_ask_about(self, owner: Owner) -> bool:
        return self._queue.can_ask_about(owner)

    def dead_among(self, owners: Collection[Owner]) -> set[Owner]:
        return self._queue.dead_among(owners)

    def allocation(self, folder: SweepFolder, version: Version) -> Allocation:
        return SlurmAllocation(folder, version, self._queue)

    def why_waiting(self, job_id: str) -> str:
        with suppress(slurm.SlurmError):
            for job in my_jobs():
                if job["id"].partition("_")[0] == job_id and job["why"]:
                    return f"It waits: {job['why']}; {spell_start(job['start'])}."
        return super().why_waiting(job_id)

    def peak_memory(self, job_id: str) -> int | None:
        text = slurm.ask("sstat", "--allsteps", "--noheader", "-P", "-o", "MaxRSS", "-j", job_id) or ""
        return max(map(parse_memory, re.findall(r"[1-9][\d.]*[KMGT]", text)), default=None)


def _about_the_pool(pool: Pool, jobs: SweepJobs, version: Version, need: Need) -> str | None:
    is_short = len(jobs.workers) < min(version.parallel, need.demand)
    if is_short and pool.refusal and pool.refusal.says(slurm.QUOTA_FULL):
        return f"The site's job limit leaves room for {len(jobs.workers)} workers; all trials still run."
    if jobs.workers and not jobs.standby and not version.profile.can_submit:
        return "No further job could be queued; if this one runs out of time, use `tune resume`."
    return jobs.stuck()


BACKEND = Slurm
