"""Curves as a table: a row for each trial, and a column for each look and for the end."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from tuner.metrics.records import Curve

# Of a trial's own length, so that long and short schedules are compared at the same phase.
SHARES = (1 / 27, 1 / 9, 1 / 3)
_WINDOW = 0.8  # a look is the mean of the reports from this share of its progress on, to steady dense curves
BROKE = -math.inf


def look_points(length: float, grace: float | None) -> list[float]:
    """A look is taken at the first report from each of these on."""
    return [max(grace or 0, round(share * length, 9)) for share in SHARES]


@dataclass(frozen=True)
class Row:
    scores: list[float]  # at each look and at the end; higher is better. NaN: not reached
    reports: list[float]  # the progress at which each was taken


def read_row(
    curve: Curve, sign: int, points: Sequence[float], *, is_complete: bool, broke: bool
) -> Row | None:
    """None for a trial that has yet to reach its first look."""
    scores, reports = [], []
    for point in points:
        last = bisect_left(curve, point, key=itemgetter(0))
        if curve and is_complete:
            last = min(last, len(curve) - 1)
        if last < len(curve):
            first = bisect_left(curve, _WINDOW * curve[last][0], hi=last, key=itemgetter(0))
            scores.append(sign * sum(value for _, value in curve[first : last + 1]) / (last + 1 - first))
            reports.append(curve[last][0])
    if curve and is_complete:
        scores.append(sign * curve[-1][1])
        reports.append(curve[-1][0])
    elif broke:
        scores.append(BROKE)
    if not scores:
        return None
    columns = len(points) + 1
    return Row((scores + [math.nan] * columns)[:columns], (reports + [math.nan] * columns)[:columns])
