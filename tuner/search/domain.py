"""A sweep's values as points of the unit cube, one coordinate for each thing that is searched."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tuner.programs.kinds import program_of
from tuner.search.history import TrialView
from tuner.space.spelling import round_sampled
from tuner.space.sweep import Params, Range, Sweep


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def hashable(value: Any) -> Hashable:
    """Equal for values that name the same trial: 1 and 1.0, but not 1 and True."""
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return ("flag", value) if isinstance(value, bool) else value


def has_values(params: Params, wanted: Params) -> bool:
    return all(hashable(params.get(key)) == hashable(value) for key, value in wanted.items())


@dataclass(frozen=True)
class Span:
    """A range. Each value of a stepped one owns the stretch that rounds to it, the two ends too."""

    key: str
    bounds: Range

    @property
    def keys(self) -> list[str]:
        return [self.key]

    @cached_property
    def count(self) -> int | None:
        step = self.bounds.stride
        return math.floor((self.bounds.high - self.bounds.low) / step + 1e-9) + 1 if step else None

    def option(self, index: int) -> Params:
        value = self.bounds.low + index * self.bounds.stride
        return {self.key: round(value) if self.bounds.integer else float(f"{value:.12g}")}

    def at(self, position: float) -> Params:
        start, end = self._ends
        value = start + float(position) * (end - start)
        value = math.exp(value) if self.bounds.log else value
        if self.count:
            index = round((value - self.bounds.low) / self.bounds.stride)
            return self.option(min(max(index, 0), self.count - 1))
        rounded = round_sampled(value)
        if abs(rounded - value) > (self.bounds.high - self.bounds.low) / 100:
            rounded = float(f"{value:.12g}")  # the usual few digits are too coarse for 0.999 to 0.9999
        return {self.key: min(max(rounded, self.bounds.low), self.bounds.high)}

    def locate(self, params: Params) -> float | None:
        """Outside 0 to 1 for a value beyond the range, such as an earlier sweep's."""
        value: Any = params.get(self.key)
        if not is_number(value) or (self.bounds.log and value <= 0):
            return None
        start, end = self._ends
        return ((math.log(value) if self.bounds.log else value) - start) / ((end - start) or 1)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        low, high, step = self.bounds.low, self.bounds.high, self.bounds.stride
        if self.count:
            high = low + (self.count - 0.5) * step
            low = max(low - step / 2, low / 2) if self.bounds.log else low - step / 2
        return (math.log(low), math.log(high)) if self.bounds.log else (low, high)


@dataclass(frozen=True)
class Options:
    """A list of choices, or the cases. Numbers are sorted, and then neighbours are taken to be alike."""

    options: Sequence[Params]
    ordered: bool = False

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for option in self.options for key in option))

    @property
    def count(self) -> int:
        return len(self.options)

    def option(self, index: int) -> Params:
        return self.options[index]

    def index_at(self, position: float) -> int:
        return min(max(int(position * self.count), 0), self.count - 1)

    def at(self, position: float) -> Params:
        return self.options[self.index_at(position)]

    def locate(self, params: Params) -> float | None:
        matches = [index for index, option in enumerate(self.options) if has_values(params, option)]
        if not matches:
            return None
        return (max(matches, key=lambda index: len(self.options[index])) + 0.5) / self.count


def _choice_axis(key: str, values: Sequence[Any]) -> Options:
    ordered = all(map(is_number, values)) and key != "seed"
    return Options([{key: value} for value in (sorted(values) if ordered else values)], ordered)


class Domain:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        axes: list[Span | Options] = [Span(key, bounds) for key, bounds in sweep.ranges.items()]
        axes += [_choice_axis(key, values) for key, values in sweep.choices.items()]
        axes += [Options(sweep.cases)] if sweep.cases else []
        self._base = dict(sweep.fixed)
        for axis in axes:
            if axis.count == 1:
                self._base |= axis.option(0)
        self.axes = [axis for axis in axes if axis.count != 1]
        self._known: dict[str, tuple[Hashable, list[float] | None]] = {}

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for axis in self.axes for key in axis.keys))

    @property
    def size(self) -> int | None:
        """How many points there are; None with a continuous range."""
        counts = [axis.count or 0 for axis in self.axes]
        return math.prod(counts) or None

    def params_at(self, point: Sequence[float]) -> Params:
        return self._merge([axis.at(position) for axis, position in zip(self.axes, point, strict=True)])

    def every_point(self) -> Iterator[Params]:
        """Of a finite domain."""
        for indices in itertools.product(*(range(axis.count or 0) for axis in self.axes)):
            yield self._merge([axis.option(index) for axis, index in zip(self.axes, indices, strict=True)])

    def complete(self, given: Params) -> Params:
        """A starting point with what it leaves out: the middle of a range, the case that it fits best."""
        parts = []
        for axis in self.axes:
            if isinstance(axis, Span) or axis.ordered:
                parts.append(axis.at(0.5))
            else:
                parts.append(max(axis.options, key=lambda option: _agreement(option, given)))
        return self._merge([*parts, given])

    def key(self, params: Params) -> Hashable:
        """Equal for two sets of values exactly when they are the same trial."""
        return hashable(program_of(self._sweep).identity(params))

    def key_of(self, trial: TrialView) -> Hashable:
        return self._look_up(trial)[0]

    def point_of(self, trial: TrialView) -> list[float] | None:
        """None when it has a value that is not among the choices, or is far outside a range."""
        return self._look_up(trial)[1]

    def locate(self, params: Params) -> list[float] | None:
        point = [position for axis in self.axes if (position := axis.locate(params)) is not None]
        return point if len(point) == len(self.axes) else None

    def _look_up(self, trial: TrialView) -> tuple[Hashable, list[float] | None]:
        if trial.id not in self._known:
            point = self.locate(trial.params)
            is_near = point is not None and all(-1 <= position <= 2 for position in point)
            self._known[trial.id] = self.key(trial.params), point if is_near else None
        return self._known[trial.id]

    def _merge(self, parts: Sequence[Params]) -> Params:
        return self._base | {key: value for part in parts for key, value in part.items()}


def _agreement(option: Params, given: Params) -> int:
    return sum(hashable(given[key]) == hashable(value) for key, value in option.items() if key in given)
