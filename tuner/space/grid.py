"""The points of a sweep: every list crossed with every other, and with the cases."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from tuner.space.conditions import formula
from tuner.space.formulas import may_run, worked_out
from tuner.space.spelling import encode_value
from tuner.space.sweep import Params, Range, Sweep

MOST_POINTS = 100_000


def points(sweep: Sweep) -> Iterator[Params]:
    """Every point of the grid, the last key changing fastest. Keys with a range are left out."""
    for case in sweep.cases or [{}]:
        for values in itertools.product(*sweep.choices.values()):
            point = {**sweep.fixed, **case, **dict(zip(sweep.choices, values, strict=True))}
            if may_run(sweep, point := worked_out(sweep.formulas, point)):
                yield point


def draw(sweep: Sweep, generator: random.Random, *, ends_only: bool = False) -> Params:
    """A point at random, whatever `search.where` says of it."""
    case = generator.randrange(len(sweep.cases)) if sweep.cases else None
    point = sweep.fixed | ({} if case is None else sweep.cases[case])
    point |= {key: generator.choice(values) for key, values in sweep.choices.items()}
    for key, span in (sweep.ranges | (sweep.case_ranges[case or 0] if sweep.case_ranges else {})).items():
        share = generator.randrange(2) if ends_only else generator.random()
        value = (
            span.low * (span.high / span.low) ** share
            if span.log
            else span.low + share * (span.high - span.low)
        )
        if span.stride:
            value = span.low + round((value - span.low) / span.stride) * span.stride
        point[key] = min(max(value, span.low), span.high)
    return worked_out(sweep.formulas, point)


def size(sweep: Sweep) -> int:
    """How many points there are, without making them. Ranges and conditions do not count."""
    return max(len(sweep.cases), 1) * math.prod(map(len, sweep.choices.values()))


def varying(sweep: Sweep) -> list[str]:
    """The keys that can differ from one trial to the next."""
    in_cases = dict.fromkeys(key for case in sweep.cases for key in case)
    differing = [
        key
        for key in in_cases
        if len({encode_value(case[key]) if key in case else None for case in sweep.cases}) > 1
    ]
    listed = [key for key, values in sweep.choices.items() if len(values) > 1]
    return list(dict.fromkeys([*differing, *listed, *(key for key, _ in all_ranges(sweep))]))


def run_keys(sweep: Sweep) -> list[str]:
    """The keys that differ between the runs of one configuration: `search.over`'s, and formulas of those."""
    keys = list(sweep.search.over)
    for key, text in sweep.formulas.items() if keys else ():
        keys += [key] if set(keys) & set(formula(text).names) else []
    return keys


def all_keys(sweep: Sweep) -> list[str]:
    """The keys that any trial has."""
    in_cases = (key for case in sweep.cases for key in case)
    in_ranges = (key for key, _ in all_ranges(sweep))
    return list(dict.fromkeys([*sweep.fixed, *sweep.choices, *in_cases, *in_ranges, *sweep.formulas]))


def all_ranges(sweep: Sweep) -> list[tuple[str, Range]]:
    """Every range with its key, those of the cases too, where a key may have several."""
    return list(
        dict.fromkeys(pair for ranges in (sweep.ranges, *sweep.case_ranges) for pair in ranges.items())
    )


def range_of(sweep: Sweep, key: str) -> Range | None:
    """A range that spans all of the key's ranges."""
    spans = [span for name, span in all_ranges(sweep) if name == key]
    if len(spans) < 2:
        return spans[0] if spans else None
    low, high = min(span.low for span in spans), max(span.high for span in spans)
    return Range(low, high, log=all(span.log for span in spans), integer=all(span.integer for span in spans))


def values_of(sweep: Sweep, key: str) -> list[Any]:
    """The values that are listed for a key, wherever they are given. A range lists none."""
    in_cases = [case[key] for case in sweep.cases if key in case]
    listed = sweep.choices.get(key) or sweep.search.over.get(key)
    return listed or in_cases or ([sweep.fixed[key]] if key in sweep.fixed else [])
