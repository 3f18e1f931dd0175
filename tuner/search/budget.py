"""What a sweep may still spend, the most that it can cost, and what it will probably cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from tuner.common.state import OPEN, State
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.over import Over
from tuner.search.race import Race
from tuner.search.stoppers import Stopper
from tuner.search.study import Study
from tuner.space.stages import later_names
from tuner.space.sweep import Sweep

_SAFETY = 1.1  # on the reserve: restarts and lost attempts are still to come
_MOST_RESERVED = 0.85  # of the budget; with no search at all there would be nothing worth confirming
# Trials are told to stop this long before the cap, so that noticing it and saving stay within it.
_HOURS_TO_STOP = 2 / 60
_MOST_FOR_STOPPING = 0.05  # of the budget
# Until a trial has been timed, its first report is taken to be so far off, and starts get this share.
_HOURS_TO_FIRST_REPORT = 5 / 60
_MOST_UNTIMED = 0.1
_HOURS_OF_SHORTEST_RUN = 2 / 3600  # to start a program and see it end
_SILENCE_FACTOR = 4  # a trial that has not reported yet may need so many times what it has taken


@dataclass(frozen=True)
class Pool:
    workers: int  # trials that can run at once
    gpus: float = 1  # that each is charged for


def most_workers(study: Study, pool: Pool) -> int:
    """How many trials the budget lets search at once: no more than the whole trainings that it pays for."""
    budget = study.budget
    if budget == math.inf:
        return pool.workers
    if study.usual_training:
        fitting = budget / study.usual_training
    elif ended := [
        trial.gpu_hours for trial in study.own if trial.state == State.COMPLETED and trial.gpu_hours
    ]:
        fitting = budget / max(ended)
    else:
        fitting = _MOST_UNTIMED * budget / (_HOURS_TO_FIRST_REPORT * pool.gpus)
        if silence := max((trial.gpu_hours for trial in study.running), default=0):
            fitting = min(fitting, (budget - study.spent) / (_SILENCE_FACTOR * silence))
    return max(1, min(pool.workers, int(fitting + 1e-9)))


def hours_left(study: Study, pool: Pool) -> float:
    """The GPU-hours that may still be spent before trials must be told to stop."""
    budget = study.budget
    if budget == math.inf:
        return math.inf
    return budget - study.spent - min(_MOST_FOR_STOPPING * budget, _HOURS_TO_STOP * pool.workers * pool.gpus)


class Budget:
    """The GPU-hours that are `left`, and of those the `spare`: neither promised nor reserved."""

    def __init__(self, study: Study, stopper: Stopper, pool: Pool) -> None:
        self._study = study
        self._stopper = stopper
        self.race = Race(study)
        self.left = self.spare = hours_left(study, pool)
        self.free_workers: float = math.inf  # as far as the budget goes
        if study.budget < math.inf:
            others = [trial for trial in study.running if not study.is_leader(trial)]
            self.spare -= sum(map(self.hours_to_next_stop, others)) + self._reserve(study.budget)
            if study.has_only_pinned:  # their repeats are worth nothing without a rival
                self.spare = max(self.spare, min(_SAFETY * study.usual_training, self.unpromised))
            if (most := most_workers(study, pool)) < pool.workers:
                self.free_workers = most - sum(not trial.confirms for trial in study.running)

    def hours_to_next_stop(self, trial: TrialView) -> float:
        """What it costs to let a trial run until it can next be held back."""
        if self._study.is_repetition(trial) or not self._stopper.pauses:
            return self._study.hours_to_finish(trial)
        ahead = [epoch for epoch in self._stopper.rungs(self._study, trial) if epoch > trial.epochs]
        return self._study.hours_for(trial, min([*ahead, self._study.lengths.of(trial)]) - trial.epochs)

    def can_explore(self, trial: TrialView) -> bool:
        """Whether running it to its next stop leaves enough to finish and confirm the leaders."""
        return self.spare == math.inf or (self.left > 0 and self.hours_to_next_stop(trial) <= self.spare)

    def can_finish(self, leader: TrialView) -> bool:
        """Whether it can be fully trained once those ahead of it are.

        While none is complete, the first always gets its chance. One more than the answer needs must
        leave the confirmations their hours.
        """
        study = self._study
        if self.left == math.inf or self.left <= 0:
            return self.left > 0
        unfinished = [trial for trial in study.leaders if trial.state != State.COMPLETED]
        ahead = list(takewhile(lambda trial: trial.id != leader.id, unfinished))
        place = len(ahead) + sum(
            trial.state == State.COMPLETED and bool(trial.curve) for trial in study.trials
        )
        if place == 0 or leader in study.pinned:
            return True
        needed = sum(map(study.hours_to_finish, [*ahead, leader]))
        needed += sum(self.hours_to_next_stop(trial) for trial in study.running if trial not in ahead)
        needed += _SAFETY * self.race.hours_for_best(min(place + 1, study.finalist_count))
        if place >= study.finalist_count:
            needed += _SAFETY * self._hours_to_confirm(leader)
        return needed <= self.left

    @property
    def unpromised(self) -> float:
        """The hours that are left once all that runs has been trained to its end."""
        return self.left - sum(map(self._study.hours_to_finish, self._study.running))

    def can_repeat(self, cost: float) -> bool:
        return self.left > 0 and cost <= self.unpromised

    def _hours_to_confirm(self, *newcomers: TrialView) -> float:
        """The cost of confirming, if the dearest trials that are heading for their end become finalists."""
        study = self._study
        if not study.search.confirm:
            return 0.0
        seeds = study.repeats_each
        pending = [repeat for repeat in study.repeats if repeat.state == State.PENDING]
        hours = study.hours_to_confirm + sum(map(study.hours_to_finish, pending))
        finishing = [t for t in study.running if self.hours_to_next_stop(t) >= study.hours_to_finish(t)]
        rivals = {
            trial.id: study.hours_to_repeat(trial) for trial in [*study.leaders, *finishing, *newcomers]
        }
        dearest = sorted(rivals.values(), reverse=True)[: study.finalist_count]
        if study.repeats:  # a newcomer among the leaders comes after their repeats
            return hours + seeds * sum(dearest[:1])
        return max(hours, seeds * sum(dearest))

    def _reserve(self, budget: float) -> float:
        study = self._study
        finishing = [study.hours_to_finish(leader) for leader in study.leaders]
        wanted = _SAFETY * (sum(finishing) + self.race.hours_to_keep() + self._hours_to_confirm())
        return max(
            min(wanted, _MOST_RESERVED * budget), _SAFETY * (sum(finishing[:1]) + self.race.hours_for_best(1))
        )


def least_hours_for_all_runs(sweep: Sweep, history: Sequence[TrialView], gpus: float) -> float:
    """What one configuration's runs cost, if each is as cheap as the cheapest that has completed."""
    study = Study(sweep, history)
    timed = [trial.useful_hours for trial in study.related if trial.state == State.COMPLETED and trial.curve]
    return len(study.over.runs) * min(timed, default=_HOURS_OF_SHORTEST_RUN * gpus)


