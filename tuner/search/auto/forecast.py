"""Final results, forecast by a chain of Gaussian process regressions, one for each look.

Each predicts a look's score from the trial's values and its score at the look before. Every trial in
a regression has passed the earlier looks, so the choice of who went on biases none of them.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from tuner.search.auto.kernel import Kernel, whitener
from tuner.search.auto.looks import BROKE, rescaled
from tuner.search.samplers.features import Array, Features

Indices = NDArray[np.intp]

# Priors, for scores that are standardised over all looks.
_SLOPE_STD = 0.5  # of the weight of the score at the look before, which is expected to be 1
_VARIANCES = (0.2, 0.1)  # of what the values explain at one look, and of the noise
_LOG_STDS = (0.75, 1.5)  # of the logarithm of a relevance, and of a variance
_MOST_ROWS = 100  # of one regression
_FITTING_STEPS = 10


class _Regression:
    def __init__(self, kernel: Kernel, x: Array, scores: Array, variances: Array) -> None:
        """The last column of `scores` is predicted. `variances` are those of the signal and the noise."""
        rows = _most_telling(scores[:, -1])
        self._kernel, self.x, (self._signal, self._noise) = kernel, x[rows], variances
        before = scores[rows, -2] if scores.shape[1] > 1 else np.zeros(len(rows))
        gains, count = scores[rows, -1] - before, max(1, len(rows))
        self._level, self._centre = gains.sum() / count, before.sum() / count
        self._leads, self._residuals = _SLOPE_STD * (before - self._centre), gains - self._level
        self._among = kernel.covariance(self.x, self.x)
        self._white = whitener(self._with_rows(before, self._among) + self._noise * np.eye(len(rows)))
        self._dual = self._white.T @ (self._white @ self._residuals)

    def _with_rows(self, before: Array, covariance: Array) -> Array:
        """The covariance of gains with the rows' gains: through the values, the level and the slope."""
        return self._signal * covariance + 1 + np.outer(_SLOPE_STD * (before - self._centre), self._leads)

    @property
    def slope(self) -> float:
        return 1 + _SLOPE_STD * (self._leads @ self._dual)

    def mean(self, x: Array, before: Array) -> Array:
        """Predict the score at this look."""
        return before + self._level + self._with_rows(before, self._kernel.covariance(x, self.x)) @ self._dual

    def variance(self, x: Array, before: Array) -> Array:
        """The variance of `mean`, without the noise of one training."""
        with_rows = self._with_rows(before, self._kernel.covariance(x, self.x))
        own = self._signal * self._kernel.variance(x) + 1 + (_SLOPE_STD * (before - self._centre)) ** 2
        return np.maximum(own - ((with_rows @ self._white.T) ** 2).sum(axis=1), 0)

    def loss(self) -> tuple[float, Array, list[float]]:
        """The negative log likelihood, and its gradients by the logarithms of relevances and variances."""
        weights = (self._white.T @ self._white - np.outer(self._dual, self._dual)) / 2
        return (
            self._residuals @ self._dual / 2 - np.log(self._white.diagonal()).sum(),
            self._signal * self._kernel.gradient(self.x, weights),
            [self._signal * (weights * self._among).sum(), self._noise * weights.trace()],
        )


def _regressions(features: Features, x: Array, scores: Array, fitted: Array) -> list[_Regression]:
    relevance, variances = np.split(np.exp(fitted), [x.shape[1]])
    kernel = Kernel(features, relevance)
    return [
        _Regression(kernel, x, scores[:, : look + 1], factors * _VARIANCES)
        for look, factors in enumerate(variances.reshape(-1, 2))
    ]


def fit(features: Features, x: Array, table: Array) -> Array:
    """The likeliest relevance of each column, and variances of each look, as logarithms of the usual ones."""
    scores, stds = rescaled(table), np.repeat(_LOG_STDS, [x.shape[1], 2 * table.shape[1]])

    def loss(z: Array) -> tuple[float, Array]:
        parts = (each.loss() for each in _regressions(features, x, scores, z * stds))
        losses, by_relevance, by_variances = zip(*parts, strict=True)
        return float(sum(losses) + z @ z / 2), np.concatenate([sum(by_relevance), *by_variances]) * stds + z

    start, limits = np.zeros(len(stds)), {"maxfun": _FITTING_STEPS, "ftol": 1e-3}
    return stds * minimize(loss, start, jac=True, bounds=[(-4, 4)] * len(stds), options=limits).x


class Chain:
    def __init__(self, features: Features, x: Array, table: Array, fitted: Array) -> None:
        """`table` is from `table_of`, with the features of each row in `x`. `fitted` is from `fit`."""
        self._x, self.scores = x, rescaled(table)
        self._regressions = _regressions(features, x, self.scores, fitted)
        self.broke = (table == BROKE).any(axis=1)
        self.reached = (~np.isnan(table)).sum(axis=1)  # how many of the looks, and of the end

    def finals(self, rows: Indices, look: int) -> Array:
        """Forecast these trials' final scores from what they had shown up to that look."""
        scores = self.scores[rows, look]
        for regression in self._regressions[look + 1 :]:
            scores = regression.mean(self._x[rows], scores)
        return scores

    @cached_property
    def latest_finals(self) -> Array:
        """Forecast every trial's final score from all that it has shown."""
        finals = np.full(len(self._x), BROKE)
        for look in range(len(self._regressions)):
            rows = np.flatnonzero((self.reached == look + 1) & ~self.broke)
            finals[rows] = self.finals(rows, look)
        return finals

    def untried(self, x: Array) -> tuple[Array, Array]:
        """The mean and the std of the final scores of configurations that have not been tried."""
        mean, variance = np.zeros((2, len(x)))
        for regression in self._regressions:
            variance = regression.slope**2 * variance + regression.variance(x, mean)
            mean = regression.mean(x, mean)
        return mean, np.sqrt(variance)


def _most_telling(scores: Array) -> Indices:
    """The rows that have a score. Of too many, the best, and an even sample to keep bad regions known."""
    rows = np.flatnonzero(scores == scores)
    if len(rows) <= _MOST_ROWS:
        return rows
    best = rows[np.argsort(-scores[rows], kind="stable")[: _MOST_ROWS // 2]]
    return np.union1d(best, rows[np.linspace(0, len(rows) - 1, _MOST_ROWS // 2).astype(int)])
