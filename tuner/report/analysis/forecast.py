"""How far a sweep has come, and what the rest will take."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.load.results import Result
from tuner.search import budget
from tuner.state import State, SweepState
from tuner.store.history import history
from tuner.store.records import Snapshot

_OPEN = (State.PENDING, State.RUNNING, State.PAUSED, State.CANCELLED)


@dataclass(frozen=True)
class Outlook:
    used: float  # GPU-hours; without GPUs, the hours that trials ran
    still_to_use: float | None = None
    seconds_left: float | None = None  # of running, not of waiting in the queue
    share_done: float | None = None
    most_trials: int | None = None  # that a search may still grow to


def outlook(snapshot: Snapshot, name: str, trials: Sequence[Result]) -> Outlook:
    record = snapshot.sweeps[name]
    used = sum(each.record.gpu_hours if record.gpus else each.record.seconds / 3600 for each in trials)
    if record.state == SweepState.FINISHED:
        return Outlook(used, share_done=1.0)
    is_growing = not record.sweep.search.is_exhaustive and not record.only_confirms
    most = budget.most_trials(record.sweep) if is_growing else None
    to_use = budget.forecast(record.sweep, history(snapshot, name), only_confirms=record.only_confirms)
    if to_use is None or record.state == SweepState.CANCELLED or not used:
        done = sum(map(_share_trained, trials)) / max(len(trials), most or 0, 1)
        return Outlook(used, share_done=min(done, 0.99), most_trials=most)
    seconds = None
    if record.state == SweepState.ACTIVE:
        slots = record.parallel * record.sweep.resources.trials_per_gpu
        if record.workers_running:
            slots = max(record.workers_running, sum(each.record.state == State.RUNNING for each in trials))
        holding = max(record.gpus, 1) / (record.sweep.resources.trials_per_gpu if record.gpus else 1)
        # However many workers there are, the slowest running trial has to end.
        seconds = max(3600 * to_use / holding / max(slots, 1), _longest_remainder(trials))
    return Outlook(used, to_use, seconds, min(used / (used + to_use), 0.99), most)


def _share_trained(trial: Result) -> float:
    if trial.record.state not in _OPEN:
        return 1.0
    return min(trial.record.epochs / trial.planned_epochs, 1.0) if trial.planned_epochs else 0.0


def _longest_remainder(trials: Sequence[Result]) -> float:
    remainders = [
        each.record.seconds * (each.planned_epochs / each.record.epochs - 1)
        for each in trials
        if each.record.state == State.RUNNING and each.record.epochs and each.planned_epochs
        if each.record.confirms or not each.may_be_stopped
    ]
    return max(remainders, default=0.0)
