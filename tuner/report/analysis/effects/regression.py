"""Bayesian linear regression in which groups of weights share an unknown scale, so that most can vanish."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

DRAWS, _WARM_UP = 500, 100
_LEAST_NOISE = 1e-3  # as a share of the results' spread; it keeps the covariance invertible


@dataclass(frozen=True)
class Prior:
    """The prior of a regression.

    The logarithms of the groups' scales and, last, of the noise's are `centre + shared @ a + own * e`, where
    `a` and `e` are standard normal.
    """

    fixed_std: np.ndarray  # of the first weights, which belong to no group
    group: np.ndarray  # of each later weight
    centre: np.ndarray
    shared: np.ndarray
    own: np.ndarray


def sample(
    x: np.ndarray, y: np.ndarray, prior: Prior, spread: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws of the intercept, the weights and the noise's variance. `spread` is roughly that of `y`.

    The scales move in two ways. With the weights integrated out they mix well where the data say little;
    given the weights, where they say much.
    """
    fixed_std = np.append(3, prior.fixed_std / spread)
    scaled = replace(prior, fixed_std=fixed_std, centre=prior.centre - np.log(spread))
    chain = _Chain(np.c_[np.ones(len(y)), x], (y - y.mean()) / spread, scaled, rng)
    draws = []
    # NumPy and SciPy each bring a pool of threads, and in turns on small matrices they wait on each other.
    with threadpool_limits(1, "blas"):
        for _ in range(_WARM_UP + DRAWS):
            weights = chain.draw_weights(chain.move_scales_alone())
            draws.append((weights, chain.noise_variance(chain.log_scales)))
            chain.move_scales_given(weights)
    drawn, noise = map(np.array, zip(*draws[_WARM_UP:], strict=True))
    return y.mean() + spread * drawn[:, 0], spread * drawn[:, 1:], spread**2 * noise


class _Chain:
    def __init__(self, x: np.ndarray, y: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
        # Rotated, any number of trials takes no more rows than there are weights.
        rotation, self._x = np.linalg.qr(x)
        self._y = rotation.T @ y
        self._rest = max(y @ y - self._y @ self._y, 0.0)
        self._rest_count = len(y) - len(self._y)
        self._prior, self._rng = prior, rng
        self._counts = np.append(np.bincount(prior.group), len(y))
        self._spread = np.hstack([prior.shared, np.diag(prior.own)])
        weighted = prior.shared.T / prior.own**2
        covariance = np.linalg.inv(np.eye(len(weighted)) + weighted @ prior.shared)
        self._to_shared, self._shared_root = covariance @ weighted, np.linalg.cholesky(covariance)
        self.log_scales = prior.centre.copy()

    def noise_variance(self, log_scales: np.ndarray) -> float:
        return np.exp(2 * log_scales[-1]) + _LEAST_NOISE**2

    def _stds(self, log_scales: np.ndarray) -> np.ndarray:
        return np.concatenate([self._prior.fixed_std, np.exp(log_scales.clip(max=4))[self._prior.group]])

    def _evidence(self, log_scales: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood with the weights integrated out, and the Cholesky factor that it took."""
        scaled, noise = self._x * self._stds(log_scales), self.noise_variance(log_scales)
        covariance = scaled @ scaled.T
        covariance.flat[:: len(covariance) + 1] += noise
        factor = lapack.dpotrf(covariance, lower=True)[0]
        misfit = self._y @ lapack.dpotrs(factor, self._y, lower=True)[0] + self._rest / noise
        return -(misfit + self._rest_count * np.log(noise)) / 2 - np.log(factor.diagonal()).sum(), factor

    def move_scales_alone(self) -> np.ndarray:
        """A Crank-Nicolson step of a random length. Returns the factor for where it ends."""
        rng, centre = self._rng, self._prior.centre
        step = np.exp(rng.uniform(-2.5, 0))
        fresh = self._spread @ rng.standard_normal(self._spread.shape[1])
        proposed = centre + np.sqrt(1 - step**2) * (self.log_scales - centre) + step * fresh
        (before, factor), (after, new_factor) = self._evidence(self.log_scales), self._evidence(proposed)
        if after - before > -rng.exponential():
            self.log_scales, factor = proposed, new_factor
        return factor

    def draw_weights(self, factor: np.ndarray) -> np.ndarray:
        """A draw from the prior, corrected by how far it misses the data (Matheron's rule)."""
        stds, rng = self._stds(self.log_scales), self._rng
        weights = stds * rng.standard_normal(len(stds))
        noise = np.sqrt(self.noise_variance(self.log_scales)) * rng.standard_normal(len(self._y))
        miss = lapack.dpotrs(factor, self._y - self._x @ weights - noise, lower=True)[0]
        return weights + stds**2 * (miss @ self._x)

    def move_scales_given(self, weights: np.ndarray) -> None:
        """Each scale is proposed from its weights' sum of squares, and accepted by its prior."""
        prior, rng = self._prior, self._rng
        shared = self._to_shared @ (self.log_scales - prior.centre)
        shared += self._shared_root @ rng.standard_normal(len(shared))
        expected = prior.centre + prior.shared @ shared
        residuals = self._y - self._x @ weights
        squares = np.bincount(prior.group, weights[len(prior.fixed_std) :] ** 2)
        squares = np.append(squares, residuals @ residuals + self._rest)
        proposed = np.log(squares / rng.chisquare(self._counts)) / 2
        gain = ((self.log_scales - expected) ** 2 - (proposed - expected) ** 2) / (2 * prior.own**2)
        self.log_scales = np.where(gain > -rng.exponential(size=len(gain)), proposed, self.log_scales)
