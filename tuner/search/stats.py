"""Means over seeds, their intervals, and which of them cannot be told from the best."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.search.objective import Objective

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean and its Student interval. One seed gives no interval."""

    mean: float
    low: float | None
    high: float | None
    seeds: int


def estimate(values: Sequence[float]) -> Estimate:
    """From one finite value per seed; there must be at least one."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None, 1)
    half_width = _critical_t(len(values) - 1, 1 - LEVEL) * math.sqrt(_variance_of_mean(values))
    return Estimate(mean, mean - half_width, mean + half_width, len(values))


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
    gap = abs(statistics.fmean(one) - statistics.fmean(other))
    first, second = _variance_of_mean(one), _variance_of_mean(other)
    if first + second == 0:
        return gap == 0
    share = first / (first + second)
    freedom = 1 / (share**2 / (len(one) - 1) + (1 - share) ** 2 / (len(other) - 1))
    return gap <= _critical_t(freedom, risk) * math.sqrt(first + second)


def _variance_of_mean(values: Sequence[float]) -> float:
    return statistics.variance(values) / len(values)


def _critical_t(freedom: float, risk: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2))
