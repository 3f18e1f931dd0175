"""Learning curves as standings: how each trial compared with the others at the same stage of training.

Standings are normal scores, so the metric's units, its outliers and the common rise of all curves drop out.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from tuner.search.features import Array

_PERSISTENCE = 0.85  # how much of a standing is expected to last until the next stage
_GRID = np.linspace(-5, 5, 81)


def standings(scores: Array) -> Array:
    """A row per trial and a column per stage. NaN: not reached. Minus infinity: broke on the way there.

    Only good trials reach the later stages, so the worst of them there is still good. Each stage's
    order is therefore spread over the standings that its entrants were expected to have.
    """
    result = np.full(scores.shape, np.nan)
    latest_score = np.full(len(scores), -np.inf)
    latest = np.zeros(len(scores))
    for stage, column in enumerate(scores.T):
        here = ~np.isnan(column)
        if not here.any():
            continue
        latest_score[here] = column[here]
        if stage == 0:
            placed = ndtri(_quantiles(column[here]))
        else:
            spread = np.sqrt(1 - _PERSISTENCE**2)
            expected = ndtr((_GRID[:, None] - _PERSISTENCE * latest[here]) / spread).mean(axis=1)
            placed = np.interp(_quantiles(column[here]), expected, _GRID)
            # One that has fallen behind where others were left off is bad, however few came this far.
            placed = np.minimum(placed, ndtri(_quantiles(latest_score))[here] + spread)
        result[here, stage] = latest[here] = placed
    return result


def _quantiles(values: Array) -> Array:
    """Ties share the middle of their places."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (
        2 * len(values)
    )
