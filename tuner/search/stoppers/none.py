"""`none`: every trial is trained to its end, as far as the budget goes."""

from tuner.search.history import TrialView, Verdict
from tuner.search.situation import Situation
from tuner.search.stoppers import Stopper


class NoneStopper(Stopper):
    def rungs(self, now: Situation, trial: TrialView) -> list[float]:
        if self.search.gpu_hours is None:
            return []
        # Trials that began before anything had been timed may turn out not to fit the budget.
        doublings = (2**power for power in range(int(now.lengths.of(trial)).bit_length()))
        return [epoch for epoch in doublings if epoch >= (self.search.grace or 1)]

    def judge(self, now: Situation, trial: TrialView, may_start: bool) -> Verdict:
        return "go"
