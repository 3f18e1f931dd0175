"""The most probable kernel for the observations."""

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from tuner.search.auto.gaussian_process import Kernel, Observations
from tuner.search.samplers.features import Array, Features

# Log-normal priors, as a median and the std of the logarithm, for results scaled to a variance of 1.
_SCALARS = ((0.4, 0.7), (0.3, 1.0), (0.06, 1.0), (0.015, 1.0), (1.6, 0.5))  # in the order of Kernel's fields
_DRIFT = (1.8, 0.6)  # over all the stages: the first and the last then correlate by about a half
_GROWTH = (1.0, 0.3)
_LENGTHSCALE = (0.35, 0.8)  # times the root of the number of axes: with more of them, each must matter less
_STEPS = 10


class Fit:
    """Always starts from the prior's centre, so that no earlier fit can matter."""

    def __init__(self, data: Observations, features: Features) -> None:
        self._data, self._features = data, features
        axes = int(features.axis_of_column.max()) + 1
        drifts = [(_DRIFT[0] * gap, _DRIFT[1]) for gap in np.diff(data.times)]
        lengthscales = [(_LENGTHSCALE[0] * np.sqrt(axes), _LENGTHSCALE[1])] * axes
        self._medians, self._stds = np.array([*_SCALARS, *drifts, *[_GROWTH] * len(drifts), *lengthscales]).T
        self._by_trial = np.eye(len(data.x))[data.trial]
        self._by_stage = np.eye(len(data.times))[data.stage]
        self._same_trial = self._by_trial @ self._by_trial.T
        self._after_gap = np.triu(np.ones((len(drifts), len(data.times))), 1)
        self.centre = np.zeros(len(self._medians))
        self._mean_cov = self._expand(self.kernel(self.centre).mean_cov)

    def best(self) -> Kernel:
        if not len(self._data.y):
            return self.kernel(self.centre)
        limits = {"maxfun": _STEPS, "maxiter": _STEPS, "ftol": 1e-3}
        bounds = [(-3, 3)] * len(self.centre)
        found = minimize(self.loss, self.centre, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
        return self.kernel(found.x)

    def kernel(self, offsets: Array) -> Kernel:
        """At so many of the prior's standard deviations from its centre."""
        values = self._medians * np.exp(self._stds * offsets)
        gaps, features = len(self._after_gap), self._features
        scalars, drifts, growths, by_axis = np.split(values, np.cumsum([len(_SCALARS), gaps, gaps]))
        smooth, trend, residual, noise, rate = scalars.tolist()
        by_column = by_axis[features.axis_of_column], features.is_ordered
        return Kernel(smooth, trend, residual, noise, rate, drifts, growths, *by_column, self._data.times)

    def loss(self, offsets: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient."""
        data, kernel = self._data, self.kernel(offsets)
        r = kernel.distances(data.x, data.x)
        decay = kernel.smooth * np.exp(-r)
        trends = kernel.trends(data.x)
        smooth, trend = (1 + r + r * r / 3) * decay, kernel.trend * trends @ trends.T
        in_space, in_time = (smooth + trend)[data.trial][:, data.trial], self._expand(kernel.stage_cov)
        residual = self._same_trial * self._expand(kernel.residual_cov + kernel.noise_cov)

        factor = cholesky(in_space * in_time + residual + self._mean_cov, lower=True, check_finite=False)
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse = inverse + inverse.T - np.diag(inverse.diagonal())
        weights = inverse @ data.y
        value = data.y @ weights / 2 + np.log(factor.diagonal()).sum() + offsets @ offsets / 2

        # Each `on_` is the derivative of the value by the entries of one of the small matrices.
        on_covariance = (inverse - np.outer(weights, weights)) / 2
        on_space = self._by_trial.T @ (on_covariance * in_time) @ self._by_trial
        on_time = self._by_stage.T @ (on_covariance * in_space) @ self._by_stage
        on_residual = self._by_stage.T @ (on_covariance * self._same_trial) @ self._by_stage
        on_distance = on_space * (1 + r) * decay * 5 / 3
        scaled = data.x / kernel.lengthscales
        by_column = 2 * (on_distance.sum(axis=1) @ scaled**2 - (scaled * (on_distance @ scaled)).sum(axis=0))
        slopes = [
            np.vdot(on_space, smooth),
            np.vdot(on_space, trend),
            *self._stage_slopes(kernel, on_time, on_residual),
            *np.bincount(self._features.axis_of_column, by_column),
        ]
        return value, self._stds * np.array(slopes) + offsets

    def _stage_slopes(self, kernel: Kernel, on_time: Array, on_residual: Array) -> list[np.floating]:
        """By the logarithms of residual, noise, residual_rate, the drifts and the growths."""
        gaps, scales, rate, after = kernel.stage_gaps, kernel.scales, kernel.residual_rate, self._after_gap
        on_residual_gaps = -on_residual * kernel.residual * scales * rate**2 * gaps * np.exp(-rate * gaps)
        on_gaps = on_residual_gaps - on_time * scales * gaps * np.exp(-gaps)
        on_scales = on_time * kernel.stage_cov + on_residual * (kernel.residual_cov + kernel.noise_cov)
        return [
            np.vdot(on_residual, kernel.residual_cov),
            np.vdot(on_residual, kernel.noise_cov),
            np.vdot(on_residual_gaps, gaps),
            *2 * kernel.drifts * ((after @ on_gaps) * (1 - after)).sum(axis=1),
            *2 * after @ on_scales.sum(axis=1),
        ]

    def _expand(self, between_stages: Array) -> Array:
        return self._by_stage @ between_stages @ self._by_stage.T
