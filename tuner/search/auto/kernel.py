"""How alike the results of two configurations are expected to be."""

import numpy as np
from scipy.linalg import lapack

from tuner.search.samplers.features import Array, Features

_LENGTHSCALE = 0.4  # times the root of the number of axes: with more of them, each must matter less
_TREND = 0.8  # the variance of a slope or a bend along one axis, beside 1 for the smooth part


def whitener(covariance: Array) -> Array:
    """The inverse of the Cholesky factor."""
    if not len(covariance):
        return covariance
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]


class Kernel:
    """Matérn 5/2, plus a slope and a bend along each axis, which find the axes that matter."""

    def __init__(self, features: Features) -> None:
        self._is_ordered = features.is_ordered
        self._lengthscale = _LENGTHSCALE * np.sqrt(features.axis_of_column.max() + 1)

    def covariance(self, x: Array, other: Array) -> Array:
        squares = (x * x).sum(axis=1)[:, None] + (other * other).sum(axis=1) - 2 * x @ other.T
        r = np.sqrt(5 * np.maximum(squares, 0)) / self._lengthscale
        return (1 + r + r * r / 3) * np.exp(-r) + self._trends(x) @ self._trends(other).T

    def variance(self, x: Array) -> Array:
        return 1 + (self._trends(x) ** 2).sum(axis=1)

    def _trends(self, x: Array) -> Array:
        bends = 2 * (x[:, self._is_ordered] ** 2 - 1 / 12)
        return _TREND**0.5 * np.concatenate([x, bends], axis=1)