def most_trials(sweep: Sweep) -> int | None:
    """How many configurations the sweep can try, repeats apart. None: only `gpu_hours` limits it."""
    size = Domain(sweep).size
    limits = (size and size + bool(sweep.search.baseline), sweep.search.trials)
    return min((limit for limit in limits if limit is not None), default=None)


def most_trainings(sweep: Sweep) -> int | None:
    """Every run of `most_trials` configurations, and the repeats that confirm the best of them."""
    trials, confirm = most_trials(sweep), sweep.search.confirm
    if trials is not None and later_names(sweep):
        return None  # they differ in size
    if trials is None:
        return None
    over = Over(sweep)
    seeds = min(confirm.top + bool(sweep.search.baseline), trials) * confirm.seeds if confirm else 0
    return trials * len(over.runs) + seeds * len(over.for_one_seed)


def most_cost(sweep: Sweep, hours_per_training: float | None = None) -> float | None:
    """The most GPU-hours that the sweep can take, or None where that is not known before it runs."""
    trainings = most_trainings(sweep)
    limits = [] if sweep.search.gpu_hours is None else [sweep.search.gpu_hours]
    if trainings is not None and hours_per_training is not None:
        limits.append(trainings * hours_per_training)
    return min(limits, default=None)


def forecast(sweep: Sweep, history: Sequence[TrialView], *, only_confirms: bool = False) -> float | None:
    """The GPU-hours that an active sweep will probably still take. None until an epoch has been timed."""
    study = Study(sweep, history)
    if study.usual_rate is None:
        return None
    budget = sweep.search.gpu_hours
    left = math.inf if budget is None else max(0.0, budget - study.spent)
    certain = [trial for trial in study.leaders if trial.state in OPEN] + study.due_repetitions
    concluding = sum(map(study.hours_to_finish, certain)) + study.hours_to_confirm
    concluding += Race(study).hours_to_keep()
    if only_confirms:
        return min(left, concluding)
    limit = len(study.trials) if sweep.search.is_exhaustive else most_trials(sweep)
    if limit is None:
        return None if budget is None else left

    to_begin = max(0, min(limit, sweep.search.trials or limit) - len(study.begun))
    waiting = [study.hours_to_finish(trial) for trial in study.waiting]
    each = sum(waiting) / len(waiting) if waiting else study.usual_training
    under_way = [t for t in study.begun if t.is_under_way and not study.is_leader(t)]
    searching = _share_trained(study) * (to_begin * each + sum(map(study.hours_to_finish, under_way)))
    return min(left, searching + concluding)


def _share_trained(study: Study) -> float:
    """How much of a full training the average trial gets, starting from a guess of a third."""
    if not study.search.stops_early:
        return 1.0
    shares = [t.epochs / study.lengths.of(t) for t in study.begun if not t.is_under_way]
    return (1 + sum(shares)) / (3 + len(shares))
