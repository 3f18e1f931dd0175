"""What is known before any result: guesses at which configurations end well.

Each is one more input of the regressions, so it keeps its weight only as far as the results agree with it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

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
_EARLIER = Weight(0.4, 0.2, 0.25)


@dataclass(frozen=True)
class Hint:
    of: Callable[[Array], Array]  # from features
    weight: Weight
    best: list[list[float]] = field(default_factory=list)  # points to search around, the likeliest first


def hints_for(sweep: Sweep, domain: Domain, features: Features) -> list[Hint]:
    hints = [_longer(sweep, domain, features)]
    if sweep.search.baseline is not None:
        hints.append(_near(sweep.search.baseline, domain, features))
    hints += [_earlier(earlier, len(sweep.earlier), domain, features) for earlier in sweep.earlier]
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


def _earlier(earlier: EarlierSweep, count: int, domain: Domain, features: Features) -> Hint | None:
    """The final result that the earlier sweep would have forecast, going by the keys that both search."""
    positions = np.array([_positions(trial.params, domain) for trial in earlier.trials])
    points = np.clip(np.nan_to_num(positions, nan=0.5), -1, 2)
    is_shared = np.array([len(set(column[column == column])) > 1 for column in positions.T])
    if not is_shared.any():
        return None
    mask = is_shared[features.axis_of_column]
    x = features.of(points) * mask
    raw = np.full((len(x), max(len(trial.scores) + trial.broke for trial in earlier.trials)), np.nan)
    for row, trial in zip(raw, earlier.trials, strict=True):
        known = trial.scores + [BROKE] * trial.broke
        row[: len(known)] = known
    scores = rescaled(raw)
    chain = Chain(Kernel(features), Inputs(x, np.zeros((len(x), 0))), scores, [])

    def forecast(at: Array) -> Array:
        return chain.untried(Inputs(at * mask, np.zeros((len(at), 0))))[0]

    anywhere = forecast(features.of(np.random.default_rng(0).random((256, len(domain.axes)))))
    mean, std = anywhere.mean(), anywhere.std() or 1.0
    reached = np.array([0 if trial.broke else len(trial.scores) for trial in earlier.trials])
    order = np.lexsort([-scores[np.arange(len(x)), np.maximum(reached - 1, 0)], -reached])
    weight = Weight(_EARLIER.first / count, _EARLIER.later / count, _EARLIER.std)
    return Hint(lambda at: (forecast(at) - mean) / std, weight, np.clip(points[order[:4]], 0, 1).tolist())


def _positions(params: Params, domain: Domain) -> Array:
    """NaN for a key that is missing, and for a choice that is not one of ours."""
    return np.array([axis.locate(params) for axis in domain.axes], dtype=float)
