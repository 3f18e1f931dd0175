"""What a sweep may still spend, the most that it can cost, and what it will probably cost."""

import math
from collections.abc import Callable, Sequence

from tuner.search.curves import epochs_done
from tuner.search.domain import Domain
from tuner.search.history import Seen
from tuner.search.situation import Situation, is_waiting
from tuner.space.sweep import Sweep

_SAFETY = 1.1  # on what is kept back: restarts and lost attempts are still to come
_MOST_KEPT_BACK = 0.85  # of the budget; with no search at all there would be nothing worth confirming


class Purse:
    """The GPU-hours that are neither spent nor promised. Without a `gpu_hours` budget, no end of them.

    `next_stop` gives the epoch up to which a trial runs before the search can next hold it back.
    """

    def __init__(self, now: Situation, next_stop: Callable[[Seen], int]) -> None:
        self._now = now
        self._next_stop = next_stop
        self.left = self.spare = math.inf
        if now.search.gpu_hours is not None:
            running = [trial for trial in now.own if trial.state == "running"]
            self.left = now.search.gpu_hours - now.spent
            promised = sum(self.stretch(trial) for trial in running if not now.is_leader(trial))
            self.spare = self.left - promised - self._kept_back(now.search.gpu_hours)

    def stretch(self, trial: Seen) -> float:
        """What it costs to let a trial run until it can next be held back."""
        if trial.confirms:
            return self._now.hours_to_finish(trial)
        return self._now.hours_for(trial, self._next_stop(trial) - epochs_done(trial))

    def can_explore(self, trial: Seen) -> bool:
        """Whether its next stretch leaves enough to finish and confirm the leaders."""
        return self.spare == math.inf or (self.left > 0 and self.stretch(trial) <= self.spare)

    def can_finish(self, leader: Seen) -> bool:
        """Whether it can be fully trained once those ahead of it are. The first always gets its chance."""
        needed = 0.0
        for trial in self._now.leaders:
            needed += 0 if trial.state == "completed" else self._now.hours_to_finish(trial)
            if trial.id == leader.id:
                break
        return self.left > 0 and (needed <= self.left or leader.id == self._now.leaders[0].id)

    def can_repeat(self, cost: float) -> bool:
        running = [trial for trial in self._now.own if trial.state == "running"]
        return self.left > 0 and cost + sum(map(self._now.hours_to_finish, running)) <= self.left

    def _kept_back(self, budget: float) -> float:
        now = self._now
        finishing = [0.0 if t.state == "completed" else now.hours_to_finish(t) for t in now.leaders]
        confirming = now.hours_to_confirm + sum(
            now.hours_to_finish(t) for t in now.repeats if t.state == "pending"
        )
        if now.search.confirm:
            # A newcomer among the leaders may cost more than the one it displaces, or come after its repeats.
            dearest = max((now.hours_for(t, now.lengths.of(t)) for t in now.leaders), default=0.0)
            confirming += now.search.confirm.seeds * dearest if now.repeats else 0.0
        wanted = min(_SAFETY * (sum(finishing) + confirming), _MOST_KEPT_BACK * budget)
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


def forecast(sweep: Sweep, history: Sequence[Seen], *, only_confirms: bool = False) -> float | None:
    """The GPU-hours that an active sweep will probably still take. None until an epoch has been timed."""
    now = Situation(sweep, history)
    if now.usual_rate is None:
        return None
    budget = sweep.search.gpu_hours
    left = math.inf if budget is None else max(0.0, budget - now.spent)
    certain = [t for t in now.leaders + now.repeats if t.state in ("running", "pending", "paused")]
    concluding = sum(map(now.hours_to_finish, certain)) + now.hours_to_confirm
    if only_confirms:
        return min(left, concluding)
    limit = len(now.trials) if sweep.search.method == "grid" else most_trials(sweep)
    if limit is None:
        return None if budget is None else left

    to_begin = max(0, min(limit, sweep.search.trials or limit) - len(now.begun))
    waiting = [now.hours_to_finish(trial) for trial in now.trials if is_waiting(trial)]
    each = sum(waiting) / len(waiting) if waiting else now.usual_training
    under_way = [t for t in now.begun if t.state in ("running", "pending") and not now.is_leader(t)]
    searching = _share_trained(now) * (to_begin * each + sum(map(now.hours_to_finish, under_way)))
    return min(left, searching + concluding)


def _share_trained(now: Situation) -> float:
    """How much of a full training the average trial gets, starting from a guess of a third."""
    if now.search.stopping == "none" and now.search.method != "auto":
        return 1.0
    shares = [epochs_done(t) / now.lengths.of(t) for t in now.begun if t.state not in ("running", "pending")]
    return (1 + sum(shares)) / (3 + len(shares))
