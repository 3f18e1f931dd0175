"""`auto` with something known in advance, or with a part of it taken out."""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.replay.engine import Replay, Setting
from benchmarks.replay.searchers import SPECS, PolicySearcher
from benchmarks.replay.tasks import Task
from tuner.search import earlier
from tuner.search.auto import forecast, model

_EARLIER = Setting(restart=0, budget=20)  # what last week's sweep was given


def _with_baseline(
    start: float, end: float
) -> Callable[[Task, Sequence[Task], Setting, int], PolicySearcher]:
    """The recipe is drawn from between these places in the order of final results."""

    def searcher(task: Task, _relatives: Sequence[Task], setting: Setting, seed: int) -> PolicySearcher:
        sound = (run for run in task.runs if not run.diverges and run.final < task.top_accuracy)
        runs = sorted(sound, key=lambda run: -run.final)
        chosen = random.Random(seed).choice(runs[int(start * len(runs)) : int(end * len(runs))])
        return PolicySearcher(task, replace(SPECS["auto"], seed=seed, baseline=chosen.params), setting)

    return searcher


def _after(source: Task, task: Task, setting: Setting, seed: int) -> PolicySearcher:
    before = PolicySearcher(source, replace(SPECS["auto"], seed=seed + 1000), _EARLIER)
    Replay(source, before, _EARLIER).rank_of_winner()
    search = replace(SPECS["auto"], seed=seed)
    learned = earlier.summarise(source.name, before.sweep, before.history, task.sweep(search))
    return PolicySearcher(task, search, setting, learned)


def _related(task: Task, relatives: Sequence[Task], setting: Setting, seed: int) -> PolicySearcher:
    return _after(relatives[seed % len(relatives)], task, setting, seed)


def _misleading(task: Task, _relatives: Sequence[Task], setting: Setting, seed: int) -> PolicySearcher:
    """The same task upside down, so that the earlier sweep's best are this one's worst."""
    runs = [replace(run, accuracies=[1 - value for value in run.accuracies]) for run in task.runs]
    return _after(replace(task, runs=runs), task, setting, seed)


PRIORS = {
    "auto+baseline": _with_baseline(0, 0.09),  # the best tenth, without the top 1% that is sought
    "auto+bad-baseline": _with_baseline(0.5, 1),
    "auto+related": _related,
    "auto+misleading": _misleading,
}


def relatives_of(task: Task, tasks: Sequence[Task]) -> list[Task]:
    """The others of its family that search at least half of its keys."""
    family = [other for other in tasks if other.family == task.family and other is not task]
    return [other for other in family if 2 * len(task.space.keys() & other.space.keys()) >= len(task.space)]


def _last_score(chain: forecast.Chain, rows: np.ndarray, look: int) -> np.ndarray:
    return chain.scores[rows, look]


def _unfitted(_features: object, x: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.zeros(x.shape[1] + 2 * table.shape[1])


ABLATIONS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "auto-proposals": lambda: patch.object(model.Model, "proposals", lambda *_: ()),
    "auto-forecasts": lambda: patch.object(forecast.Chain, "finals", _last_score),
    "auto-random": lambda: patch.object(model, "is_random", lambda _number: False),
    "auto-fitting": lambda: patch.object(model, "fit", _unfitted),
}


def altered(method: str) -> AbstractContextManager[object]:
    return ABLATIONS.get(method, nullcontext)()
