"""What a program has reported, in the order of its arrival, reduced to what places a value."""

import math
import re
from array import array
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from tuner.metrics.records import Row, number_in

_COUNTER = re.compile(r"(?!.*per[_/])(.*[_/])?((time)?steps?|iters?|iterations?|updates|batch(_idx)?)")


class Kind(IntEnum):
    VALUE = 0  # of the metric
    FIRST_AGAIN = 1  # a value whose whole record equals the trial's first
    ECHO = 2  # a value that another rank may have printed already
    SUMMARY = 3  # a record without the metric that sums up an epoch
    OTHER = 4  # any other record, such as a heading or a batch's loss
    RESTART = 5  # `value` is the number of points that the checkpoint covers
    OVERRUN = 6


class Arrival(NamedTuple):
    """The numbers of one record, as it arrived. NaN stands for a number that the record does not have."""

    kind: float
    label: float = math.nan  # the record's own value of the progress key
    step: float = math.nan  # a counter that tells the values of one epoch apart
    value: float = math.nan
    has_comma: float = False  # as "1,234" has, which may be 1234 or 1.234

    @property
    def is_value(self) -> bool:
        return self.kind <= Kind.ECHO


class Arrivals:
    """A list of arrivals that takes 40 bytes for each, since a program may report a million times."""

    def __init__(self, *, keeps_rows: bool) -> None:
        self._numbers = array("d")
        self._rows: list[Row] | None = [] if keeps_rows else None

    def __len__(self) -> int:
        return len(self._numbers) // len(Arrival._fields)

    def append(self, arrival: Arrival, row: Row) -> None:
        self._numbers.extend(arrival)
        if self._rows is not None:
            self._rows.append(row)

    def since(self, start: int) -> Iterator[tuple[Arrival, Row]]:
        """The arrivals from `start` on, each with its record, or an empty one where rows are not kept."""
        width = len(Arrival._fields)
        for index in range(start, len(self)):
            numbers = self._numbers[index * width : (index + 1) * width]
            yield Arrival._make(numbers), self._rows[index] if self._rows else {}


def step_in(record: Row, progress_key: str) -> float:
    """The record's counter of steps, such as `global_step` or `valid_num_updates`. NaN if it has none."""
    steps = (number_in(record, key) for key in record if is_counter(key) and key != progress_key)
    return next((step for step in steps if step is not None and step % 1 == 0), math.nan)


@cache
def is_counter(key: str) -> bool:
    return _COUNTER.fullmatch(key) is not None
