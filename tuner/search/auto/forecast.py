"""Final results, forecast by a chain of Gaussian process regressions, one for each look.

Each predicts a look's score from the score at the look before, the trial's values and any hints.
Every trial in a regression has passed the earlier looks, so who was let through biases none of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tuner.search.auto.kernel import Kernel, whitener
from tuner.search.samplers.features import Array

Indices = NDArray[np.intp]

_LEAD = (1.15, 0.22)  # the mean and the std of the earlier score's weight, before any result: a lead grows
# The variance of first scores and of later gains, as if two trials had shown it.
_FIRST_SPREAD, _LATER_SPREAD, _SPREAD_TRIALS = 0.5, 0.12, 2
# Times that variance: what the values explain, and the noise. The likelier of the two accounts is taken.
_NOISY, _STEADY = (0.6, 0.6), (0.9, 0.09)
_LEVEL_STD = 0.55  # of what all trials at a look have in common
_MOST_ROWS = 100  # of one regression
USUAL_TRUST, _TRUST_TRIALS = 0.6, 5  # the correlation of two looks, as if so many trials had shown it
_HINT_TRIALS = 2  # likewise, of a hint and the first look


@dataclass(frozen=True)
class Weight:
    """What is believed of a hint: its mean weight at the first look and at each later one, and their std."""

    first: float
    later: float
    std: float
    # With one, the means are those for full agreement. It is the hint that foretells the first look,
    # by how many places it comes before this one.
    witness: int | None = None


@dataclass(frozen=True)
class Inputs:
    """A row for each configuration."""

    x: Array
    hints: Array


class _Regression:
    def __init__(self, chain: "Chain", look: int) -> None:
        self._look = look
        scores = chain.scores
        self.rows = rows = chain.rows[look]
        count, results = max(len(rows), 1), scores[rows, look]
        terms = self._terms(scores[rows], chain.inputs.hints[rows])
        self._centre = terms.sum(axis=0) / count
        self._centre[0] = 0
        terms -= self._centre

        hints = [(hint.later if look else hint.first, hint.std) for hint in chain.weights]
        means, stds = np.array([(results.sum() / count, _LEVEL_STD), *[_LEAD][:look], *hints]).T
        gains = results - scores[rows, look - 1] if look else results
        squares = gains @ gains - gains.sum() ** 2 / count
        spread = _SPREAD_TRIALS * (_LATER_SPREAD if look else _FIRST_SPREAD) + squares
        spread /= _SPREAD_TRIALS + count - 1

        self._variances, self._seen = stds**2, terms
        among, linear = chain.among(rows, look), (terms * self._variances) @ terms.T
        residuals, least = results - terms @ means, np.inf
        for signal, noise in spread * np.array([_NOISY, _STEADY]):
            white = whitener(signal * among + linear + noise * np.eye(len(rows)))
            surprises = white @ residuals
            if (loss := surprises @ surprises / 2 - np.log(white.diagonal()).sum()) < least:
                least, self._signal, self._noise, self._white = loss, signal, noise, white
        self._dual = self._white.T @ (self._white @ residuals)
        self.weights = means + self._variances * (terms.T @ self._dual)

    def mean(self, scores: Array, hints: Array, covariance: Array) -> Array:
        """`covariance` is that with this regression's rows."""
        terms = self._terms(scores, hints) - self._centre
        return terms @ self.weights + self._signal * (covariance @ self._dual)

    def variance(self, scores: Array, hints: Array, covariance: Array, own: Array) -> Array:
        terms = self._terms(scores, hints) - self._centre
        weighted = terms * self._variances
        explained = (self._signal * covariance + weighted @ self._seen.T) @ self._white.T
        return self._signal * own + self._noise + (weighted * terms).sum(axis=1) - (explained**2).sum(axis=1)

    def _terms(self, scores: Array, hints: Array) -> Array:
        look = self._look
        return np.hstack([np.ones((len(scores), 1)), scores[:, max(0, look - 1) : look], hints])


