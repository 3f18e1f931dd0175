"""One history, sorted into what every method and the budget ask of it."""

import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tuner.search.curves import best_score, epochs_done, sign_of
from tuner.search.history import Seen
from tuner.search.lengths import Lengths
from tuner.space.sweep import Sweep

_MOST_LEADERS = 3
_TRIALS_PER_LEADER = 4


def is_waiting(trial: Seen) -> bool:
    """Added but never begun, like most of a grid."""
    return trial.state == "pending" and not trial.curve and not trial.gpu_hours


class Situation:
    def __init__(self, sweep: Sweep, history: Sequence[Seen]) -> None:
        self.search = sweep.search
        self.sign = sign_of(sweep.search)
        self.history = history
        self.own = [trial for trial in history if trial.own]
        self.trials = [trial for trial in self.own if not trial.confirms]
        self.repeats = [trial for trial in self.own if trial.confirms]
        self.begun = [trial for trial in self.trials if not is_waiting(trial)]
        # What a method may learn from: other sweeps' trials too.
        self.evidence = [trial for trial in history if not trial.confirms and not is_waiting(trial)]
        self.lengths = Lengths(sweep, history)

    @cached_property
    def spent(self) -> float:
        return sum(trial.gpu_hours for trial in self.own)

    @cached_property
    def usual_rate(self) -> float | None:
        """GPU-hours an epoch, start-up and lost attempts included. None until an epoch has been seen."""
        rates = [t.gpu_hours / epochs_done(t) for t in self.own if t.gpu_hours and epochs_done(t)]
        return statistics.median(rates) if rates else None

    @cached_property
    def usual_training(self) -> float:
        """GPU-hours to train a trial from start to end; 0 while that is unknown."""
        costs = [self.hours_for(t, self.lengths.of(t)) for t in self.own if t.gpu_hours and epochs_done(t)]
        return statistics.fmean(costs) if costs else 0.0

    def hours_for(self, trial: Seen, epochs: int) -> float:
        done = epochs_done(trial)
        return epochs * (trial.gpu_hours / done if done and trial.gpu_hours else self.usual_rate or 0.0)

    def hours_to_finish(self, trial: Seen) -> float:
        return self.hours_for(trial, self.lengths.of(trial) - epochs_done(trial))

    @cached_property
    def leaders(self) -> list[Seen]:
        """The head of the ranking, best first, of those that are or can still be fully trained."""
        alive = ("completed", "running", "paused", "pending")
        contenders = [trial for trial in self.trials if trial.curve and trial.state in alive]
        return sorted(contenders, key=lambda trial: -best_score(trial, self.sign))[: self._leader_count()]

    def is_leader(self, trial: Seen) -> bool:
        return any(leader.id == trial.id for leader in self.leaders)

    @cached_property
    def hours_to_confirm(self) -> float:
        """For the repeats of today's leaders that have not been added yet."""
        if not self.search.confirm:
            return 0.0
        top, seeds = self.search.confirm.top, self.search.confirm.seeds
        added = Counter(repeat.confirms for repeat in self.repeats)
        known = sum(max(0, seeds - added[t.id]) * self.hours_for(t, self.lengths.of(t)) for t in self.leaders)
        return known + (top - len(self.leaders)) * seeds * self.usual_training

    def _leader_count(self) -> int:
        if self.search.confirm:
            return self.search.confirm.top
        size = float(len(self.begun))
        if self.search.gpu_hours and self.usual_training:
            size = min(size, self.search.gpu_hours / self.usual_training)
        return max(1, min(_MOST_LEADERS, int(size / _TRIALS_PER_LEADER)))
