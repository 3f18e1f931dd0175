"""Importances, a profile for each key and heat maps, all read from one posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from tuner.common.state import State
from tuner.common.wording import listing
from tuner.report.analysis.effects.model import Posterior, fit
from tuner.report.analysis.effects.rungs import Run, rungs_of
from tuner.report.analysis.effects.screening import MOST_KEYS, screened
from tuner.report.analysis.effects.space import Axis, Space, space_of
from tuner.report.analysis.effects.terms import terms_of
from tuner.report.analysis.effects.untried import untried_cells, with_doubt
from tuner.search.objective import LEVEL, Objective
from tuner.space.sweep import Sweep

FEWEST_TRIALS = 6
WIDEST = 0.6  # an interval that takes in more of 0 to 1 than this tells nothing
MOST_PAIRED = 6  # heat maps are drawn for the pairs of this many keys
PROFILE_BINS, MAP_BINS = 32, 5
_MOST_UNKNOWN = 0.2  # of a cell's trials; a few diverge in every cell of a map that lacks the key to blame
_TAILS = [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2]
_WIDER_TAILS = [0.01, 0.5, 0.99]  # for averages: the model is too sure where the metric falls steeply
NOT_YET = "cannot tell yet"
WEAKER = f"not among the {MOST_KEYS} keys with the clearest effect"


@dataclass(frozen=True)
class Importance:
    key: str
    importance: float | None = None  # None: the trials cannot tell
    low: float = 0.0
    high: float = 1.0
    remark: str = NOT_YET


@dataclass(frozen=True)
class Average:
    """An estimate of the metric, over the keys that are not named."""

    low: float
    value: float
    high: float


@dataclass(frozen=True)
class Cell:
    average: Average | None  # None: the space has no such pair of values, or nothing is known
    measured: float | None  # the mean itself, where every point of the cell has been trained to its end
    best: float | None  # of its completed trials
    states: list[State]  # of its trials
    exists: bool
    is_untried: bool = False  # no trial with a result is near its row, or its column

    @property
    def only_broke(self) -> bool:
        return bool(self.states) and set(self.states) <= {State.FAILED, State.DIVERGED}


@dataclass(frozen=True)
class HeatMap:
    across: Axis
    down: Axis
    cells: list[list[Cell]]  # a row for each label of `down`
    span: float  # of the results over the whole space: four standard deviations

    def is_vague(self, cell: Cell) -> bool:
        """Whether its interval is so wide that it could be among the best, or among the worst."""
        return not cell.average or cell.average.high - cell.average.low > self.span


class Effects:
    def __init__(
        self, sweep: Sweep, runs: Sequence[Run], objective: Objective, *, is_part: bool = False
    ) -> None:
        """`runs` are one sweep's trials in any state, without confirmations."""
        self.runs, self.objective = runs, objective
        self._is_grid = sweep.search.is_exhaustive
        self.space = space_of(sweep, [run.params for run in runs], is_part=is_part)
        self.is_inside = self.space.holds([run.params for run in runs])
        telling = [run for run, inside in zip(runs, self.is_inside, strict=True) if inside and run.is_telling]
        self.rungs = rungs_of(telling, objective)
        is_used = ~np.isnan(self.rungs.scores).all(axis=1)
        self.used = [run for run, used in zip(telling, is_used, strict=True) if used]
        self._telling = [run.params for run in telling]
        self._extreme = {id(run) for run, fenced in zip(telling, self.rungs.is_fenced, strict=True) if fenced}

    @cached_property
    def _posterior(self) -> Posterior | None:
        if len(self.used) < FEWEST_TRIALS or self._is_level:
            return None
        if not (terms := terms_of(self._modelled, self._telling)):
            return None
        posterior = fit(terms, self.rungs, len(self.space.points))
        return with_doubt(posterior, self._modelled, [run.params for run in self.used])

    @cached_property
    def _modelled(self) -> Space:
        return screened(self.space, self._telling, self.rungs.scores[:, 0])

    def untried(self, axis: Axis, bins: int) -> np.ndarray:
        """For each of the axis's levels or bins, whether no trial with a result is in it or near it."""
        return untried_cells(axis, bins, axis.positions([run.params for run in self.used]))

    def untried_spans(self, axis: Axis) -> list[tuple[float, float]]:
        """The untried stretches of a key, in its values. A level lies at its number, and is one wide."""
        edges = np.flatnonzero(np.diff(np.r_[False, self.untried(axis, PROFILE_BINS), False])).tolist()
        places = [n - 0.5 if axis.levels else axis.value_at(n / PROFILE_BINS) for n in edges]
        return list(zip(places[::2], places[1::2], strict=True))

    def _why_unknown(self) -> str:
        """Names the first untried values, since trying them is what would narrow the intervals."""
        for axis in self._modelled.axes:
            if len(cells := np.flatnonzero(self.untried(axis, MAP_BINS))):
                return f"{NOT_YET}: {axis.key} {axis.labels(MAP_BINS)[cells[0]]} is untried"
        return NOT_YET

    @property
    def _is_level(self) -> bool:
        return all(np.nanmin(scores) == np.nanmax(scores) for scores in self.rungs.scores.T)

    @cached_property
    def importances(self) -> list[Importance]:
        """Each key's share of the variation, the largest first. Keys split what they do together evenly."""
        keys = [axis.key for axis in self.space.axes]
        if not (posterior := self._posterior):
            is_level = len(self.used) >= FEWEST_TRIALS and self._is_level
            return [
                Importance(key, remark="every trial gave the same value" if is_level else NOT_YET)
                for key in keys
            ]
        split = np.array(
            [[(key in term.keys) / (len(term.keys) or 1) for key in keys] for term in posterior.terms]
        )
        total = posterior.variances.sum(axis=1) + posterior.noise
        shares = dict(zip(keys, (posterior.variances @ split / total[:, None]).T, strict=True))
        modelled = {key for term in posterior.terms for key in term.keys}
        # Medians need not add up as the draws do.
        excess = max(sum(np.median(each) for each in shares.values()), 1.0)
        screened_out = set(keys) - {axis.key for axis in self._modelled.axes}
        unexplained = np.quantile(1 - sum(shares.values()), _TAILS[-1]).item()
        weighed = [
            (-1.0, Importance(key, high=math.ceil(100 * unexplained) / 100, remark=WEAKER))
            for key in keys
            if key in screened_out
        ]
        for key in (key for key in keys if key not in screened_out):
            together = self._inseparable_from(key)
            low, middle, high = np.quantile(sum(shares[each] for each in [key, *together]), _TAILS).tolist()
            middle = math.floor(1000 * middle / excess) / 1000
            found = Importance(
                key, middle, math.floor(100 * min(low, middle)) / 100, math.ceil(100 * high) / 100, ""
            )
            if not modelled & {key, *together} or len(set(self._cells_used[key])) == 1:
                found, middle = Importance(key), 0.0
            elif together:
                both = f"together {found.low:.0%} to {found.high:.0%}"
                remark = f"changes only with {listing(together)}; {both}"
                found = Importance(key, high=found.high, remark=remark)
            elif found.high - found.low > WIDEST:
                found = replace(found, importance=None, remark=self._why_unknown())
            weighed.append((middle, found))
        return [found for _, found in sorted(weighed, key=lambda each: (-each[0], -each[1].high))]

    @cached_property
    def _cells_used(self) -> dict[str, list[int]]:
        used = [run.params for run in self.used]
        return {axis.key: axis.cells(axis.positions(used), PROFILE_BINS).tolist() for axis in self.space.axes}

    def _inseparable_from(self, key: str) -> list[str]:
        """The keys whose values have gone one to one with this one's, in every trial."""
        ours, listed = self._cells_used[key], [axis.key for axis in self.space.axes if axis.levels]
        return [
            other
            for other, theirs in self._cells_used.items()
            if other != key and key in listed and other in listed
            if len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True))) > 1
        ]

    @cached_property
    def axes(self) -> list[Axis]:
        """The axes that are plotted, the most important first."""
        by_key = {axis.key: axis for axis in self.space.axes}
        return [by_key[each.key] for each in self.importances][:MOST_KEYS]

    def profile(self, axis: Axis) -> list[Average | None]:
        """The average result at each level of a key, or in each of PROFILE_BINS.

        Empty if nothing is known.
        """
        if not self._posterior or len(set(self._cells_used[axis.key])) == 1:
            return []
        if (
            not any(axis.key in term.keys for term in self._posterior.terms)
            and axis.key not in self.space.linked
        ):
            return []
        cells = axis.cells(self.space.positions[axis.key], PROFILE_BINS)
        averages = self._averages({axis.key}, cells, len(axis.levels) or PROFILE_BINS)
        untried = self.untried(axis, PROFILE_BINS)
        return [None if is_untried else each for each, is_untried in zip(averages, untried, strict=True)]

    def best_of(self, share: Importance) -> str:
        """Where a key that surely matters does best on average. At an end of its range, look beyond."""
        axis = next(axis for axis in self.space.axes if axis.key == share.key)
        known = [(each.value, n) for n, each in enumerate(self.profile(axis)) if each] if share.low else []
        if not known or share.importance is None or axis.has_several_ranges:
            return ""
        _, best = min(known, key=lambda each: self.objective.sort_key(each[0]))
        if axis.levels:
            return self._best_levels(axis, best)
        if best in (0, PROFILE_BINS - 1):
            return f"its high end, {axis.high:.6g}" if best else f"its low end, {axis.low:.6g}"
        digits = 2 + max(0, round(math.log10(max(abs(axis.low), abs(axis.high)) / (axis.high - axis.low))))
        return f"near {float(f'{axis.value_at((best + 0.5) / PROFILE_BINS):.{digits}g}'):g}"

    def _best_levels(self, axis: Axis, best: int) -> str:
        """The name of the best level and of those that cannot be told from it. Empty if that is all."""
        draws, sizes = self._draws(
            {axis.key}, axis.cells(self.space.positions[axis.key], PROFILE_BINS), len(axis.levels)
        )
        is_behind = np.mean(draws < draws[best], axis=1) >= LEVEL
        rivals = [n for n in np.flatnonzero((sizes > 0) & ~is_behind).tolist() if n != best]
        if rivals and not is_behind[sizes > 0].any():
            return ""
        return " or ".join(axis.levels[n] for n in [best, *rivals][:3]) + " or others" * bool(rivals[2:])

    @cached_property
    def heat_maps(self) -> list[HeatMap]:
        axes = [axis for axis in self.axes if len(axis.levels) <= 64][:MOST_PAIRED]
        return [self._heat_map(across, down) for across, down in combinations(axes, 2)]

    def _heat_map(self, across: Axis, down: Axis) -> HeatMap:
        width, height = (len(axis.levels) or MAP_BINS for axis in (across, down))

        def numbered(positions: dict[str, np.ndarray]) -> np.ndarray:
            column, row = (axis.cells(positions[axis.key], MAP_BINS) for axis in (across, down))
            return np.where((column < 0) | (row < 0), -1, row * width + column)

        in_space = numbered(self.space.positions)
        averages = self._averages({across.key, down.key}, in_space, width * height)
        members: list[list[Run]] = [[] for _ in averages]
        for run, number in zip(self.runs, numbered(self.positions), strict=True):
            if number >= 0:
                members[number].append(run)
        existing = set(in_space.tolist())
        cells = [self._cell(averages[n], runs, n in existing) for n, runs in enumerate(members)]
        for n in np.flatnonzero(self.untried(down, MAP_BINS)[:, None] | self.untried(across, MAP_BINS)):
            cells[n] = replace(cells[n], average=None, is_untried=True)
        rows = [cells[row * width : (row + 1) * width] for row in range(height)]
        return HeatMap(across, down, rows, self._span)

    @cached_property
    def _span(self) -> float:
        posterior = self._posterior
        return 4 * np.sqrt(np.median(posterior.variances.sum(axis=1) + posterior.noise)) if posterior else 0.0

    @cached_property
    def positions(self) -> dict[str, np.ndarray]:
        """The runs' places on each axis."""
        return {axis.key: axis.positions([run.params for run in self.runs]) for axis in self.space.axes}

    def _cell(self, average: Average | None, runs: Sequence[Run], exists: bool) -> Cell:
        curves = [run.curve for run in runs if run.state == State.COMPLETED and run.curve]
        is_whole = self._is_grid and curves and len(curves) == len(runs)
        best = min(
            (self.objective.point(curve)[1] for curve in curves), key=self.objective.sort_key, default=None
        )
        measured = self.objective.mean(curves) if is_whole else None
        # The model knows neither a diverged or extreme trial's true value, nor what no trial has come near.
        unknown = sum(run.state == State.DIVERGED or id(run) in self._extreme for run in runs)
        if average and (unknown > _MOST_UNKNOWN * len(runs) or self._beats_all_trials(average)):
            average = None
        return Cell(average, measured, best, [run.state for run in runs], exists or bool(runs))

    def _beats_all_trials(self, average: Average) -> bool:
        return self.objective.sign * average.value > np.nanmax(self.rungs.scores[:, -1]) + self._span / 100

    def _averages(self, keys: set[str], cells: np.ndarray, count: int) -> list[Average | None]:
        if not self._posterior:
            return [None] * count
        scores, sizes = self._draws(keys, cells, count)
        bounds = np.quantile(self.objective.sign * scores, _WIDER_TAILS, axis=1).T.tolist()
        return [Average(*each) if size else None for each, size in zip(bounds, sizes, strict=True)]

    def _draws(self, keys: set[str], cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the mean score in each cell, and the cells' sizes.

        The terms of unrelated keys average to nothing, and are left out.
        """
        posterior = self._posterior
        assert posterior
        related = keys | self.space.linked if keys & self.space.linked else keys
        member = (cells == np.arange(count)[:, None]).astype(float)
        sizes = member.sum(axis=1)
        sums = [
            member @ term.columns[: len(cells)]
            if term.keys and related >= set(term.keys)
            else np.zeros((count, term.columns.shape[1]))
            for term in posterior.terms
        ]
        return posterior.mean + np.hstack(sums) / sizes.clip(min=1)[:, None] @ posterior.weights.T, sizes
