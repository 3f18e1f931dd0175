"""A whole run folder as records. Reading never writes."""

import gc
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.errors import UserError
from tuner.search.history import TrialView
from tuner.space.sweep import Sweep
from tuner.store.paths import check_run_folder
from tuner.store.records import Snapshot, SweepRecord, TrialRecord
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import TrialSpec, read_trial

# What becomes of trials that were still waiting when their sweep ended.
LEFT_OVER = {"cancelled": "cancelled", "finished": "stopped"}


def read_snapshot(folder: Path) -> Snapshot:
    return apply_endings(read_unsettled(folder))


def read_unsettled(folder: Path) -> Snapshot:
    """Each trial as its own files have it, before its sweep's ending is taken into account."""
    check_run_folder(folder)
    sweeps: dict[str, SweepRecord] = {}
    trials: dict[str, TrialRecord] = {}
    try:
        for sweep_folder in SweepFolder.all_in(folder):
            record = read_sweep(sweep_folder)
            sweeps[record.sweep.name] = record
            dropped = set(sweep_folder.version().dropped)
            for trial in read_trials(folder, sweep_folder.specs(), record.sweep):
                if trial.id in dropped and trial.state in ("pending", "paused", "running"):
                    trial.state = "cancelled"
                # A trial that two sweeps want is listed once, with one that can still run it.
                if trial.id not in trials or (record.state == "active" and trial.state == "pending"):
                    trials[trial.id] = trial
    except PermissionError as error:
        raise UserError(f"{error.filename}: permission denied; ask the folder's owner for access") from None
    return Snapshot(folder, sweeps, list(trials.values()))


def read_sweep(folder: SweepFolder) -> SweepRecord:
    version = folder.version()
    ending, detail = folder.ending(version.number)
    return SweepRecord(
        sweep=version.sweep,
        state=ending or "active",
        detail=detail,
        gpus=version.gpus,
        parallel=version.parallel,
        cluster=version.profile["name"],
        data=version.data,
        image=version.image,
        only_confirms=version.only_confirms,
    )


def apply_endings(snapshot: Snapshot) -> Snapshot:
    busy = {trial.sweep for trial in snapshot.trials if trial.state == "running"}
    sweeps = {
        name: replace(record, state="active") if record.state == "finished" and name in busy else record
        for name, record in snapshot.sweeps.items()
    }
    for trial in snapshot.trials:
        if trial.state in ("pending", "paused"):
            trial.state = LEFT_OVER.get(sweeps[trial.sweep].state, trial.state)
    return replace(snapshot, sweeps=sweeps)


def read_trials(out: Path, specs: Sequence[TrialSpec], sweep: Sweep) -> list[TrialRecord]:
    if len(specs) < 50:
        return [read_trial(out, spec, sweep.name, sweep.search.metric) for spec in specs]
    started = set(os.listdir(out))  # noqa: PTH208 - one listing spares a look-up per unstarted trial
    collecting = gc.isenabled()
    gc.disable()  # a million small tuples would set it off again and again
    try:
        return [
            read_trial(out, spec, sweep.name, sweep.search.metric)
            if spec.config in started
            else TrialRecord(spec.run, spec.config, spec.params, sweep.name, confirms=spec.confirms)
            for spec in specs
        ]
    finally:
        if collecting:
            gc.enable()


def history(snapshot: Snapshot, sweep_name: str) -> list[TrialView]:
    """A sweep's trials as its search sees them, followed by other sweeps' that it can learn from."""
    record = snapshot.sweeps[sweep_name]
    by_sweep = {name: [t for t in snapshot.trials if t.sweep == name] for name in snapshot.sweeps}
    on_gpus = record.gpus > 0
    trials = [view_of(trial, on_gpus=on_gpus) for trial in by_sweep.pop(sweep_name)]
    for name, theirs in by_sweep.items():
        other = snapshot.sweeps[name].sweep
        if other.search.metric == record.sweep.search.metric:
            trials += [
                view_of(t, on_gpus=on_gpus, own=False) for t in comparable(theirs, other, record.sweep)
            ]
    return trials


def comparable(records: Iterable[TrialRecord], theirs: Sweep, ours: Sweep) -> list[TrialRecord]:
    """Those of another sweep's trials that ran the same program and have something to teach."""
    if theirs.command != ours.command:
        return []
    return [record for record in records if record.attempts and record.state != "running"]


def view_of(record: TrialRecord, *, on_gpus: bool, own: bool = True) -> TrialView:
    return TrialView(
        id=record.id,
        params=record.params,
        state=record.state,
        curve=record.curve,
        # Without GPUs, a budget counts a trial's hours as if it held one.
        gpu_hours=record.gpu_hours if on_gpus else record.seconds / 3600,
        cause=record.cause,
        own=own,
        confirms=record.confirms,
        pausable=record.pausable,
    )
