"""The history as a table of trials and stages, cut down to what a decision has time for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tuner.search.auto.gaussian_process import Indices, Observations
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.samplers.features import Array, Features
from tuner.search.situation import Situation

# Shares of a trial's own length. They crowd the start, where giving up saves most.
SHARES = (1 / 27, 1 / 9, 1 / 4, 1 / 2, 1)
_MOST_TO_PREDICT_FROM = 300  # observations
_MOST_TO_FIT_ON = 160
_REFIT_GROWTH = 1.3


@lru_cache(maxsize=4096)
def stage_epochs(length: int, grace: int | None) -> tuple[int, ...]:
    """The epoch that ends each stage. In a short training, several stages end together."""
    return tuple(min(length, max(grace or 1, round(share * length))) for share in SHARES)


def smoothed(latest: float, so_far: Array) -> float:
    """A climbing curve stands at its latest score, and one that only jitters at its recent mean."""
    if len(so_far) < 4:
        return latest
    recent = so_far[len(so_far) // 2 - 1 :]
    climb = max(0.0, recent[-1] - recent[0]) / (np.abs(np.diff(recent)).sum() or 1)
    return float(climb * latest + (1 - climb) * recent[1:].mean())


@dataclass(frozen=True)
class _StagedCurve:
    """What is kept of a trial between decisions."""

    of: tuple[Sequence[tuple[int, float]], int]  # its curve and length
    ends: tuple[int, ...]
    scores: list[float]  # at the end of each stage; NaN if not reached
    epochs: Array
    values: Array


class CurveCache:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.features = Features(domain)
        self._curves: dict[str, _StagedCurve] = {}

    def read(self, trial: TrialView, now: Situation) -> _StagedCurve:
        length = now.lengths.of(trial)
        curve = self._curves.get(trial.id)
        if curve is None or curve.of != (trial.curve, length):
            ends = stage_epochs(length, now.search.grace)
            epochs, values = np.array(trial.curve, dtype=float).reshape(-1, 2).T
            values = now.objective.sign * values
            scores = [math.nan] * len(ends)
            for stage, end in enumerate(ends):
                if end <= trial.epochs:
                    scores[stage] = now.objective.score_at(trial.curve, end)
                if end <= trial.epochs and end < length:
                    scores[stage] = smoothed(scores[stage], values[epochs <= end])
            curve = _StagedCurve((trial.curve[:], length), ends, scores, epochs, values)
            self._curves[trial.id] = curve
        return curve


class StageTable:
    def __init__(self, cache: CurveCache, now: Situation) -> None:
        domain = cache.domain
        silent = [t for t in now.trials if t.is_under_way and not t.curve]
        informative = [t for t in now.observed if t.has_result]
        self.trials = [t for t in informative + silent if domain.point_of(t) is not None]
        self.points = np.array([domain.point_of(t) for t in self.trials]).reshape(-1, len(domain.axes))
        self.x = cache.features.of(self.points)
        self.done = np.array([trial.epochs for trial in self.trials])
        self.broke = np.array([trial.broke for trial in self.trials], dtype=bool)
        self.busy = np.array([t.own and t.is_under_way for t in self.trials], dtype=bool)
        self._curves = [cache.read(trial, now) for trial in self.trials]

        ends = np.array([curve.ends for curve in self._curves]).reshape(-1, len(SHARES))
        scores = np.array([curve.scores for curve in self._curves]).reshape(-1, len(SHARES))
        self.stages = np.flatnonzero(np.append(np.diff(ends.max(axis=0, initial=1)), 1))
        self.starts_slowly = len(self.stages) > 2 and _is_too_early(scores[:, self.stages[0]], scores)
        if self.starts_slowly:
            self.stages = self.stages[1:]
        self.times = self.stages / (len(SHARES) - 1)
        self.ends, self._scores = ends[:, self.stages], scores[:, self.stages]
        self.reached = (~np.isnan(self._scores)).sum(axis=1)  # how many stages each has behind it

    def is_too_young(self, trial: TrialView) -> bool:
        """Whether it has yet to reach the first stage at which trials are compared."""
        return any(self.trials[row].id == trial.id for row in np.flatnonzero(self.reached == 0))

    def standings(self, stage: int) -> Indices:
        """The rows that reached a stage and have not broken since, best first."""
        rows = np.flatnonzero((self.reached > stage) & ~self.broke)
        return rows[np.argsort(-self._scores[rows, stage], kind="stable")]

    def for_fitting(self) -> Observations:
        """The earliest trials at each stage, in numbers that grow by jumps, so that a fit can be reused."""
        known = ~np.isnan(self._scores)
        counts = np.array([_round_down(count) for count in known.sum(axis=0)])
        while counts.sum() > _MOST_TO_FIT_ON:
            counts[counts.argmax()] = _round_down(counts.max() - 1)
        chosen = known & (known.cumsum(axis=0) <= counts)
        reached = (chosen * np.arange(1, len(counts) + 1)).max(axis=1)
        rows = np.flatnonzero(reached)
        return self._observe(rows, reached[rows])

    def for_predicting(self) -> tuple[Indices, Observations]:
        """The rows that matter most, and their observations, with those that running trials will bring."""
        rows = np.arange(len(self.trials))
        if np.maximum(self.reached, 1).sum() > _MOST_TO_PREDICT_FROM:
            rows = self._most_informative()
        seen = self._observe(rows, self.reached[rows])
        # A trial that broke is awaited for ever: it moves no mean, and leaves no curiosity about its place.
        last = len(self.stages) - 1
        awaited = np.flatnonzero((self.busy | self.broke)[rows] & (self.reached[rows] <= last))
        stage = np.where(self.broke[rows], last, self.reached[rows])[awaited]
        return rows, replace(seen, trial=np.append(seen.trial, awaited), stage=np.append(seen.stage, stage))

    def _most_informative(self) -> Indices:
        """The best at each stage, the newest, and an even sample so that bad regions stay known."""
        rows = np.arange(len(self.trials))
        places = np.argsort(np.argsort(-self._scores, axis=0, kind="stable"), axis=0, kind="stable")
        place = np.where(np.isnan(self._scores), np.inf, places)[rows, self.reached - 1]
        place = np.minimum(place, (len(rows) - rows) / 2)
        place[:: math.ceil(len(rows) / 50)] = 0
        place[self.busy] = -1
        place[np.argmax(self.reached * ~self.broke)] = -2
        order = np.argsort(place, kind="stable")
        return np.sort(order[np.maximum(self.reached[order], 1).cumsum() <= _MOST_TO_PREDICT_FROM])

    def _observe(self, rows: Indices, reached: Indices) -> Observations:
        """A score becomes its rank among all the epochs of these curves.

        Units and outliers drop out. The scale is finest where most training went, among the leaders,
        and differences in the first epochs count for as little as they are.
        """
        trial, stage = np.nonzero(np.arange(len(self.stages)) < reached[:, None])
        scores = self._scores[rows[trial], stage]
        limits = np.where(reached > 0, self.ends[rows, reached - 1], 0)
        curves = [self._curves[row] for row in rows]
        until = np.repeat(limits, [len(curve.epochs) for curve in curves])
        epochs = np.concatenate([[], *(curve.epochs for curve in curves)])
        pool = np.sort(np.concatenate([[], *(curve.values for curve in curves)])[epochs <= until])
        ranks = (np.searchsorted(pool, scores, "left") + np.searchsorted(pool, scores, "right")).astype(float)
        if len(ranks):
            ranks = (ranks - ranks.mean()) / (ranks.std() or 1)
        return Observations(self.x[rows], self.times, trial, stage, ranks)


def _is_too_early(first: Array, scores: Array) -> bool:
    """Whether trials still differ by next to nothing, beside how far they will climb.

    Their order then shows only who left the floor first, which punishes every warm-up.
    """
    first = np.sort(first[~np.isnan(first)])
    if len(first) < 4:
        return False
    low, high = first[len(first) // 10], first[-1 - len(first) // 10]
    return high - low < 0.1 * (np.nanmax(scores) - low)


@lru_cache(maxsize=4096)
def _round_down(count: int) -> int:
    step = 0
    while (larger := max(step + 3, int(step * _REFIT_GROWTH))) <= count:
        step = larger
    return step
