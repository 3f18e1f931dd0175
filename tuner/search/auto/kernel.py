"""How alike the results of two configurations are expected to be."""

import numpy as np
from scipy.linalg import lapack

from tuner.search.samplers.features import Array, Features

_LENGTHSCALE = 0.42  # times the root of the number of axes: with more of them, each must matter less
_TREND = 0.7  # the variance of a slope or a bend along one axis, beside 1 for the smooth part
SIGNAL = NOISE = 0.6  # shares of the variance, as first guesses
_STEPS = 6


def whitener(covariance: Array) -> Array:
    """The inverse of the Cholesky factor."""
    if not len(covariance):
        return covariance
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]


class Kernel:
    """Matérn 5/2 with a lengthscale for each axis, plus a slope and a bend along each."""

    def __init__(self, features: Features, offsets: Array | None = None) -> None:
        """`offsets` are logarithms: how far signal, noise and each lengthscale are from the first guess."""
        self._features = features
        axes = int(features.axis_of_column.max()) + 1
        self._offsets = np.zeros(2 + axes) if offsets is None else offsets
        factors = np.exp(self._offsets)
        self.signal, self.noise = SIGNAL * factors[0], NOISE * factors[1]
        self._lengthscales = _LENGTHSCALE * np.sqrt(axes) * factors[2:][features.axis_of_column]

    def covariance(self, x: Array, other: Array) -> Array:
        r = self._distances(x, other)
        return (1 + r + r * r / 3) * np.exp(-r) + self._trends(x) @ self._trends(other).T

    def variance(self, x: Array) -> Array:
        return 1 + (self._trends(x) ** 2).sum(axis=1)

    def fitted(self, x: Array, y: Array) -> "Kernel":
        """A few steps towards the most probable kernel for these results. Each halves when it overshoots."""
        y = (y - y.mean()) / (y.std() or 1.0)
        kernel, limits, before = self, np.full(len(self._offsets), 0.5), np.zeros(len(self._offsets))
        for _ in range(_STEPS):
            gradient = kernel.loss(x, y)[1]
            limits *= np.where(gradient * before < 0, 0.5, 1.1)
            kernel = Kernel(self._features, kernel._offsets - np.clip(gradient, -limits, limits))
            before = gradient
        return kernel

    def loss(self, x: Array, y: Array) -> tuple[float, Array]:
        """The negative log posterior, with a standard normal prior on the offsets, and its gradient."""
        signal = self.signal * self.covariance(x, x)
        white = whitener(signal + 1 + self.noise * np.eye(len(x)))
        inverse = white.T @ white
        weights = inverse @ y
        value = y @ weights / 2 - np.log(white.diagonal()).sum() + self._offsets @ self._offsets / 2

        by_covariance = (inverse - np.outer(weights, weights)) / 2
        r, scaled = self._distances(x, x), x / self._lengthscales
        by_distance = by_covariance * self.signal * (1 + r) * np.exp(-r) * 5 / 3
        by_column = 2 * (by_distance.sum(axis=1) @ scaled**2 - (scaled * (by_distance @ scaled)).sum(axis=0))
        by_axis = np.bincount(self._features.axis_of_column, by_column)
        gradient = [np.vdot(by_covariance, signal), self.noise * by_covariance.trace(), *by_axis]
        return value, gradient + self._offsets

    def _distances(self, x: Array, other: Array) -> Array:
        x, other = x / self._lengthscales, other / self._lengthscales
        squares = (x * x).sum(axis=1)[:, None] + (other * other).sum(axis=1) - 2 * x @ other.T
        return np.sqrt(5 * np.maximum(squares, 0))

    def _trends(self, x: Array) -> Array:
        bends = 2 * (x[:, self._features.is_ordered] ** 2 - 1 / 12)
        return _TREND**0.5 * np.concatenate([x, bends], axis=1)
