"""Single points that an entry names: those of `search.start`, and the baseline."""

from typing import Any

from tuner.common.errors import did_you_mean
from tuner.common.wording import listing
from tuner.space.entries.dimensions import Dimensions
from tuner.space.entries.values import Reader
from tuner.space.schema.rules import shown
from tuner.space.spelling import encode_value, spell
from tuner.space.sweep import Params, Range
from tuner.space.text.document import Location


def starting_point(written: Params, location: Location, dimensions: Dimensions, reader: Reader) -> Params:
    point = _read(written, location, dimensions, reader)
    for key, value in point.items():
        if key in dimensions.ranges:
            _check_within(value, dimensions.ranges[key], location[key])
        elif key in dimensions.lists and not _is_among(value, dimensions.lists[key]):
            problem = f"{shown(written[key])} is not among the entry's values, {shown(dimensions.lists[key])}"
            raise location[key].error(f"{problem}; add it there")
    together = {key: point[key] for key in dimensions.in_cases if key in point}
    cases = zip(dimensions.cases, dimensions.case_ranges, strict=True)
    if together and not any(_lies_in(together, case, ranges) for case, ranges in cases):
        raise location.error("no case has these values; add one that does, or change them")
    return point


def baseline(written: Params, location: Location, dimensions: Dimensions, reader: Reader) -> Params:
    """The values of `search.baseline`.

    They may lie outside the space, but none is made up: gains are measured against them.
    """
    point = _read(written, location, dimensions, reader)
    if "seed" in dimensions.lists and "seed" not in dimensions.over:
        point.setdefault("seed", dimensions.lists["seed"][0])
    searched = [key for key in dimensions.in_every_trial() if len(dimensions.lists.get(key, ())) != 1]
    searched = [key for key in searched if key not in dimensions.formulas]
    cases = zip(dimensions.cases, dimensions.case_ranges, strict=True)
    fitting = [(case, ranges) for case, ranges in cases if point | case == case | point]
    if len(fitting) == 1:
        point = fitting[0][0] | point
        searched += fitting[0][1]
    if missing := [key for key in dict.fromkeys(searched) if key not in point]:
        raise location.error(f"gives no value for {listing(missing)}; add the one that your known recipe has")
    return {key: value for key, value in reader.keys.defaults.items() if key in dimensions.in_cases} | point


def _read(written: Params, location: Location, dimensions: Dimensions, reader: Reader) -> Params:
    known = [*dimensions.lists, *dimensions.ranges, *dimensions.in_cases]
    for key in written:
        if key in dimensions.formulas:
            raise location[key].error("is worked out by its formula; remove it here")
        if key in dimensions.over:
            raise location[key].error("takes all the values of search.over; remove it here")
        if key not in known:
            raise location[key].error(
                f"is not a key of this entry{did_you_mean(key, known) or '; remove it'}"
            )
    return {key: reader.one(key, value, location[key]) for key, value in written.items()}


def _lies_in(point: Params, case: Params, ranges: dict[str, Range]) -> bool:
    return all(
        _is_between(value, ranges[key]) if key in ranges else key in case and _is_among(value, [case[key]])
        for key, value in point.items()
    )


def _is_among(value: Any, choices: list[Any]) -> bool:
    return encode_value(value) in map(encode_value, choices)


def _is_between(value: Any, span: Range) -> bool:
    return type(value) in (int, float) and span.low <= value <= span.high


def _check_within(value: Any, span: Range, location: Location) -> None:
    if not _is_between(value, span):
        bounds = f"{spell(span.low)} to {spell(span.high)}"
        raise location.error(f"{shown(value)} is outside the range, {bounds}; change it or widen the range")
    steps = (value - span.low) / span.stride if span.stride else 0
    if abs(steps - round(steps)) > 1e-6:
        nearest = span.low + round(steps) * span.stride
        raise location.error(f"{shown(value)} is between two steps; try {nearest:.10g}")
