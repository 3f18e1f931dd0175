"""The stopper that the `auto` sampler brings with it. They share one model."""

from collections.abc import Sequence

from tuner.search.auto.model import Model
from tuner.search.auto.stages import stage_epochs
from tuner.search.history import TrialView, Verdict
from tuner.search.situation import Situation
from tuner.search.stoppers import Stopper
from tuner.space.sweep import SearchSpec

_LEAST_CHANCE = 0.15  # of winning, for a paused trial to go on once no more can be started


class AutoStopper(Stopper):
    pauses = True

    def __init__(self, search: SearchSpec, model: Model) -> None:
        super().__init__(search)
        self._model = model

    def rungs(self, now: Situation, trial: TrialView) -> Sequence[int]:
        if not now.lengths.is_known(trial.params):
            return [2**power for power in range(30) if 2**power >= (self.search.grace or 1)]
        return stage_epochs(now.lengths.of(trial), self.search.grace)[:-1]

    def judge(self, now: Situation, trial: TrialView, may_start: bool) -> Verdict:
        """What the sampler, or else `promotions`, would say of a trial that needs no restart."""
        valuation = self._model.valuation(now, may_start)
        if valuation is None:
            return "pause" if trial.pausable else "go"
        if valuation.table.is_too_young(trial) or (may_start and trial in valuation.front_runners()):
            return "go"
        own = next((each for each in valuation.candidates if each.trial.id == trial.id), None)
        if own is None:
            return "pause"
        if not may_start or not trial.pausable:
            return "go" if own.chance >= _LEAST_CHANCE else "pause"
        is_best = own.index_in_place >= valuation.candidates[0].index
        return "go" if is_best and valuation.beats_a_new_start(own.index_in_place) else "pause"

    def promotions(self, now: Situation, may_start: bool) -> list[TrialView]:
        # While trials may start, the sampler weighs the paused ones against a new one.
        if may_start or not (valuation := self._model.valuation(now, may_start)):
            return []
        return [each.trial for each in valuation.candidates if each.chance >= _LEAST_CHANCE]
