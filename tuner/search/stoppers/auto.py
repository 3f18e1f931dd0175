"""The stopper that the `auto` sampler brings with it. They share one model."""

from tuner.search.auto.looks import look_points
from tuner.search.auto.model import Model
from tuner.search.history import TrialView, Verdict
from tuner.search.stoppers import Stopper
from tuner.search.study import Study
from tuner.space.sweep import SearchSpec


class AutoStopper(Stopper):
    pauses = True

    def __init__(self, search: SearchSpec, model: Model) -> None:
        super().__init__(search)
        self._model = model

    def rungs(self, study: Study, trial: TrialView) -> list[float]:
        if not study.lengths.is_known(trial.params):
            return [2**power for power in range(40) if 2**power >= (self.search.grace or 1)]
        return look_points(study.lengths.of(trial), self.search.grace)

    def judge(self, study: Study, trial: TrialView, may_start: bool) -> Verdict:
        # Looks are shares of a length, so where none is declared, the first trial goes to find it out.
        is_measuring = not study.lengths.is_known(trial.params) and trial.id == _first_sound(study)
        return "go" if is_measuring or self._model.going_on(study, [trial]) else "pause"

    def promotions(self, study: Study, may_start: bool) -> list[TrialView]:
        return self._model.going_on(study, study.paused)


def _first_sound(study: Study) -> str | None:
    return next((trial.id for trial in study.begun if trial.is_under_way or trial.is_promotable), None)
