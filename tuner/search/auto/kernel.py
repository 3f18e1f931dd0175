"""How results at different configurations and stages vary together.

A result is the sum of the rise that all curves share, what the configuration explains, what is the
trial's own, and noise. The middle two drift smoothly from stage to stage, so a climbing trial is expected
to keep climbing, and values that start badly and end well (warm-up, regularisation) are learned as such.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tuner.search.features import Array

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Observations:
    x: Array  # a row of features for each trial
    times: Array  # of each stage, evenly from 0 to 1
    trial: Indices  # for each observation
    stage: Indices
    y: Array


@dataclass(frozen=True)
class Kernel:
    smooth: float  # the variance of the configuration's part that can take any smooth shape
    trend: float  # of its slope and bend along each axis
    own: float  # of a trial's own part
    noise: float
    haste: float  # how much faster a trial's own part drifts than the configuration's
    drifts: Array  # how much the order of trials changes from each stage to the next
    growths: Array  # how much wider results spread at each stage than at the one before
    reach: Array  # the length scale of each column
    bends: NDArray[np.bool_]  # the columns that have an order
    times: Array

    def distances(self, x: Array, other: Array) -> Array:
        x, other = x / self.reach, other / self.reach
        squares = (x**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * x @ other.T
        return np.sqrt(5 * np.maximum(squares, 0))

    def trends(self, x: Array) -> Array:
        return np.concatenate([x, 2 * (x[:, self.bends] ** 2 - 1 / 12)], axis=1)

    def between(self, x: Array, other: Array) -> Array:
        """Matérn 5/2 and the trends."""
        r = self.distances(x, other)
        trends = self.trends(x) @ self.trends(other).T
        return self.smooth * (1 + r + r * r / 3) * np.exp(-r) + self.trend * trends

    def variance(self, x: Array) -> Array:
        return self.smooth + self.trend * (self.trends(x) ** 2).sum(axis=1)

    def spread(self, x: Array) -> float:
        """The variance among these configurations that their values account for."""
        return float(self.variance(x).mean() - self.between(x, x).mean())

    # The rest are matrices between stages.

    @cached_property
    def apart(self) -> Array:
        clock = np.append(0, self.drifts.cumsum())
        return np.abs(clock[:, None] - clock)

    @cached_property
    def widths(self) -> Array:
        widths = np.append(1, self.growths.cumprod())
        return np.outer(widths, widths)

    @cached_property
    def lasting(self) -> Array:
        return self.widths * _matern(self.apart)

    @cached_property
    def own_lasting(self) -> Array:
        return self.own * self.widths * _matern(self.haste * self.apart)

    @cached_property
    def jitter(self) -> Array:
        return self.noise * np.diag(self.widths.diagonal())

    @cached_property
    def rise(self) -> Array:
        """Loose enough that the data, not the prior, say how far the common curve climbs."""
        bend = 0.3 * _matern(2 * np.abs(self.times[:, None] - self.times))
        return bend + 6 * np.outer(self.times - 0.2, self.times - 0.2)


def _matern(r: Array) -> Array:
    """Matérn 3/2."""
    return (1 + r) * np.exp(-r)
