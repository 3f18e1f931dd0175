"""What trials anywhere in the space would reach at the last rung, as draws from a posterior.

The first rung is regressed on the terms. Each later one is regressed, among the trials that got there, on the
rung before it and on the terms again, for what changes with training. A search decides only by what earlier
rungs show, so given those, whom it stopped and where it looked bias nothing; they only widen the intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuner.report.analysis.effects import regression
from tuner.report.analysis.effects.rungs import Rungs
from tuner.report.analysis.effects.terms import Term

# Priors, as shares of a rung's spread. Those of scales are log-normal, with these stds of the logarithm.
_FIRST_SIZE = 0.2  # of a key's trend
_NOISE, _NOISE_STD = 0.1, 1.5
_OVERALL_STD, _KEY_STD, _TERM_STD = 0.8, 0.9, 0.9
_DRIFT = 0.1  # how much of itself a term changes by, while progress grows by a factor of e
_LATE_SIZE = 0.2  # a term that has not shown yet drifts as if it were this large
_SLOPE_STD = 0.3  # of one rung's scores on those of the rung before, around 1
_GAIN = 0.7  # the spread may grow by this share of what the trials that went on have gained


@dataclass(frozen=True)
class Posterior:
    """Draws from the fitted model.

    Each array has a row for each draw, and scores are in the metric's units.
    """

    terms: Sequence[Term]
    mean: np.ndarray  # over the space
    weights: np.ndarray  # of the terms' columns, side by side
    noise: np.ndarray  # the variance that the terms leave: seeds, and interactions of three keys or more
    variances: np.ndarray  # of each term over the space


def fit(terms: Sequence[Term], rungs: Rungs, inside: int) -> Posterior:
    """Fit the model to the rungs. The terms' first `inside` rows are the space, and the others the trials."""
    rng = np.random.default_rng(0)  # so that the terminal and the page agree
    columns = np.hstack([term.columns for term in terms])
    x, column_variances = columns[inside:], np.mean(columns[:inside] ** 2, axis=0)
    group = np.repeat(np.arange(len(terms)), [term.columns.shape[1] for term in terms])
    by_term = np.eye(len(terms))[group] * column_variances[:, None]
    sizes = np.array([term.size for term in terms])
    scores = rungs.scores

    there = ~np.isnan(scores[:, 0])
    spread = np.nanstd(scores[:, 0]) or 1e-3 * np.nanstd(scores)
    prior = _prior(terms, group, [], spread * _FIRST_SIZE * sizes, spread * _NOISE)
    anchored = _anchoring(terms, group, x[there])
    mean, drawn, noise = regression.sample(x[there] @ anchored, scores[there, 0], prior, spread, rng)
    weights = drawn @ anchored.T

    for rung in range(1, len(rungs.shares)):
        there = ~np.isnan(scores[:, rung])
        before, after = scores[there, rung - 1], scores[there, rung]
        usual_mean, usual_weights, centre = mean.mean(), weights.mean(axis=0), before.mean()
        luck = before - usual_mean - x[there] @ usual_weights
        so_far, luck_variance = np.median(weights**2 @ by_term, axis=0), np.median(noise)
        # Where all start near chance, the differences to come are far larger than those so far.
        spread_before = np.sqrt(so_far.sum() + luck_variance)
        spread = np.sqrt(spread_before**2 + _GAIN**2 * np.mean((after - before) ** 2))
        gap, growth = np.sqrt(np.log(rungs.shares[rung] / rungs.shares[rung - 1])), spread / spread_before
        drifts = _DRIFT * gap * np.sqrt(growth**2 * so_far + (_LATE_SIZE * sizes * spread) ** 2)
        slopes = [_SLOPE_STD * gap * growth, 0.4 * growth]
        prior = _prior(terms, group, slopes, drifts, growth * np.sqrt(luck_variance) / 2)
        # Before the data speak, differences carry over whole, and half of a trial's luck does.
        change, design = (
            after - (before - centre) + luck / 2,
            np.c_[before - centre, luck, x[there] @ anchored],
        )
        level, drawn, new_noise = regression.sample(design, change, prior, spread, rng)
        slope, on_luck = 1 + drawn[:, 0], drawn[:, 1] - 0.5
        mean = level + slope * (mean - centre) + on_luck * (mean - usual_mean)
        carried = slope[:, None] * weights + on_luck[:, None] * (weights - usual_weights)
        weights = carried + drawn[:, 2:] @ anchored.T
        noise = (slope + on_luck) ** 2 * noise + new_noise

    return Posterior(terms, mean, weights, noise, weights**2 @ by_term)


def _anchoring(terms: Sequence[Term], group: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A change of basis, after which a key's trend is what it does where the trials are.

    Often a key matters little near the best and much elsewhere. In the terms' own basis that takes a
    trend and an interaction that cancel just where the search crowds, which the prior would find unlikely.
    """
    change, centred = np.eye(len(group)), x - x.mean(axis=0)
    trends = {term.keys: n for n, term in reversed(list(enumerate(terms))) if len(term.keys) == 1}
    lowest = trends | {term.keys: n for n, term in enumerate(terms) if len(term.keys) == 2}
    for number, term in enumerate(terms):
        if len(term.keys) > 1:
            parts = [n for keys, n in lowest.items() if set(keys) < set(term.keys)]
            own, joint = np.isin(group, parts), group == number
            gram = centred[:, own].T @ centred[:, own] + np.eye(own.sum())
            change[np.ix_(own, joint)] = -np.linalg.solve(gram, centred[:, own].T @ centred[:, joint])
    return change


def _prior(
    terms: Sequence[Term], group: np.ndarray, fixed_std: list[float], sizes: np.ndarray, noise: float
) -> regression.Prior:
    """The prior on the terms' sizes, in which a key that matters in one term is likely to in its others."""
    keys = list(dict.fromkeys(key for term in terms for key in term.keys))
    shared = [
        [_OVERALL_STD, *(_KEY_STD * (key in term.keys) / (len(term.keys) or 1) for key in keys)]
        for term in terms
    ]
    return regression.Prior(
        fixed_std=np.array(fixed_std),
        group=group,
        centre=np.log([*sizes, noise]),
        shared=np.array([*shared, [0.0] * (1 + len(keys))]),
        own=np.array([_TERM_STD] * len(terms) + [_NOISE_STD]),
    )
