"""`auto` as a rule that the policy can ask."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tuner.search.auto.belief import KNOB, Belief
from tuner.search.auto.evidence import Evidence, stage_epochs
from tuner.search.auto.model import Kernel, fit_kernel
from tuner.search.curves import broke, can_go_on, epochs_done
from tuner.search.domain import Domain
from tuner.search.features import Features
from tuner.search.history import Seen, Verdict
from tuner.search.lengths import Lengths
from tuner.search.situation import Situation
from tuner.search.stopping import NoStopping
from tuner.space.sweep import Params, SearchSpec

_LEAST_CHANCE = 0.15


class Auto(NoStopping):
    def __init__(self, search: SearchSpec, domain: Domain, workers: int) -> None:
        super().__init__(search)
        self._domain = domain
        self._features = Features(domain)
        self._fitted: tuple[bytes, Kernel] | None = None
        self._last = None

    def rungs(self, trial: Seen, lengths: Lengths) -> Sequence[int]:
        if not lengths.is_known(trial.params):
            return [2**power for power in range(30) if 2**power >= (self.search.grace or 1)]
        return stage_epochs(lengths.of(trial), self.search.grace)[:-1]

    def next_stop(self, trial: Seen, lengths: Lengths) -> int:
        ahead = [epoch for epoch in self.rungs(trial, lengths) if epoch > epochs_done(trial)]
        return min([*ahead, lengths.of(trial)])

    def choose(
        self, now: Situation, allowed: Callable[[Seen], bool], in_place: str | None = None
    ) -> tuple[Seen | None, Iterable[Params]]:
        belief = self._believe(now, in_place)
        if belief is None:
            return None, ()
        paused = belief.paused(allowed, in_place)
        if paused and (self._overdrawn(now)):
            return paused[0][0], ()
        points, worths = belief.newcomers
        if paused and paused[0][1] >= worths[0]:
            return paused[0][0], ()
        return None, map(self._domain.params_at, points) if self._informed(now) else ()

    def weigh(self, now: Situation, trial: Seen, may_start: bool) -> Verdict:
        if may_start:
            chosen = self.choose(now, lambda other: True, trial.id)[0]
            return "go" if chosen and chosen.id == trial.id else "pause"
        return "go" if any(other.id == trial.id for other in self.promotions(now)) else "pause"

    def promotions(self, now: Situation) -> list[Seen]:
        belief = self._believe(now, None)
        if belief is None:
            return []
        return [trial for trial, _, chance in belief.paused(lambda trial: True) if chance >= _LEAST_CHANCE]

    def _overdrawn(self, now):
        first = sum(
            min(epochs_done(t), stage_epochs(now.lengths.of(t), self.search.grace)[0]) for t in now.trials
        )
        return self._informed(now) and first > KNOB["share"] * sum(map(epochs_done, now.trials))

    def _informed(self, now):
        return sum(bool(t.curve) or broke(t) for t in now.evidence) >= min(
            KNOB.get("init", 8), (self.search.trials or 1000) // 3
        )

    def _believe(self, now: Situation, focus: str | None) -> Belief | None:
        if not self._domain.axes:
            return None
        key = [(t.id, t.state, len(t.curve)) for t in now.history]
        if self._last and self._last[0] == key:
            return self._last[1]
        evidence = Evidence(self._domain, self._features, now)
        if not any(t.curve and not broke(t) for t in evidence.trials) or not evidence.reached.any():
            return None
        data = evidence.for_fitting()
        digest = b"".join(part.tobytes() for part in (data.x, data.times, data.trial, data.stage, data.y))
        if self._fitted is None or self._fitted[0] != digest:
            self._fitted = digest, fit_kernel(data, self._features)
        price = KNOB["price"] if self.search.trials else 0.0
        belief = Belief(self._domain, self._features, now, evidence, self._fitted[1], price, focus)
        self._last = key, belief
        return belief
