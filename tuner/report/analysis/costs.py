"""Where the allocation went, what stopping saved, and what the rest of a sweep will take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.load.results import Result
from tuner.search import budget
from tuner.state import OPEN, State, SweepState
from tuner.store.history import history
from tuner.store.records import Snapshot
from tuner.wording import hours

_USES = {State.STOPPED: "stopped early", State.PENDING: "waiting to resume"}  # others go by their state


@dataclass(frozen=True)
class Unit:
    """GPU-hours, or the trials' own time where no GPU was held."""

    name: str
    seconds: float | None = None  # in one unit; None for GPU-hours

    def spent(self, result: Result) -> float:
        return result.record.seconds / self.seconds if self.seconds else result.record.gpu_hours

    def per_epoch(self, result: Result) -> float:
        """Without the attempts that were lost."""
        useful = self.spent(result) - result.record.lost_gpu_hours
        return (useful if useful > 0 else self.spent(result)) / max(result.record.epochs, 1)

    def total(self, results: Sequence[Result]) -> str:
        return hours(sum(map(self.spent, results)))


@dataclass(frozen=True)
class Spending:
    unit: str
    total: float
    uses: list[tuple[str, float]]  # the largest first
    cut_short: int  # trials that the search stopped or paused
    saved: float  # what their remaining epochs would have cost


def unit_of(results: Sequence[Result]) -> Unit | None:
    """None where no time was recorded, as in a classic folder."""
    if any(result.record.gpu_hours for result in results):
        return Unit("GPU-hours")
    seconds = sum(result.record.seconds for result in results)
    if seconds >= 7200:
        return Unit("hours", 3600)
    return Unit("minutes", 60) if seconds else None


def spending(results: Sequence[Result], unit: Unit) -> Spending:
    uses: dict[str, float] = defaultdict(float)
    cut_short, saved = 0, 0.0
    for result in results:
        record = result.record
        lost = 0.0 if record.state == State.FAILED else record.lost_gpu_hours
        uses["lost to interruptions"] += lost
        uses["confirmation" if record.confirms else _USES.get(record.state, record.state)] += (
            unit.spent(result) - lost
        )
        if record.state in (State.STOPPED, State.PAUSED) and result.may_be_stopped and result.planned_epochs:
            cut_short += 1
            saved += unit.per_epoch(result) * max(result.planned_epochs - record.epochs, 0)
    largest_first = sorted(((use, cost) for use, cost in uses.items() if cost > 0), key=lambda item: -item[1])
    return Spending(unit.name, sum(uses.values()), largest_first, cut_short, saved)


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
    if trial.record.state not in (*OPEN, State.CANCELLED):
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
