"""Where the allocation went, what stopping saved, and what the rest of a sweep will take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tuner.common.state import OPEN, Outcome, State, SweepState
from tuner.common.wording import duration, hours
from tuner.report.load.results import Result
from tuner.search import budget
from tuner.space.stages import own_part
from tuner.store.records import Snapshot
from tuner.store.sweeps.history import history

LOST = "lost to interruptions"
# Other states go by their own names.
_USES = {State.STOPPED: "stopped early", State.PENDING: "waiting to resume"}


@dataclass(frozen=True)
class Unit:
    """GPU-hours, or the trials' own time where no GPU was held."""

    name: str
    seconds: float | None = None  # in one unit; None for GPU-hours

    def spent(self, result: Result) -> float:
        return result.record.seconds / self.seconds if self.seconds else result.record.gpu_hours

    def lost(self, result: Result) -> float:
        return self.spent(result) * _share_lost(result) if result.record.cut_off_seconds else 0.0

    def per_epoch(self, result: Result) -> float:
        """What one epoch of the trial cost, leaving out the work that was lost to interruptions."""
        return (self.spent(result) - self.lost(result)) / (result.record.epochs or 1)

    def total(self, results: Sequence[Result]) -> str:
        return hours(sum(map(self.spent, results)))

    def written(self, amount: float) -> str:
        return duration(amount * self.seconds) if self.seconds else f"{hours(amount)} {self.name}"


GPU_HOURS, HOURS = Unit("GPU-hours"), Unit("hours", 3600)


@dataclass(frozen=True)
class Spending:
    total: float
    uses: list[tuple[str, float]]  # the largest first
    lost: float
    stopped: int  # trials that the search stopped for good; a paused one may yet go on
    saved: float  # what their remaining epochs would have cost


def unit_of(results: Sequence[Result]) -> Unit | None:
    """The unit in which these trials' cost is given.

    None where no time was recorded, as in a classic folder.
    """
    if any(result.record.gpu_hours for result in results):
        return GPU_HOURS
    seconds = sum(result.record.seconds for result in results)
    if seconds >= 7200:
        return HOURS
    if seconds >= 600:
        return Unit("minutes", 60)
    return Unit("seconds", 1) if seconds else None


def spending(results: Sequence[Result], unit: Unit) -> Spending:
    uses: dict[str, float] = defaultdict(float)
    stopped, saved = 0, 0.0
    for result in results:
        record = result.record
        lost = 0.0 if record.state == State.FAILED else unit.lost(result)
        uses[LOST] += lost
        uses["confirmation" if record.confirms else _USES.get(record.state, record.state)] += (
            unit.spent(result) - lost
        )
        if record.state == State.STOPPED and result.may_be_stopped and record.epochs:
            stopped += 1
            saved += unit.per_epoch(result) * max((result.planned_epochs or 0) - record.epochs, 0)
    largest_first = sorted(((use, cost) for use, cost in uses.items() if cost > 0), key=lambda item: -item[1])
    return Spending(sum(uses.values()), largest_first, uses[LOST], stopped, saved)


@lru_cache(maxsize=4096)
def _share_lost(result: Result) -> float:
    """The share of a trial's time that was lost to interruptions.

    That is what it took beyond getting as far at the pace of its quickest attempt. An attempt that was cut
    off may have saved most of its work, or none.
    """
    record = result.record
    seconds, furthest, paces = 0.0, 0.0, []
    for attempt in result.trial.attempts():
        position = max(attempt.position, record.epochs if attempt.number == record.attempts else 0)
        if attempt.outcome != Outcome.RUNNING:
            seconds += attempt.seconds
            if position > furthest and attempt.seconds:
                paces.append(attempt.seconds / (position - furthest))
            furthest = max(furthest, position)
    lost = seconds - min(paces, default=0) * furthest
    return min(max(lost, record.redone_seconds), record.cut_off_seconds) / record.seconds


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
    most = budget.most_trials(own_part(record.sweep)) if is_growing else None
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
        (each.record.seconds - each.record.redone_seconds) * (each.planned_epochs / each.record.epochs - 1)
        for each in trials
        if each.record.state == State.RUNNING and each.record.epochs and each.planned_epochs
        if each.record.confirms or not each.may_be_stopped
    ]
    return max(remainders, default=0.0)
