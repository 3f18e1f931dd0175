"""Frees the checkpoints of trials that are over and did not win. Results are never touched."""

from dataclasses import dataclass, replace
from pathlib import Path

from tuner.common.files import size_of
from tuner.common.state import Outcome, State, SweepState
from tuner.programs.kinds import program_of
from tuner.report.analysis.fronts import front_of, trade_off_of
from tuner.report.load.folders import open_folders
from tuner.report.standings.group import Group
from tuner.report.standings.standing import Standing
from tuner.report.standings.standings import Standings
from tuner.search.policy import Policy
from tuner.store.paths import check_run_folder
from tuner.store.pulled import check_not_pulled
from tuner.store.reading import spec_of
from tuner.store.records import Snapshot, TrialRecord
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.history import history
from tuner.store.sweeps.index import Index
from tuner.store.trials.named_checkpoints import Named, named_checkpoints
from tuner.store.trials.trial import Trial, read_trial

OVER = (State.COMPLETED, State.STOPPED, State.DIVERGED)
RESUMABLE = (State.FAILED, State.CANCELLED)
FOR_ROOM = "Stopped while paused, when `tune clean` freed its checkpoint"


@dataclass(frozen=True)
class Doomed:
    trial: TrialRecord
    size: int
    named: Named  # what program.checkpoint names
    names: list[str]  # of all that goes, for the user


@dataclass(frozen=True)
class Cleaning:
    folder: Path
    doomed: list[Doomed]
    kept: list[TrialRecord]
    dispensable: set[str]  # paused trials, which then stop for good


def plan_cleaning(folder: Path, *, keep: int, resumable_too: bool) -> Cleaning:
    check_run_folder(folder)
    check_not_pulled(folder)
    [opened] = open_folders([folder])
    snapshot = opened.snapshot
    best = [standing for group in Standings([opened]).groups for standing in _best(group, keep)]
    kept = [run.record for standing in best for run in standing.completed]
    spared = {trial.id for trial in kept} | _parents_of_unfinished(snapshot)
    doomed, dispensable = [], _dispensable(snapshot)
    programs = {name: program_of(record.sweep) for name, record in snapshot.sweeps.items()}
    for record in snapshot.trials:
        # One without a result may still be waiting for `tune eval`.
        is_unjudged = record.state == State.COMPLETED and not record.curve
        is_wanted = record.state in OVER + RESUMABLE * resumable_too or record.id in dispensable
        if is_wanted and record.id not in spared and not is_unjudged:
            trial, named = (
                Trial(folder / record.id),
                named_checkpoints(folder, record, programs[record.sweep]),
            )
            if size := trial.checkpoint_bytes(named):
                places = [*named, *filter(size_of, trial.checkpoint_places())]
                names = [str(place.relative_to(trial.folder)) for place in places]
                doomed.append(Doomed(record, size, named, names))
    return Cleaning(folder, doomed, kept, dispensable)


def _best(group: Group, keep: int) -> list[Standing]:
    """The first `keep`, and with them the front of a trade-off, each of which is best in its own way."""
    second = trade_off_of(group) if keep else None
    return list(dict.fromkeys([*group.ranked[:keep], *(front_of(group, second).members if second else ())]))


def clean(cleaning: Cleaning) -> None:
    for doomed in cleaning.doomed:
        record, trial = doomed.trial, Trial(cleaning.folder / doomed.trial.id)
        trial.delete_checkpoints(record.attempts, doomed.named)
        if record.outcome == Outcome.PAUSED and record.id in cleaning.dispensable:
            trial.mark_stopped(spec_of(record), FOR_ROOM)  # afterwards, since the disk may be full
    for folder in SweepFolder.all_in(cleaning.folder):
        sweep = folder.version().sweep
        specs = [spec_of(each.trial) for each in cleaning.doomed if each.trial.sweep == sweep.name]
        Index(folder.path, sweep).post([read_trial(cleaning.folder, spec, sweep) for spec in specs], {})


def _dispensable(snapshot: Snapshot) -> set[str]:
    """The paused trials, but for the leaders, of a halted sweep: they may be what filled the disk."""
    found: set[str] = set()
    for name, record in snapshot.sweeps.items():
        if record.state == SweepState.HALTED or not SweepFolder.named(snapshot.folder, name).has_room():
            trials = [
                replace(each, state=State.PAUSED) if each.state == State.CANCELLED and each.curve else each
                for each in history(snapshot, name)
            ]
            found.update(Policy(record.sweep, record.parallel).dispensable(trials))
    return found


def _parents_of_unfinished(snapshot: Snapshot) -> set[str]:
    unfinished = {trial.id for trial in snapshot.trials if trial.state not in OVER}
    specs = (spec for folder in SweepFolder.all_in(snapshot.folder) for spec in folder.specs())
    return {spec.parent for spec in specs if spec.parent and spec.id in unfinished}
