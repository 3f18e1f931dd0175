"""A sweep's values as points of the unit cube, one coordinate for each thing that is searched."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tuner.programs.kinds import program_of
from tuner.search.history import TrialView
from tuner.space.formulas import may_run, worked_out
from tuner.space.spelling import round_sampled
from tuner.space.sweep import Params, Range, Sweep


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def hashable(value: Any) -> Hashable:
    """A key that is equal for values that name the same trial: 1 and 1.0, but not 1 and True."""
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
        """The value's position in the range. It lies outside 0 to 1 for a value beyond the range."""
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


@dataclass(frozen=True)
class Cases(Options):
    ranges: Sequence[dict[str, Range]] = ()  # one for each case, or none at all

    def locate(self, params: Params) -> float | None:
        index = self.index_of(params)
        return None if index is None else (index + 0.5) / self.count

    def index_of(self, params: Params) -> int | None:
        """The index of the option or case that the values fit. Cases may differ by their ranges alone."""
        fits = {}
        for index, option in enumerate(self.options):
            spans = self.ranges[index] if self.ranges else {}
            if has_values(params, option) and all(is_number(params.get(key)) for key in spans):
                outside = sum(not span.low <= params[key] <= span.high for key, span in spans.items())
                fits[index] = -outside, len(option) + len(spans)
        return max(fits, key=fits.__getitem__, default=None)


@dataclass(frozen=True)
class CaseSpan:
    """A key that has a range in some cases. A position is a share of that case's own range.

    So what is learned in one case, such as that the middle of its rates is best, is a first guess in another.
    """

    key: str
    cases: Cases
    count = None

    @property
    def keys(self) -> list[str]:
        return [self.key]

    def span_in(self, case: int) -> Span | None:
        bounds = self.cases.ranges[case].get(self.key)
        return Span(self.key, bounds) if bounds else None

    def locate(self, params: Params) -> float | None:
        """The value's position in its case's range, or the middle in a case without this key."""
        case = self.cases.index_of(params)
        if case is None:
            return None
        return span.locate(params) if (span := self.span_in(case)) else 0.5


def _choice_axis(key: str, values: Sequence[Any]) -> Options:
    ordered = all(map(is_number, values)) and key != "seed"
    return Options([{key: value} for value in (sorted(values) if ordered else values)], ordered)


class Domain:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._program = sweep, program_of(sweep)
        axes: list[Span | Options] = [Span(key, bounds) for key, bounds in sweep.ranges.items()]
        axes += [_choice_axis(key, values) for key, values in sweep.choices.items()]
        self._cases = Cases(sweep.cases, ranges=sweep.case_ranges)
        axes += [self._cases] if sweep.cases else []
        self._base = dict(sweep.fixed)
        for axis in axes:
            if axis.count == 1:
                self._base |= axis.option(0)
        self._plain = [axis for axis in axes if axis.count != 1]
        keys = dict.fromkeys(key for ranges in sweep.case_ranges for key in ranges)
        self._conditional = [CaseSpan(key, self._cases) for key in keys]
        self.axes = [*self._plain, *self._conditional]
        self._known: dict[str, tuple[Hashable, list[float] | None]] = {}

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for axis in self.axes for key in axis.keys))

    @property
    def size(self) -> int | None:
        """How many points there are, conditions apart; None with a continuous range, or one in a case."""
        counts = [axis.count or 0 for axis in self.axes]
        return math.prod(counts) or None

    def params_at(self, point: Sequence[float]) -> Params:
        parts = [axis.at(position) for axis, position in zip(self._plain, point, strict=False)]
        if self._conditional:
            case = self._cases.index_at(point[len(self._plain) - 1])
            for axis, position in zip(self._conditional, point[len(self._plain) :], strict=True):
                parts += [span.at(position)] if (span := axis.span_in(case)) else []
        return self._merge(parts)

    def allows(self, params: Params) -> bool:
        return may_run(self._sweep, params)

    def as_tried(self, points: list[list[float]]) -> list[list[float]]:
        """The points that may be run, each moved to where its trial would be found."""
        if not (self._conditional or self._sweep.search.where):
            return points
        allowed = filter(self.allows, map(self.params_at, points))
        return [point for point in map(self.locate, allowed) if point]

    def every_point(self) -> Iterator[Params]:
        """Every point of a finite domain."""
        for indices in itertools.product(*(range(axis.count or 0) for axis in self._plain)):
            yield self._merge([axis.option(index) for axis, index in zip(self._plain, indices, strict=True)])

    def complete(self, given: Params) -> Params:
        """A starting point with what it leaves out: the middle of a range, the case that it fits best."""
        parts = []
        for axis in self._plain:
            if isinstance(axis, Span) or axis.ordered:
                parts.append(axis.at(0.5))
            elif axis is self._cases and self._conditional:
                case = max(range(axis.count), key=lambda case: self._agreement_with(case, given))
                spans = (each.span_in(case) for each in self._conditional)
                parts += [axis.option(case), *(span.at(0.5) for span in spans if span)]
            else:
                parts.append(max(axis.options, key=lambda option: _agreement(option, given)))
        return self._merge([*parts, given])

    def _agreement_with(self, case: int, given: Params) -> int:
        ranges = self._cases.ranges[case].items()
        inside = sum(
            is_number(given.get(key)) and span.low <= given[key] <= span.high for key, span in ranges
        )
        return inside + _agreement(self._cases.option(case), given)

    def key(self, params: Params) -> Hashable:
        """A key that is equal for two sets of values exactly when they are the same trial."""
        return hashable(self._program.identity(params))

    def key_of(self, trial: TrialView) -> Hashable:
        return self._look_up(trial)[0]

    def point_of(self, trial: TrialView) -> list[float] | None:
        """A trial's point; None when a value is not among the choices, or is far outside a range."""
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
        given = {key: value for part in parts for key, value in part.items()}
        return worked_out(self._sweep.formulas, self._base | given)


def _agreement(option: Params, given: Params) -> int:
    return sum(hashable(given[key]) == hashable(value) for key, value in option.items() if key in given)
