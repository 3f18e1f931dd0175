"""Where the allocation went, and what stopping saved."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.load.results import Result
from tuner.state import State
from tuner.wording import hours

_USES = {
    State.COMPLETED: "completed",
    State.STOPPED: "stopped early",
    State.PAUSED: "paused",
    State.RUNNING: "running",
    State.PENDING: "waiting to resume",
    State.DIVERGED: "diverged",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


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
        uses["confirmation" if record.confirms else _USES[record.state]] += unit.spent(result) - lost
        if record.state in (State.STOPPED, State.PAUSED) and result.may_be_stopped and result.planned_epochs:
            cut_short += 1
            saved += unit.per_epoch(result) * max(result.planned_epochs - record.epochs, 0)
    largest_first = sorted(((use, cost) for use, cost in uses.items() if cost > 0), key=lambda item: -item[1])
    return Spending(unit.name, sum(uses.values()), largest_first, cut_short, saved)
