"""Curves as a table of scores: a row for each trial, and a column for each look and for the end."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from tuner.common.state import State
from tuner.search.history import TrialView
from tuner.search.objective import Objective
from tuner.search.samplers.features import Array

# Of a trial's own length, so that long and short schedules are compared at the same phase.
SHARES = (1 / 27, 1 / 9, 1 / 3)
BROKE = -math.inf
_FLOOR = 0.2  # the quantile from which the distance to the best is taken as the unit
_OFFSET = 0.25  # of that unit: the smaller, the more the differences among the best are magnified
_FARTHEST = 30.0  # units; an exploded loss is no more telling than a very bad one


def look_points(length: float, grace: float | None) -> list[float]:
    """The progress at which trials are compared. A look is taken at the first report from each on."""
    return [max(grace or 0, round(share * length, 9)) for share in SHARES]


@dataclass(frozen=True)
class Row:
    scores: list[float]  # at each look and at the end; higher is better. NaN: not reached
    reports: list[float]  # the progress at which each was taken


def read_row(trial: TrialView, objective: Objective, points: Sequence[float]) -> Row | None:
    """A trial's scores at its looks; None if it has yet to reach the first."""
    curve, is_complete = trial.curve, bool(trial.curve) and trial.state == State.COMPLETED
    reached = [min(point, trial.epochs) for point in points if is_complete or point <= trial.epochs]
    reports = [curve[bisect_left(curve, point, key=itemgetter(0))][0] for point in reached]
    scores = [objective.score_at(curve, epoch) for epoch in reports]
    if is_complete:
        scores.append(trial.score(objective))
    elif trial.broke:
        scores.append(BROKE)
    missing, columns = [math.nan] * (len(points) + 1), len(points) + 1
    return Row((scores + missing)[:columns], (reports + missing)[:columns]) if scores else None


def table_of(rows: Sequence[Row]) -> Array:
    """The rows' scores, without the looks that mostly fall on the same report as the next one."""
    scores = np.array([row.scores for row in rows]).reshape(-1, len(SHARES) + 1)
    reports = np.array([row.reports for row in rows]).reshape(-1, len(SHARES) + 1)
    repeats = (reports[:, :-1] == reports[:, 1:]).sum(axis=0)
    table = scores[:, [*np.flatnonzero(2 * repeats <= (~np.isnan(reports[:, :-1])).sum(axis=0)), -1]]
    is_unplaced = (scores == BROKE).any(axis=1) & ~(table == BROKE).any(axis=1)
    table[is_unplaced, (~np.isnan(table[is_unplaced])).sum(axis=1)] = BROKE
    return table


def rescaled(scores: Array) -> Array:
    """The logarithm of the distance to the best score, turned round and standardised. NaN stays NaN.

    Sizes are kept, unlike with ranks: a lead that is small beside the later gains shows as small.
    Where a trial broke, it counts as the worst of that look.
    """
    is_sound = np.isfinite(scores)
    if not is_sound.any():
        return np.where(np.isnan(scores), np.nan, 0.0)
    sound = np.sort(scores[is_sound])
    best = sound[-1]
    unit = (best - sound[int(_FLOOR * len(sound))]) or (best - sound[0]) or 1.0
    values = -np.log(np.minimum((best - scores) / unit, _FARTHEST) + _OFFSET)
    for row, look in zip(*np.nonzero(np.isinf(scores)), strict=True):
        others = values[is_sound[:, look], look]
        worst = others.min() if len(others) else values[is_sound].min()
        values[row, look] = min(worst, values[row, look - 1]) if look else worst
    known = values[~np.isnan(values)]
    return (values - known.mean()) / (known.std() or 1.0)
