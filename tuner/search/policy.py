"""What a worker asks of a search. Every answer follows from the history and the seed alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tuner.search.budget import Purse
from tuner.search.confirm import confirmations
from tuner.search.curves import broke, can_go_on, epochs_done
from tuner.search.domain import Domain, hashable
from tuner.search.history import New, Run, Seen, Step, Verdict
from tuner.search.lengths import Lengths
from tuner.search.sampling import Sampler
from tuner.search.situation import Situation, is_waiting
from tuner.search.stopping import RULES, NoStopping
from tuner.search.threads import load_with_one_thread
from tuner.space.sweep import Params, Sweep

if TYPE_CHECKING:
    from tuner.search.auto.method import Auto

# A search gives up when this many trials have ended and none has ever reported the metric.
_MOST_SILENT = 3
_MOST_BROKEN = 24


def is_plain_grid(sweep: Sweep) -> bool:
    search = sweep.search
    return (search.method, search.stopping, search.trials, search.gpu_hours) == ("grid", "none", None, None)


class Policy:
    def __init__(self, sweep: Sweep, workers: int, *, only_confirms: bool = False) -> None:
        """With `only_confirms` the search is closed: it finishes its leaders and repeats them."""
        self._sweep = sweep
        self._only_confirms = only_confirms
        self._search = sweep.search
        self._workers = workers
        self._domain = Domain(sweep)
        self._sampler = Sampler(self._domain, sweep.search.seed)
        self._starts = [self._domain.complete(given) for given in sweep.search.start]
        self._lengths = Lengths(sweep, ())
        self._auto: Auto | None = None
        self._rule: NoStopping = RULES[sweep.search.stopping](sweep.search)
        if sweep.search.method != "grid":
            load_with_one_thread()
        if sweep.search.method == "auto":
            from tuner.search.auto import method

            self._rule = self._auto = method.Auto(sweep.search, self._domain)

    def next_step(self, history: Sequence[Seen]) -> Step | None:
        """What a free worker should do. None with nothing running means that the sweep is finished."""
        now, purse = self._assess(history)
        if purse.left <= 0:
            return None
        for trial in self._unfinished(now, purse):
            return Run(trial.id)
        if step := self._explore(now, purse):
            return step
        for trial in self._leaders_to_finish(now, purse):
            return Run(trial.id)
        return next(self._repeats(now, purse), None)

    def is_due(self, trial: Seen, reviewed_epoch: int) -> bool:
        """Whether a running trial has passed a rung since it was last reviewed."""
        done = epochs_done(trial)
        if trial.confirms or done <= reviewed_epoch:
            return False
        return any(reviewed_epoch < epoch <= done for epoch in self._rule.rungs(trial, self._lengths))

    def review(self, history: Sequence[Seen], id: str) -> Verdict:
        """Whether a running trial keeps its worker. The question is put as if it had just been paused."""
        trial = next(trial for trial in history if trial.id == id)
        if trial.confirms or not trial.curve:
            return "go"
        trial = replace(trial, state="paused")
        now, purse = self._assess([trial if other.id == id else other for other in history])
        if _is_at_its_end(now, trial):
            return "go"  # it is about to exit by itself

        may_start = self._may_start(now, purse)
        if not self._is_affordable(now, purse, trial):
            verdict: Verdict = "pause"
        elif self._auto:
            verdict = self._auto.weigh(now, trial, may_start)
        else:
            verdict = self._rule.judge(now, trial)
        if verdict == "pause" and not trial.pausable:
            verdict = "stop"
        if verdict == "pause" and not may_start and now.is_leader(trial) and purse.can_finish(trial):
            return "go"  # it would have to be finished anyway
        if verdict == "stop" and not trial.pausable and now.leaders[0].id == id and purse.left > 0:
            return "go"
        return verdict

    def demand(self, history: Sequence[Seen]) -> int:
        """How many more workers could be given a step now."""
        now, purse = self._assess(history)
        if purse.left <= 0:
            return 0
        ready = {trial.id for trial in self._unfinished(now, purse)}
        if self._may_start(now, purse):
            # Asking auto for its promotions would take a fit of its model.
            ready |= set() if self._auto else {trial.id for trial in self._promotions(now, purse)}
            return len(ready) + self._starts_left(now, purse)
        ready |= {trial.id for trial in [*self._promotions(now, purse), *self._leaders_to_finish(now, purse)]}
        return len(ready) or sum(1 for _ in self._repeats(now, purse))

    def over_budget(self, history: Sequence[Seen]) -> bool:
        budget = self._search.gpu_hours
        return budget is not None and sum(trial.gpu_hours for trial in history if trial.own) >= budget

    def shortfall(self, history: Sequence[Seen]) -> str:
        """For a sweep that has ended, why it did less than its user will expect; otherwise empty."""
        now = Situation(self._sweep, history)
        if not now.trials and not self._only_confirms and not self._sampler.has_untried(history):
            return "other sweeps in this folder have tried every configuration"
        if self._search.gpu_hours is None:
            return ""
        advice = "`tune resume --gpu-hours N` raises it"
        if any(map(can_go_on, now.trials)) and all(trial.state != "completed" for trial in now.trials):
            return f"the gpu_hours budget did not cover one whole training; {advice}"
        undone = sum(trial.state in ("pending", "paused") for trial in now.repeats)
        if confirm := self._search.confirm:
            undone += len(confirmations(self._sweep, history, confirm.top, confirm.seeds))
        advice = "`tune confirm --gpu-hours N` raises it"
        return f"the gpu_hours budget left {undone} of the confirmations undone; {advice}" if undone else ""

    def _assess(self, history: Sequence[Seen]) -> tuple[Situation, Purse]:
        now = Situation(self._sweep, history)
        self._lengths = now.lengths
        return now, Purse(now, lambda trial: self._rule.next_stop(trial, now.lengths))

    def _is_affordable(self, now: Situation, purse: Purse, trial: Seen) -> bool:
        return self._may_explore(purse, trial) or (now.is_leader(trial) and purse.can_finish(trial))

    def _may_explore(self, purse: Purse, trial: Seen) -> bool:
        return not self._only_confirms and purse.can_explore(trial)

    def _unfinished(self, now: Situation, purse: Purse) -> Iterator[Seen]:
        """Trials that were interrupted, and repeats that wait for a worker."""
        for trial in now.begun:
            # A pause that came in its last epoch: only the program's own exit can tell that it is complete.
            is_open = not trial.curve or _is_at_its_end(now, trial)
            is_unjudged = trial.state == "pending" or (trial.state == "paused" and is_open)
            if is_unjudged and self._is_affordable(now, purse, trial):
                yield trial
        for trial in now.repeats:
            if trial.state in ("pending", "paused") and purse.can_repeat(now.hours_to_finish(trial)):
                yield trial

    def _promotions(self, now: Situation, purse: Purse) -> list[Seen]:
        return [trial for trial in self._rule.promotions(now) if self._may_explore(purse, trial)]

    def _leaders_to_finish(self, now: Situation, purse: Purse) -> list[Seen]:
        return [leader for leader in now.leaders if can_go_on(leader) and purse.can_finish(leader)]

    def _explore(self, now: Situation, purse: Purse) -> Step | None:
        may_start = self._may_start(now, purse)
        if may_start and (given := self._given(now)):
            return given
        if self._auto and may_start:
            choice = self._auto.choose(now, lambda trial: self._is_affordable(now, purse, trial))
            return Run(choice.id) if isinstance(choice, Seen) else self._new(now, choice)
        for trial in self._promotions(now, purse):
            return Run(trial.id)
        if not may_start:
            return None
        if self._search.method == "grid":
            return Run(next(filter(is_waiting, now.trials)).id)
        if self._search.method == "tpe":
            from tuner.search import tpe

            return self._new(now, self._sampler.avoiding_breakage(now, tpe.proposals(self._domain, now)))
        return self._new(now, self._sampler.avoiding_breakage(now))

    def _given(self, now: Situation) -> Step | None:
        """A starting point that has not been tried, or a trial that was added and never begun."""
        waiting = list(filter(is_waiting, now.trials))
        if self._search.method == "grid":
            given = (t for start in self._search.start for t in waiting if _has_values(t.params, start))
            return next((Run(trial.id) for trial in given), None)
        if waiting:
            return Run(waiting[0].id)
        params = self._sampler.first_untried(self._starts, now.history) if self._starts else None
        return None if params is None else New(params)

    def _new(self, now: Situation, preferred: Iterable[Params]) -> New | None:
        params = self._sampler.propose(now.history, preferred)
        return None if params is None else New(params)

    def _may_start(self, now: Situation, purse: Purse) -> bool:
        if self._only_confirms or self._starts_left(now, purse) <= 0:
            return False
        if any(map(is_waiting, now.trials)):
            return True
        if self._search.method == "grid" or _is_hopeless(now):
            return False
        return self._sampler.has_untried(now.history, self._starts)

    def _starts_left(self, now: Situation, purse: Purse) -> int:
        left = (self._search.trials or math.inf) - len(now.begun)
        if self._search.method == "grid":
            left = min(left, len(now.trials) - len(now.begun))
        elif self._domain.size:
            # Trials of an earlier version of the entry may lie outside today's space.
            left = min(left, max(1, self._domain.size - len(now.begun)))
        if self._search.gpu_hours is not None:
            newcomer = next(filter(is_waiting, now.trials), Seen("", self._domain.complete({}), "pending"))
            cost = purse.stretch(newcomer)
            left = min(left, purse.spare // cost if cost else self._workers * (purse.spare > 0))
        return self._workers if left == math.inf else max(0, int(left))

    def _repeats(self, now: Situation, purse: Purse) -> Iterator[New]:
        """Confirmation waits until no running trial can change who the finalists are."""
        confirm = self._search.confirm
        if confirm is None or any(trial.state == "running" for trial in now.trials):
            return
        by_id = {trial.id: trial for trial in now.trials}
        cost = 0.0
        for repeat in confirmations(self._sweep, now.history, confirm.top, confirm.seeds):
            original = by_id[repeat.confirms or ""]
            cost += now.hours_for(original, epochs_done(original))
            if not purse.can_repeat(cost):
                return
            yield repeat


def _is_at_its_end(now: Situation, trial: Seen) -> bool:
    return now.lengths.is_known(trial.params) and epochs_done(trial) == now.lengths.planned(trial.params)


def _has_values(params: Params, wanted: Params) -> bool:
    return all(hashable(params.get(key)) == hashable(value) for key, value in wanted.items())


def _is_hopeless(now: Situation) -> bool:
    if any(trial.curve for trial in now.trials):
        return False
    silent = sum(trial.state == "completed" for trial in now.trials)
    broken = sum(trial.state == "failed" or broke(trial) for trial in now.trials)
    return silent >= _MOST_SILENT or broken >= _MOST_BROKEN
