"""The space that a sweep declared, as points spread evenly over it, and an axis for each searched key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import qmc

from tuner.report.load.results import text_of
from tuner.search.domain import Domain, is_number
from tuner.space import grid
from tuner.space.conditions import condition
from tuner.space.formulas import may_run, worked_out
from tuner.space.sweep import Params, Range, Sweep

POINTS = 2048
MOST_LEVELS = 8  # a number with more values than this gets a continuous axis


@dataclass(frozen=True)
class Axis:
    key: str
    scale: str  # category, ordered (a few numbers), linear or log
    levels: Sequence[str] = ()  # of the first two
    low: float = 0.0  # of the last two
    high: float = 1.0
    has_several_ranges: bool = False  # in different cases, so that no one value is best

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {level: number for number, level in enumerate(self.levels)}

    def positions(self, points: Sequence[Params]) -> np.ndarray:
        """Each point's place on the axis, from 0 to 1.

        It is NaN where a point lacks the key, and infinite where its value is not on the axis.
        """
        return np.array([self._position(point) for point in points], dtype=float)

    def _position(self, point: Params) -> float:
        if self.key not in point:
            return math.nan
        value = point[self.key]
        if self.levels:
            return (self._numbers.get(text_of(value), math.inf) + 0.5) / len(self.levels)
        if not (is_number(value) and self.low <= value <= self.high):
            return math.inf
        if self.scale == "log":
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def value_at(self, position: float) -> float:
        """The value at a place from 0 to 1 on a continuous axis."""
        if self.scale == "log":
            return self.low * (self.high / self.low) ** position
        return self.low + position * (self.high - self.low)

    def cells(self, positions: np.ndarray, bins: int) -> np.ndarray:
        """The number of each position's level, or of its bin on a continuous axis; -1 where it has none."""
        count = len(self.levels) or bins
        numbers = np.minimum(np.nan_to_num(positions, posinf=0) * count, count - 1).astype(int)
        return np.where(np.isfinite(positions), numbers, -1)

    def labels(self, bins: int) -> list[str]:
        if self.levels:
            return list(self.levels)
        edges = [self.value_at(number / bins) for number in range(bins + 1)]
        for digits in range(2, 18):
            written = [f"{float(f'{edge:.{digits}g}'):.{max(digits, 6)}g}" for edge in edges]
            if len(set(written)) == len(written):
                break
        return [f"{low} to {high}" for low, high in zip(written, written[1:], strict=False)]


@dataclass(frozen=True)
class Space:
    axes: list[Axis]
    points: list[Params]
    linked: set[str]  # keys whose values depend on each other's, as those of `cases` do

    @cached_property
    def positions(self) -> dict[str, np.ndarray]:
        return {axis.key: axis.positions(self.points) for axis in self.axes}

    def holds(self, points: Sequence[Params]) -> np.ndarray:
        """Which points are inside. A sweep that was submitted again with narrower ranges has others."""
        inside = np.ones(len(points), dtype=bool)
        for axis in self.axes:
            inside &= ~np.isinf(axis.positions(points))
        return inside


def space_of(sweep: Sweep, tried: Sequence[Params], *, is_part: bool = False) -> Space:
    """The space that the sweep declared. With `is_part`, only the part of it that the trials span."""
    points = _spread_over(sweep, tried)
    if is_part:
        points = _spanned(sweep, points, tried) or list(tried)
    keys = dict.fromkeys(key for point in points for key in point if key not in sweep.formulas)
    partial = {key for key in keys if any(key not in point for point in points)}
    axes = [axis for key in keys if len((axis := _axis(key, sweep, points)).levels) != 1 or key in partial]
    partial |= {name for text in sweep.search.where for name in condition(text).names}
    return Space(axes, points, partial | {key for case in (*sweep.cases, *sweep.case_ranges) for key in case})


def _spread_over(sweep: Sweep, tried: Sequence[Params]) -> list[Params]:
    keys = list(dict.fromkeys(key for params in tried for key in params if key not in sweep.formulas))
    domain = None if sweep.search.is_exhaustive else Domain(sweep)
    has_gaps = any(len(params) < len(keys) for params in tried)
    if domain is None and (sweep.cases or has_gaps):
        return list(tried)  # a grid plans all of its trials at once
    # A grid's values are taken from its trials, since later submissions may have added some.
    values = {key: _distinct(key, tried) for key in keys if domain is None or key not in sweep.fixed}
    width = len(domain.axes) if domain else 0
    declared = set(grid.all_keys(sweep))
    loose = [key for key in values if len(values[key]) > 1 and not (domain and key in declared)]
    points = []
    for row in qmc.Sobol(max(width + len(loose), 1), seed=0).random(POINTS).tolist():
        point = domain.params_at(row[:width]) if domain else {}
        for key, position in zip(loose, row[width:], strict=False):
            point[key] = values[key][int(position * len(values[key]))]
        if may_run(sweep, worked_out(sweep.formulas, sweep.fixed | point)):
            points.append(
                {key: value for key, value in point.items() if not domain or key not in sweep.fixed}
            )
    return points if len(points) >= len(tried) or len(points) > POINTS // 32 else list(tried)


def _distinct(key: str, points: Sequence[Params]) -> list[Any]:
    values = [point[key] for point in points if key in point]
    if all(map(is_number, values)):
        return sorted(set(values))
    return [value for _, value in sorted({text_of(value): value for value in values}.items())]


def _spanned(sweep: Sweep, points: list[Params], tried: Sequence[Params]) -> list[Params]:
    for key in dict.fromkeys(key for point in points for key in point):
        values = _distinct(key, tried)
        if grid.range_of(sweep, key) and values and all(map(is_number, values)):
            points = [point for point in points if key not in point or values[0] <= point[key] <= values[-1]]
        else:
            levels = {text_of(params[key]) if key in params else None for params in tried}
            points = [point for point in points if (text_of(point[key]) if key in point else None) in levels]
    return points


def _axis(key: str, sweep: Sweep, points: Sequence[Params]) -> Axis:
    values = _distinct(key, points)
    if key == "seed" or not all(map(is_number, values)):
        return Axis(key, "category", list(map(text_of, values)))
    if len(values) <= MOST_LEVELS:
        return Axis(key, "ordered", list(map(text_of, values)))
    low, high = values[0], values[-1]
    bounds = grid.range_of(sweep, key) or Range(low, high, log=low > 0 and high / low >= 30)
    axis = Axis(key, "log" if bounds.log else "linear", low=bounds.low, high=bounds.high)
    # The points come near to the ends of a range, and trials may lie on them.
    first, last = axis.positions([{key: low}, {key: high}])
    low, high = bounds.low if first < 0.02 else low, bounds.high if 0.98 < last <= 1 else high
    ranges = sum(name == key for name, _ in grid.all_ranges(sweep))
    return Axis(key, axis.scale, low=low, high=high, has_several_ranges=ranges > 1)
