"""Four workers train an epoch at a time, side by side. Every epoch of every worker is paid for."""

import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import starmap

from benchmarks.replay.searchers import WORKERS, Searcher, make_searcher
from benchmarks.replay.tasks import Task

GIVE_UP = 150  # full trainings


class Replay:
    def __init__(self, task: Task, searcher: Searcher) -> None:
        self._task, self._searcher = task, searcher
        self._slots: list[int | None] = [None] * WORKERS
        self.epochs: Counter[int] = Counter()
        self.cost = 0.0  # in full trainings
        self.success: float | None = None  # the cost at which a top-1% run had been trained to its end
        self.finished: list[tuple[float, float]] = []  # the cost so far, and a run's final accuracy

    def run_until(self, cost: float) -> None:
        while self.cost < cost:
            self.tick()

    def tick(self) -> None:
        if not any(slot is not None for slot in self._slots):
            self._slots = [self._searcher.pick() for _ in self._slots]
        busy = sum(slot is not None for slot in self._slots)
        self.cost = (self.epochs.total() + busy) / self._task.full_training if busy else GIVE_UP
        for worker, run in enumerate(self._slots):
            if run is None or not self._train_epoch(run):
                self._slots[worker] = self._searcher.pick()

    def _train_epoch(self, run: int) -> bool:
        recording = self._task.runs[run]
        self.epochs[run] += 1
        epoch, ending = self.epochs[run], None
        if epoch == len(recording.accuracies):
            ending = "diverged" if recording.diverges else "completed"
            self.finished.append((self.cost, recording.final))
            if self.success is None and recording.final >= self._task.top_accuracy:
                self.success = min(self.cost, GIVE_UP)
        return self._searcher.report(run, epoch, recording.accuracies[epoch - 1], ending)


def median_cost(replays: Sequence[Replay]) -> float:
    """Exact, yet the slower half is never run to its end: it cannot move the median."""
    while True:
        open_ = [replay for replay in replays if replay.success is None and replay.cost < GIVE_UP]
        costs = sorted(GIVE_UP if replay.success is None else replay.success for replay in replays)
        behind = [replay for replay in open_ if replay.cost < costs[len(costs) // 2]]
        if not behind:
            return statistics.median(costs)
        min(behind, key=lambda replay: replay.cost).tick()


@dataclass(frozen=True)
class Result:
    task: str
    method: str
    cost: float  # the median over the seeds
    finished: list[list[tuple[float, float]]]  # for each seed


def replay_all(
    tasks: Sequence[Task], methods: Sequence[str], seeds: range, horizon: float, jobs: int
) -> list[Result]:
    """Every seed is run to a cost of `horizon` at least, for a plot."""
    work = [(task, method, seeds, horizon) for task in tasks for method in methods]
    if jobs == 1:
        return list(starmap(_replay_seeds, work))
    with ProcessPoolExecutor(jobs) as pool:
        return list(pool.map(_replay_seeds, *zip(*work, strict=True)))


def _replay_seeds(task: Task, method: str, seeds: range, horizon: float) -> Result:
    replays = [Replay(task, make_searcher(method, task, seed)) for seed in seeds]
    cost = median_cost(replays)
    for replay in replays:
        replay.run_until(horizon)
    print(f"{task.name}, {method}: {cost:.1f}", file=sys.stderr)
    return Result(task.name, method, cost, [replay.finished for replay in replays])
