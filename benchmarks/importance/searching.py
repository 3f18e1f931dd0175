"""Drives the product's search, as four workers would."""

import math
from collections.abc import Callable
from dataclasses import replace

from tuner.common.state import State
from tuner.programs.program import declared_length
from tuner.report.analysis.effects.rungs import Run
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import Params, Sweep

WORKERS = 4


# From the values that were asked for to those that were trained, and their curve. NaN ends one that diverges.
Training = Callable[[Params], tuple[Params, list[float]]]


def search(sweep: Sweep, training: Training) -> list[Run]:
    policy = Policy(sweep, WORKERS)
    trials: dict[str, TrialView] = {}
    curves: dict[str, list[tuple[int, float]]] = {}

    def start() -> str | None:
        step = policy.next_step(list(trials.values()))
        if step is None:
            return None
        if isinstance(step, New):
            name = str(len(trials))
            params, values = training(step.params)
            trials[name], curves[name] = TrialView(name, params, State.RUNNING), list(enumerate(values, 1))
            return name
        trials[step.id] = replace(trials[step.id], state=State.RUNNING)
        return step.id

    def train(name: str) -> bool:
        epoch = len(trials[name].curve) + 1
        if math.isnan(curves[name][epoch - 1][1]):
            trials[name] = replace(trials[name], state=State.DIVERGED)
            return False
        trials[name] = trial = replace(trials[name], curve=curves[name][:epoch], gpu_hours=epoch)
        state = State.COMPLETED if epoch == len(curves[name]) else State.RUNNING
        if state == State.RUNNING and policy.is_due(trial, epoch - 1):
            verdict = policy.review(list(trials.values()), name)
            state = {"go": State.RUNNING, "pause": State.PAUSED, "stop": State.STOPPED}[verdict]
        trials[name] = replace(trial, state=state)
        return state == State.RUNNING

    slots = [start() for _ in range(WORKERS)]
    while any(slots) or any(slots := [start() for _ in slots]):
        for worker, name in enumerate(slots):
            if name is None or not train(name):
                slots[worker] = start()
    return [
        Run(each.params, each.state, each.curve, declared_length(each.params)) for each in trials.values()
    ]
