"""A run folder as it really stands: its files, corrected by one question to the scheduler."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tuner.cluster.evidence import Evidence
from tuner.cluster.slurm.pool import crew_of
from tuner.cluster.workstation import processes as workstation
from tuner.store.reading import apply_endings, history, read_unsettled
from tuner.store.records import Snapshot, SweepRecord, TrialRecord
from tuner.store.submissions import Submissions
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import TrialSpec, read_trial


def observe(folder: Path) -> Snapshot:
    snapshot = read_unsettled(folder)
    evidence = Evidence(poll_seconds=math.inf)
    running = {index: trial for index, trial in enumerate(snapshot.trials) if trial.state == "running"}
    dead = evidence.dead_among(trial.owner for trial in running.values() if trial.owner)
    for index, trial in running.items():
        if trial.owner in dead:
            snapshot.trials[index] = _after_its_worker(snapshot, trial)
    for name, record in snapshot.sweeps.items():
        if record.state == "active":
            snapshot.sweeps[name] = _with_workers(snapshot, record, evidence)
    snapshot.notes.extend(out_of_reach(folder, running.values(), evidence))
    if evidence.refusal:
        snapshot.notes.append(
            "Slurm did not answer here, so trials shown as running may have lost their jobs."
        )
    return apply_endings(snapshot)


def out_of_reach(folder: Path, running: Iterable[TrialRecord], evidence: Evidence) -> list[str]:
    """A note, if trials were last seen running where we cannot ask about them."""
    sites = {trial.owner.site for trial in running if trial.owner and evidence.is_out_of_reach(trial.owner)}
    return [
        f"Trials were last seen running on {site}, in jobs that cannot be checked from here. "
        f"If those are gone: tune resume {shlex.quote(str(folder))} --take-over"
        for site in sorted(sites)
    ]


def _after_its_worker(snapshot: Snapshot, trial: TrialRecord) -> TrialRecord:
    """Read again: the worker may have ended the trial just before it went."""
    spec = TrialSpec(trial.run, trial.config, trial.params, trial.confirms)
    again = read_trial(snapshot.folder, spec, trial.sweep, snapshot.sweeps[trial.sweep].sweep.search.metric)
    if again.state == "running" and again.attempts == trial.attempts:
        again.state, again.detail = "pending", "its job was lost; it goes on from its last checkpoint"
    return again


def count_workers(folder: SweepFolder, evidence: Evidence) -> tuple[int, int, bool] | None:
    """Workers running and waiting, and whether any job at all is left. None when that cannot be known."""
    submissions = Submissions(folder).read()
    if folder.version().profile["backend"] == "workstation":
        keepers = [each.by for each in submissions if each.by and each.by.backend == "workstation"]
        if not all(map(workstation.is_here, keepers[-1:])):
            return None
        return 0, 0, any(workstation.is_here(each) and not workstation.is_dead(each) for each in keepers)
    jobs = evidence.jobs()
    if jobs is None:
        return None
    crew = crew_of(submissions, jobs)
    waiting = sum(job.phase == "waiting" for job in crew.workers)
    return len(crew.workers) - waiting, waiting, bool(crew.versions)


def _with_workers(snapshot: Snapshot, record: SweepRecord, evidence: Evidence) -> SweepRecord:
    name = record.sweep.name
    folder = SweepFolder.named(snapshot.folder, name)
    counts = count_workers(folder, evidence)
    if counts is None:
        return record
    running, waiting, has_jobs = counts
    trials = [trial for trial in snapshot.trials if trial.sweep == name]
    busy = {trial.owner for trial in trials if trial.state == "running"}
    record = replace(record, workers_running=max(running, len(busy)), workers_waiting=waiting)
    if waiting and not busy and (stuck := crew_of(Submissions(folder).read(), evidence.jobs() or {}).stuck()):
        snapshot.notes.append(f"{name}: {' '.join(stuck.split())}")
    if has_jobs or busy:
        return record
    if folder.ending(folder.latest_number())[0]:
        return record  # it ended while we were reading; the next look has it whole
    from tuner.search.policy import Policy

    policy = Policy(record.sweep, record.parallel, only_confirms=record.only_confirms)
    has_work = policy.demand(history(snapshot, name))
    return replace(record, state="idle" if has_work else "finished")
