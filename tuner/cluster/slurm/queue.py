"""The jobs in the queue: which workers they show to be dead, and in plain words why each one waits."""

import math
import os
import pwd
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.commands import Phase
from tuner.store.records import Owner

COLUMNS = {
    "id": "%i",
    "state": "%T",
    "reason": "%r",
    "start": "%S",
    "time_used": "%M",
    "time_left": "%L",
    "nodes": "%D",
    "node_list": "%N",
    "partition": "%P",
    "name": "%j",  # last, since it may hold the separator
}

# The first pattern that matches Slurm's reason explains it.
REASONS = {
    r"^None$": "the scheduler has not looked at it yet",
    r"^Priority$": "jobs with a higher priority are ahead of it; a shorter --time fits more gaps",
    r"^Resources$": "it is next in line, and waits for enough GPUs, cores and memory to come free",
    r"^DependencyNeverSatisfied": "a job that it depends on failed, so it will never start; cancel it",
    r"^Dependency": "it stands behind another job, and starts after that one",
    r"^BeginTime": "its earliest start has not come; Slurm holds a requeued job for about two minutes",
    r"^JobArrayTaskLimit": "its array already runs as many tasks at once as it may",
    r"^JobHeldUser": "you put it on hold; `scontrol release {id}` lets it go",
    r"^JobHeldAdmin": "an administrator put it on hold; ask the site's support",
    r"(?i)requeued.held|JobHoldMaxRequeue": "it failed to start and is on hold; try `scontrol release {id}`",
    r"PartitionTimeLimit|MaxWall": "its time is over the limit, so it will never start; use a shorter --time",
    r"PartitionNodeLimit|PartitionConfig|BadConstraints|Max\w+Per(Job|Node)": (
        "it asks for more than one job can get here, so it will never start; ask for less"
    ),
    r"^Partition(Down|Inactive)": "its partition is closed for now",
    r"(?i)maintenance": "it could not end before planned maintenance; a shorter --time may start sooner",
    r"ReqNodeNotAvail|NodeDown|DOWN, DRAINED": "the nodes it needs are down, reserved or kept for others",
    r"^Reservation": "it waits for its reservation to begin",
    r"Invalid(Account|QOS)|NotAllowed": "its account or QOS may not run here; cancel it and use another",
    r"Grp\w*(?<!Run)Min|GrpWall": "your group's allocation is used up; ask its owner",
    r"Grp|PerAccount": "your group already uses all that it may at once; it starts as those jobs end",
    r"MaxJobs|PerUser|JobLimit": "you already run all that you may at once; it starts as your jobs end",
    r"^Licenses": "it waits for a licence, or for a file system that is down",
    r"^(Cleaning|Prolog)": "its node is being prepared",
}


class Queue:
    """One cluster's jobs. It asks Slurm as seldom as it can."""

    def __init__(self, poll_seconds: float, cluster: str = "") -> None:
        self.poll_seconds, self.cluster = poll_seconds, cluster
        self.site: str | None = cluster or None  # this cluster's name, once that is known
        self.asked_at = -math.inf
        self.refusal: slurm.SlurmError | None = None  # of the last question
        self.last_answer: dict[str, slurm.Job] | None = None
        self._colleagues: set[str] = set()
        self._hides_others: bool | None = None
        self._dead: set[Owner] = set()

    def jobs(self, *, fresh: bool = False) -> dict[str, slurm.Job] | None:
        """The jobs by id; None while the controller does not answer."""
        if fresh or time.monotonic() - self.asked_at >= self.poll_seconds:
            try:
                self.last_answer, self.refusal = slurm.queue(self.cluster, self._colleagues), None
            except slurm.SlurmError as error:
                self.last_answer, self.refusal = None, error
            self.asked_at = time.monotonic()
        return self.last_answer

    def dead_among(self, owners: Iterable[Owner]) -> set[Owner]:
        """The owners whose jobs have ended. They must have been read from their claims before this call."""
        owners = set(owners)
        in_slurm = [owner for owner in owners - self._dead if self.can_ask_about(owner)]
        if in_slurm:
            asked_before = self.asked_at
            gone = _gone(in_slurm, self.jobs())
            # An answer from before a claim was made cannot know its job.
            if gone and self.asked_at == asked_before:
                gone = _gone(in_slurm, self.jobs(fresh=True))
            if gone and self.site is None:  # another cluster's jobs are missing from this queue too
                with suppress(slurm.SlurmError):
                    self.site = slurm.configuration().get("ClusterName")
            self._dead |= set(filter(self.can_ask_about, gone))
        return owners & self._dead

    def can_ask_about(self, owner: Owner) -> bool:
        return self.site in (None, owner.site) and self.can_see(owner.user)

    def can_see(self, user: str) -> bool:
        """Whether that user's jobs can be seen. From now on, Slurm is asked about them too."""
        if user == slurm.user_name() or user in self._colleagues:
            return True
        try:
            pwd.getpwnam(user)  # squeue refuses a name that it does not know
            if self._hides_others is None:
                self._hides_others = "jobs" in slurm.configuration(self.cluster).get("PrivateData", "")
        except (KeyError, slurm.SlurmError):
            return False
        if not self._hides_others:
            self._colleagues.add(user)
            self.asked_at = -math.inf
        return not self._hides_others


