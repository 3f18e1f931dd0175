"""How far a trial will go: what its values declare, corrected by the trials that completed."""

import math
from collections.abc import Sequence
from operator import mul
from typing import Any

from tuner.common.state import State
from tuner.programs.kinds import program_of
from tuner.search.domain import is_number
from tuner.search.history import TrialView
from tuner.space.sweep import Params, Sweep

_SHORTEST_GUESS = 16


class Lengths:
    """A program may count something else as an epoch, such as 1,000 steps, or name no length at all.

    Its length is then usually a product of powers of its whole-number values (passes / batch size),
    so the correction is a regression on their logarithms.
    """

    def __init__(self, sweep: Sweep, history: Sequence[TrialView]) -> None:
        completed = [trial for trial in history if trial.state == State.COMPLETED and trial.curve]
        self.measured = bool(completed)
        self.declared = program_of(sweep).length
        self._history = history
        self._keys: list[str] = []
        self._offset = 0.0
        self._powers: list[float] = []
        self._planned: dict[str, float] = {}
        if any(self.declared(trial.params) != trial.epochs for trial in completed):
            self._fit(sweep, completed)

    def is_known(self, params: Params) -> bool:
        return self.measured or self.declared(params) is not None

    def planned(self, params: Params) -> float:
        if not self.is_known(params):
            return max(_SHORTEST_GUESS, 2 * max((trial.epochs for trial in self._history), default=0))
        declared = self.declared(params) or 1
        exponent = self._offset + (sum(map(mul, self._powers, self._logs(params))) if self._keys else 0)
        if not exponent:
            return declared
        length = declared * math.exp(exponent)
        return round(length) if self._is_whole and length >= 1 else float(f"{length:.6g}")

    def of(self, trial: TrialView) -> float:
        done = trial.epochs
        if done and trial.state == State.COMPLETED:
            return done
        planned = self.planned_for(trial)
        return planned if planned > done else done + min(1, done)

    def planned_for(self, trial: TrialView) -> float:
        if trial.id not in self._planned:
            self._planned[trial.id] = self.planned(trial.params)
        return self._planned[trial.id]

    def _logs(self, params: Params) -> list[float]:
        values: list[Any] = [params.get(key) for key in self._keys]
        return [math.log(value) if is_number(value) and value > 0 else 0.0 for value in values]

    def _fit(self, sweep: Sweep, completed: Sequence[TrialView]) -> None:
        import numpy as np

        listed = [*sweep.choices, *(key for case in sweep.cases for key in case)]
        self._keys = [key for key, bounds in sweep.ranges.items() if bounds.integer]
        self._keys += [
            key
            for key in dict.fromkeys(listed)
            if key != "seed" and all(isinstance(trial.params.get(key), int) for trial in completed)
        ]
        self._is_whole = all(trial.epochs % 1 == 0 for trial in completed)
        logs = np.array([self._logs(trial.params) for trial in completed])
        ratios = np.log([(t.epochs or 1) / (self.declared(t.params) or 1) for t in completed])
        centred = logs - logs.mean(axis=0)
        ridge = 0.01 * np.eye(len(self._keys))
        powers = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (ratios - ratios.mean()))
        self._powers = powers.tolist()
        self._offset = float(ratios.mean() - logs.mean(axis=0) @ powers)
