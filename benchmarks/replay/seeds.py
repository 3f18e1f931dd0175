"""One search on a task that has several seeds of each configuration, and how good its winner really is."""

import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np

from benchmarks.replay.cache import digest
from benchmarks.replay.engine import Recordings, Replay, Setting
from benchmarks.replay.peers import suggest_all
from benchmarks.replay.runs import our_code
from benchmarks.replay.searchers import PolicySearcher
from benchmarks.replay.tasks import Recording, Task
from tuner.common.state import State
from tuner.search.confirm import FIRST_FRESH_SEED, best_configurations
from tuner.search.history import New
from tuner.search.objective import Objective
from tuner.space.sweep import Confirm, Params, SearchSpec

METHODS = ("confirm", "over", "optuna")


@dataclass(frozen=True)
class SeededRun:
    by_seed: Sequence[Task]  # the same configurations in each, in the same order
    method: str
    setting: Setting
    seed: int  # of the search; it also chooses the half of the seeds that the search may use

    @property
    def key(self) -> str:
        code = version("optuna") if self.method == "optuna" else our_code(with_auto=True)
        return digest(code, [task.digest for task in self.by_seed], self.method, self.setting, self.seed)

    @cached_property
    def _halves(self) -> tuple[list[Task], list[Task]]:
        shuffled = random.Random(self.seed).sample(list(self.by_seed), len(self.by_seed))
        return shuffled[: len(shuffled) // 2], shuffled[len(shuffled) // 2 :]

    @property
    def yardsticks(self) -> tuple[float, float]:
        """The held-out scores of the median configuration, and of the one that brute force names."""
        seen, held_out = map(_mean_finals, self._halves)
        return float(np.median(held_out)), held_out[seen.argmax()]

    def measure(self) -> float:
        """The winner's held-out score. A search that names none scores as the median configuration."""
        seen, held_out = self._halves
        winner = (
            _optunas_winner(seen, self.setting, self.seed) if self.method == "optuna" else self._ours(seen)
        )
        return self.yardsticks[0] if winner is None else _mean_finals(held_out)[winner]

    def _ours(self, seen: list[Task]) -> int | None:
        search = SearchSpec("auto", trials=len(seen[0].runs), seed=self.seed)
        if self.method == "over":
            search = replace(search, judge="tail", over={"seed": list(range(len(seen)))})
        else:
            search = replace(search, confirm=Confirm(3, min(3, len(seen) - 1)))
        searcher = _SeededSearcher(seen, search, self.setting)
        replay = Replay(seen[0], searcher, self.setting)
        while replay.advance(self.setting.budget or 0):
            pass
        return searcher.winner()


def _mean_finals(tasks: Sequence[Task]) -> np.ndarray:
    return np.mean([[run.final for run in task.runs] for task in tasks], axis=0)


class _SeededSearcher(PolicySearcher):
    def __init__(self, by_seed: list[Task], search: SearchSpec, setting: Setting) -> None:
        super().__init__(by_seed[0], search, setting)
        self._by_seed = by_seed

    def recording_for(self, step: New) -> Recording:
        seed = step.params.get("seed", 0)
        if not seed:
            return super().recording_for(step)
        task = self._by_seed[seed - FIRST_FRESH_SEED + 1 if step.confirms else seed]
        return task.runs[self._place(step.params)]

    def _place(self, params: Params) -> int:
        return int(self._by_seed[0].distances(params).argmin())

    def winner(self) -> int | None:
        """As `tune best` ranks: the finalists by their confirmations, if they have any."""
        objective, repeats = Objective.of(self.sweep.search), defaultdict(list)
        for trial in self.history:
            if trial.confirms and trial.state == State.COMPLETED:
                repeats[trial.confirms].append(trial.curve)
        ranked = [trial for trial, _ in best_configurations(self.sweep, self.history)]
        confirmed = [trial for trial in ranked if trial.id in repeats]
        ranked = sorted(confirmed, key=lambda trial: -objective.mean(repeats[trial.id])) or ranked
        return self._place(ranked[0].params) if ranked else None


def _optunas_winner(seen: list[Task], setting: Setting, seed: int) -> int | None:
    """TPE with `WilcoxonPruner`, as in Optuna's tutorial. It too judges a curve by its tail."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.WilcoxonPruner(p_threshold=0.1)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    tail, recordings, shuffler = Objective("", "max", "tail"), Recordings(seen[0]), random.Random(seed)
    left, means = setting.budget or 0, {}
    while left >= 1:
        trial = study.ask()
        place = seen[0].runs.index(recordings.start(suggest_all(trial, seen[0].space)).recording)
        scores = []
        for number in shuffler.sample(range(len(seen)), len(seen)):
            run = seen[number].runs[place]
            left -= len(run.accuracies) / seen[0].full_training + setting.restart
            scores.append(0.0 if run.diverges else tail.score(run.curve))
            trial.report(scores[-1], number)
            if left < 1 or trial.should_prune():
                break
        study.tell(trial, statistics.fmean(scores))
        if len(scores) == len(seen):
            means[place] = statistics.fmean(scores)
    return max(means, key=means.__getitem__, default=None)
