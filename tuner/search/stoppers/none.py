"""`none`: every trial is trained to its end, as far as the budget goes."""

from tuner.search.history import TrialView, Verdict
from tuner.search.stoppers import Stopper
from tuner.search.study import Study


class NoneStopper(Stopper):
    def rungs(self, study: Study, trial: TrialView) -> list[float]:
        if self.search.gpu_hours is None:
            return []
        # Trials that began before anything had been timed may turn out not to fit the budget.
        doublings = (2**power for power in range(int(study.lengths.of(trial)).bit_length()))
        return [epoch for epoch in doublings if epoch >= (self.search.grace or 1)]

    def judge(self, study: Study, trial: TrialView, may_start: bool) -> Verdict:
        return "go"
