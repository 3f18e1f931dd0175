"""The history as a table of trials and stages, cut down to what a decision has time for."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tuner.search.auto.model import Indices, Observations
from tuner.search.auto.scores import standings
from tuner.search.curves import broke, epochs_done, score_at
from tuner.search.domain import Domain
from tuner.search.features import Array, Features
from tuner.search.history import Seen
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


class Evidence:
    def __init__(self, domain: Domain, features: Features, now: Situation) -> None:
        busy = [t for t in now.trials if t.state in ("running", "pending") and not t.curve]
        informative = [t for t in now.evidence if t.curve or broke(t)]
        self.trials = [t for t in informative + busy if domain.point_of(t) is not None]
        self.points = np.array([domain.point_of(t) for t in self.trials]).reshape(-1, len(domain.axes))
        self.x = features.of(self.points)
        self.done = np.array([epochs_done(trial) for trial in self.trials])

        lengths = [now.lengths.of(trial) for trial in self.trials]
        longest = stage_epochs(max(lengths, default=1), now.search.grace)
        self.stages = [n for n, epoch in enumerate(longest) if longest[n + 1 : n + 2] != (epoch,)]
        self.times = np.array(self.stages) / (len(SHARES) - 1)
        ends = [stage_epochs(length, now.search.grace) for length in lengths]
        self.ends = np.array(ends).reshape(-1, len(SHARES))[:, self.stages]
        rows = [_scores(*pair, now.sign) for pair in zip(self.trials, self.ends.tolist(), strict=True)]
        self.scores = np.array(rows).reshape(-1, len(self.stages))
        self.standings = standings(self.scores)
        self.reached = (~np.isnan(self.scores)).sum(axis=1)
        self.latest = np.nan_to_num(self.standings[np.arange(len(rows)), self.reached - 1])

    def for_fitting(self) -> Observations:
        """The earliest trials at each stage, in numbers that grow by jumps, so that a fit can be reused."""
        known = ~np.isnan(self.scores)
        each = _MOST_TO_FIT_ON
        while np.minimum(known.sum(axis=0), each).sum() > _MOST_TO_FIT_ON:
            each = int(each / _REFIT_GROWTH)
        for column in known.T:
            column &= column.cumsum() <= min(each, _round_down(int(column.sum())))
        known = np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
        rows = np.flatnonzero(known.any(axis=1))
        values = standings(np.where(known, self.scores, np.nan)[rows])
        trial, stage = np.nonzero(known[rows])
        return Observations(self.x[rows], self.times, trial, stage, values[trial, stage])

    def for_predicting(self, must_have: Sequence[int]) -> tuple[Indices, Observations]:
        """The rows that matter most, and their observations, with those that running trials will bring."""
        busy = np.array([t.own and t.state in ("running", "pending") for t in self.trials])
        rows = np.arange(len(self.trials))
        if self.reached.sum() > _MOST_TO_PREDICT_FROM:
            # The best, the furthest, the newest, and an even sample so that bad regions stay known.
            claim = self.latest + 0.3 * self.reached + 1.5 * (rows % math.ceil(len(rows) / 50) == 0)
            claim[-20:] += 3
            claim[busy] = claim[list(must_have)] = np.inf
            order = np.argsort(-claim, kind="stable")
            room = np.maximum(self.reached[order], 1).cumsum() <= _MOST_TO_PREDICT_FROM
            rows = np.sort(order[room | np.isinf(claim[order])])
        trial, stage = np.nonzero(~np.isnan(self.scores[rows]))
        values: Array = self.standings[rows][trial, stage]
        awaited = np.flatnonzero(busy[rows] & (self.reached[rows] < len(self.stages)))
        trial, stage = np.append(trial, awaited), np.append(stage, self.reached[rows][awaited])
        return rows, Observations(self.x[rows], self.times, trial, stage, values)


def _scores(trial: Seen, ends: Sequence[int], sign: int) -> list[float]:
    done = epochs_done(trial)
    row = [score_at(trial, epoch, sign) for epoch in ends if epoch <= done and trial.curve]
    if broke(trial):
        row = [*row[: len(ends) - 1], -math.inf]
    return row + [math.nan] * (len(ends) - len(row))


def _round_down(count: int) -> int:
    step = 0
    while (larger := max(step + 2, int(step * _REFIT_GROWTH))) <= count:
        step = larger
    return step
