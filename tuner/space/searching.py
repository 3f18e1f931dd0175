"""Settles an entry's search: its method, its budget and its starting points."""

from typing import Any

from tuner.errors import did_you_mean
from tuner.metrics import goal_by_name
from tuner.space.dimensions import Dimensions
from tuner.space.document import Location
from tuner.space.entry import Entry, Given
from tuner.space.rules import shown
from tuner.space.sections import read_section
from tuner.space.spelling import encode_value, spell
from tuner.space.sweep import METHODS, Confirm, Params, Range, SearchSpec
from tuner.space.values import Reader, steps_of
from tuner.wording import listing

DEFAULT_TRIALS = 30


def read_search(entry: Entry, dimensions: Dimensions, reader: Reader) -> SearchSpec:
    """For a grid, this also turns stepped ranges into lists."""
    given = read_section(entry, "search")
    values = {key: item.value for key, item in given.items()}
    method = values.setdefault("method", "auto" if dimensions.ranges else "grid")
    if METHODS[method].is_exhaustive:
        for key in list(dimensions.ranges):
            dimensions.lists[key] = steps_of(key, dimensions.ranges.pop(key), dimensions.locations[key])
    elif "trials" not in values and "gpu_hours" not in values:
        values["trials"] = DEFAULT_TRIALS
        reader.notes.append(
            f"{entry.location}: no budget is given, so the search ends after at most {DEFAULT_TRIALS} "
            "trials; set search.trials or search.gpu_hours"
        )
    if METHODS[method].has_own_stopper and "stopping" in values:
        reader.notes.append(
            f"{given['stopping'].location}: not used, because the {method} method makes its own stopping "
            f"decisions; for {values.pop('stopping')}, set search.method to random or tpe"
        )
    if "metric" in values and "goal" not in values:
        values["goal"] = _assumed_goal(given["metric"], reader.notes)
    if "start" in values:
        location = given["start"].location
        values["start"] = [
            _starting_point(point, location[index], dimensions, reader)
            for index, point in enumerate(values["start"])
        ]
    if "baseline" in values:
        values["baseline"] = _baseline(given["baseline"], dimensions, reader)
        values.setdefault("confirm", Confirm(top=1))  # one run of each could not tell a gain from luck
    if "from" in values:
        values["from_"] = values.pop("from")
    return SearchSpec(**values)


def _baseline(given: Given, dimensions: Dimensions, reader: Reader) -> Params:
    """It may lie outside the space, but nothing is made up for it: it is what gains are measured against."""
    in_cases = {key for case in dimensions.cases for key in case}
    known = [*dimensions.lists, *dimensions.ranges, *in_cases]
    point = {}
    for key, value in given.value.items():
        if key not in known:
            fix = did_you_mean(key, known) or "; remove it"
            raise given.location[key].error(f"is not a key of this entry{fix}")
        point[key] = reader.one(key, value, given.location[key])
    if "seed" in dimensions.lists:
        point.setdefault("seed", dimensions.lists["seed"][0])
    fitting = [
        case for case in dimensions.cases if all(point.get(key, case[key]) == case[key] for key in case)
    ]
    if len(fitting) == 1:
        point = fitting[0] | point
    searched = [key for key in dimensions.in_every_trial() if len(dimensions.lists.get(key, ())) != 1]
    if missing := [key for key in searched if key not in point]:
        raise given.location.error(
            f"gives no value for {listing(missing)}; add the one that your known recipe has"
        )
    defaults = {key: value for key, value in reader.keys.defaults.items() if key in in_cases}
    return defaults | point


def _assumed_goal(metric: Given, notes: list[str]) -> str:
    goal = goal_by_name(metric.value)
    name = shown(metric.value)
    if goal == "min":
        notes.append(
            f'{metric.location}: no goal is given, and {name} is minimised, going by its name; add "goal": '
            '"max" if higher is better, or "goal": "min" to silence this'
        )
    elif goal is None:
        notes.append(
            f'{metric.location}: no goal is given, so {name} is maximised; add "goal": "min" '
            'if lower is better, or "goal": "max" to silence this'
        )
    return goal or "max"


def _starting_point(written: Params, location: Location, dimensions: Dimensions, reader: Reader) -> Params:
    in_cases = {key for case in dimensions.cases for key in case}
    known = [*dimensions.lists, *dimensions.ranges, *in_cases]
    point = {}
    for key, value in written.items():
        if key not in known:
            fix = did_you_mean(key, known) or "; remove it"
            raise location[key].error(f"is not a key of this entry{fix}")
        point[key] = reader.one(key, value, location[key])
        if key in dimensions.ranges:
            _check_within(point[key], dimensions.ranges[key], location[key])
        elif key in dimensions.lists and not _is_among(point[key], dimensions.lists[key]):
            problem = f"{shown(value)} is not among the entry's values, {shown(dimensions.lists[key])}"
            raise location[key].error(f"{problem}; add it there")
    together = in_cases & point.keys()
    if together and not any(
        all(key in case and _is_among(point[key], [case[key]]) for key in together)
        for case in dimensions.cases
    ):
        raise location.error("no case has these values; add one that does, or change them")
    return point


def _is_among(value: Any, choices: list[Any]) -> bool:
    return encode_value(value) in map(encode_value, choices)


def _check_within(value: Any, span: Range, location: Location) -> None:
    if type(value) not in (int, float) or not span.low <= value <= span.high:
        bounds = f"{spell(span.low)} to {spell(span.high)}"
        raise location.error(f"{shown(value)} is outside the range, {bounds}; change it or widen the range")
    steps = (value - span.low) / span.stride if span.stride else 0
    if abs(steps - round(steps)) > 1e-6:
        nearest = span.low + round(steps) * span.stride
        raise location.error(f"{shown(value)} is between two steps; try {nearest:.10g}")
