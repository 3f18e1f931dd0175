"""How many trainings each scale gets of `search.gpu_hours` and `search.trials`.

The last scale's cost is unknown while the first is searched, so the first takes a fixed share. Once two
scales have been timed, the cost of the others is extrapolated from them.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tuner.search.scales import valley
from tuner.search.scales.coordinates import USUAL_SHIFT, Ladder
from tuner.space.sweep import Sweep

_FIRST_SHARE, _ONLY_SHARE = 0.2, 0.35  # of the hours: the first scale's, and that where the next is the last
_MOST_BEFORE_THE_LAST = 0.6
_SPARE = 0.3  # of a training at the last scale, since its cost is extrapolated
_ONE_TRAINING = 0.15  # how closely it locates the best value, as a share of the range
_LOOKED_AHEAD = 6  # scales, of which every subset is weighed


def costs(ladder: Ladder, timed: Sequence[float]) -> np.ndarray:
    """The hours of a training at every scale. `timed` has those that were measured, and 0 for the others.

    It is a power law in the scales' values. Only with one scale timed is its exponent a guess, of 1.
    """
    known = np.flatnonzero(timed)
    growth = _growth(ladder, known[-1])
    guess = growth.sum(axis=1)
    features = np.column_stack([np.full(len(guess), 100), 3 * guess, 0.3 * growth])  # scaled by their priors
    logs = np.log(np.array(timed)[known] / timed[known[-1]]) - guess[known]
    kernel = features @ features[known].T
    hours = timed[known[-1]] * np.exp(
        guess + kernel @ np.linalg.solve(kernel[known] + 1e-3 * np.eye(len(known)), logs)
    )
    hours[-1] = max(hours[-1], *timed)
    hours[known] = np.array(timed)[known]
    return hours


def _growth(ladder: Ladder, since: int) -> np.ndarray:
    """Each scale's place against that one's, with the signs turned so that a dearer scale is higher."""
    return (ladder.places - ladder.places[since]) * np.where(ladder.places[-1] < ladder.places[0], -1, 1)


def _last_cost_with_overhead(ladder: Ladder, timed: Sequence[float]) -> float:
    """The last scale's cost on the line through the last two timed scales; 0 where they give none.

    Starting up can be most of a small training's cost, and a power law then falls far short.
    """
    known = np.flatnonzero(timed)[-2:]
    sizes = np.exp(_growth(ladder, known[-1]).sum(axis=1))
    if sizes[known[0]] >= 1:
        return 0.0
    slope = (timed[known[-1]] - timed[known[0]]) / (1 - sizes[known[0]])
    return timed[known[-1]] + min(slope, timed[known[-1]]) * (sizes[-1] - 1)  # no overhead is below 0


def trainings_for_hours(
    sweep: Sweep, ladder: Ladder, timed: Sequence[float], counts: Sequence[int], spent: float
) -> float:
    """How many trainings a scale before the last should get.

    `timed` ends with that scale; `counts` and `spent` are of the scales before it.
    """
    search, stage = sweep.search, sweep.stage
    assert search.gpu_hours
    budget, here, last = search.gpu_hours, len(counts), len(ladder.places) - 1
    hours = costs(ladder, timed)
    if here == 0:
        return budget * (_FIRST_SHARE if last > 1 else _ONLY_SHARE) // hours[0]
    assert stage
    # Confirming gives way to the search, since a poor prediction is not worth confirming.
    affordable = (1 - 2 * _FIRST_SHARE) * budget // hours[-1]
    needed = max(stage.last_runs, min(stage.last_runs + stage.last_repeats, affordable))
    wanted = min(search.scales[-1].trials or math.inf, round(budget / 2 / hours[-1] - _SPARE))
    kept = max((max(needed, wanted) + _SPARE) * hours[-1], needed * _last_cost_with_overhead(ladder, timed))
    free = min(budget - kept, _MOST_BEFORE_THE_LAST * budget) - spent
    ahead = range(here, min(last, here + _LOOKED_AHEAD))
    plans = [
        {scale: min(free / size // hours[scale], search.scales[scale].trials or math.inf) for scale in chosen}
        for size in range(1, len(ahead) + 1)
        for chosen in itertools.combinations(ahead, size)
    ]
    best = min(plans, key=lambda plan: _variance_at_the_last(ladder, dict(enumerate(counts)) | plan))
    # Until a second scale is timed, all of the above rests on a guess.
    return max(best.get(here, 0), int(np.count_nonzero(timed) < 2))


def _variance_at_the_last(ladder: Ladder, counts: dict[int, float]) -> float:
    """The variance of the last scale's best value, after so many trainings at each scale.

    One training alone compares with nothing.
    """
    features = np.column_stack(
        [np.full(len(ladder.places), valley.BOTTOM), valley.SLOPE * ladder.places / ladder.length]
    )
    features[:, 1:] -= features[:, 1:].mean(axis=0)
    precision = np.eye(features.shape[1])
    for scale, count in counts.items():
        if count > 1:
            variance = USUAL_SHIFT**2 + _ONE_TRAINING**2 / (count - 1)
            precision += np.outer(features[scale], features[scale]) / variance
    return float(features[-1] @ np.linalg.solve(precision, features[-1]))
