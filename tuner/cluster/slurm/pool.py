"""Keeps a sweep's Slurm jobs in step with its work. The user's command and every worker do this."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tuner.cluster.evidence import Evidence
from tuner.cluster.slurm import commands as slurm
from tuner.store.profile import Profile
from tuner.store.records import Owner
from tuner.store.submissions import Submission, Submissions
from tuner.store.sweeps import SweepFolder, Version

SBATCH_TRIES = 3
IN_FLIGHT_SECONDS = 600  # the longest that someone else's sbatch, with its repeats, can take
USERS_IN_FLIGHT_SECONDS = 10
MOST_BARREN = 8  # submissions by workers without a single attempt in between


@dataclass(frozen=True)
class Need:
    demand: int  # trials that a worker could start now
    busy: Collection[str] = ()  # jobs that are running trials
    attempts: int = 0
    bad_nodes: Collection[str] = ()


@dataclass
class Crew:
    """A sweep's jobs in the queue."""

    workers: list[slurm.Job] = field(default_factory=list)  # running, or waiting for nothing but a node
    ending: list[slurm.Job] = field(default_factory=list)
    standby: dict[str, Submission] = field(default_factory=dict)  # arrays that wait for other arrays
    versions: dict[str, int] = field(default_factory=dict)  # by array

    @property
    def arrays(self) -> list[str]:
        return sorted({job.array for job in self.workers + self.ending})

    def stuck(self) -> str | None:
        """Why no worker will ever start by itself, and what to do, if that is so."""
        if not self.workers or not all(
            job.waits_because(f"{slurm.HELD}|{slurm.NEVER_FITS}") for job in self.workers
        ):
            return None
        job = self.workers[0]
        if job.waits_because(slurm.HELD):
            return f"job {job.array} is held ({job.reason}); `scontrol release {job.array}` lets it start"
        return slurm.explain_refusal(f"job {job.array} can never start here ({job.reason})")


def crew_of(submissions: Sequence[Submission], jobs: Mapping[str, slurm.Job]) -> Crew:
    by_array = {submission.job: submission for submission in submissions if submission.job}
    by_token = {submission.token: submission for submission in submissions}
    ours = [
        (job, submission)
        for job in jobs.values()
        if job.phase != "ended" and (submission := by_array.get(job.array) or by_token.get(job.comment))
    ]
    crew = Crew(versions={job.array: submission.version for job, submission in ours})
    for job, submission in ours:
        if job.phase == "waiting" and any(array in crew.versions for array in submission.after):
            crew.standby[job.array] = submission
        else:
            (crew.ending if job.phase == "ending" else crew.workers).append(job)
    return crew


