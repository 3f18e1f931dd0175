"""The rules that hold trials back: none, successive halving, and the best earlier curve."""

import math
from collections.abc import Sequence

from tuner.search.curves import best_score, broke, can_go_on, epochs_done, score_at
from tuner.search.history import Seen, Verdict
from tuner.search.lengths import Lengths, declared_length
from tuner.search.situation import Situation
from tuner.space.sweep import SearchSpec

_MOST_RUNGS = 3
_DEFAULT_MARGIN = 0.05  # of the best curve's best value
_DEFAULT_GRACE = 0.2  # of the trial's length


class NoStopping:
    """Also what the other rules have in common."""

    def __init__(self, search: SearchSpec) -> None:
        self.search = search

    def rungs(self, trial: Seen, lengths: Lengths) -> Sequence[int]:
        """The epochs after which the trial is reviewed, in order."""
        if self.search.gpu_hours is None:
            return ()
        # Trials that began before anything had been timed may turn out not to fit the budget.
        return [
            2**power
            for power in range(lengths.of(trial).bit_length())
            if 2**power >= (self.search.grace or 1)
        ]

    def next_stop(self, trial: Seen, lengths: Lengths) -> int:
        """The epoch up to which a trial is paid for once it is let go."""
        return lengths.of(trial)

    def judge(self, now: Situation, trial: Seen) -> Verdict:
        return "go"

    def promotions(self, now: Situation) -> list[Seen]:
        """The paused trials that deserve to go on, the most deserving first."""
        paused = [trial for trial in now.trials if can_go_on(trial)]
        return sorted(paused, key=lambda trial: -best_score(trial, now.sign) if trial.curve else math.inf)


class Halving(NoStopping):
    """ASHA (Li et al. 2020): at each rung, the best one in `reduction` goes on and the others wait."""

    def rungs(self, trial: Seen, lengths: Lengths) -> Sequence[int]:
        factor, length = self.search.reduction, declared_length(trial.params)
        if self.search.grace or length is None:
            first = self.search.grace or 1
            count = math.floor(math.log(max(1, lengths.of(trial) / first), factor)) + 2
            return [first * factor**power for power in range(count)]
        # Shares of its own length, so that trials of different lengths meet at the same stage.
        return [max(1, round(length / factor**power)) for power in range(_MOST_RUNGS, 0, -1)]

    def next_stop(self, trial: Seen, lengths: Lengths) -> int:
        ahead = [epoch for epoch in self.rungs(trial, lengths) if epoch > epochs_done(trial)]
        return min([*ahead, lengths.of(trial)])

    def judge(self, now: Situation, trial: Seen) -> Verdict:
        level = self._level(now, trial)
        if level < 0:
            return "go"
        standings = self._standings(now, level)
        if trial.id in standings[: len(standings) // self.search.reduction]:
            return "go"
        if trial.pausable:
            return "pause"
        # Stopping cannot be undone, so it waits for enough rivals.
        return "stop" if len(standings) >= self.search.reduction else "go"

    def promotions(self, now: Situation) -> list[Seen]:
        levels: dict[int, dict[str, Seen]] = {}
        for trial in filter(can_go_on, now.trials):
            levels.setdefault(self._level(now, trial), {})[trial.id] = trial
        promoted = list(levels.pop(-1, {}).values())
        for level, paused in sorted(levels.items(), reverse=True):
            standings = self._standings(now, level)
            best = standings[: len(standings) // self.search.reduction]
            promoted += [paused[name] for name in best if name in paused]
        return promoted

    def _level(self, now: Situation, trial: Seen) -> int:
        done = epochs_done(trial)
        return sum(epoch <= done for epoch in self.rungs(trial, now.lengths)) - 1

    def _standings(self, now: Situation, level: int) -> list[str]:
        """Who has reached the rung, best first. Those that broke on the way to it come last."""
        scores = {}
        for trial in now.evidence:
            rungs = [0, *self.rungs(trial, now.lengths), math.inf]
            if level + 2 >= len(rungs):
                continue
            if epochs_done(trial) >= rungs[level + 1]:
                scores[trial.id] = (
                    -math.inf if broke(trial) else score_at(trial, int(rungs[level + 1]), now.sign)
                )
            elif broke(trial) and epochs_done(trial) >= rungs[level]:
                scores[trial.id] = -math.inf
        return sorted(scores, key=lambda name: -scores[name])


class BestCurve(NoStopping):
    """Stops a trial that is more than `margin` behind where the best earlier trial was at that epoch."""

    def rungs(self, trial: Seen, lengths: Lengths) -> Sequence[int]:
        return range(self._grace(trial, lengths), lengths.of(trial))

    def judge(self, now: Situation, trial: Seen) -> Verdict:
        done = epochs_done(trial)
        ahead = [t for t in now.evidence if not broke(t) and epochs_done(t) > done]
        if done < self._grace(trial, now.lengths) or not ahead:
            return "go"
        best = max(ahead, key=lambda other: best_score(other, now.sign))
        margin = self.search.margin
        if margin is None:
            margin = _DEFAULT_MARGIN * abs(best_score(best, now.sign))
        # Both are taken at their best so far, so that one noisy epoch ends nothing.
        mark = max((now.sign * value for epoch, value in best.curve if epoch <= done), default=-math.inf)
        return "stop" if best_score(trial, now.sign) < mark - margin else "go"

    def _grace(self, trial: Seen, lengths: Lengths) -> int:
        if self.search.grace is not None:
            return max(1, self.search.grace)
        return math.ceil(_DEFAULT_GRACE * lengths.planned(trial.params))


RULES = {"none": NoStopping, "asha": Halving, "best_curve": BestCurve}
