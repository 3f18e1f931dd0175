"""`random`: quasi-random points, none of them twice. Other samplers fall back on it."""

import itertools
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from tuner.common.state import State
from tuner.search.history import New, Run, Step
from tuner.search.samplers import Sampler
from tuner.search.study import Study
from tuner.space.sweep import Params, Sweep

_DRAWS = 2000  # so many repeats in a row mean that a range's rounded values are used up
_DRAWS_UNDER_CONDITIONS = 50_000  # which may leave one point in a thousand
_BREAKS_TO_LEARN_FROM = 3
_LEAST_CHANCE = 0.4
_SKIPS = 8
_SKIPS_UNDER_REQUIREMENTS = 32
_STRIDE = 1009
_PROBES = 8  # if so many random points are all untried, the sequence is sure to hold one too
# A search gives up when this many trials have ended and none has ever reported the metric.
_MOST_SILENT = 3
_MOST_BROKEN = 24


class RandomSampler(Sampler):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._starts = [self.domain.complete(given) for given in self.search.start]
        self._points: list[list[float]] = []

    def proposals(self, study: Study) -> Iterable[Params]:
        """What a subclass would rather try than the next point of the sequence, best first."""
        return ()

    def starting_point(self, study: Study) -> Step | None:
        if study.waiting:  # added, and never begun
            return Run(study.waiting[0].id)
        first = self._first_untried(study, self._starts) if self._starts else None
        return first and replace(first, why="It is a point of search.start.")

    def next_step(self, study: Study) -> Step | None:
        is_promising = self._judge(study)
        if proposed := self._first_untried(study, filter(is_promising, self.proposals(study))):
            return replace(proposed, why=f"The {self.search.method} search chose it by what was known then.")
        drawn = self.new_trial(study, self._promising_draws(study, is_promising))
        return drawn and replace(drawn, why="It was drawn at random, to cover the space.")

    def has_untried(self, study: Study) -> bool:
        if _is_hopeless(study):
            return False
        # Mostly told without the sequence, which is slow to import.
        tried = {self.domain.key_of(trial) for trial in study.history}
        if self.domain.axes and self._probes and tried.isdisjoint(self._probes):
            return True
        return self.new_trial(study, self._starts) is not None

    @cached_property
    def _probes(self) -> set[Hashable]:
        draw, domain = random.Random(0).random, self.domain
        drawn = (domain.params_at([draw() for _ in domain.axes]) for _ in range(_DRAWS))
        return set(map(domain.key, itertools.islice(filter(domain.allows, drawn), _PROBES)))

    def most_left(self, study: Study) -> float:
        # Trials of an earlier version of the entry may lie outside today's space.
        return max(1, (self.domain.size or math.inf) - len(study.begun))

    def new_trial(self, study: Study, preferred: Iterable[Params]) -> New | None:
        """The first untried of `preferred`, else of the Sobol sequence. None: all have been tried."""
        rest = self.domain.every_point() if self.domain.size else ()
        return self._first_untried(study, itertools.chain(preferred, self._sequence(len(study.trials)), rest))

    def _first_untried(self, study: Study, points: Iterable[Params]) -> New | None:
        tried = {self.domain.key_of(trial) for trial in study.history}
        untried = (params for params in points if self.domain.key(params) not in tried)
        return next(map(New, filter(self.domain.allows, untried)), None)

    def _judge(self, study: Study) -> Callable[[Params], bool] | None:
        """A filter on new values.

        It says no where trials mostly diverged, ran out of memory or broke a requirement.
        """
        has_breaks = sum(trial.broke for trial in study.observed) >= _BREAKS_TO_LEARN_FROM
        if not (self.domain.axes and (has_breaks or self.search.require)):
            return None
        from tuner.search.samplers.numbers import Feasibility
        from tuner.search.samplers.survival import Survival

        chances = [Feasibility(self.domain, study).chance]
        chances += [Survival(self.domain, study).chance] if has_breaks else []

        def is_promising(params: Params) -> bool:
            point = self.domain.locate(params)
            return point is None or all(chance([point])[0] >= _LEAST_CHANCE for chance in chances)

        return is_promising

    def _promising_draws(
        self, study: Study, is_promising: Callable[[Params], bool] | None
    ) -> Iterator[Params]:
        if is_promising:
            # Each trial has its own stretch of the sequence, so that one skip does not shift all later ones.
            for turn in range(_SKIPS_UNDER_REQUIREMENTS if self.search.require else _SKIPS):
                allowed = filter(self.domain.allows, self._sequence(len(study.trials) + turn * _STRIDE))
                yield from filter(is_promising, itertools.islice(allowed, 1))

    def _sequence(self, start: int) -> Iterator[Params]:
        from scipy.stats import qmc

        draws = _DRAWS_UNDER_CONDITIONS if self.search.where and not self.domain.size else _DRAWS
        for index in range(start, start + draws if self.domain.axes else start):
            if index >= len(self._points):
                sobol = qmc.Sobol(len(self.domain.axes), seed=self.search.seed % 2**32)
                self._points = sobol.random_base2(max(8, index.bit_length())).tolist()
            yield self.domain.params_at(self._points[index])


def _is_hopeless(study: Study) -> bool:
    if any(trial.curve for trial in study.begun):
        return False
    silent = sum(trial.state == State.COMPLETED for trial in study.begun)
    broken = sum(trial.state in (State.FAILED, State.DIVERGED) for trial in study.begun)
    return silent >= _MOST_SILENT or broken >= _MOST_BROKEN