class Chain:
    def __init__(self, kernel: Kernel, inputs: Inputs, scores: Array, weights: Sequence[Weight]) -> None:
        """`scores` are rescaled, with a column for each look and one for the end."""
        self.kernel, self.inputs, self.scores = kernel, inputs, scores
        self.weights = [self._as_borne_out(column, weight) for column, weight in enumerate(weights)]
        self.rows = [_most_telling(column) for column in scores.T]
        self._regressions: dict[int, _Regression] = {}

    def _as_borne_out(self, column: int, weight: Weight) -> Weight:
        if weight.witness is None:
            return weight
        pairs = np.column_stack([self.inputs.hints[:, column - weight.witness], self.scores[:, 0]])
        agreement = max(0.0, _correlation(pairs[~np.isnan(pairs[:, 1])], _HINT_TRIALS))
        return Weight(agreement * weight.first, agreement * weight.later, weight.std)

    def regression(self, look: int) -> _Regression:
        if look not in self._regressions:
            self._regressions[look] = _Regression(self, look)
        return self._regressions[look]

    def among(self, rows: Indices, look: int) -> Array:
        if look:
            return self._with_later(rows, rows)
        return self.kernel.covariance(self.inputs.x[rows], self.inputs.x[rows])

    def finals(self, rows: Indices, look: int) -> Array:
        """Of these trials, by what they had shown up to that look."""
        scores, hints = self.scores[rows], self.inputs.hints[rows]
        for later in range(look + 1, scores.shape[1]):
            regression = self.regression(later)
            scores[:, later] = regression.mean(scores, hints, self._with_later(rows, regression.rows))
        return scores[:, -1]

    def first_scores(self, inputs: Inputs) -> Array:
        """Of new configurations."""
        first = self.regression(0)
        covariance = self.kernel.covariance(inputs.x, self.inputs.x[first.rows])
        return first.mean(np.zeros((len(inputs.x), 0)), inputs.hints, covariance)

    def untried(self, inputs: Inputs) -> tuple[Array, Array]:
        """The mean and the std of new configurations' final results."""
        looks = self.scores.shape[1]
        scores, variances = np.zeros((2, len(inputs.x), looks))
        covariance, own = self.kernel.covariance(inputs.x, self.inputs.x), self.kernel.variance(inputs.x)
        for look in range(looks):
            regression = self.regression(look)
            with_rows = covariance[:, regression.rows]
            scores[:, look] = regression.mean(scores, inputs.hints, with_rows)
            variances[:, look] = regression.variance(scores, inputs.hints, with_rows, own)
        return scores[:, -1], np.sqrt(np.maximum(variances, 0) @ self.carried**2)

    @cached_property
    def carried(self) -> Array:
        """For each look, how much of a surprise there is left at the end."""
        weights = [self.regression(look).weights[1] for look in range(self.scores.shape[1] - 1, 0, -1)]
        return np.cumprod([1, *weights])[::-1]

    def trust(self, look: int) -> float:
        """How well that look foretold the next, among the trials that went on."""
        return _correlation(self.scores[~np.isnan(self.scores[:, look + 1]), look : look + 2], _TRUST_TRIALS)

    def _with_later(self, rows: Indices, later: Indices) -> Array:
        columns, covariance = self._later
        return covariance[rows][:, columns.searchsorted(later)]

    @cached_property
    def _later(self) -> tuple[Indices, Array]:
        """The rows that any regression after the first uses, and every trial's covariance with them."""
        columns = np.unique(np.concatenate(self.rows[1:]))
        return columns, self.kernel.covariance(self.inputs.x, self.inputs.x[columns])


def _correlation(pairs: Array, prior_trials: int) -> float:
    """Drawn towards the usual one, as if so many trials had shown that."""
    if len(pairs) <= 2:
        return USUAL_TRUST
    one, other = (pairs - pairs.mean(axis=0)).T
    measured, shown = one @ other / (np.sqrt((one @ one) * (other @ other)) or np.inf), len(pairs) - 2
    return (measured * shown + USUAL_TRUST * prior_trials) / (shown + prior_trials)


def _most_telling(scores: Array) -> Indices:
    """The rows that have a score. Of too many, the best, and an even sample to keep bad regions known."""
    rows = np.flatnonzero(scores == scores)
    if len(rows) <= _MOST_ROWS:
        return rows
    best = rows[np.argsort(-scores[rows], kind="stable")[: _MOST_ROWS // 2]]
    return np.union1d(best, rows[np.linspace(0, len(rows) - 1, _MOST_ROWS // 2).astype(int)])