class Queues(dict[str, Queue]):
    """A queue for each cluster that is asked about, by its name; the default cluster's is empty."""

    def __init__(self, poll_seconds: float) -> None:
        self.poll_seconds = poll_seconds

    def __missing__(self, cluster: str) -> Queue:
        return self.setdefault(cluster, Queue(self.poll_seconds, cluster))


def _gone(owners: Iterable[Owner], jobs: dict[str, slurm.Job] | None) -> set[Owner]:
    if jobs is None:
        return set()
    lives = {job.id: job.restarts for job in jobs.values() if job.phase not in (Phase.WAITING, Phase.ENDED)}
    return {owner for owner in owners if lives.get(owner.job, math.inf) > owner.life}


def my_jobs(cluster: str) -> list[dict[str, Any]]:
    """A row for each of the user's jobs, from one call. The pending tasks of an array share a row."""
    layout = "|".join(COLUMNS.values())
    text = slurm.run(
        ["squeue", "--noheader", "--all", "-u", str(os.getuid()), "-S", "i", "-o", layout], cluster
    )
    lines = (line.split("|", len(COLUMNS) - 1) for line in text.splitlines())
    return [_job(dict(zip(COLUMNS, cells, strict=True))) for cells in lines if len(cells) == len(COLUMNS)]


def _job(job: dict[str, Any]) -> dict[str, Any]:
    pending = job["state"] == "PENDING"
    return job | {
        "state": job["state"].lower(),
        "reason": job["reason"] if pending else None,
        "why": explain_reason(job["reason"], job["id"]) if pending else None,
        "start": job["start"] if job["start"][:1].isdigit() else None,
        "nodes": int(job["nodes"]) if job["nodes"].isdecimal() else None,
    }


def why_waiting(jobs: Iterable[slurm.Job]) -> str:
    """Why the job that should start first still waits, and when Slurm expects it to start."""
    waiting = [job for job in jobs if job.phase == Phase.WAITING]
    if not waiting:
        return ""
    job = min(waiting, key=lambda job: (not job.start[:1].isdigit(), job.start))
    return f"{explain_reason(job.reason or 'None', job.array)}; {spell_start(job.start)}"


def explain_reason(reason: str, job_id: str) -> str:
    for pattern, meaning in REASONS.items():
        if re.search(pattern, reason):
            return meaning.format(id=job_id.partition("_[")[0])
    return f"Slurm gives the reason {reason}, which `man squeue` explains"


def spell_start(start: str | None, now: datetime | None = None) -> str:
    """Slurm's estimate, which assumes that every job ahead uses all its time."""
    try:
        moment = datetime.fromisoformat(start or "")
    except ValueError:
        return "Slurm has no estimate of its start"
    minutes = round((moment - (now or datetime.now())).total_seconds() / 60)
    if minutes < 1:
        return "it should start at once"
    if minutes < 90:
        wait = f"{minutes} min"
    else:
        wait = f"{minutes / 60:.0f} h" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"
    return f"it should start in about {wait} ({moment:%a %d %b %H:%M})"
