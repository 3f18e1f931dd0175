"""`asha` (Li et al. 2020): at each rung, the best one in `reduction` goes on and the others wait."""

import math

from tuner.programs.program import declared_length
from tuner.search.history import TrialView, Verdict
from tuner.search.situation import Situation
from tuner.search.stoppers import Stopper

_MOST_RUNGS = 3


class AshaStopper(Stopper):
    pauses = True

    def rungs(self, now: Situation, trial: TrialView) -> list[int]:
        factor, length = self.search.reduction, declared_length(trial.params)
        if self.search.grace or length is None:
            first = self.search.grace or 1
            count = math.floor(math.log(max(1, now.lengths.of(trial) / first), factor)) + 2
            return [first * factor**power for power in range(count)]
        # Shares of its own length, so that trials of different lengths meet at the same stage.
        return [max(1, round(length / factor**power)) for power in range(_MOST_RUNGS, 0, -1)]

    def judge(self, now: Situation, trial: TrialView, may_start: bool) -> Verdict:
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

    def promotions(self, now: Situation, may_start: bool) -> list[TrialView]:
        levels: dict[int, dict[str, TrialView]] = {}
        for trial in now.paused:
            levels.setdefault(self._level(now, trial), {})[trial.id] = trial
        promoted = list(levels.pop(-1, {}).values())
        for level, paused in sorted(levels.items(), reverse=True):
            standings = self._standings(now, level)
            best = standings[: len(standings) // self.search.reduction]
            promoted += [paused[name] for name in best if name in paused]
        return promoted

    def _level(self, now: Situation, trial: TrialView) -> int:
        return sum(epoch <= trial.epochs for epoch in self.rungs(now, trial)) - 1

    def _standings(self, now: Situation, level: int) -> list[str]:
        """Who has reached the rung, best first. Those that broke on the way to it come last."""
        scores = {}
        for trial in now.observed:
            rungs = [0, *self.rungs(now, trial)]
            if level + 1 >= len(rungs):
                continue
            if trial.broke and trial.epochs >= rungs[level]:
                scores[trial.id] = -math.inf
            elif trial.epochs >= rungs[level + 1]:
                scores[trial.id] = now.objective.score_at(trial.curve, rungs[level + 1])
        return sorted(scores, key=lambda name: -scores[name])
