"""Quasi-random points, and the guarantee that nothing is proposed twice."""

import itertools
import random
from collections.abc import Hashable, Iterable, Iterator, Sequence

from tuner.search.curves import broke
from tuner.search.domain import Domain
from tuner.search.history import Seen
from tuner.search.situation import Situation
from tuner.space.sweep import Params

_DRAWS = 2000  # so many repeats in a row mean that a range's rounded values are used up
_BREAKS_TO_LEARN_FROM = 3
_LEAST_CHANCE = 0.4
_SKIPS = 8
_STRIDE = 1009
_PROBES = 8  # if so many random points are all untried, the sequence is sure to hold one too


class Sampler:
    def __init__(self, domain: Domain, seed: int) -> None:
        self._domain = domain
        self._seed = seed % 2**32
        self._points: list[list[float]] = []

    def first_untried(self, proposals: Iterable[Params], history: Sequence[Seen]) -> Params | None:
        tried = self._tried(history)
        return next((params for params in proposals if self._domain.key(params) not in tried), None)

    def propose(self, history: Sequence[Seen], preferred: Iterable[Params] = ()) -> Params | None:
        """The first untried of `preferred`, else of the Sobol sequence. None: all have been tried."""
        number = sum(trial.own and not trial.confirms for trial in history)
        rest = self._domain.every_point() if self._domain.size else ()
        return self.first_untried(itertools.chain(preferred, self.sequence(number), rest), history)

    def has_untried(self, history: Sequence[Seen], preferred: Iterable[Params] = ()) -> bool:
        """Whether `propose` would find a point. Mostly told without the sequence, which is slow to import."""
        tried = self._tried(history)
        draw = random.Random(len(history)).random
        probes = (self._domain.params_at([draw() for _ in self._domain.axes]) for _ in range(_PROBES))
        if self._domain.axes and tried.isdisjoint(map(self._domain.key, probes)):
            return True
        return self.propose(history, preferred) is not None

    def avoiding_breakage(self, now: Situation, preferred: Iterable[Params] = ()) -> Iterator[Params]:
        """`preferred` and then the sequence, less where trials have mostly diverged or run out of memory."""
        if sum(map(broke, now.evidence)) < _BREAKS_TO_LEARN_FROM or not self._domain.axes:
            yield from preferred
            return
        from tuner.search.survival import Survival

        survival = Survival(self._domain, now)
        # Each trial has its own stretch of the sequence, so that one skip does not shift all later ones.
        drawn = (next(self.sequence(len(now.trials) + turn * _STRIDE)) for turn in range(_SKIPS))
        for params in itertools.chain(preferred, drawn):
            point = self._domain.locate(params)
            if point is None or survival.chance([point])[0] >= _LEAST_CHANCE:
                yield params

    def sequence(self, start: int) -> Iterator[Params]:
        for index in range(start, start + _DRAWS if self._domain.axes else start):
            if index >= len(self._points):
                self._draw(index)
            yield self._domain.params_at(self._points[index])

    def _tried(self, history: Sequence[Seen]) -> set[Hashable]:
        return {self._domain.key_of(trial) for trial in history}

    def _draw(self, index: int) -> None:
        from scipy.stats import qmc

        sobol = qmc.Sobol(len(self._domain.axes), seed=self._seed)
        self._points = sobol.random_base2(max(8, index.bit_length())).tolist()
