"""Scales and searched values as the numbers that the model of `search.scales` is fitted to."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tuner.search.domain import CaseSpan, Domain, Options, Span, hashable, is_number
from tuner.space.sweep import Params

_LOG_FROM = 4  # a list of numbers that spans this factor is taken to be logarithmic
_ROUNDING = 0.1  # a direction in which the scales spread less than this share of their length is not one
# A scale's best value lies off the line through the others' by about this much: as a share of the range,
# and for a logarithmic one at most so much in logarithms, however wide the user has made it.
USUAL_SHIFT, _MOST_LOG_SHIFT = 0.025, 0.125
_APART = 0.2  # in logarithms: a scale this far off the others' line separates their keys


class Ladder:
    """The scales as points in a space, with a coordinate for each key that differs between them.

    That is the logarithm of a positive number. Other values count by the order in which they come.
    """

    def __init__(self, scales: Sequence[Params]) -> None:
        self._values = {key: [scale[key] for scale in scales] for key in scales[0]}
        self.keys = [key for key, values in self._values.items() if len(set(map(hashable, values))) > 1]
        self.places = np.array([self.place(scale) for scale in scales], dtype=float)
        self.length = float(np.linalg.norm(np.ptp(self.places, axis=0))) or 1.0

    def is_logarithmic(self, key: str) -> bool:
        return all(is_number(value) and value > 0 for value in self._values[key])

    def place(self, scale: Params) -> list[float]:
        """A scale's coordinates. One is NaN for a value that cannot be placed among the others."""
        return [self._coordinate(key, scale[key]) for key in self.keys]

    def _coordinate(self, key: str, value: Any) -> float:
        if self.is_logarithmic(key):
            return math.log(value) if is_number(value) and value > 0 else math.nan
        order = list(dict.fromkeys(map(hashable, self._values[key])))
        return order.index(hashable(value)) if hashable(value) in order else math.nan

    def inseparable(self, trained: Sequence[int], place: Sequence[float]) -> list[str]:
        """The keys that `place` moves in a way in which the trained scales never differed."""
        known = self.places[list(trained)]
        _, spreads, directions = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)
        seen = directions[spreads > _ROUNDING * spreads[0]]
        step = np.array(place) - known.mean(axis=0)
        off = step - step @ seen.T @ seen
        if np.linalg.norm(off) <= max(_APART, _ROUNDING * float(np.linalg.norm(step))):
            return []
        return [
            key for key, part in zip(self.keys, abs(off), strict=True) if part > _ROUNDING * max(abs(off))
        ]


class Number:
    """A searched number. Its coordinate runs from 0 at the lowest value to 1 at the highest."""

    def __init__(self, axis: Span | Options, column: int) -> None:
        self.key, self.column, self._axis = axis.keys[0], column, axis
        self._listed = [each[self.key] for each in axis.options] if isinstance(axis, Options) else []
        if isinstance(axis, Span):
            self.low, self.high, self.is_log = axis.bounds.low, axis.bounds.high, axis.bounds.log
        else:
            self.low, self.high = self._listed[0], self._listed[-1]
            self.is_log = self.low > 0 and self.high >= _LOG_FROM * self.low
        self._start, self._end = self._scaled([self.low, self.high])
        self.shift = min(USUAL_SHIFT, _MOST_LOG_SHIFT / (self._end - self._start) if self.is_log else 1)
        # The domain's own position of each coordinate, which for a list goes by rank.
        values = self._listed or [self.low, self.high]
        self._knots = self.coordinate(values), np.array([axis.locate({self.key: each}) for each in values])

    def _scaled(self, values: Any) -> np.ndarray:
        return np.log(values) if self.is_log else np.asarray(values, dtype=float)

    def coordinate(self, values: Any) -> np.ndarray:
        return (self._scaled(values) - self._start) / (self._end - self._start)

    def value(self, coordinates: Any) -> np.ndarray:
        """The values at these coordinates: not rounded, and beyond the range outside 0 to 1."""
        scaled = self._start + np.asarray(coordinates) * (self._end - self._start)
        return np.exp(scaled) if self.is_log else scaled

    def nearest(self, coordinates: np.ndarray) -> np.ndarray:
        """The coordinates of the nearest values that can be trained."""
        inside = np.clip(coordinates, 0, 1)
        if self._listed:
            return self._knots[0][abs(inside[..., None] - self._knots[0]).argmin(axis=-1)]
        if isinstance(self._axis, Span) and (step := self._axis.bounds.stride):
            return self.coordinate(self.low + np.round((self.value(inside) - self.low) / step) * step)
        return inside

    def position(self, coordinates: np.ndarray) -> np.ndarray:
        return np.interp(coordinates, *self._knots)

    def trainable(self, coordinate: float) -> Any:
        """The nearest value that can be trained, as a trial would have it."""
        return self._axis.at(float(self.position(self.nearest(np.array(coordinate)))))[self.key]


class Coordinates:
    """Configurations as points: a row of numbers, and a row with the index of each choice's option."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.numbers: list[Number] = []
        self.choices: dict[int, Options] = {}  # by column. Two numbers show no curve, so they are a choice.
        self.in_cases: dict[int, CaseSpan] = {}  # these follow the numbers, as shares of their case's range
        for column, axis in enumerate(domain.axes):
            if isinstance(axis, CaseSpan):
                self.in_cases[column] = axis
            elif isinstance(axis, Span) or (axis.ordered and axis.count > 2):
                self.numbers += [Number(axis, column)] if axis.keys != ["seed"] else []
            elif axis.keys != ["seed"]:
                self.choices[column] = axis
        self.size = len(self.numbers) + len(self.in_cases)
        self.shifts = np.array([*(each.shift for each in self.numbers), *[USUAL_SHIFT] * len(self.in_cases)])

    def of(self, params: Params) -> tuple[list[float], list[int]] | None:
        """The point of a configuration; None for values that today's entry has no place for."""
        values: list[Any] = [params.get(each.key) for each in self.numbers]
        pairs = list(zip(self.numbers, values, strict=True))
        others: list[Any] = [axis.locate(params) for axis in (self.in_cases | self.choices).values()]
        if None in others or not all(is_number(value) and (value > 0 or not n.is_log) for n, value in pairs):
            return None
        shares, positions = others[: len(self.in_cases)], others[len(self.in_cases) :]
        options = [axis.index_at(at) for axis, at in zip(self.choices.values(), positions, strict=True)]
        return [*(float(number.coordinate(value)) for number, value in pairs), *shares], options

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        rows = np.clip(rows, 0, 1)
        for index, number in enumerate(self.numbers):
            rows[:, index] = number.nearest(rows[:, index])
        return rows

    def params(self, row: np.ndarray, options: np.ndarray) -> Params:
        point = [0.0] * len(self.domain.axes)
        for number, coordinate in zip(self.numbers, row, strict=False):
            point[number.column] = float(number.position(coordinate))
        for column, share in zip(self.in_cases, row[len(self.numbers) :], strict=True):
            point[column] = float(share)
        for (column, axis), option in zip(self.choices.items(), options, strict=True):
            point[column] = (option + 0.5) / axis.count
        return self.domain.params_at(point)
