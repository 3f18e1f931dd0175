"""One history, sorted into what every method and the budget ask of it."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from tuner.search.curves import best_score, broke, epochs_done, score_at, sign_of
from tuner.search.history import Seen
from tuner.search.lengths import Lengths
from tuner.space.sweep import Sweep

_MOST_LEADERS = 3
_TRIALS_PER_LEADER = 4


def is_waiting(trial: Seen) -> bool:
    """Added but never begun, like most of a grid."""
    return trial.state == "pending" and not trial.curve and not trial.gpu_hours


def _shares_fixed_values(sweep: Sweep, trial: Seen) -> bool:
    """Another model's results, or a shorter training's, would teach this search the wrong thing."""
    return all(key == "seed" or trial.params.get(key, value) == value for key, value in sweep.fixed.items())


class Situation:
    def __init__(self, sweep: Sweep, history: Sequence[Seen]) -> None:
        self.search = sweep.search
        self.sign = sign_of(sweep.search)
        self.history = history
        self.own = [trial for trial in history if trial.own]
        self.trials = [trial for trial in self.own if not trial.confirms]
        self.repeats = [trial for trial in self.own if trial.confirms]
        self.begun = [trial for trial in self.trials if not is_waiting(trial)]
        related = [trial for trial in history if trial.own or _shares_fixed_values(sweep, trial)]
        # What a method may learn from: other sweeps' trials too.
        self.evidence = [trial for trial in related if not trial.confirms and not is_waiting(trial)]
        self.lengths = Lengths(sweep, related)

    def merit(self, trial: Seen) -> tuple[float, float]:
        """A key to sort by, worst first. Getting further counts most, since early scores mislead."""
        if broke(trial):
            return -math.inf, epochs_done(trial)
        share = max(1, epochs_done(trial)) / self.lengths.of(trial)
        stage = 1 if trial.state == "completed" else round(math.log(share, self.search.reduction))
        return stage, best_score(trial, self.sign)

    @cached_property
    def spent(self) -> float:
        return sum(trial.gpu_hours for trial in self.own)

    @property
    def budget_used(self) -> float:
        """From 0 to 1, of whichever budget is nearer its end."""
        trials, hours = self.search.trials or math.inf, self.search.gpu_hours or math.inf
        return min(1.0, max(len(self.begun) / trials, self.spent / hours))

    @cached_property
    def usual_rate(self) -> float | None:
        """GPU-hours an epoch, lost attempts included. None until an epoch has been timed."""
        rates = [rate for trial in self.own if (rate := self._rate(trial))]
        return statistics.median(rates) if rates else None

    @cached_property
    def usual_training(self) -> float:
        """GPU-hours to train a trial from start to end; 0 while that is unknown."""
        costs = [self.hours_for(t, self.lengths.of(t)) for t in self.own if t.gpu_hours and epochs_done(t)]
        return statistics.fmean(costs) if costs else 0.0

    @cached_property
    def start_up_epochs(self) -> float:
        """What starting the program costs, from how much dearer an epoch is in the shortest trials."""
        timed = sorted((epochs_done(t), t.gpu_hours) for t in self.own if t.curve and t.state != "running")
        if len(timed) < 2:
            return 0.0
        few, their_hours = map(statistics.median, zip(*timed[: len(timed) // 2], strict=True))
        most, its_hours = timed[-1]
        if most < 2 * few or its_hours <= their_hours:
            return 0.0
        return min(most, max(0.0, their_hours * (most - few) / (its_hours - their_hours) - few))

    def hours_for(self, trial: Seen, epochs: int) -> float:
        """To train a trial for so many epochs more, starting it first unless it is running."""
        start_up = 0 if trial.state == "running" else self.start_up_epochs
        return (epochs + start_up) * (self._rate(trial) or self.usual_rate or 0.0)

    def hours_to_finish(self, trial: Seen) -> float:
        return self.hours_for(trial, self.lengths.of(trial) - epochs_done(trial))

    @cached_property
    def leaders(self) -> list[Seen]:
        """Those to train fully: the head of the ranking, best first, and then at most one challenger."""
        alive = ("completed", "running", "paused", "pending")
        contenders = [trial for trial in self.trials if trial.curve and trial.state in alive]
        contenders.sort(key=lambda trial: -best_score(trial, self.sign))
        count = self._leader_count()
        # The ranking favours whoever has trained longest, so a latecomer needs another way in.
        best_at_epoch = {epochs_done(t): t for t in reversed(contenders[count:]) if t.state != "completed"}
        hopefuls = [best_at_epoch[epoch] for epoch in sorted(best_at_epoch, reverse=True)]
        return [*contenders[:count], *islice(filter(self._holds_the_record, hopefuls), 1)]

    def _holds_the_record(self, trial: Seen) -> bool:
        """Whether it is ahead of where every other sound trial stood at the same share of its length."""
        done, length = epochs_done(trial), self.lengths.of(trial)
        score = score_at(trial, done, self.sign)
        for rival in self.evidence:
            epoch = max(1, round(done / length * self.lengths.of(rival)))
            has_been_there = rival.id != trial.id and epochs_done(rival) >= epoch and not broke(rival)
            if has_been_there and score_at(rival, epoch, self.sign) >= score:
                return False
        return True

    def is_leader(self, trial: Seen) -> bool:
        return any(leader.id == trial.id for leader in self.leaders)

    @cached_property
    def hours_to_confirm(self) -> float:
        """For the repeats of today's leaders that have not been added yet."""
        if not self.search.confirm:
            return 0.0
        top, seeds = self.search.confirm.top, self.search.confirm.seeds
        added = Counter(repeat.confirms for repeat in self.repeats)
        leaders = self.leaders[:top]
        known = sum(max(0, seeds - added[t.id]) * self.hours_for(t, self.lengths.of(t)) for t in leaders)
        return known + (top - len(leaders)) * seeds * self.usual_training

    def _leader_count(self) -> int:
        if self.search.confirm:
            return self.search.confirm.top
        size = float(len(self.begun))
        if self.search.gpu_hours and self.usual_training:
            size = min(size, self.search.gpu_hours / self.usual_training)
        return max(1, min(_MOST_LEADERS, int(size / _TRIALS_PER_LEADER)))

    def _rate(self, trial: Seen) -> float:
        return trial.gpu_hours / (epochs_done(trial) + self.start_up_epochs) if epochs_done(trial) else 0.0
