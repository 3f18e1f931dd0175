"""A run folder as it really stands: its files, corrected by one question to the scheduler."""

import os
import re
import shlex
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from tuner.cluster.backend import Backends
from tuner.common.state import WAITING, State, SweepState, sweep_state
from tuner.store.pulled import Pulled, read_pulled
from tuner.store.reading import read_snapshot
from tuner.store.records import Owner, Snapshot, SweepRecord, TrialRecord
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import later_stage
from tuner.store.trials.claims import Claimer

NO_ANSWER = "Slurm did not answer here, so trials shown as running may have lost their jobs."
_WORKERS_LINE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ")
_SHORT_LOG = 100_000  # bytes


def observe(folder: Path) -> Snapshot:
    if pulled := read_pulled(folder):
        return _as_pulled(folder, pulled)
    backends = Backends()
    snapshot = read_snapshot(folder, backends.dead_among)
    for name, record in snapshot.sweeps.items():
        if record.state == SweepState.ACTIVE and not record.end:
            snapshot.sweeps[name] = _with_workers(snapshot, record, backends)
    snapshot.out_of_reach.update(out_of_reach(snapshot.trials, backends))
    snapshot.notes.extend(take_over_notes(folder, snapshot.out_of_reach))
    if backends.is_silent:
        snapshot.notes.append(NO_ANSWER)
    return snapshot


def _as_pulled(folder: Path, pulled: Pulled) -> Snapshot:
    """A snapshot of a pulled copy. This machine cannot see those jobs, so the host's last answer stands."""
    snapshot = read_snapshot(folder, lambda _owners: set(pulled.lost))
    for name, record in snapshot.sweeps.items():
        if not record.end and (standing := pulled.sweeps.get(name)):
            snapshot.sweeps[name] = replace(record, **asdict(standing))
            _settle_waiting([trial for trial in snapshot.trials if trial.sweep == name], standing.state)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(pulled.when))
    goes_on = any(record.state == SweepState.ACTIVE for record in snapshot.sweeps.values())
    how = ", while it was still going" if goes_on else ""
    snapshot.notes.append(
        f"{folder.name} was copied from {pulled.host} at {when}{how}; `tune pull` updates it."
    )
    snapshot.notes.extend(pulled.notes)
    return snapshot


def _settle_waiting(trials: Iterable[TrialRecord], state: SweepState) -> None:
    for trial in trials:
        if trial.state in WAITING:
            trial.state = trial.state_in(state)


def out_of_reach(trials: Iterable[TrialRecord], backends: Backends) -> set[Owner]:
    owners = {trial.owner for trial in trials if trial.owner and trial.state == State.RUNNING}
    return {owner for owner in owners if not backends.can_ask_about(owner)}


def take_over_notes(folder: Path, owners: Iterable[Owner]) -> list[str]:
    return [
        f"Trials were last seen running on {site}, in jobs that cannot be checked from here. "
        f"If those are gone: tune resume {shlex.quote(str(folder))} --take-over"
        for site in sorted({owner.site for owner in owners})
    ]


def _with_workers(snapshot: Snapshot, record: SweepRecord, backends: Backends) -> SweepRecord:
    name = record.sweep.name
    folder = SweepFolder.named(snapshot.folder, name)
    workers = backends[folder.version().profile.backend].workers(folder)
    if workers is None:
        return record
    trials = [trial for trial in snapshot.trials if trial.sweep == name]
    busy = {trial.owner for trial in trials if trial.state == State.RUNNING}
    record = replace(
        record,
        workers_running=max(workers.running, len(busy)),
        workers_waiting=workers.waiting,
        why_waiting=workers.why_waiting,
    )
    if workers.stuck and not busy:
        snapshot.notes.append(f"{name}: {' '.join(workers.stuck.split())}")
    if workers.has_jobs or busy or folder.ending():  # if it ended while we read, the next look has it whole
        return record
    claimer = Claimer(LiveSweep(folder), backends.dead_among)
    claimer.look(thorough=True)
    later = later_stage(folder, record.sweep)
    has_work = not claimer.finish() or bool(later and later.is_awaiting())
    state = sweep_state(None, is_busy=False, has_jobs=False, has_work=has_work)
    if state == SweepState.IDLE and (why := _why_no_worker_started(folder)):
        snapshot.notes.append(f"{name}: {why}")
    _settle_waiting(trials, state)
    return replace(record, state=state)


def _why_no_worker_started(folder: SweepFolder) -> str | None:
    python = folder.version().python
    if not os.path.exists(python):  # noqa: PTH110 - also false where it cannot be seen
        return f"its jobs start {python}, which is gone. `tune resume` goes on with this tune's Python."
    log = max(folder.logs.glob("*.log"), key=lambda path: path.stat().st_mtime, default=None)
    if log and log.stat().st_size < _SHORT_LOG:
        lines = log.read_text(errors="replace").splitlines()
        if lines and not any(_WORKERS_LINE.match(line) for line in lines):
            return f"its last job ended before its worker began ({log}): {lines[-1][:300]}"
    return None
