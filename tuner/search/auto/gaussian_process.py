"""How results at different configurations and stages vary together.

A result is the sum of the mean curve, what the configuration explains, the residual that is the
trial's own, and noise. The middle two drift smoothly from stage to stage, so a climbing trial is expected
to keep climbing, and values that start badly and end well (warm-up, regularisation) are learned as such.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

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


@dataclass(frozen=True)
class Prediction:
    """For each candidate: its final result, and how much each stage would tell of it."""

    mean: Array
    std: Array
    revealed: Array  # candidates x stages: how far the mean is likely to move on seeing that stage


class Posterior:
    """Observations beyond the length of `y` are awaited: they narrow the std and move no mean."""

    def __init__(self, kernel: Kernel, data: Observations) -> None:
        self._kernel, self._data = kernel, data
        by_stage = np.eye(len(data.times))[data.stage]
        covariance = kernel.covariance(data.x, data.x)[data.trial][:, data.trial]
        covariance *= by_stage @ kernel.stage_cov @ by_stage.T
        residual = by_stage @ (kernel.residual_cov + kernel.noise_cov) @ by_stage.T
        covariance += (data.trial[:, None] == data.trial) * residual + by_stage @ kernel.mean_cov @ by_stage.T
        self._factor = cholesky(covariance, lower=True, check_finite=False)
        self._whitened = self._whiten(np.append(data.y, np.zeros(len(data.trial) - len(data.y))))
        self._whitened[len(data.y) :] = 0

    def predict(self, x: Array, trials: Indices | None = None, *, stages: bool = True) -> Prediction:
        """Of new configurations, or of these trials of the observations. `stages`: fill in `revealed`."""
        kernel = self._kernel
        wanted = slice(None) if stages else slice(-1, None)
        explained = self._explained(x, trials, wanted)
        size, rest = kernel.variance(x)[:, None], kernel.residual_cov + kernel.mean_cov
        variance = size * kernel.stage_cov.diagonal()[wanted] + (rest + kernel.noise_cov).diagonal()[wanted]
        variance -= np.einsum("csn,csn->cs", explained, explained)
        with_final = size * kernel.stage_cov[-1, wanted] + rest[-1, wanted]
        with_final -= np.einsum("csn,cn->cs", explained, explained[:, -1])
        std = np.sqrt(np.maximum(variance, 1e-9))
        return Prediction(explained[:, -1] @ self._whitened, std[:, -1], np.abs(with_final) / std)

    def deviations(self, x: Array, rng: np.random.Generator) -> Array:
        """One joint draw of how far the final results of new configurations lie from their means."""
        kernel = self._kernel
        explained = self._explained(x, None, slice(-1, None))[:, 0]
        covariance = kernel.covariance(x, x) * kernel.stage_cov[-1, -1] + kernel.mean_cov[-1, -1]
        covariance += 1e-5 * np.eye(len(x)) - explained @ explained.T
        return cholesky(covariance, lower=True, check_finite=False) @ rng.standard_normal(len(x))

    def _explained(self, x: Array, trials: Indices | None, wanted: slice) -> Array:
        """Candidates x stages x observations: their covariance, whitened."""
        kernel, data = self._kernel, self._data
        cross = kernel.covariance(x, data.x)[:, None, data.trial] * kernel.stage_cov[wanted, data.stage]
        cross += kernel.mean_cov[wanted, data.stage]
        if trials is not None:
            cross += (trials[:, None] == data.trial)[:, None, :] * kernel.residual_cov[wanted, data.stage]
        return self._whiten(cross.reshape(-1, len(data.trial)).T).T.reshape(cross.shape)

    def _whiten(self, values: Array) -> Array:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)
