"""A whole run folder as records. Reading never writes."""

import gc
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tuner.errors import UserError
from tuner.space.sweep import Sweep
from tuner.state import Outcome, State, SweepState, sweep_state, trial_state
from tuner.store.paths import check_run_folder
from tuner.store.records import Owner, Snapshot, SweepRecord, TrialRecord
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import TrialSpec, read_trial

DeadAmong = Callable[[Iterable[Owner]], set[Owner]]


def read_snapshot(folder: Path, dead_among: DeadAmong = lambda _owners: set()) -> Snapshot:
    """`dead_among` says which workers are gone; without it, a trial runs for as long as its files say so."""
    check_run_folder(folder)
    snapshot = Snapshot(folder, {}, [])
    listed: dict[str, TrialRecord] = {}
    try:
        for sweep_folder in SweepFolder.all_in(folder):
            record, trials = _read_sweep(sweep_folder, dead_among)
            snapshot.sweeps[record.sweep.name] = record
            for trial in trials:
                # A trial that two sweeps want is listed once, with one that can still run it.
                if trial.id not in listed or (not record.end and trial.state == State.PENDING):
                    listed[trial.id] = trial
    except PermissionError as error:
        raise UserError(f"{error.filename}: permission denied; ask the folder's owner for access") from None
    snapshot.trials.extend(listed.values())
    return snapshot


def _read_sweep(folder: SweepFolder, dead_among: DeadAmong) -> tuple[SweepRecord, list[TrialRecord]]:
    version = folder.version()
    sweep, end, dropped = version.sweep, folder.end(version.number), set(version.dropped)
    specs = {spec.id: spec for spec in folder.specs()}
    trials = {trial.id: trial for trial in read_trials(folder.out, list(specs.values()), sweep)}

    def reread(trial_id: str) -> TrialRecord:
        trials[trial_id] = read_trial(folder.out, specs[trial_id], sweep.name, sweep.search.metric)
        return trials[trial_id]

    for trial in lost_among(list(trials.values()), dead_among, reread):
        trial.outcome, trial.detail = Outcome.LOST, "its job was lost; it goes on from its last checkpoint"

    def settle(state: SweepState) -> None:
        for trial in trials.values():
            trial.state = trial_state(
                trial.outcome, retry=trial.retry, dropped=trial.id in dropped, sweep=state
            )

    settle(SweepState.ACTIVE)
    is_busy = any(trial.state == State.RUNNING for trial in trials.values())
    state = sweep_state(end.state if end else None, is_busy=is_busy)
    if state != SweepState.ACTIVE:
        settle(state)
    record = SweepRecord(
        sweep=sweep,
        state=state,
        end=end,
        gpus=version.gpus,
        parallel=version.parallel,
        cluster=version.profile.name,
        data=version.data,
        image=version.image,
        only_confirms=version.only_confirms,
    )
    return record, list(trials.values())


def lost_among(
    trials: Iterable[TrialRecord], dead_among: DeadAmong, reread: Callable[[str], TrialRecord]
) -> list[TrialRecord]:
    """The running trials whose workers are dead, each as it was read after that became known.

    A worker may end its trial and then exit, between the first reading and the question.
    """
    running = [trial for trial in trials if trial.state == State.RUNNING]
    dead = dead_among(trial.owner for trial in running if trial.owner)
    lost = []
    for trial in running:
        if trial.owner in dead:
            again = reread(trial.id)
            if again.state == State.RUNNING and again.attempts == trial.attempts:
                lost.append(again)
    return lost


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
