"""The CPU time of the slowest decision with a long history, by a worker that has nothing cached."""

import math
import time
from dataclasses import replace
from typing import Any

from benchmarks.replay.searchers import SPECS
from benchmarks.replay.tasks import Task
from tuner.common.state import State
from tuner.search.history import TrialView
from tuner.search.policy import Policy

TRIALS, WORKERS = 1000, 4
_SEEDS, _RACED = 5, 25  # under `search.over`, so many configurations have had all their seeds
_MOMENTS = 6  # histories that differ a little, since some decisions are easier than others


def time_decisions(task: Task) -> list[dict[str, Any]]:
    rows = []
    with_over = replace(SPECS["auto"], judge="tail", over={"seed": list(range(_SEEDS))})
    for method, search in (SPECS | {"auto with over": with_over}).items():
        sweep = task.sweep(replace(search, trials=2 * TRIALS))
        sweep = replace(sweep, fixed=sweep.fixed | {key: values[0] for key, values in search.over.items()})
        seconds = []
        # Fully trained trials make for the largest history; then comes the usual mixture of stages.
        for moment in range(_MOMENTS):
            history = _history(task, sweep.fixed, moment)
            history = _further_runs(history) + history if search.over else history
            started = time.process_time()
            Policy(sweep, WORKERS).next_step(history)
            between = time.process_time()
            Policy(sweep, WORKERS).review(history, history[-1].id)
            seconds.append(max(between - started, time.process_time() - between))
        rows.append({"method": method, "trials": len(history), "seconds": round(max(seconds), 2)})
    return rows


def _further_runs(history: list[TrialView]) -> list[TrialView]:
    raced = [trial for trial in history if trial.state == State.COMPLETED][: _RACED + _SEEDS]
    return [
        replace(
            trial, id=f"{trial.id}-{seed}", params=trial.params | {"seed": seed}, curve=raced[n + seed].curve
        )
        for n, trial in enumerate(raced[:-_SEEDS])
        for seed in range(1, _SEEDS)
    ]


def _history(task: Task, fixed: dict[str, Any], moment: int) -> list[TrialView]:
    history = []
    for number in range(TRIALS):
        run = task.runs[number % len(task.runs)]
        share = (
            1.0 if moment == 0 else (1, 1 / 9, 1 / 27, 1 / 27, 1 / 4, 1 / 27, 1 / 2)[(number + moment) % 7]
        )
        state = (State.DIVERGED if run.diverges else State.COMPLETED) if share == 1 else State.PAUSED
        if number >= TRIALS - WORKERS:
            share, state = 1 / 4, State.RUNNING
        epochs = math.ceil(share * len(run.accuracies))
        curve = [(n, value) for n, value in enumerate(run.accuracies[:epochs], 1) if not math.isnan(value)]
        history.append(TrialView(str(number), fixed | run.params, state, curve, float(epochs)))
    return history
