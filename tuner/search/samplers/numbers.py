"""Forecasts of a reported number, such as a model's size, for configurations that have not been tried."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from tuner.common.state import State
from tuner.search.auto.kernel import Kernel, whitener
from tuner.search.domain import Domain
from tuner.search.requirements import improves_with_training
from tuner.search.samplers.features import Array, Features
from tuner.search.study import Study
from tuner.space.conditions import margins

FEWEST = 4  # reports, to forecast from
_MOST = 120  # the latest
_NOISE = 0.01  # of the variance: sizes and speeds are all but determined by the values


class Forecast:
    """A Gaussian process regression."""

    def __init__(self, domain: Domain, points: Sequence[Sequence[float]], values: Sequence[float]) -> None:
        self._features = Features(domain)
        self._kernel = Kernel(self._features)
        self._x, y = self._features.of(points[-_MOST:]), np.array(values[-_MOST:])
        self._mean, self._std = y.mean(), y.std() or abs(y.mean()) or 1.0
        self._white = whitener(self._kernel.covariance(self._x, self._x) + _NOISE * np.eye(len(y)))
        self._weights = self._white @ (y - self._mean)

    def at(self, points: ArrayLike) -> tuple[Array, Array]:
        """The mean and the standard deviation at these points."""
        x = self._features.of(points)
        explained = self._kernel.covariance(x, self._x) @ self._white.T
        variance = self._kernel.variance(x) + _NOISE - (explained**2).sum(axis=1)
        return self._mean + explained @ self._weights, self._std * np.sqrt(np.maximum(variance, _NOISE))


class Feasibility:
    """Where `search.require` is likely to be met, from how far each trial was from each limit."""

    def __init__(self, domain: Domain, study: Study) -> None:
        self._forecasts = []
        for text in study.search.require:
            points, found = [], []
            for trial in study.observed:
                is_telling = trial.state == State.COMPLETED if improves_with_training(text) else trial.curve
                point = domain.point_of(trial)
                if is_telling and point and (margin := margins([text], trial.facts)[0]):
                    points.append(point)
                    found.append(margin)
            if len(points) >= FEWEST:
                self._forecasts.append(Forecast(domain, points, found))

    def chance(self, points: ArrayLike) -> Array:
        chance = np.ones(len(np.asarray(points)))
        for forecast in self._forecasts:
            mean, std = forecast.at(points)
            chance *= ndtr(mean / std)
        return chance
