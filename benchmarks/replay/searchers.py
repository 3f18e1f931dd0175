"""The searches under comparison, behind the two questions that a replay asks."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np
import optuna

from benchmarks.replay.tasks import Task
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import SearchSpec
from tuner.state import State

WORKERS = 4
SPECS = {
    "random": SearchSpec("random"),
    "asha": SearchSpec("random", "asha"),
    "tpe": SearchSpec("tpe"),
    "auto": SearchSpec("auto"),
}


class Searcher(Protocol):
    def pick(self) -> int | None:
        """The run that a free worker starts or continues."""

    def report(self, run: int, epoch: int, accuracy: float, ending: str | None) -> bool:
        """Takes one epoch's result, and the state if the run ended there. True: the run keeps its worker."""


def make_searcher(method: str, task: Task, seed: int) -> Searcher:
    if method == "optuna":
        return OptunaSearcher(task, seed)
    return PolicySearcher(task, replace(SPECS[method], metric="val_accuracy", seed=seed))


class _Untried:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._tried: list[int] = []

    def take_nearest(self, params: dict) -> int | None:
        if len(self._tried) == len(self._task.runs):
            return None
        distances = self._task.distances(params)
        distances[self._tried] = np.inf
        self._tried.append(int(distances.argmin()))
        return self._tried[-1]


class PolicySearcher:
    """Drives the product's Policy as a worker does. The history holds the values that were really trained."""

    def __init__(self, task: Task, search: SearchSpec) -> None:
        self._task = task
        self._sweep = task.sweep(search)
        self._policy = Policy(self._sweep, WORKERS)
        self._untried = _Untried(task)
        self._history: dict[int, TrialView] = {}

    def pick(self) -> int | None:
        step = self._policy.next_step(list(self._history.values()))
        if step is None:
            return None
        if not isinstance(step, New):
            self._history[int(step.id)] = replace(self._history[int(step.id)], state=State.RUNNING)
            return int(step.id)
        run = self._untried.take_nearest(step.params)
        if run is not None:
            self._history[run] = TrialView(
                str(run), self._sweep.fixed | self._task.runs[run].params, State.RUNNING
            )
        return run

    def report(self, run: int, epoch: int, accuracy: float, ending: str | None) -> bool:
        before = self._history[run]
        curve = before.curve if math.isnan(accuracy) else [*before.curve, (epoch, accuracy)]
        trial = self._history[run] = TrialView(
            before.id, before.params, State(ending or "running"), curve, float(epoch)
        )
        if ending:
            return False
        if not self._policy.is_due(trial, epoch - 1):
            return True
        verdict = self._policy.review(list(self._history.values()), trial.id)
        if verdict != "go":
            self._history[run] = replace(trial, state=State.PAUSED if verdict == "pause" else State.STOPPED)
        return verdict == "go"


class OptunaSearcher:
    """The library's own TPE sampler and Hyperband pruner, as its tutorial sets them up."""

    def __init__(self, task: Task, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            study_name=f"seed-{seed}",  # Hyperband's brackets are a hash of this name
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=task.longest),
        )
        self._space = task.space
        self._untried = _Untried(task)
        self._trials: dict[int, optuna.Trial] = {}

    def pick(self) -> int | None:
        trial = self._study.ask()
        for key, spec in self._space.items():
            if "choices" in spec:
                trial.suggest_categorical(key, spec["choices"])
            else:
                suggest = trial.suggest_int if spec.get("type") == "int" else trial.suggest_float
                suggest(key, spec["low"], spec["high"], log=spec.get("log", False))
        run = self._untried.take_nearest(trial.params)
        if run is not None:
            self._trials[run] = trial
        return run

    def report(self, run: int, epoch: int, accuracy: float, ending: str | None) -> bool:
        trial = self._trials[run]
        if ending:
            self._study.tell(trial, accuracy if ending == State.COMPLETED else 0.0)
            return False
        trial.report(accuracy, epoch)
        if trial.should_prune():
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            return False
        return True
