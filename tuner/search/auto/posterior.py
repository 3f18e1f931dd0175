"""The Gaussian process's predictions of final results."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tuner.search.auto.kernel import Indices, Kernel, Observations
from tuner.search.samplers.features import Array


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
