"""The points of a sweep: every list crossed with every other, and with the cases."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from tuner.space.spelling import encode_value
from tuner.space.sweep import Params, Sweep

MOST_POINTS = 100_000


def points(sweep: Sweep) -> Iterator[Params]:
    """In the order of the lists, the last key changing fastest. Keys with a range are left out."""
    for case in sweep.cases or [{}]:
        for values in itertools.product(*sweep.choices.values()):
            yield {**sweep.fixed, **case, **dict(zip(sweep.choices, values, strict=True))}


def size(sweep: Sweep) -> int:
    """How many points there are, without making them. Ranges do not count."""
    return max(len(sweep.cases), 1) * math.prod(map(len, sweep.choices.values()))


def varying(sweep: Sweep) -> list[str]:
    """The keys that can differ from one trial to the next."""
    in_cases = dict.fromkeys(key for case in sweep.cases for key in case)
    differing = [
        key
        for key in in_cases
        if len({encode_value(case[key]) if key in case else None for case in sweep.cases}) > 1
    ]
    return [*differing, *(key for key, values in sweep.choices.items() if len(values) > 1), *sweep.ranges]


def values_of(sweep: Sweep, key: str) -> list[Any]:
    """Those that are listed for a key, wherever they are given. A range lists none."""
    in_cases = [case[key] for case in sweep.cases if key in case]
    return sweep.choices.get(key) or in_cases or ([sweep.fixed[key]] if key in sweep.fixed else [])
