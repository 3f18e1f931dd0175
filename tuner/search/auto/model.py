"""A Gaussian process over configuration and stage of training.

A standing is the sum of what the configuration explains, what is the trial's own, and noise. The first
two drift smoothly from stage to stage, so a climbing trial is expected to keep climbing, and values
that start badly and end well (warm-up, regularisation) are learned from the trials that went further.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from tuner.search.features import Array, Features

Indices = NDArray[np.intp]

# Log-normal priors, as (median, spread of the logarithm), in the order of Kernel's fields.
_PRIORS = np.array(
    [
        (0.8, 0.7),  # variance of the smooth part
        (0.5, 1.0),  # of the slopes and bends along each axis
        (0.12, 1.0),  # of a trial's own part
        (0.03, 1.0),  # of the noise
        (1.3, 0.5),  # stages over which the configuration's part lasts, with the whole training as 1
        (0.9, 0.5),  # the same for a trial's own part
    ]
)
_REACH_SPREAD = 0.8
_OFFSET = 0.3  # variance of the level that all trials share
_FIT_STEPS = 12


@dataclass(frozen=True)
class Observations:
    x: Array  # a row of features for each trial
    times: Array  # of each stage, from 0 to 1
    trial: Indices  # for each observation
    stage: Indices
    y: Array


@dataclass(frozen=True)
class Kernel:
    smooth: float
    trend: float
    own: float
    noise: float
    memory: float
    own_memory: float
    reach: Array  # the length scale of each column
    bends: NDArray[np.bool_]  # the columns that have an order

    @classmethod
    def from_logs(cls, logs: Array, features: Features) -> "Kernel":
        values = np.exp(logs)
        smooth, trend, own, noise, memory, own_memory = values[: len(_PRIORS)]
        reach = values[len(_PRIORS) :][features.axis_of_column]
        return cls(smooth, trend, own, noise, memory, own_memory, reach, features.is_ordered)

    def distances(self, x: Array, other: Array) -> Array:
        x, other = x / self.reach, other / self.reach
        squares = (x**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * x @ other.T
        return np.sqrt(5 * np.maximum(squares, 0))

    def trends(self, x: Array) -> Array:
        return np.hstack([x, 2 * (x[:, self.bends] ** 2 - 1 / 12)])

    def between(self, x: Array, other: Array) -> Array:
        r = self.distances(x, other)
        trends = self.trends(x) @ self.trends(other).T
        return self.smooth * (1 + r + r * r / 3) * np.exp(-r) + self.trend * trends + _OFFSET

    def variance(self, x: Array) -> Array:
        return self.smooth + self.trend * (self.trends(x) ** 2).sum(axis=1) + _OFFSET


def _lasting(times: Array, memory: float) -> tuple[Array, Array]:
    """Matérn 3/2 between stages, and its derivative by log memory."""
    r = np.sqrt(3) * np.abs(times[:, None] - times) / memory
    return (1 + r) * np.exp(-r), r * r * np.exp(-r)


def fit_kernel(data: Observations, features: Features) -> Kernel:
    """The most probable kernel, sought from the prior's centre so that no earlier fit can matter."""
    axes = int(features.axis_of_column.max()) + 1
    # With more axes, each must matter less (Hvarfner et al. 2024).
    centre = np.log([*_PRIORS[:, 0], *[0.45 * np.sqrt(axes)] * axes])
    spread = np.array([*_PRIORS[:, 1], *[_REACH_SPREAD] * axes])
    if len(data.y) < 4:
        return Kernel.from_logs(centre, features)
    by_trial = np.eye(len(data.x))[data.trial]
    by_stage = np.eye(len(data.times))[data.stage]
    same = by_trial @ by_trial.T

    def surprise(offsets: Array) -> tuple[float, Array]:
        kernel = Kernel.from_logs(centre + spread * offsets, features)
        r = kernel.distances(data.x, data.x)
        decay = kernel.smooth * np.exp(-r)
        trends = kernel.trends(data.x)
        smooth, trend = (1 + r + r * r / 3) * decay, kernel.trend * trends @ trends.T
        lasting, lasting_slope = _lasting(data.times, kernel.memory)
        own, own_slope = _lasting(data.times, kernel.own_memory)
        in_space = (smooth + trend + _OFFSET)[data.trial][:, data.trial]
        in_time = by_stage @ lasting @ by_stage.T
        covariance = in_space * in_time + same * (by_stage @ (kernel.own * own) @ by_stage.T)
        covariance.flat[:: len(covariance) + 1] += kernel.noise

        factor = cholesky(covariance, lower=True, check_finite=False)
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse = inverse + inverse.T - np.diag(inverse.diagonal())
        weights = inverse @ data.y
        pull = (inverse - np.outer(weights, weights)) / 2  # the derivative by each covariance
        on_space = by_trial.T @ (pull * in_time) @ by_trial
        on_time = by_stage.T @ (pull * in_space) @ by_stage
        on_own = by_stage.T @ (pull * same) @ by_stage * kernel.own
        on_distance = on_space * (1 + r) * decay * 5 / 3
        scaled = data.x / kernel.reach
        on_columns = 2 * (on_distance.sum(axis=1) @ scaled**2 - (scaled * (on_distance @ scaled)).sum(axis=0))
        slopes = [
            (on_space * smooth).sum(),
            (on_space * trend).sum(),
            (on_own * own).sum(),
            pull.trace() * kernel.noise,
            (on_time * lasting_slope).sum(),
            (on_own * own_slope).sum(),
            *np.bincount(features.axis_of_column, on_columns),
        ]
        value = data.y @ weights / 2 + np.log(factor.diagonal()).sum() + offsets @ offsets / 2
        return value, spread * np.array(slopes) + offsets

    limits = {"maxfun": _FIT_STEPS, "maxiter": _FIT_STEPS, "ftol": 1e-3}
    start = np.zeros(len(centre))
    found = minimize(
        surprise, start, jac=True, method="L-BFGS-B", bounds=[(-3, 3)] * len(start), options=limits
    )
    return Kernel.from_logs(centre + spread * found.x, features)


