"""Chooses the trainings of one scale, from its own results and those of all smaller scales."""

import math
from collections.abc import Iterable
from dataclasses import replace

from tuner.search.history import New, Step
from tuner.search.samplers.random import RandomSampler
from tuner.search.scales.coordinates import Coordinates, Ladder
from tuner.search.scales.model import Model
from tuner.search.scales.shares import trainings_for_hours
from tuner.search.stages import measured
from tuner.search.study import Study
from tuner.space.stages import number_of
from tuner.space.sweep import Params, Sweep

_ENOUGH_FOR_EACH_KEY = 12  # trainings at one scale; with more hours than that, a dearer scale tells more
_EVERY = 3  # so often, a scale before the last tries for its own best, which also compares the choices


class ScalesSampler(RandomSampler):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._sweep, self._number = sweep, number_of(sweep)
        self._earlier = sweep.stage.measured if sweep.stage else []
        self._space = Coordinates(self.domain)
        self._ladder = Ladder([scale.set for scale in self.search.scales])
        self._is_last = self._number == len(self.search.scales) - 1
        options = sum(axis.count - 1 for axis in self._space.choices.values())
        self._first_draws = 2 * self._space.size + 2 + min(options, 8)
        self._enough = _ENOUGH_FOR_EACH_KEY * (len(self.domain.axes) + 1)

    def proposals(self, study: Study) -> Iterable[Params]:
        scales = [*self._earlier, measured(self._sweep, study)]
        model = Model(self._space, self._ladder, [each.trainings for each in scales])
        if not model.trained or (not self._earlier and len(model.scores) < self._first_draws):
            return ()
        place = self._ladder.places[self._number]
        pending = [trial.params for trial in study.begun if trial.is_under_way]
        if self._is_last or not self._space.size or len(study.begun) % _EVERY == _EVERY - 1:
            return model.most_promising(place, pending)
        return model.most_telling(place, pending)

    def next_step(self, study: Study) -> Step | None:
        step = super().next_step(study)
        if isinstance(step, New) and self._is_last and len(study.begun) == len(study.pinned):
            return replace(step, why="The smaller scales predict that it is the best at this one.")
        return step

    def most_left(self, study: Study) -> float:
        most = math.inf
        if self.search.gpu_hours:
            timed = [*(each.cost for each in self._earlier), study.usual_training]
            if self._is_last:
                most = math.inf if study.usual_training else self._untimed(study)
            elif any(timed):
                counts = [len(each.trainings) for each in self._earlier]
                spent = sum(each.hours for each in self._earlier)
                most = trainings_for_hours(self._sweep, self._ladder, timed, counts, spent)
                most = most if study.usual_training else min(most, self._untimed(study))
            if not (self._is_last or self.search.trials):
                most = min(most, self._enough)
        if not self._earlier and not any(trial.curve and not trial.broke for trial in study.begun):
            most = math.inf  # with no result, there is nothing to hand on
        return min(most - len(study.begun) + len(study.pinned), super().most_left(study))

    def _untimed(self, study: Study) -> int:
        """How many trainings may have begun while this scale's cost is unknown. One runs at a time."""
        return 1 + sum(not trial.is_under_way and trial not in study.pinned for trial in study.begun)
