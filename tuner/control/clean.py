"""Frees the checkpoints of trials that are over and did not win. Results are never touched."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tuner.cluster.backend import observe
from tuner.store.records import Snapshot, TrialRecord
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import Trial

OVER = ("completed", "stopped", "diverged")
RESUMABLE = ("failed", "cancelled")


@dataclass(frozen=True)
class Cleaning:
    folder: Path
    doomed: list[tuple[TrialRecord, int]]  # each with its bytes
    kept: list[TrialRecord]


def plan_cleaning(folder: Path, *, keep: int, resumable_too: bool) -> Cleaning:
    snapshot = observe(folder)
    kept = _best(snapshot, keep)
    spared = {trial.id for trial in kept} | _parents_of_unfinished(snapshot)
    doomed = []
    for trial in snapshot.trials:
        # One without a result may still be waiting for `tune eval`.
        is_unjudged = trial.state == "completed" and not trial.curve
        if trial.state in OVER + RESUMABLE * resumable_too and trial.id not in spared and not is_unjudged:
            files = (path for place in _places(Trial(folder / trial.id)) for path in place.rglob("*"))
            if size := sum(path.stat().st_size for path in files if path.is_file()):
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
                shutil.rmtree(place, ignore_errors=True)


def _places(trial: Trial) -> list[Path]:
    """Checkpoints, and the half-made copies of them that killed workers leave."""
    found = [*trial.folder.glob("attempt-*/checkpoints"), *trial.folder.glob("attempt-*/.tmp-*")]
    return [path for path in found if path.is_dir()]


def _best(snapshot: Snapshot, keep: int) -> list[TrialRecord]:
    """In each group, the best by their own value, and the best by the mean of their confirmations."""
    groups: dict[tuple[str, str], list[TrialRecord]] = defaultdict(list)
    repeats: dict[str, list[float]] = defaultdict(list)

    def score(trial: TrialRecord) -> float:
        sign = 1 if snapshot.sweeps[trial.sweep].sweep.search.goal == "max" else -1
        return max(sign * value for _, value in trial.curve)

    for trial in snapshot.trials:
        if trial.state == "completed" and trial.curve:
            if trial.confirms:
                repeats[trial.confirms].append(score(trial))
            else:
                groups[trial.sweep, trial.run].append(trial)
    kept: dict[str, TrialRecord] = {}
    for trials in groups.values():
        confirmed = [trial for trial in trials if trial.id in repeats]
        confirmed.sort(key=lambda trial: fmean(repeats[trial.id]), reverse=True)
        kept |= {
            trial.id: trial for trial in confirmed[:keep] + sorted(trials, key=score, reverse=True)[:keep]
        }
    return list(kept.values())


def _parents_of_unfinished(snapshot: Snapshot) -> set[str]:
    unfinished = {trial.id for trial in snapshot.trials if trial.state not in OVER}
    specs = (spec for folder in SweepFolder.all_in(snapshot.folder) for spec in folder.specs())
    return {spec.parent for spec in specs if spec.parent and spec.id in unfinished}
