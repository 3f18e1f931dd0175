"""What the benchmark runs on: a search, and the shares that an analysis of it should find."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from benchmarks.importance.searching import search
from benchmarks.replay.tasks import Task
from tuner.common.state import State
from tuner.report.analysis.effects.rungs import Run
from tuner.report.analysis.effects.summary import Effects
from tuner.search.objective import Objective
from tuner.space.sweep import Params, SearchSpec, Sweep


class Problem(Protocol):
    @property
    def name(self) -> str: ...

    def sweep(self, trials: int, seed: int) -> Sweep: ...

    def runs(self, trials: int, seed: int) -> list[Run]: ...

    def expected(self, points: Sequence[Params]) -> np.ndarray | None: ...

    def truth(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Recorded:
    """Real curves. Their truth is not known, so the same analysis of all finished runs stands in."""

    task: Task

    @property
    def name(self) -> str:
        return self.task.name

    def sweep(self, trials: int, seed: int) -> Sweep:
        return self.task.sweep(SearchSpec("auto", metric="value", trials=trials, seed=seed))

    @cached_property
    def _runs(self) -> list[tuple[Params, list[float]]]:
        fixed, runs = self.sweep(1, 0).fixed, []
        for run in self.task.runs:
            values = [value for value in run.accuracies if not math.isnan(value)]
            runs.append((fixed | run.params, values + [math.nan] * run.diverges))
        return runs

    def expected(self, points: Sequence[Params]) -> None:
        """Unknown between the recorded configurations."""

    def runs(self, trials: int, seed: int) -> list[Run]:
        tried: list[int] = []

        def nearest(params: Params) -> tuple[Params, list[float]]:
            distances = self.task.distances(params)
            distances[tried] = np.inf
            tried.append(int(distances.argmin()))
            return self._runs[tried[-1]]

        return search(self.sweep(trials, seed), nearest)

    def truth(self) -> dict[str, float]:
        sweep, runs = self.sweep(1, 0), []
        for params, values in self._runs:
            state = State.DIVERGED if math.isnan(values[-1]) else State.COMPLETED
            runs.append(Run(params, state, list(enumerate(values, 1)), len(values)))
        shares = Effects(sweep, runs, Objective.of(sweep.search)).importances
        return {each.key: each.importance or 0.0 for each in shares}
