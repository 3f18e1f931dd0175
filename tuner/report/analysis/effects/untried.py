"""The parts of a key's range that no trial came near, and the doubt that they add to every estimate.

A regression carries its curve on into such a part, and stays sure of it. But that is just where a training
may collapse, so each draw of the posterior gets a random change there.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner.report.analysis.effects.model import Posterior
from tuner.report.analysis.effects.space import Axis, Space
from tuner.space.sweep import Params

_NEAR = 0.06  # of a range: this close to a trial, the regression is trusted
_FAR = 0.2  # this much further away, the change may be as large as the differences that the key has made
_COLLAPSE = 3.0  # a change for the worse may be this many times as large as one for the better
_UNFORESEEN = 0.1  # the other keys' differences count this much, so that an idle key may still matter there
_MARKED = 0.15  # a value this far from every trial is shown as untried


def distances(axis: Axis, places: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """From each place on the axis to the nearest trial. A choice that none has had is far from all."""
    tried, known = np.unique(tried[np.isfinite(tried)]), np.nan_to_num(places)
    if not len(tried):
        return np.zeros(len(places))
    after = np.searchsorted(tried, known).clip(max=len(tried) - 1)
    gaps = np.minimum(abs(tried[after] - known), abs(tried[(after - 1).clip(0)] - known))
    if axis.scale == "category":
        gaps = (gaps > 1e-9) * (_NEAR + _FAR)
    return np.where(np.isfinite(places), gaps, 0)


def untried_cells(axis: Axis, bins: int, tried: np.ndarray) -> np.ndarray:
    """For each level, or each of `bins` stretches of a range, whether no trial is in it or near it."""
    count = len(axis.levels) or bins
    is_empty = ~np.isin(np.arange(count), axis.cells(tried, bins))
    ends = [0.5] if axis.levels else [0, 1]
    furthest = np.max([distances(axis, (np.arange(count) + end) / count, tried) for end in ends], axis=0)
    return is_empty & (furthest > _MARKED)


def with_doubt(posterior: Posterior, space: Space, tried: Sequence[Params]) -> Posterior:
    rng, terms, inside = np.random.default_rng(1), posterior.terms, len(space.points)
    owner = np.repeat(np.arange(len(terms)), [term.columns.shape[1] for term in terms])
    columns = np.hstack([term.columns[:inside] for term in terms])
    total = posterior.variances.sum(axis=1) + posterior.noise
    mean, weights = posterior.mean.copy(), posterior.weights.copy()
    for axis in (axis for axis in space.axes if any(term.keys == (axis.key,) for term in terms)):
        places, seen = space.positions[axis.key], axis.positions(tried)
        heights = (distances(axis, places, seen) - _NEAR).clip(0) / _FAR
        # Each gap between two trials, and each choice, changes by itself.
        gap = np.searchsorted(np.sort(seen), places) if axis.scale != "category" else axis.cells(places, 0)
        shapes = np.array([heights * (gap == each) for each in np.unique(gap[heights > 0])]).T
        if shapes.size:
            related = space.linked if axis.key in space.linked else {axis.key}
            own = np.isin(
                owner, [n for n, t in enumerate(terms) if len(t.keys) == 1 and t.keys[0] in related]
            )
            its_own = posterior.variances[:, [axis.key in term.keys for term in terms]].sum(axis=1)
            spread = 2 * np.sqrt(its_own + _UNFORESEEN * (total - its_own))
            sizes = spread[:, None] * rng.standard_t(3, (len(spread), shapes.shape[1]))
            sizes *= np.where(sizes < 0, _COLLAPSE, 1)
            weights[:, own] += sizes @ np.linalg.lstsq(columns[:, own], shapes, rcond=None)[0].T
            mean += sizes @ shapes.mean(axis=0)
    by_term = np.eye(len(terms))[owner] * np.mean(columns**2, axis=0)[:, None]
    return replace(posterior, mean=mean, weights=weights, variances=weights**2 @ by_term)
