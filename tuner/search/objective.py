"""What "best" means, to the search and to every report, and how sure seeds make it."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from tuner.metrics.records import Curve
from tuner.search.domain import hashable
from tuner.space.sweep import Params, SearchSpec

LEVEL = 0.95


@dataclass(frozen=True)
class Objective:
    """The metric, its direction and its judge.

    A value is in the metric's own units. A score is a value signed so that higher is better.
    """

    metric: str
    goal: str  # max or min
    judge: str = "best"  # one of JUDGES

    @classmethod
    def of(cls, search: SearchSpec) -> "Objective":
        return cls(search.metric, search.goal, search.judge)

    @property
    def sign(self) -> int:
        return 1 if self.goal == "max" else -1

    def point(self, curve: Curve) -> tuple[float, float]:
        """The epoch and the value that a curve scores.

        `best` is the earliest of its best points. `tail` is the mean of the points in the last third of
        its progress, and is given with the last epoch.
        """
        if self.judge == "last":
            return curve[-1]
        if self.judge == "tail":
            end = curve[-1][0]
            first = bisect_right(curve, end * (2 / 3 + 1e-9), hi=len(curve) - 1, key=itemgetter(0))
            return end, statistics.fmean([value for _, value in curve[first:]])
        return (max if self.goal == "max" else min)(curve, key=itemgetter(1))

    def score(self, curve: Curve) -> float:
        return self.sign * self.point(curve)[1] if curve else -math.inf

    def score_at(self, curve: Curve, epoch: float) -> float:
        """The score that the curve had at its first report from that epoch on, or else at its last."""
        return self.score(curve[: bisect_left(curve, epoch, key=itemgetter(0)) + 1])

    def in_words(self, progress_name: str) -> str:
        """The judge in words, such as `at the best epoch`."""
        return "over the last third" if self.judge == "tail" else f"at the {self.judge} {progress_name}"

    def mean(self, seeds: Iterable[Curve]) -> float:
        """The value of a configuration, from a curve for each of its seeds."""
        return statistics.fmean([self.point(curve)[1] for curve in seeds])

    def sort_key(self, value: float | None) -> float:
        """A key that puts the best value first, and a missing one last."""
        return math.inf if value is None else -self.sign * value


def configuration(params: Params) -> Hashable:
    """A key that is equal for trials that differ only by seed."""
    return hashable({key: value for key, value in params.items() if key != "seed"})


@dataclass(frozen=True)
class Estimate:
    """A mean and its Student interval. One seed gives no interval."""

    mean: float
    low: float | None
    high: float | None
    seeds: int


def estimate(values: Sequence[float]) -> Estimate:
    """The mean and its interval, from one finite value per seed. There must be at least one."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None, 1)
    half_width = critical_t(len(values) - 1, 1 - LEVEL) * math.sqrt(_variance_of_mean(values))
    return Estimate(mean, mean - half_width, mean + half_width, len(values))


def difference(one: Sequence[float], other: Sequence[float]) -> Estimate:
    """The difference of two means, with Welch's interval. Each needs two values."""
    gap, half_width = statistics.fmean(one) - statistics.fmean(other), _half_width(one, other, 1 - LEVEL)
    return Estimate(gap, gap - half_width, gap + half_width, min(len(one), len(other)))


def tied_with_best(groups: Sequence[Sequence[float]], objective: Objective) -> list[bool | None]:
    """For each group of seeds, whether noise could explain its distance from the best mean.

    The best group is tied with itself. None: that group, or the best, has too few seeds to tell.
    The test is Welch's, made stricter with the number of rivals, since the best of many is lucky.
    """
    measured = [group for group in groups if group]
    if not measured:
        return [None] * len(groups)
    best = min(measured, key=lambda group: objective.sort_key(statistics.fmean(group)))
    risk = (1 - LEVEL) / max(1, len(measured) - 1)
    return [True if group is best else _could_be_equal(group, best, risk) for group in groups]


def _could_be_equal(one: Sequence[float], other: Sequence[float], risk: float) -> bool | None:
    if min(len(one), len(other)) < 2:
        return None
    return abs(statistics.fmean(one) - statistics.fmean(other)) <= _half_width(one, other, risk)


def _half_width(one: Sequence[float], other: Sequence[float], risk: float) -> float:
    first, second = _variance_of_mean(one), _variance_of_mean(other)
    if first + second == 0:
        return 0.0
    share = first / (first + second)
    freedom = 1 / (share**2 / (len(one) - 1) + (1 - share) ** 2 / (len(other) - 1))
    return critical_t(freedom, risk) * math.sqrt(first + second)


def _variance_of_mean(values: Sequence[float]) -> float:
    return statistics.variance(values) / len(values)


def critical_t(freedom: float, risk: float) -> float:
    """Student's two-sided critical value."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2))
