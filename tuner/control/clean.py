"""Frees the checkpoints of trials that are over and did not win. Results are never touched."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tuner.programs.checkpoints import ENDINGS
from tuner.report.analysis.ranking import rank
from tuner.report.load.folders import open_folders
from tuner.report.load.results import collect
from tuner.state import State
from tuner.store.attempt import CLEANED
from tuner.store.paths import check_run_folder
from tuner.store.pulled import check_not_pulled
from tuner.store.records import Snapshot, TrialRecord
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import Trial
from tuner.store.working_folder import WORK

OVER = (State.COMPLETED, State.STOPPED, State.DIVERGED)
RESUMABLE = (State.FAILED, State.CANCELLED)


@dataclass(frozen=True)
class Cleaning:
    folder: Path
    doomed: list[tuple[TrialRecord, int]]  # each with its bytes
    kept: list[TrialRecord]


def plan_cleaning(folder: Path, *, keep: int, resumable_too: bool) -> Cleaning:
    check_run_folder(folder)
    check_not_pulled(folder)
    [opened] = open_folders([folder])
    snapshot = opened.snapshot
    kept = [standing.result.record for group in rank(collect([opened])) for standing in group.ranked[:keep]]
    spared = {trial.id for trial in kept} | _parents_of_unfinished(snapshot)
    doomed = []
    for trial in snapshot.trials:
        # One without a result may still be waiting for `tune eval`.
        is_unjudged = trial.state == State.COMPLETED and not trial.curve
        if trial.state in OVER + RESUMABLE * resumable_too and trial.id not in spared and not is_unjudged:
            files = (
                path for place in _places(Trial(folder / trial.id)) for path in [place, *place.rglob("*")]
            )
            if size := sum(path.lstat().st_size for path in files if path.is_file()):
                doomed.append((trial, size))
    return Cleaning(folder, doomed, kept)


def clean(cleaning: Cleaning) -> None:
    for record, _ in cleaning.doomed:
        trial = Trial(cleaning.folder / record.id)
        attempts = trial.all_attempts()
        if len(attempts) == record.attempts:  # otherwise it was resumed while the user was reading
            for attempt in attempts:
                attempt.delete_checkpoints()
            for place in _places(trial):
                if place.is_dir():
                    shutil.rmtree(place, ignore_errors=True)
                else:
                    place.unlink(missing_ok=True)
            (attempts[-1].folder / CLEANED).touch()


def _places(trial: Trial) -> list[Path]:
    """Checkpoints, and the half-made copies of them that killed workers leave."""
    found = [*trial.folder.glob("attempt-*/checkpoints"), *trial.folder.glob("attempt-*/.tmp-*")]
    saved = [path for path in (trial.folder / WORK).rglob("*") if path.suffix in ENDINGS]
    return [path for path in found if path.is_dir()] + [path for path in saved if not path.is_symlink()]


def _parents_of_unfinished(snapshot: Snapshot) -> set[str]:
    unfinished = {trial.id for trial in snapshot.trials if trial.state not in OVER}
    specs = (spec for folder in SweepFolder.all_in(snapshot.folder) for spec in folder.specs())
    return {spec.parent for spec in specs if spec.parent and spec.id in unfinished}
