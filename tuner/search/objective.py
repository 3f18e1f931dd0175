"""What "best" means, to the search and to every report."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from operator import itemgetter

from tuner.metrics import Curve
from tuner.search.domain import hashable
from tuner.space.sweep import Params, SearchSpec


@dataclass(frozen=True)
class Objective:
    """A value is in the metric's own units. A score is a value signed so that higher is better."""

    metric: str
    goal: str  # max or min
    last: bool = False  # a curve is judged by its last epoch, not its best

    @classmethod
    def of(cls, search: SearchSpec) -> "Objective":
        return cls(search.metric, search.goal)

    @property
    def sign(self) -> int:
        return 1 if self.goal == "max" else -1

    def point(self, curve: Curve) -> tuple[int, float]:
        """The epoch and the value that a curve is judged by; of equal values, the earliest."""
        if self.last:
            return curve[-1]
        return (max if self.goal == "max" else min)(curve, key=itemgetter(1))

    def score(self, curve: Curve) -> float:
        return self.sign * self.point(curve)[1] if curve else -math.inf

    def score_at(self, curve: Curve, epoch: int) -> float:
        """At the first report from that epoch on (a program may skip some), or else at the last."""
        index = bisect_left(curve, epoch, key=itemgetter(0))
        return self.sign * curve[min(index, len(curve) - 1)][1]

    def mean(self, seeds: Iterable[Curve]) -> float:
        """The value of a configuration, from a curve for each of its seeds."""
        return statistics.fmean([self.point(curve)[1] for curve in seeds])

    def sort_key(self, value: float | None) -> float:
        """Puts the best value first, and a missing one last."""
        return math.inf if value is None else -self.sign * value


def configuration(params: Params) -> Hashable:
    """Equal for trials that differ only by seed."""
    return hashable({key: value for key, value in params.items() if key != "seed"})
