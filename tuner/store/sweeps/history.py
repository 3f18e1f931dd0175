"""What a sweep's search is told: its own trials, followed by other sweeps' that it can learn from."""

from dataclasses import replace
from pathlib import Path

from tuner.common.state import State
from tuner.metrics.axis import USUAL, Counting
from tuner.search.history import TrialView
from tuner.store.reading import read_sweep_trials
from tuner.store.records import Snapshot, TrialRecord
from tuner.store.sweeps.folder import SweepFolder, Version


def history(snapshot: Snapshot, sweep_name: str) -> list[TrialView]:
    record = snapshot.sweeps[sweep_name]
    mine = [trial for trial in snapshot.trials if trial.sweep == sweep_name]
    own = {trial.id: view_of(trial, record.gpus, is_added=trial.id in record.added) for trial in mine}
    folder = SweepFolder.named(snapshot.folder, sweep_name)  # the classic tuner's results have none
    related = related_trials(folder.out, folder.version()) if folder.latest_number() else []
    return [*own.values(), *(each for each in related if each.id not in own)]


def related_trials(out: Path, ours: Version) -> list[TrialView]:
    """The comparable trials of the folder's other sweeps, measured by our metric."""
    records: dict[str, TrialRecord] = {}
    for folder in SweepFolder.all_in(out):
        theirs = folder.version()
        is_staged = ours.sweep.stage or theirs.sweep.stage
        if theirs.sweep.name != ours.sweep.name and is_same_work(ours, theirs) and not is_staged:
            found = filter(ours.counts, filter(theirs.counts, read_sweep_trials(folder, ours.sweep)))
            records |= {trial.id: trial for trial in found if trial.attempts and trial.state != State.RUNNING}
    return [view_of(record, ours.gpus, own=False) for record in records.values()]


def is_same_work(one: Version, other: Version) -> bool:
    """Whether equal values would give equal results: it takes the same program, data and variables."""
    is_same_program = one.program.what_runs() == other.program.what_runs()
    return is_same_program and one.data == other.data and one.sweep.env == other.sweep.env


def held_back(view: TrialView, record: TrialRecord, settled: Counting) -> TrialView:
    """An unfinished trial, with only those verdicts allowed that cannot rest on a misplaced value."""
    own = record.counting
    if own is None or own.is_known:
        return view
    # What the trial has not shown itself, its curve took to be as usual.
    known, assumed = own.filled(settled), own.filled(USUAL)
    if known.filled(assumed) != assumed:
        return replace(view, curve=())  # so it goes on, and its next attempt places its values rightly
    if known.is_known:
        return view
    return replace(view, allowed=("go",) if known.validates_first is None else ("go", "pause"))


def view_of(record: TrialRecord, gpus: int, *, own: bool = True, is_added: bool = False) -> TrialView:
    return TrialView(
        id=record.id,
        params=record.params,
        state=record.state,
        curve=record.curve,
        # Without GPUs, a budget counts a trial's hours as if it held one.
        gpu_hours=record.gpu_hours if gpus else record.seconds / 3600,
        cause=record.cause,
        own=own,
        confirms=record.confirms,
        redone=record.redone_seconds / (record.seconds or 1),
        numbers=record.numbers,
        is_added=is_added,
        is_extra=is_added and not record.why,
    )