class Pool:
    def __init__(self, folder: SweepFolder, evidence: Evidence, me: Owner | None = None) -> None:
        self.folder = folder
        self.evidence = evidence
        self.me = me
        self.submissions = Submissions(folder)
        self.submitted: list[Submission] = []
        self.refusal: slurm.SlurmError | None = None
        self._released: set[tuple[str, int]] = set()
        self._largest_array = math.inf
        self._last_sbatch = -math.inf

    def tend(self, version: Version, need: Need, *, leaving: bool = False) -> bool:
        """Top the pool up, and put jobs behind it. False when Slurm did not answer, so nothing is sure."""
        profile = Profile.from_json(version.profile)
        may_grow, fresh = True, leaving or self.me is None
        asked_for = 0  # jobs that end at once must not be replaced without end
        self.refusal = None
        while True:
            # In this order: a job that is in the records is then in the queue too, or has ended.
            submissions = self.submissions.read()
            jobs = self.evidence.jobs(fresh=fresh)
            if jobs is None:
                return False
            crew = crew_of(submissions, jobs)
            self._release(crew)
            if leaving and self.me:
                crew.workers = [job for job in crew.workers if job.id != self.me.job]
            room = (profile.max_jobs or math.inf) - sum(job.phase != "ended" for job in jobs.values())
            count = _shortfall(version, profile, need, crew, room) if may_grow else 0
            count = min(count, version.parallel - asked_for, need.demand - asked_for)
            after = [] if count else _to_stand_behind(version, profile, crew)
            if not (count or after):
                return True
            if not fresh:
                fresh = True  # an old answer is good enough only for doing nothing
                continue
            if self._leave_to_others(submissions, jobs, need):
                return True
            wanted = count or (1 if profile.can_submit else len(crew.workers) or 1)
            intent = Submission(len(submissions) + 1, version.number, wanted, after, self.me, need.attempts)
            if not self.submissions.intend(intent):
                continue
            if self._submit(version, profile, intent, need):
                asked_for += 0 if after else self.submitted[-1].workers
                if after and profile.can_submit:
                    slurm.cancel(list(crew.standby), only_waiting=True)
                    self.evidence.jobs(fresh=True)
                    return True
            elif after:
                return True
            else:
                may_grow = False

    def crew(self, *, fresh: bool = False) -> Crew:
        return crew_of(self.submissions.read(), self.evidence.jobs(fresh=fresh) or {})

    def dismiss(self, versions: Collection[int]) -> None:
        """Cancel the jobs of these versions that have not started."""
        crew = self.crew(fresh=True)
        waiting = {job.array for job in crew.workers if job.phase == "waiting"} | set(crew.standby)
        slurm.cancel(
            sorted(array for array in waiting if crew.versions[array] in versions), only_waiting=True
        )

    def _release(self, crew: Crew) -> None:
        """Slurm holds a job that a node failed to launch, and whatever waits behind it waits for ever."""
        for job in crew.workers:
            if job.waits_because(slurm.HELD_BY_SLURM) and (job.id, job.restarts) not in self._released:
                self._released.add((job.id, job.restarts))
                slurm.succeeds("scontrol", "release", job.id)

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
            and not self.evidence.dead_among(filter(None, [last.by]))
        )

    def _submit(self, version: Version, profile: Profile, intent: Submission, need: Need) -> bool:
        size = int(min(intent.workers, self._largest_array))
        bad_nodes, silences, job = sorted(need.bad_nodes), 0, ""
        while size and not job:
            time.sleep(max(0.0, self._last_sbatch + profile.submit_spacing - time.monotonic()))
            try:
                job = slurm.sbatch(
                    self.folder.script(version.number), _options(version, intent, size, bad_nodes)
                )
            except slurm.SlurmError as error:
                self.refusal = error
                if error.says(slurm.NO_ANSWER):
                    silences += 1
                    found = self._look_for(intent)
                    if found is None:
                        return False  # it may be queued; whoever sees its comment will count it
                    job = found
                    size = size if job or silences < SBATCH_TRIES else 0
                elif error.says(slurm.ARRAY_TOO_LARGE) or error.says(slurm.QUOTA_FULL):
                    size = size // 2
                    self._largest_array = max(size, 1)
                elif bad_nodes:
                    bad_nodes = []  # they may be all the nodes there are
                else:
                    size = 0
            self._last_sbatch = time.monotonic()
        self.submissions.settle(intent, job)
        if job:
            self.submitted.append(replace(intent, job=job, workers=size))
        return bool(job)

    def _look_for(self, intent: Submission) -> str | None:
        """The id of a job that Slurm took without saying so; empty when it took none; None when unknown."""
        jobs = None
        for _ in range(2):
            time.sleep(min(5.0, max(1.0, self.evidence.poll_seconds)))
            jobs = self.evidence.jobs(fresh=True)
            for job in (jobs or {}).values():
                if job.comment == intent.token:
                    return job.array
        return None if jobs is None else ""


def _shortfall(version: Version, profile: Profile, need: Need, crew: Crew, room: float) -> int:
    free = sum(job.id not in need.busy for job in crew.workers)
    wanted = math.ceil(need.demand / version.sweep.resources.trials_per_gpu)
    missing = min(version.parallel - len(crew.workers), wanted - free, profile.max_array)
    # Leave room under the job limit for what has to stand behind the workers.
    if profile.can_submit:
        fits = room - (not crew.standby)
    else:
        fits = min(room, (room + len(crew.workers)) / (1 + version.request["chain"]) - len(crew.workers))
    return max(0, int(min(missing, max(fits, 0 if crew.workers else 1))))


def _to_stand_behind(version: Version, profile: Profile, crew: Crew) -> list[str]:
    """The arrays that a further job should wait for; none when enough jobs wait already."""
    if not crew.workers:
        return []
    working = {job.array for job in crew.workers}
    if profile.can_submit:
        covered = any(working <= set(standby.after) for standby in crew.standby.values())
        return [] if covered else crew.arrays
    return [] if len(crew.standby) >= version.request["chain"] else sorted({*crew.arrays, *crew.standby})


def _options(version: Version, intent: Submission, size: int, bad_nodes: Sequence[str]) -> list[str]:
    options = [f"--array=0-{size - 1}", f"--comment={intent.token}"]
    if intent.after:
        options.append("--dependency=afterany:" + ":".join(intent.after))
    if bad_nodes:
        given = [
            each.partition("=")[2] for each in version.request["sbatch"] if each.startswith("--exclude=")
        ]
        options.append("--exclude=" + ",".join([*given, *bad_nodes]))
    return options
