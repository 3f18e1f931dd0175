"""Workers that obey a Policy, an epoch at a time, with a function in place of a training program."""

import math
import random
from dataclasses import replace

from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import METHODS, Range, SearchSpec, Sweep

HOURS_PER_EPOCH = 0.1


def make_sweep(method="auto", stopping="none", *, epoch=27, ranges=None, choices=None, cases=(), **search):
    if ranges is None and choices is None:
        if METHODS[method].is_exhaustive:
            choices = {"lr": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3], "decay": [0, 0.25, 0.5, 0.75, 1]}
        else:
            ranges = {"lr": Range(1e-4, 1, log=True), "decay": Range(0, 1)}
    fixed = {"epoch": epoch} if epoch else {}
    spec = SearchSpec(method, stopping, **search)
    return Sweep("toy", ["train"], fixed, choices or {}, ranges or {}, list(cases), spec)


def quality(params):
    """Best, at 90, where lr is 0.03 and decay 0.3."""
    return 90 - 6 * math.log10(params["lr"] / 0.03) ** 2 - 20 * (params.get("decay", 0.3) - 0.3) ** 2


def toy_program(params, epoch):
    """A number is the epoch's metric; None, no report; a word, how the program ended."""
    noise = random.Random(repr((sorted(params.items()), epoch))).gauss(0, 0.05)
    return quality(params) * (1 - 0.6 / (epoch + 1)) + noise


class Simulation:
    def __init__(
        self,
        sweep,
        program=toy_program,
        *,
        workers=4,
        pausable=True,
        length=None,
        history=(),
        kills=0.0,
        numbers=None,
        numbers_at=None,
        spent_elsewhere=0.0,
    ):
        self.spent_elsewhere = spent_elsewhere
        self.numbers_at = numbers_at or (lambda params, _epoch: numbers and numbers(params))
        self.sweep, self.program, self.workers, self.pausable, self.kills = (
            sweep,
            program,
            workers,
            pausable,
            kills,
        )
        self.length = length or (lambda params: params["epoch"])
        self.trials = {trial.id: trial for trial in history}
        self.epochs = {trial.id: trial.curve[-1][0] if trial.curve else 0 for trial in history}
        self.pauses = self.promotions = self.needless_pauses = 0
        self._random = random.Random(0)
        if sweep.search.is_exhaustive and not history:
            from tuner.space.grid import points

            for params in points(sweep):
                self._add(params, None, "pending")

    @property
    def history(self):
        return sorted(self.trials.values(), key=lambda trial: not trial.own)

    @property
    def searched(self):
        return [t for t in self.history if t.own and not t.confirms and t.gpu_hours]

    @property
    def spent(self):
        return sum(trial.gpu_hours for trial in self.history if trial.own)

    def run(self, most_ticks=3000):
        # A Policy each, as in real life: whatever one has cached must not matter.
        policies = [
            Policy(self.sweep, self.workers, spent_elsewhere=self.spent_elsewhere)
            for _ in range(self.workers)
        ]
        slots = [None] * self.workers
        for _ in range(most_ticks):
            for worker, policy in enumerate(policies):
                if slots[worker] is None:
                    slots[worker] = self._take_step(policy)
            if not any(slots):
                return self
            for worker, policy in enumerate(policies):
                if slots[worker] and not self._train_epoch(policy, slots[worker]):
                    left = slots[worker]
                    slots[worker] = self._take_step(policy)
                    self.needless_pauses += slots[worker] == left and self._was_paused
        raise AssertionError("the search did not end")

    def _add(self, params, confirms, state):
        name = f"trial{len(self.trials)}"
        assert _spelt(params) not in [_spelt(t.params) for t in self.trials.values()], "proposed twice"
        self.trials[name] = TrialView(name, params, state, confirms=confirms)
        self.epochs[name] = 0
        return name

    def _take_step(self, policy):
        step = policy.next_step(self.history)
        assert (policy.demand(self.history) > 0) == (step is not None), step
        if isinstance(step, New):
            return self._add(step.params, step.confirms, "running")
        if step:
            trial = self.trials[step.id]
            assert trial.own and trial.state in ("pending", "paused")
            self.promotions += trial.state == "paused"
            self._change(step.id, state="running")
        return step and step.id

    def _change(self, name, **changes):
        self.trials[name] = replace(self.trials[name], **changes)
        return self.trials[name]

    def _train_epoch(self, policy, name):
        self._was_paused = False
        if policy.over_budget(self.history, name):
            self._change(name, state="paused")
            return False
        trial = self._change(name, gpu_hours=self.trials[name].gpu_hours + HOURS_PER_EPOCH)
        if self._random.random() < self.kills:
            self._change(name, state="pending")
            return False
        reviewed = trial.curve[-1][0] if trial.curve else 0
        epoch = self.epochs[name] = self.epochs[name] + 1
        result = self.program(trial.params, epoch)
        if isinstance(result, str):
            self._change(
                name,
                **{"state": "diverged"} if result == "diverged" else {"state": "failed", "cause": result},
            )
            return False
        if result is not None:
            trial = self._change(
                name, curve=[*trial.curve, (epoch, result)], numbers=self.numbers_at(trial.params, epoch)
            )
        if epoch >= self.length(trial.params):
            self._change(name, state="completed")
            return False
        verdict = (
            policy.review(self.history, name, pausable=self.pausable)
            if policy.is_due(trial, reviewed)
            else "go"
        )
        assert verdict != "pause" or self.pausable
        self._was_paused = verdict == "pause"
        self.pauses += self._was_paused
        if verdict != "go":
            self._change(name, state="paused" if verdict == "pause" else "stopped")
        return verdict == "go"


def _spelt(params):
    return repr(sorted(params.items()))
