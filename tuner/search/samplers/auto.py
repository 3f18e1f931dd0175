"""`auto`: start a new trial, or continue a paused one, whichever the model values more."""

from itertools import filterfalse

from tuner.search.auto.model import Model
from tuner.search.history import Run, Step
from tuner.search.samplers import IsAllowed
from tuner.search.samplers.random import RandomSampler
from tuner.search.situation import Situation
from tuner.search.stoppers.auto import AutoStopper
from tuner.space.sweep import Sweep


class AutoSampler(RandomSampler):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._model = Model(self.domain)

    def stopper(self) -> AutoStopper:
        return AutoStopper(self.search, self._model)

    def next_step(self, now: Situation, is_allowed: IsAllowed) -> Step | None:
        valuation = self._model.valuation(now, may_start=True)
        if valuation is None:
            return self.new_trial(now, ())
        for trial in filter(is_allowed, valuation.front_runners()):
            return Run(trial.id)
        best = next((each for each in valuation.candidates if is_allowed(each.trial)), None)
        if best and valuation.beats_a_new_start(best.index):
            return Run(best.trial.id)
        proposals = map(self.domain.params_at, valuation.proposals.points)
        return self.new_trial(now, filterfalse(valuation.is_crowded, proposals))
