"""The covariance of two configurations' results, for Gaussian process regression."""

import numpy as np
from scipy.linalg import lapack

from tuner.search.samplers.features import Array, Features

_LENGTHSCALE = 0.4  # times the root of the number of axes: with more of them, each must matter less


def whitener(covariance: Array) -> Array:
    """The inverse of the Cholesky factor."""
    if not len(covariance):
        return covariance
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]


class Kernel:
    """Matérn 5/2, plus a slope and a bend along each axis.

    `relevance` multiplies each column of the features: it is the inverse of a lengthscale, and 1 is usual.
    """

    def __init__(self, features: Features, relevance: Array | float = 1.0) -> None:
        self._is_ordered, self._relevance = features.is_ordered, relevance
        self._stretch = relevance * np.sqrt(5 / (features.axis_of_column.max() + 1)) / _LENGTHSCALE

    def covariance(self, x: Array, other: Array) -> Array:
        r = self._distances(x, other)
        return (1 + r + r * r / 3) * np.exp(-r) + self._trends(x) @ self._trends(other).T

    def variance(self, x: Array) -> Array:
        return 1 + (self._trends(x) ** 2).sum(axis=1)

    def gradient(self, x: Array, weights: Array) -> Array:
        """The derivative of `(weights * covariance(x, x)).sum()` by the logarithm of each relevance."""
        r, stretched, trends = self._distances(x, x), x * self._stretch, self._trends(x)
        slopes = weights * (1 + r) * np.exp(-r) / -3
        smooth = slopes.sum(axis=1) @ stretched**2 - (stretched * (slopes @ stretched)).sum(axis=0)
        return 2 * (smooth + (trends * (weights @ trends)).sum(axis=0).reshape(2, -1).sum(axis=0))

    def _distances(self, x: Array, other: Array) -> Array:
        x, other = x * self._stretch, other * self._stretch
        squares = (x * x).sum(axis=1)[:, None] + (other * other).sum(axis=1) - 2 * x @ other.T
        return np.sqrt(np.maximum(squares, 0))

    def _trends(self, x: Array) -> Array:
        bends = 2 * (x * x - 1 / 12) * self._is_ordered
        return np.concatenate([x * self._relevance, bends * self._relevance], axis=1)
