"""How the metric depends on each hyperparameter, and on pairs of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from tuner.report.results import Result, text_of
from tuner.search.domain import is_number

MOST_LEVELS = 8  # a number with more values than this gets a continuous axis
MOST_PAIRED = 6  # heat maps are drawn for the pairs of this many keys


@dataclass(frozen=True)
class Axis:
    """One hyperparameter. `positions` and `cells` have an item for each trial of the evidence."""

    key: str
    scale: str  # category, linear or log
    labels: list[str]  # of its values, or of the bins of a continuous one
    positions: list[float]  # the value itself, or the number of its category
    cells: list[int]  # the number of its label
    importance: float | None  # None: too few trials to tell


@dataclass(frozen=True)
class HeatMap:
    across: str
    down: str
    best: list[list[float | None]]  # the best value in each cell, a row for each label of `down`


def evidence(results: Sequence[Result]) -> list[Result]:
    """The trials that say something about their values. Being stopped or diverging says a lot."""
    return [
        result
        for result in results
        if not result.record.confirms
        and (
            result.record.state == "diverged"
            or (result.record.state in ("completed", "stopped", "paused") and result.value is not None)
        )
    ]


def outcome(result: Result) -> float | None:
    """A diverged trial is not credited with what it reached before."""
    return None if result.record.state == "diverged" else result.value


def axes(trials: Sequence[Result], keys: Sequence[str]) -> list[Axis]:
    """The most important first."""
    ranks = stats.rankdata([math.inf if outcome(trial) is None else trial.badness for trial in trials])
    found = [_axis(key, trials, ranks) for key in keys]
    return sorted((axis for axis in found if len(axis.labels) > 1), key=lambda axis: -(axis.importance or 0))


def heat_maps(trials: Sequence[Result], by_importance: Sequence[Axis]) -> list[HeatMap]:
    worst_first = sorted(range(len(trials)), key=lambda n: -trials[n].badness)
    maps = []
    for across, down in combinations(by_importance[:MOST_PAIRED], 2):
        best: list[list[float | None]] = [[None] * len(across.labels) for _ in down.labels]
        for n in worst_first:
            if outcome(trials[n]) is not None:
                best[down.cells[n]][across.cells[n]] = trials[n].value
        maps.append(HeatMap(across.key, down.key, best))
    return maps


def _axis(key: str, trials: Sequence[Result], ranks: np.ndarray) -> Axis:
    values = [trial.get(key) for trial in trials]
    numeric = all(map(is_number, values))
    labels = list(dict.fromkeys(map(text_of, sorted(values) if numeric else sorted(values, key=text_of))))
    if not numeric or len(labels) <= MOST_LEVELS:
        number = {label: n for n, label in enumerate(labels)}
        cells = [number[text_of(value)] for value in values]
        return Axis(key, "category", labels, list(cells), cells, _importance(ranks, cells))
    declared = trials[0].sweep.sweep.ranges.get(key)
    is_log = min(values) > 0 and (declared.log if declared else max(values) / min(values) >= 30)
    bins = min(max(round(math.sqrt(len(values) / 2)), 3), 10)
    edges = (np.geomspace if is_log else np.linspace)(min(values), max(values), bins + 1)
    cells = np.digitize(values, edges[1:-1]).tolist()
    return Axis(
        key, "log" if is_log else "linear", _bin_labels(edges), values, cells, _importance(ranks, cells)
    )


def _bin_labels(edges: np.ndarray) -> list[str]:
    for digits in range(2, 18):
        written = [f"{float(f'{edge:.{digits}g}'):.{max(digits, 6)}g}" for edge in edges]
        if len(set(written)) == len(written):
            break
    return [f"{low}–{high}" for low, high in zip(written, written[1:], strict=False)]


def _importance(ranks: np.ndarray, cells: list[int]) -> float | None:
    """The share of the ranking's variance between the key's values, less what chance would put there.

    This is the effect size of the Kruskal-Wallis test. Ranks keep one exploding loss from deciding it.
    """
    samples = [ranks[np.equal(cells, cell)] for cell in set(cells)]
    trials, levels = len(ranks), len(samples)
    if levels < 2 or trials < levels + 2 or np.ptp(ranks) == 0:
        return None
    return max(float(stats.kruskal(*samples).statistic - levels + 1) / (trials - levels), 0.0)