@dataclass(frozen=True)
class Outlook:
    """For each candidate: its final standing, and how much of the doubt each stage would remove."""

    mean: Array
    doubt: Array  # the standard deviation
    revealed: Array  # candidates x stages: the standard deviation of the mean after seeing that stage


class Posterior:
    """Observations beyond the length of `y` are awaited: they remove doubt and move no mean."""

    def __init__(self, kernel: Kernel, data: Observations) -> None:
        self._kernel, self._data = kernel, data
        self._lasting = _lasting(data.times, kernel.memory)[0]
        self._own = kernel.own * _lasting(data.times, kernel.own_memory)[0]
        covariance = kernel.between(data.x, data.x)[data.trial][:, data.trial]
        covariance *= self._lasting[data.stage][:, data.stage]
        covariance += (data.trial[:, None] == data.trial) * self._own[data.stage][:, data.stage]
        covariance.flat[:: len(covariance) + 1] += kernel.noise
        self._factor = cholesky(covariance, lower=True, check_finite=False)
        self._whitened = self._whiten(np.pad(data.y, (0, len(data.trial) - len(data.y))))
        self._whitened[len(data.y) :] = 0

    def outlook(self, x: Array, trials: Indices | None = None, *, stages: bool = True) -> Outlook:
        """Of new configurations, or of these rows of the observations' own trials."""
        kernel, data = self._kernel, self._data
        last = len(data.times) - 1
        wanted = np.arange(last + 1) if stages else np.array([last])
        cross = kernel.between(x, data.x)[:, None, data.trial] * self._lasting[wanted][:, data.stage]
        if trials is not None:
            cross += (trials[:, None] == data.trial)[:, None, :] * self._own[wanted][:, data.stage]
        explained = self._whiten(cross.reshape(-1, len(data.trial)).T).T.reshape(cross.shape)
        prior = kernel.variance(x)[:, None]
        variance = prior + kernel.own + kernel.noise - np.einsum("csn,csn->cs", explained, explained)
        with_final = prior * self._lasting[last, wanted] + self._own[last, wanted]
        with_final -= np.einsum("csn,cn->cs", explained, explained[:, -1])
        doubt = np.sqrt(np.maximum(variance, 1e-9))
        return Outlook(explained[:, -1] @ self._whitened, doubt[:, -1], np.abs(with_final) / doubt)

    def _whiten(self, values: Array) -> Array:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)
