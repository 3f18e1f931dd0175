"""What is known before any result: guesses at which configurations end well.

Each is one more input of the regressions, so it keeps its weight only as far as the results agree with it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tuner.programs.kinds import program_of
from tuner.search.auto.forecast import Chain, Inputs, Weight
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.looks import BROKE
from tuner.search.auto.scale import rescaled
from tuner.search.domain import Domain
from tuner.search.samplers.features import Array, Features
from tuner.space.sweep import EarlierSweep, Params, Sweep

_LONGER = Weight(0.0, 0.3, 0.1)  # for a length that is e times as great
_NEAR_BASELINE = Weight(0.12, 0.08, 0.15)
_EARLIER_START, _EARLIER_END = Weight(0.7, 0, 0.15, witness=0), Weight(0, 0.4, 0.15, witness=1)


@dataclass(frozen=True)
class Hint:
    of: Callable[[Array], Array]  # from features
    weight: Weight
    best: list[list[float]] = field(default_factory=list)  # points to search around, the likeliest first


def hints_for(sweep: Sweep, domain: Domain, features: Features) -> list[Hint]:
    hints = [_longer(sweep, domain, features)]
    if sweep.search.baseline is not None:
        hints.append(_near(sweep.search.baseline, domain, features))
    for earlier in sweep.earlier:
        hints += _earlier(earlier, len(sweep.earlier), domain, features)
    return [hint for hint in hints if hint]


def _longer(sweep: Sweep, domain: Domain, features: Features) -> Hint | None:
    """Where the length is searched, longer trainings tend to end better, and a first look hardly shows it."""
    slopes = np.zeros(len(domain.axes))
    for axis in range(len(slopes)):
        ends = [[end if other == axis else 0.5 for other in range(len(slopes))] for end in (0, 1)]
        low, high = (program_of(sweep).length(domain.params_at(point)) for point in ends)
        slopes[axis] = math.log(high / low) if low and high else 0
    by_column = slopes[features.axis_of_column] * features.is_ordered
    return Hint(lambda x: x @ by_column, _LONGER) if by_column.any() else None


def _near(baseline: Params, domain: Domain, features: Features) -> Hint:
    point = np.clip(np.nan_to_num(_positions(baseline, domain), nan=0.5), 0, 1)
    centre, usual = features.of([point]), math.sqrt(len(point) / 6)  # the distance of two random points

    def nearness(x: Array) -> Array:
        return 3 * (1 - np.linalg.norm(x - centre, axis=1) / usual)

    return Hint(nearness, _NEAR_BASELINE, [point.tolist()])


def _earlier(earlier: EarlierSweep, count: int, domain: Domain, features: Features) -> list[Hint]:
    """The first and the final result that the earlier sweep would forecast, by the keys that both search."""
    positions = np.array([_positions(trial.params, domain) for trial in earlier.trials])
    points = np.clip(np.nan_to_num(positions, nan=0.5), -1, 2)
    is_shared = np.array([len(set(column[column == column])) > 1 for column in positions.T])
    if not is_shared.any():
        return []
    mask = is_shared[features.axis_of_column]
    x = features.of(points) * mask
    raw = np.full((len(x), max(len(trial.scores) + trial.broke for trial in earlier.trials)), np.nan)
    for row, trial in zip(raw, earlier.trials, strict=True):
        known = trial.scores + [BROKE] * trial.broke
        row[: len(known)] = known
    scores = rescaled(raw)
    chain = Chain(Kernel(features), Inputs(x, np.zeros((len(x), 0))), scores, [])

    anywhere = features.of(np.random.default_rng(0).random((256, len(domain.axes))))

    def hint(forecast: Callable[[Inputs], Array], weight: Weight) -> Hint:
        def of(at: Array) -> Array:
            return forecast(Inputs(at * mask, np.zeros((len(at), 0))))

        mean, std = of(anywhere).mean(), of(anywhere).std() or 1.0
        shared = replace(weight, first=weight.first / count, later=weight.later / count)
        return Hint(lambda at: (of(at) - mean) / std, shared)

    reached = np.array([0 if trial.broke else len(trial.scores) for trial in earlier.trials])
    order = np.lexsort([-scores[np.arange(len(x)), np.maximum(reached - 1, 0)], -reached])
    end = hint(lambda inputs: chain.untried(inputs)[0], _EARLIER_END)
    return [
        hint(chain.first_scores, _EARLIER_START),
        replace(end, best=np.clip(points[order[:3]], 0, 1).tolist()),
    ]


def _positions(params: Params, domain: Domain) -> Array:
    """NaN for a key that is missing, and for a choice that is not one of ours."""
    return np.array([axis.locate(params) for axis in domain.axes], dtype=float)
