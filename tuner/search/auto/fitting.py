"""The most probable kernel for the evidence."""

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from tuner.search.auto.kernel import Kernel, Observations
from tuner.search.features import Array, Features

# Log-normal priors, as a median and the spread of the logarithm, for results scaled to a variance of 1.
_SCALARS = ((0.4, 0.7), (0.3, 1.0), (0.06, 1.0), (0.015, 1.0), (1.6, 0.5))  # in the order of Kernel's fields
_DRIFT = (1.8, 0.6)  # over all the stages: the first and the last then correlate by about a half
_GROWTH = (1.0, 0.3)
_REACH = (0.35, 0.8)  # times the root of the number of axes: with more of them, each must matter less
_STEPS = 10


class Fit:
    """Always starts from the prior's centre, so that no earlier fit can matter."""

    def __init__(self, data: Observations, features: Features) -> None:
        self._data, self._features = data, features
        axes = int(features.axis_of_column.max()) + 1
        drifts = [(_DRIFT[0] * gap, _DRIFT[1]) for gap in np.diff(data.times)]
        reaches = [(_REACH[0] * np.sqrt(axes), _REACH[1])] * axes
        self._medians, self._spreads = np.array([*_SCALARS, *drifts, *[_GROWTH] * len(drifts), *reaches]).T
        self._by_trial = np.eye(len(data.x))[data.trial]
        self._by_stage = np.eye(len(data.times))[data.stage]
        self._same_trial = self._by_trial @ self._by_trial.T
        self._after_gap = np.triu(np.ones((len(drifts), len(data.times))), 1)
        self.centre = np.zeros(len(self._medians))
        self._rise = self._spread_out(self.kernel(self.centre).rise)

    def best(self) -> Kernel:
        if not len(self._data.y):
            return self.kernel(self.centre)
        limits = {"maxfun": _STEPS, "maxiter": _STEPS, "ftol": 1e-3}
        bounds = [(-3, 3)] * len(self.centre)
        found = minimize(
            self.surprise, self.centre, jac=True, method="L-BFGS-B", bounds=bounds, options=limits
        )
        return self.kernel(found.x)

    def kernel(self, offsets: Array) -> Kernel:
        """At so many of the prior's spreads from its centre."""
        values = self._medians * np.exp(self._spreads * offsets)
        smooth, trend, own, noise, haste = values[: len(_SCALARS)].tolist()
        rest, gaps = values[len(_SCALARS) :], len(self._after_gap)
        drifts, growths, reach = rest[:gaps], rest[gaps : 2 * gaps], rest[2 * gaps :]
        columns, bends = self._features.axis_of_column, self._features.is_ordered
        return Kernel(
            smooth, trend, own, noise, haste, drifts, growths, reach[columns], bends, self._data.times
        )

    def surprise(self, offsets: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient."""
        data, kernel = self._data, self.kernel(offsets)
        r = kernel.distances(data.x, data.x)
        decay = kernel.smooth * np.exp(-r)
        trends = kernel.trends(data.x)
        smooth, trend = (1 + r + r * r / 3) * decay, kernel.trend * trends @ trends.T
        in_space, in_time = (smooth + trend)[data.trial][:, data.trial], self._spread_out(kernel.lasting)
        own = self._same_trial * self._spread_out(kernel.own_lasting + kernel.jitter)

        factor = cholesky(in_space * in_time + own + self._rise, lower=True, check_finite=False)
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse = inverse + inverse.T - np.diag(inverse.diagonal())
        weights = inverse @ data.y
        value = data.y @ weights / 2 + np.log(factor.diagonal()).sum() + offsets @ offsets / 2

        # Each `on_` is the derivative of the value by the entries of one of the small matrices.
        pull = (inverse - np.outer(weights, weights)) / 2
        on_space = self._by_trial.T @ (pull * in_time) @ self._by_trial
        on_time = self._by_stage.T @ (pull * in_space) @ self._by_stage
        on_own = self._by_stage.T @ (pull * self._same_trial) @ self._by_stage
        on_distance = on_space * (1 + r) * decay * 5 / 3
        scaled = data.x / kernel.reach
        by_column = 2 * (on_distance.sum(axis=1) @ scaled**2 - (scaled * (on_distance @ scaled)).sum(axis=0))
        slopes = [
            np.vdot(on_space, smooth),
            np.vdot(on_space, trend),
            *self._stage_slopes(kernel, on_time, on_own),
            *np.bincount(self._features.axis_of_column, by_column),
        ]
        return value, self._spreads * np.array(slopes) + offsets

    def _stage_slopes(self, kernel: Kernel, on_time: Array, on_own: Array) -> list[np.floating]:
        """By the logarithms of own, noise, haste, the drifts and the growths."""
        apart, after = kernel.apart, self._after_gap
        on_own_apart = (
            -on_own * kernel.own * kernel.widths * kernel.haste**2 * apart * np.exp(-kernel.haste * apart)
        )
        on_apart = on_own_apart - on_time * kernel.widths * apart * np.exp(-apart)
        on_widths = on_time * kernel.lasting + on_own * (kernel.own_lasting + kernel.jitter)
        return [
            np.vdot(on_own, kernel.own_lasting),
            np.vdot(on_own, kernel.jitter),
            np.vdot(on_own_apart, apart),
            *2 * kernel.drifts * ((after @ on_apart) * (1 - after)).sum(axis=1),
            *2 * after @ on_widths.sum(axis=1),
        ]

    def _spread_out(self, between_stages: Array) -> Array:
        return self._by_stage @ between_stages @ self._by_stage.T
