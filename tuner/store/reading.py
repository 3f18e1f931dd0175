"""A whole run folder as records. Reading never writes."""

import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.files import names_in
from tuner.common.state import Outcome, State, SweepState, sweep_state
from tuner.space.stages import own_part
from tuner.space.sweep import Sweep
from tuner.store.paths import check_run_folder, numbers_among
from tuner.store.records import Owner, Snapshot, SweepRecord, TrialRecord
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.index import Index
from tuner.store.sweeps.speeds import is_on, speed_gpu, speeds_of, without
from tuner.store.trials.attempt import OUTPUT, PREFIX
from tuner.store.trials.trial import EVALUATIONS, MARK, TrialSpec, read_trial, unstarted

DeadAmong = Callable[[Iterable[Owner]], set[Owner]]


def read_snapshot(folder: Path, dead_among: DeadAmong = lambda _owners: set()) -> Snapshot:
    """Read a whole run folder.

    `dead_among` says which workers are gone; without it, a trial runs for as long as its files say so.
    """
    check_run_folder(folder)
    sweeps, earlier = dict[str, SweepRecord](), Snapshot(folder, {}, [])
    listed: dict[str, TrialRecord] = {}
    try:
        for sweep_folder in SweepFolder.all_in(folder, awaiting_too=True):
            record, trials, apart = _read_sweep(sweep_folder, dead_among)
            if not record.sweep.is_awaiting:
                sweeps[record.sweep.name] = record
            if apart:
                earlier.sweeps[record.sweep.name] = record
                earlier.trials.extend(apart)
            for trial in trials:
                # A trial that two sweeps want is listed once, with one that can still run it.
                is_ours = record.sweep.stage or (not record.end and trial.state == State.PENDING)
                if trial.id not in listed or is_ours:
                    listed[trial.id] = trial
    except PermissionError as error:
        raise UserError(f"{error.filename}: permission denied; ask the folder's owner for access") from None
    earlier.trials[:] = {trial.id: trial for trial in earlier.trials if trial.id not in listed}.values()
    return Snapshot(folder, sweeps, list(listed.values()), set_apart=earlier if earlier.trials else None)


def has_result(trial: TrialRecord) -> bool:
    """Whether there is something to show of a trial that is set apart."""
    return bool(trial.curve) and trial.state != State.FAILED


def _read_sweep(
    folder: SweepFolder, dead_among: DeadAmong
) -> tuple[SweepRecord, list[TrialRecord], list[TrialRecord]]:
    """The sweep, the trials that count, and the results that are set apart."""
    version = folder.version()
    sweep, end, dropped = version.sweep, folder.end(version.number), set(version.dropped)
    found = read_sweep_trials(folder, sweep)
    trials = {trial.id: trial for trial in found if version.counts(trial)}
    apart = [trial for trial in found if trial.id not in trials and has_result(trial)]
    for trial in apart:
        trial.state = trial.state_in(dropped=True)

    def reread(trial_id: str) -> TrialRecord:
        trials[trial_id] = read_trial(folder.out, spec_of(trials[trial_id]), sweep)
        return trials[trial_id]

    for trial in lost_among(list(trials.values()), dead_among, reread):
        trial.outcome, trial.detail = Outcome.LOST, "its job was lost; it goes on from its last checkpoint"

    def settle(state: SweepState) -> None:
        for trial in trials.values():
            trial.state = trial.state_in(state, dropped=bool(dropped) and trial.id in dropped)

    settle(SweepState.ACTIVE)
    is_busy = any(trial.state == State.RUNNING for trial in trials.values())
    state = sweep_state(end.state if end else None, is_busy=is_busy)
    if state != SweepState.ACTIVE:
        settle(state)
    gpu = speed_gpu(version.request, trials.values())
    for trial in trials.values() if (speeds := speeds_of(sweep)) else ():
        if not is_on(gpu, trial):
            trial.numbers = without(speeds, trial.numbers)
    record = SweepRecord(
        # A first scale is stored with the entry's `over`, which only the last scale uses.
        sweep=replace(sweep, search=replace(sweep.search, over=own_part(sweep).search.over)),
        state=state,
        end=end,
        gpus=version.gpus,
        parallel=version.parallel,
        memory=version.request.memory,
        speed_gpu=gpu,
        cluster=version.request.cluster or version.profile.name,
        data=version.data,
        image=version.image,
        only_confirms=version.only_confirms,
        added=version.added,
        continues=Continuing(folder, version).known(),
    )
    return record, list(trials.values()), apart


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


def read_sweep_trials(folder: SweepFolder, sweep: Sweep) -> list[TrialRecord]:
    """All trials of that sweep folder, those set apart too, measured by the metric of `sweep`."""
    with without_collecting():
        index = Index(folder.path, sweep)
        known = index.news()
        return read_trials(folder.out, folder.specs(proposals_in(index, known)), sweep, known)


def read_trials(
    out: Path, specs: Sequence[TrialSpec], sweep: Sweep, known: Mapping[str, TrialRecord] | None = None
) -> list[TrialRecord]:
    """A record of each trial. `known` are earlier readings, each taken if it is sure to hold still."""
    started = started_among(out, specs)
    records = []
    with without_collecting():
        for spec in specs:
            record = known.get(spec.id) if known else None
            if spec.config not in started:
                record = unstarted(spec, sweep)
            elif record is None or not _still_holds(out, record):
                record = read_trial(out, spec, sweep)
            records.append(record)
    return records


def started_among(out: Path, specs: Collection[TrialSpec]) -> set[str]:
    """The config strings that have a folder. One listing spares a look-up for each unstarted trial."""
    return set(names_in(out)) if specs else set()


def _still_holds(out: Path, record: TrialRecord) -> bool:
    if record.outcome == Outcome.COMPLETED:  # `tune eval` may fill its gaps, and a silent one may be retried
        is_whole = len(record.curve) >= record.epochs
        return bool(record.curve) and (is_whole or not Path(out, record.id, OUTPUT, EVALUATIONS).exists())
    if record.outcome in (Outcome.STOPPED, Outcome.DIVERGED):
        return True
    if record.outcome != Outcome.PAUSED:
        return False
    names = names_in(f"{out}/{record.id}")
    return numbers_among(names, PREFIX)[-1:] == [record.attempts] and (MARK in names) == bool(record.mark)


def spec_of(record: TrialRecord) -> TrialSpec:
    return TrialSpec(record.run, record.config, record.params, record.confirms)


def proposals_in(index: Index, records: Mapping[str, TrialRecord]) -> dict[int, TrialSpec]:
    return {number: spec_of(records[trial]) for number, trial in index.proposals.items() if trial in records}


@contextmanager
def without_collecting() -> Iterator[None]:
    """A context without garbage collection, which a million small tuples would set off again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
