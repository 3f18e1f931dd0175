"""`best_curve`: stops a trial that is more than `margin` behind where the best one was at that epoch."""

import math

from tuner.search.history import TrialView, Verdict
from tuner.search.situation import Situation
from tuner.search.stoppers import Stopper

_DEFAULT_MARGIN = 0.05  # of the best curve's best value
_DEFAULT_GRACE = 0.2  # of the trial's length


class BestCurveStopper(Stopper):
    def rungs(self, now: Situation, trial: TrialView) -> range:
        if self.search.grace is None:
            return range(math.ceil(_DEFAULT_GRACE * now.lengths.planned(trial.params)), now.lengths.of(trial))
        return range(max(1, self.search.grace), now.lengths.of(trial))

    def judge(self, now: Situation, trial: TrialView, may_start: bool) -> Verdict:
        ahead = [other for other in now.observed if not other.broke and other.epochs > trial.epochs]
        if trial.epochs not in self.rungs(now, trial) or not ahead:
            return "go"
        score, best = now.objective.score, now.best_first(ahead)[0].curve
        margin = _DEFAULT_MARGIN * abs(score(best)) if self.search.margin is None else self.search.margin
        # Both are taken at their best so far, so that one noisy epoch ends nothing.
        mark = score([(epoch, value) for epoch, value in best if epoch <= trial.epochs])
        return "stop" if score(trial.curve) < mark - margin else "go"
