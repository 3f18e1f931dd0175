"""Workers train recorded curves side by side, an epoch at a time. Whatever a worker does is paid for."""

import heapq
import math
from dataclasses import dataclass
from typing import Protocol

from benchmarks.replay.tasks import Recording, Task
from tuner.common.state import State


@dataclass(frozen=True)
class Setting:
    """Costs are in full trainings."""

    workers: int = 4
    restart: float = 0.02  # paid whenever a trial is started or continued
    give_up: float = 100
    budget: float | None = None  # with one, the search runs to its own end and names a winner


@dataclass
class Training:
    number: int
    recording: Recording
    epochs: int = 0
    cost: float = 0.0

    @property
    def accuracy(self) -> float:
        return self.recording.accuracies[self.epochs - 1]

    @property
    def ending(self) -> State | None:
        if self.epochs < len(self.recording.accuracies):
            return None
        return State.DIVERGED if self.recording.diverges else State.COMPLETED


class Searcher(Protocol):
    def pick(self) -> Training | None:
        """What a free worker starts or continues."""

    def report(self, training: Training) -> bool:
        """It has trained one more epoch. True: it keeps its worker."""


class Replay:
    def __init__(self, task: Task, searcher: Searcher, setting: Setting) -> None:
        self._task, self._searcher, self._setting = task, searcher, setting
        self._clock = 0.0  # in epochs
        self._epochs_under_way: list[tuple[float, int, float, Training]] = []  # a heap, by when each ends
        self.cost = 0.0
        self.completed: list[Recording] = []

    def cost_of_success(self) -> float | None:
        """Until a top-1% configuration has been trained to its end. None: never, within `give_up`."""
        while self.advance(self._setting.give_up):
            if self.completed and self.completed[-1].final >= self._task.top_accuracy:
                return self.cost
        return None

    def rank_of_winner(self) -> float:
        """The percentage of configurations that end above the one that `tune best --last` names."""
        while self.advance(self._setting.budget or self._setting.give_up):
            pass
        if not self.completed:
            return 100.0
        winner = max(self.completed, key=lambda recording: recording.final)
        return 100 * sum(run.final > winner.final for run in self._task.runs) / len(self._task.runs)

    def advance(self, limit: float = math.inf) -> bool:
        """To the end of the next epoch. False when the search has ended, or that would pass the limit."""
        under_way, length = self._epochs_under_way, self._task.full_training
        if not under_way:
            self._fill_workers()
        if not under_way:
            return False
        cost = self.cost + len(under_way) * (under_way[0][0] - self._clock) / length
        if cost > limit + 1e-9:
            return False
        self.cost = cost
        self._clock, _, duration, training = heapq.heappop(under_way)
        training.epochs += 1
        training.cost += duration / length
        if training.ending == State.COMPLETED:
            self.completed.append(training.recording)
        if self._searcher.report(training):
            self._begin_epoch(training, 1)
        else:
            self._fill_workers()
        return True

    def _fill_workers(self) -> None:
        while len(self._epochs_under_way) < self._setting.workers and (training := self._searcher.pick()):
            self._begin_epoch(training, 1 + self._setting.restart * self._task.full_training)

    def _begin_epoch(self, training: Training, duration: float) -> None:
        heapq.heappush(self._epochs_under_way, (self._clock + duration, training.number, duration, training))


class Recordings:
    """Gives each proposal the nearest recording that is not yet used. A table that is used up begins anew."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._used: list[int] = []
        self._count = 0

    def start(self, params: dict) -> Training:
        if len(self._used) == len(self._task.runs):
            self._used.clear()
        distances = self._task.distances(params)
        distances[self._used] = math.inf
        self._used.append(int(distances.argmin()))
        self._count += 1
        return Training(self._count - 1, self._task.runs[self._used[-1]])
