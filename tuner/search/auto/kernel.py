"""How results at different configurations and stages vary together.

A result is the sum of the mean curve, what the configuration explains, the residual that is the
trial's own, and noise. The middle two drift smoothly from stage to stage, so a climbing trial is expected
to keep climbing, and values that start badly and end well (warm-up, regularisation) are learned as such.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tuner.search.samplers.features import Array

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
    residual: float  # of a trial's own part
    noise: float
    residual_rate: float  # how much faster that drifts than the configuration's part
    drifts: Array  # how much the order of trials changes from each stage to the next
    growths: Array  # how much wider results spread at each stage than at the one before
    lengthscales: Array  # one for each column
    is_ordered: NDArray[np.bool_]  # for each column
    times: Array

    def distances(self, x: Array, other: Array) -> Array:
        x, other = x / self.lengthscales, other / self.lengthscales
        squares = (x**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * x @ other.T
        return np.sqrt(5 * np.maximum(squares, 0))

    def trends(self, x: Array) -> Array:
        return np.concatenate([x, 2 * (x[:, self.is_ordered] ** 2 - 1 / 12)], axis=1)

    def covariance(self, x: Array, other: Array) -> Array:
        """Matérn 5/2 and the trends."""
        r = self.distances(x, other)
        trends = self.trends(x) @ self.trends(other).T
        return self.smooth * (1 + r + r * r / 3) * np.exp(-r) + self.trend * trends

    def variance(self, x: Array) -> Array:
        return self.smooth + self.trend * (self.trends(x) ** 2).sum(axis=1)

    def explained_variance(self, x: Array) -> float:
        """The variance among these configurations that their values account for."""
        return float(self.variance(x).mean() - self.covariance(x, x).mean())

    # The rest are matrices between stages.

    @cached_property
    def stage_gaps(self) -> Array:
        clock = np.append(0, self.drifts.cumsum())
        return np.abs(clock[:, None] - clock)

    @cached_property
    def scales(self) -> Array:
        scales = np.append(1, self.growths.cumprod())
        return np.outer(scales, scales)

    @cached_property
    def stage_cov(self) -> Array:
        return self.scales * _matern(self.stage_gaps)

    @cached_property
    def residual_cov(self) -> Array:
        return self.residual * self.scales * _matern(self.residual_rate * self.stage_gaps)

    @cached_property
    def noise_cov(self) -> Array:
        return self.noise * np.diag(self.scales.diagonal())

    @cached_property
    def mean_cov(self) -> Array:
        """Loose enough that the data, not the prior, say how far the common curve climbs."""
        bend = 0.3 * _matern(2 * np.abs(self.times[:, None] - self.times))
        return bend + 6 * np.outer(self.times - 0.2, self.times - 0.2)


def _matern(r: Array) -> Array:
    """Matérn 3/2."""
    return (1 + r) * np.exp(-r)
