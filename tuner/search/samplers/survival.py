"""Where trials diverge or run out of memory."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from tuner.search.domain import Domain
from tuner.search.samplers.features import Array, Features
from tuner.search.study import Study

_PRIOR_LOG_ODDS = 1.5  # of surviving
_MOST_COLUMNS_TO_PAIR = 16


class Survival:
    """A logistic regression that leans on straight boundaries.

    Both kinds of trouble come from a product passing a limit (rate x momentum, batch size x width),
    which is a straight line on log scales. Second-order terms bend it where the data insist.
    """

    def __init__(self, domain: Domain, study: Study) -> None:
        self._features = Features(domain)
        self._weights: Array | None = None
        if not any(trial.broke for trial in study.observed):
            return
        trials = [t for t in study.observed if t.has_result and domain.point_of(t) is not None]
        if not trials:
            return
        terms = self._terms(np.array([domain.point_of(trial) for trial in trials]))
        survived = np.array([not trial.broke for trial in trials])
        # A trial that has barely begun may yet diverge, at the peak of its warm-up for instance.
        credit = np.array([1 if t.broke else (t.epochs / study.lengths.of(t)) ** 0.25 for t in trials])
        self._weights = _fit(terms, survived, credit)

    def chance(self, points: ArrayLike) -> Array:
        """For each point, the chance that a trial there runs to its end."""
        if self._weights is None:
            return np.ones(len(np.asarray(points)))
        return expit(_PRIOR_LOG_ODDS + self._terms(points) @ self._weights)

    def _terms(self, points: ArrayLike) -> Array:
        """The regression's columns, each scaled by its prior's spread so that weights are standard normal."""
        x = self._features.of(points)
        terms = [np.full((len(x), 1), 2.0), 8 * x]
        if x.shape[1] <= _MOST_COLUMNS_TO_PAIR:
            first, second = np.triu_indices(x.shape[1])
            terms.append(6 * x[:, first] * x[:, second])
        return np.hstack(terms)


def _fit(terms: Array, survived: Array, credit: Array) -> Array:
    weights = np.zeros(terms.shape[1])
    for _ in range(12):
        chance = expit(_PRIOR_LOG_ODDS + terms @ weights)
        gradient = terms.T @ (credit * (survived - chance)) - weights
        # The floor keeps Newton's steps short where the classes separate cleanly.
        hessian = (terms.T * (credit * np.maximum(chance * (1 - chance), 0.01))) @ terms
        step = np.linalg.solve(hessian + np.eye(len(weights)), gradient)
        weights += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 0.02:
            break
    return weights
