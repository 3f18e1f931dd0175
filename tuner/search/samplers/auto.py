"""`auto`: start what has the best optimistic forecast."""

from collections.abc import Iterable

from tuner.search.auto.model import Model
from tuner.search.samplers.random import RandomSampler
from tuner.search.stoppers import Stopper
from tuner.search.stoppers.asha import AshaStopper
from tuner.search.stoppers.auto import AutoStopper
from tuner.search.study import Study
from tuner.space.sweep import Params, Sweep


class AutoSampler(RandomSampler):
    learns = True

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        # A space of one point leaves nothing to model.
        self._model = Model(sweep, self.domain) if self.domain.axes else None

    def stopper(self) -> Stopper:
        return AutoStopper(self.search, self._model) if self._model else AshaStopper(self.search)

    def proposals(self, study: Study) -> Iterable[Params]:
        return self._model.proposals(study) if self._model else ()
