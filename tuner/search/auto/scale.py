"""Scores of any metric on one scale, which all looks share."""

import numpy as np

from tuner.search.samplers.features import Array

_FLOOR = 0.2  # the quantile from which the distance to the best is taken as the unit
_OFFSET = 0.25  # of that unit: the smaller, the more the differences among the best are magnified
_FARTHEST = 30.0  # units; an exploded loss is no more telling than a very bad one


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
