"""How the metric depends on each hyperparameter, and on pairs of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import stats

from tuner.report.load.results import Result, text_of
from tuner.search.domain import is_number
from tuner.state import State

MOST_LEVELS = 8  # a number with more values than this gets a continuous axis
MOST_PAIRED = 6  # heat maps are drawn for the pairs of this many keys


@dataclass(frozen=True)
class Axis:
    """One hyperparameter. `positions` and `cells` have an item for each observed trial."""

    key: str
    scale: str  # category, linear or log
    labels: list[str]  # of its values, or of the bins of a continuous one
    positions: list[float]  # the value itself, or the number of its category
    cells: list[int]  # the number of its label
    importance: float | None = None  # None: too few trials to tell


@dataclass(frozen=True)
class HeatMap:
    across: str
    down: str
    best: list[list[float | None]]  # the best value in each cell, a row for each label of `down`


def observed(results: Sequence[Result]) -> list[Result]:
    """The trials that say something about their values. Being stopped or diverging says a lot."""
    trials = [result for result in results if not result.record.confirms]
    return [trial for trial in trials if trial.record.state == State.DIVERGED or _has_value(trial)]


def _has_value(trial: Result) -> bool:
    return trial.record.state in (State.COMPLETED, State.STOPPED, State.PAUSED) and trial.value is not None


def outcome(result: Result) -> float | None:
    """A diverged trial is not credited with what it reached before."""
    return None if result.record.state == State.DIVERGED else result.value


def axes(trials: Sequence[Result], keys: Sequence[str]) -> list[Axis]:
    """The most important first."""
    ranks = stats.rankdata([math.inf if outcome(trial) is None else trial.sort_key for trial in trials])
    found = [axis for key in keys if len((axis := _axis(key, trials)).labels) > 1]
    shares = _importances(ranks, found)
    weighed = [replace(axis, importance=shares.get(axis.key)) for axis in found]
    return sorted(weighed, key=lambda axis: -(axis.importance or 0))


def heat_maps(trials: Sequence[Result], by_importance: Sequence[Axis]) -> list[HeatMap]:
    worst_first = sorted(range(len(trials)), key=lambda n: -trials[n].sort_key)
    maps = []
    for across, down in combinations(by_importance[:MOST_PAIRED], 2):
        best: list[list[float | None]] = [[None] * len(across.labels) for _ in down.labels]
        for n in worst_first:
            if outcome(trials[n]) is not None:
                best[down.cells[n]][across.cells[n]] = trials[n].value
        maps.append(HeatMap(across.key, down.key, best))
    return maps


def _axis(key: str, trials: Sequence[Result]) -> Axis:
    values = [trial.get(key) for trial in trials]
    numeric = all(map(is_number, values))
    labels = list(dict.fromkeys(map(text_of, sorted(values) if numeric else sorted(values, key=text_of))))
    if not numeric or len(labels) <= MOST_LEVELS:
        number = {label: n for n, label in enumerate(labels)}
        cells = [number[text_of(value)] for value in values]
        return Axis(key, "category", labels, list(cells), cells)
    declared = trials[0].sweep.sweep.ranges.get(key)
    is_log = min(values) > 0 and (declared.log if declared else max(values) / min(values) >= 30)
    bins = min(max(round(math.sqrt(len(values) / 2)), 3), 10)
    edges = (np.geomspace if is_log else np.linspace)(min(values), max(values), bins + 1)
    cells = np.digitize(values, edges[1:-1]).tolist()
    return Axis(key, "log" if is_log else "linear", _bin_labels(edges), values, cells)


def _bin_labels(edges: np.ndarray) -> list[str]:
    for digits in range(2, 18):
        written = [f"{float(f'{edge:.{digits}g}'):.{max(digits, 6)}g}" for edge in edges]
        if len(set(written)) == len(written):
            break
    return [f"{low}–{high}" for low, high in zip(written, written[1:], strict=False)]


def _importances(ranks: np.ndarray, found: Sequence[Axis]) -> dict[str, float]:
    """The share of the ranks' variance that each key explains, beyond the keys that explain more.

    This is forward selection by adjusted R², so a key gets no credit for chance, nor for happening to
    go with a stronger one. Ranks keep one exploding loss from deciding it.
    """
    shares: dict[str, float] = {}
    design, explained = np.ones((len(ranks), 1)), 0.0
    waiting = {axis.key: np.eye(len(axis.labels))[axis.cells] for axis in found}
    while waiting:
        fits = {key: _adjusted_r2(ranks, np.hstack([design, columns])) for key, columns in waiting.items()}
        usable = {key: fit for key, fit in fits.items() if fit is not None}
        if not usable:
            break
        best = max(usable, key=usable.__getitem__)
        columns = waiting[best]
        # Keys whose values always go together, as in `cases`, cannot be told apart.
        for key in [key for key in waiting if _are_inseparable(waiting[key], columns)]:
            shares[key] = max(usable[best] - explained, 0.0)
            del waiting[key]
        if usable[best] > explained:
            design, explained = np.hstack([design, columns]), usable[best]
    return shares


def _adjusted_r2(ranks: np.ndarray, design: np.ndarray) -> float | None:
    """None where the trials are too few, or all level."""
    weights, _, unknowns, _ = np.linalg.lstsq(design, ranks, rcond=None)
    freedom = len(ranks) - unknowns
    if freedom < 2 or np.ptp(ranks) == 0:
        return None
    return float(1 - np.sum((ranks - design @ weights) ** 2) / freedom / np.var(ranks, ddof=1))


def _are_inseparable(one: np.ndarray, other: np.ndarray) -> bool:
    return np.count_nonzero(one.T @ other) == one.any(axis=0).sum() == other.any(axis=0).sum()
