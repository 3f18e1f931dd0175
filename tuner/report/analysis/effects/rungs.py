"""The trials' values at a few equal shares of their training, so that like is compared with like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuner.common.state import State
from tuner.metrics.records import Curve
from tuner.search.objective import Objective
from tuner.space.sweep import Params

_LEAST_RATIO = 1.5  # from one rung to the next
_FEWEST_AT_LAST = 3  # trials that must have got somewhere for it to stand in for the end
_FENCE = 6  # times the spread, or half the size, of the better three quarters of the values


@dataclass(frozen=True)
class Run:
    """What the analysis needs to know of a trial."""

    params: Params
    state: State
    curve: Curve
    length: float | None  # where it would end

    @property
    def is_telling(self) -> bool:
        """Whether the run is evidence about the metric. A crash is not, and a divergence is."""
        return self.state == State.DIVERGED or (bool(self.curve) and self.state != State.FAILED)


@dataclass(frozen=True)
class Rungs:
    shares: list[float]  # of a training, rising; the last is 1 once a trial has completed
    scores: np.ndarray  # a row for each run, a column for each rung; NaN from where it got no further
    is_fenced: np.ndarray  # for each run, whether it was so far off that it was moved in

    @property
    def fenced(self) -> int:
        return int(self.is_fenced.sum())


def rungs_of(runs: Sequence[Run], objective: Objective) -> Rungs:
    """The runs' scores at each rung. Every run must be `is_telling`."""
    furthest = max((run.curve[-1][0] for run in runs if run.curve), default=0) or 1
    lengths = [run.length or furthest for run in runs]
    reached = np.array([_share_reached(run, length) for run, length in zip(runs, lengths, strict=True)])
    is_held_back = np.array([run.state in (State.STOPPED, State.PAUSED) for run in runs], dtype=bool)
    shares = _shares(reached, is_held_back)
    scores = np.full((len(runs), len(shares)), np.nan)
    for row, (run, length) in enumerate(zip(runs, lengths, strict=True)):
        for column, share in enumerate(shares):
            if share <= reached[row]:
                so_far = [point for point in run.curve if share == 1 or point[0] <= share * length + 1e-9]
                scores[row, column] = objective.score(so_far or run.curve[:1])
    measured = scores.copy()
    _hold_within_fence(scores)
    is_fenced = (scores > measured).sum(axis=1) > 0
    if shares:
        # The first rung is the one that poor trials reach too, so only there is the worst known.
        scores[[run.state == State.DIVERGED for run in runs], 0] = np.nanmin(scores[:, 0])
    return Rungs(shares, scores, is_fenced)


def _share_reached(run: Run, length: float) -> float:
    if run.state == State.DIVERGED:
        return 0.0
    return 1.0 if run.state == State.COMPLETED else min(run.curve[-1][0] / length, 0.999)


def _shares(reached: np.ndarray, is_held_back: np.ndarray) -> list[float]:
    begun = np.sort(reached[reached > 0])
    if not len(begun):
        return []
    last = 1.0 if begun[-1] == 1 else float(begun[-min(_FEWEST_AT_LAST, len(begun))])
    short = reached[is_held_back & (reached > 0) & (reached < last)]
    shares: list[float] = []
    # The lowest must be among them: to leave out the trials that were stopped first would flatter the rest.
    for share in np.quantile(short, [0, 0.5, 0.85], method="lower").tolist() if len(short) else []:
        if not shares or _LEAST_RATIO * shares[-1] <= share:
            shares.append(share)
    return [*shares, last]


def _hold_within_fence(scores: np.ndarray) -> None:
    """Replace each extreme score by the next worst. One loss of a million would be all the variation."""
    width = 0.0  # later rungs have only the better trials, so it never shrinks
    for at_rung in scores.T:
        best, poor = np.nanquantile(at_rung, [1, 0.25], method="nearest")
        width = max(width, best - poor, abs(poor) / 2)
        if width:
            np.maximum(at_rung, at_rung[at_rung >= poor - _FENCE * width].min(), out=at_rung)
