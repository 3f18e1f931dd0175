"""What a sweep may still spend, the most that it can cost, and what it will probably cost."""

import math
from collections.abc import Sequence

from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.situation import Situation
from tuner.search.stoppers import Stopper
from tuner.space.sweep import Sweep
from tuner.state import State

_SAFETY = 1.1  # on the reserve: restarts and lost attempts are still to come
_MOST_RESERVED = 0.85  # of the budget; with no search at all there would be nothing worth confirming


class Budget:
    """The GPU-hours that are `left`, and of those the `spare`: neither promised nor reserved."""

    def __init__(self, now: Situation, stopper: Stopper) -> None:
        self._now = now
        self._stopper = stopper
        self.left = self.spare = math.inf
        if now.search.gpu_hours is not None:
            running = [trial for trial in now.own if trial.state == State.RUNNING]
            self.left = now.search.gpu_hours - now.spent
            promised = sum(self.hours_to_next_stop(trial) for trial in running if not now.is_leader(trial))
            self.spare = self.left - promised - self._reserve(now.search.gpu_hours)

    def hours_to_next_stop(self, trial: TrialView) -> float:
        """What it costs to let a trial run until it can next be held back."""
        if trial.confirms or not self._stopper.pauses:
            return self._now.hours_to_finish(trial)
        ahead = [epoch for epoch in self._stopper.rungs(self._now, trial) if epoch > trial.epochs]
        return self._now.hours_for(trial, min([*ahead, self._now.lengths.of(trial)]) - trial.epochs)

    def can_explore(self, trial: TrialView) -> bool:
        """Whether running it to its next stop leaves enough to finish and confirm the leaders."""
        return self.spare == math.inf or (self.left > 0 and self.hours_to_next_stop(trial) <= self.spare)

    def can_finish(self, leader: TrialView) -> bool:
        """Whether it can be fully trained once those ahead of it are. The first always gets its chance."""
        needed = 0.0
        for trial in self._now.leaders:
            needed += self._now.hours_to_finish(trial)
            if trial.id == leader.id:
                break
        return self.left > 0 and (needed <= self.left or leader.id == self._now.leaders[0].id)

    def can_repeat(self, cost: float) -> bool:
        running = [trial for trial in self._now.own if trial.state == State.RUNNING]
        return self.left > 0 and cost + sum(map(self._now.hours_to_finish, running)) <= self.left

    def _reserve(self, budget: float) -> float:
        now = self._now
        finishing = [now.hours_to_finish(leader) for leader in now.leaders]
        pending = [repeat for repeat in now.repeats if repeat.state == State.PENDING]
        confirming = now.hours_to_confirm + sum(map(now.hours_to_finish, pending))
        if now.search.confirm and now.repeats:
            # A newcomer among the leaders may cost more than the one it displaces, or come after its repeats.
            dearest = max(map(now.hours_to_repeat, now.leaders), default=0.0)
            confirming += now.search.confirm.seeds * dearest
        wanted = min(_SAFETY * (sum(finishing) + confirming), _MOST_RESERVED * budget)
        return max(wanted, _SAFETY * sum(finishing[:1]))


def most_trials(sweep: Sweep) -> int | None:
    """How many configurations the sweep can try, repeats apart. None: only `gpu_hours` limits it."""
    limits = (Domain(sweep).size, sweep.search.trials)
    return min((limit for limit in limits if limit is not None), default=None)


def most_trainings(sweep: Sweep) -> int | None:
    """`most_trials` and the repeats that confirm the best of them."""
    trials, confirm = most_trials(sweep), sweep.search.confirm
    if trials is None or confirm is None:
        return trials
    return trials + min(confirm.top, trials) * confirm.seeds


def most_cost(sweep: Sweep, hours_per_training: float | None = None) -> float | None:
    """The most GPU-hours that the sweep can take, or None where that is not known before it runs."""
    trainings = most_trainings(sweep)
    limits = [] if sweep.search.gpu_hours is None else [sweep.search.gpu_hours]
    if trainings is not None and hours_per_training is not None:
        limits.append(trainings * hours_per_training)
    return min(limits, default=None)


def forecast(sweep: Sweep, history: Sequence[TrialView], *, only_confirms: bool = False) -> float | None:
    """The GPU-hours that an active sweep will probably still take. None until an epoch has been timed."""
    now = Situation(sweep, history)
    if now.usual_rate is None:
        return None
    budget = sweep.search.gpu_hours
    left = math.inf if budget is None else max(0.0, budget - now.spent)
    certain = [
        t for t in now.leaders + now.repeats if t.state in (State.RUNNING, State.PENDING, State.PAUSED)
    ]
    concluding = sum(map(now.hours_to_finish, certain)) + now.hours_to_confirm
    if only_confirms:
        return min(left, concluding)
    limit = len(now.trials) if sweep.search.is_exhaustive else most_trials(sweep)
    if limit is None:
        return None if budget is None else left

    to_begin = max(0, min(limit, sweep.search.trials or limit) - len(now.begun))
    waiting = [now.hours_to_finish(trial) for trial in now.waiting]
    each = sum(waiting) / len(waiting) if waiting else now.usual_training
    under_way = [t for t in now.begun if t.is_under_way and not now.is_leader(t)]
    searching = _share_trained(now) * (to_begin * each + sum(map(now.hours_to_finish, under_way)))
    return min(left, searching + concluding)


def _share_trained(now: Situation) -> float:
    """How much of a full training the average trial gets, starting from a guess of a third."""
    if not now.search.stops_early:
        return 1.0
    shares = [t.epochs / now.lengths.of(t) for t in now.begun if not t.is_under_way]
    return (1 + sum(shares)) / (3 + len(shares))
