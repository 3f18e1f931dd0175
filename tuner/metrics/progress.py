"""Puts a program's records in order of progress, so that each point counts once.

Programs count in many ways: epochs from 1 or from 0, fractions of epochs, an epoch with a step, steps
alone, or not at all. They also go back, when they continue from a checkpoint that is older than their log.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from tuner.metrics.divergence import Divergence
from tuner.metrics.records import MOST_POINTS, Curve, Row, Summary, flattened, number_in, plain

STEP_KEYS = ("step", "global_step", "steps", "iter", "iteration", "batch", "batch_idx")
MARK = "_tune"  # the key of a record that is ours, and not the program's
OWN_EPOCH = "reported_epoch"  # the program's `epoch`, where progress is something else


@dataclass(frozen=True)
class Axis:
    """How one trial's progress is read."""

    metric: str | None  # None: any record is a point
    key: str = "epoch"
    end: int | float | None = None
    is_end_certain: bool = True  # False where it is a guess from a key's name, such as `num_epochs`


def restart_mark(saved: int | None = None) -> Row:
    """What follows may go back. `saved` is how many points the checkpoint covers, where that is known."""
    return {MARK: "restart", "saved": saved}


def overrun_mark() -> Row:
    """What it reported past its length does not count."""
    return {MARK: "overrun"}


class Points:
    """A point is a value of the metric. Its position is kept as reported, and shown as progress."""

    def __init__(self, axis: Axis, *, keeps_rows: bool = True) -> None:
        self.axis = axis
        self.keys: set[str] = set()
        self.latest: Row = {}  # the last value of each key
        self.unreadable: object = None  # a value of the metric that is no number
        self.unreadable_position: object = None
        self.is_counted = True  # no record has said where it stands
        self.reports = 0  # points added so far, those that were taken back too
        self.went_back_to_start = False  # after the latest restart
        self.overwritten_at: float | None = None  # where it went back without a restart
        self._continued_after: float | None = None  # the last position that the latest restart kept
        self._positions, self._steps, self._values = array("d"), array("d"), array("d")
        self._rows: dict[tuple[float, float], Row] | None = {} if keeps_rows else None
        self._other_rows: dict[float, Row] = {}  # by position: records without the metric
        self._unplaced: Row = {}
        self._divergence = Divergence(axis.metric)
        self._here: float | None = None
        self._furthest = -math.inf  # of any record
        self._finished = -math.inf  # of a record that sums up an epoch, with or without the metric
        self._restart: Row | None = None
        self._placed_points = 0  # those after them were counted, for want of a position
        self._first_record: Row | None = None
        self._last_record: Row | None = None
        self._has_zero = self._has_one = self._has_fractions = self._has_repeats = False
        self._is_spread = False

    def __len__(self) -> int:
        return len(self._values)

    def add(self, record: Row) -> None:
        if MARK in record:
            if record[MARK] == "restart":
                self._restart, self._here, self._placed_points = record, None, len(self)
                self.went_back_to_start = False
            elif record[MARK] == "overrun":
                self._cut_at_end()
            return
        outer_keys, record = record.keys(), flattened(record)
        self.keys.update(record)
        self.latest.update(record)
        position = number_in(record, self.axis.key)
        if position is not None and math.isfinite(position):
            self._move_to(position)
            if len(record) > 1 and record.keys().isdisjoint(STEP_KEYS):
                self._finished = max(self._finished, position)
        elif record.get(self.axis.key) is not None:
            self.unreadable_position = record[self.axis.key]
        metric = self.axis.metric
        value = number_in(record, metric) if metric else math.nan
        if value is not None:
            self._add_point(record, value)
        elif self._rows is not None:
            row = self._unplaced if self._here is None else self._other_rows.setdefault(self._here, {})
            row.update(record)
        if value is None and metric and record.get(metric) is not None:
            self.unreadable = record[metric]
        where = self._here if self._here is not None else len(self) + (value is None)
        # Within an object, such as one of scores by class, NaN often only means that there was no example.
        watched = {
            key: each
            for key, each in record.items()
            if key in outer_keys or key == metric or key.endswith("/loss")
        }
        self._divergence.add(watched, where, is_point=value is not None)

    def _move_to(self, position: float) -> None:
        if self._here is None:  # what came before, such as a trial validation, was no epoch
            self._keep_first(self._placed_points)
        self._here, self.is_counted = position, False
        self._furthest = max(self._furthest, position)
        self._has_zero |= position == 0
        self._has_one |= position == 1
        self._has_fractions |= position % 1 != 0

    def _add_point(self, record: Row, value: float) -> None:
        step = self._step_in(record)
        if self._restart is not None:
            self._go_back(record, step, self._restart["saved"])
        position = self._here if self._here is not None else self._positions[-1] + 1 if self else 1
        index = self._index_of(position, step)
        is_known = index < len(self) and self._positions[index] == position
        if not is_known and math.isnan(step) and index and self._positions[index - 1] == position:
            index, is_known = index - 1, True
        if is_known and not step < self._steps[index]:
            self._has_repeats = True
            if (
                self.overwritten_at is None
                and position < self._positions[-1]
                and value != self._values[index]
            ):
                self.overwritten_at = position
            self._values[index] = value
        else:
            self._is_spread |= is_known or (index > 0 and self._positions[index - 1] == position)
            self._positions.insert(index, position)
            self._steps.insert(index, -math.inf if math.isnan(step) else step)
            self._values.insert(index, value)
            self.reports += 1
        if self._rows is not None:
            self._rows.setdefault((position, self._steps[index]), {}).update(self._unplaced | record)
            self._unplaced = {}
        self._first_record = record if len(self) == 1 else self._first_record
        self._last_record = record

    def _step_in(self, record: Row) -> float:
        """Tells apart the points of one epoch. Without it, an epoch's lines are joined."""
        steps = (number_in(record, key) for key in STEP_KEYS if key in record and key != self.axis.key)
        return next((step for step in steps if step is not None), math.nan)

    def _index_of(self, position: float, step: float) -> int:
        """Of the first point that is not before this one."""
        if not self or position > self._positions[-1]:
            return len(self)
        start, end = bisect_left(self._positions, position), bisect_right(self._positions, position)
        return end if math.isnan(step) else bisect_left(self._steps, step, start, end)

    def _go_back(self, record: Row, step: float, saved: int | None) -> None:
        """The first point after a restart replaces its own and all later ones."""
        if self._here is not None:
            kept = self._index_of(self._here, -math.inf if math.isnan(step) else step)
        elif not math.isnan(step) and len(self) > 1 and self._steps[-2] < self._steps[-1]:
            kept = bisect_left(self._steps, step)
        elif record == self._first_record and record != self._last_record:
            kept = 0
        else:
            kept = len(self) if saved is None else saved
        self.went_back_to_start = kept == 0
        self._keep_first(kept)
        self._continued_after = self._positions[-1] if self else None
        self._restart, self._placed_points = None, len(self)
        if self._here is not None:
            self._furthest, self._finished = self._here, min(self._finished, self._here)
            self._other_rows = {at: row for at, row in self._other_rows.items() if at <= self._here}

    def _cut_at_end(self) -> None:
        assert self.axis.end is not None
        last = self.axis.end - self._counts_from_zero
        self._keep_first(bisect_right(self._positions, last))
        self._furthest, self._finished = min(self._furthest, last), min(self._finished, last)
        self._other_rows = {at: row for at, row in self._other_rows.items() if at <= last}

    def _keep_first(self, count: int) -> None:
        if self._rows is not None:
            for place in zip(self._positions[count:], self._steps[count:], strict=True):
                del self._rows[place]
        del self._positions[count:], self._steps[count:], self._values[count:]

    @property
    def _offset(self) -> int:
        """1 where it counts from 0. One that goes from 0 to its full length measured before it trained."""
        # TensorBoard's step may count epochs for the metric, and batches for other tags.
        counts_apart = self.axis.key != "epoch" and self._positions[:2].tolist() == [0, 1]
        furthest = self._positions[-1] if counts_apart else self._furthest
        has_reached_end = self.axis.end is not None and furthest >= self.axis.end
        return int(self._counts_from_zero and not has_reached_end)

    @property
    def _counts_from_zero(self) -> bool:
        counts_each = self.axis.key == "epoch" or self._has_one
        return self._has_zero and counts_each and not self._has_fractions

    def _progress_at(self, index: int) -> float:
        """The points of one epoch are spread evenly over it."""
        position = self._positions[index]
        if not self._is_spread or self._has_fractions or position + self._offset < 1:
            return plain(position + self._offset)
        start, end = bisect_left(self._positions, position), bisect_right(self._positions, position)
        count = end - start
        if end == len(self) and start:  # it may not be over, so it is taken to be like the one before
            count = max(count, start - bisect_left(self._positions, self._positions[start - 1]))
        return plain(round(position + self._offset - 1 + (index - start + 1) / count, 9))

    @property
    def progress(self) -> float:
        """At the last point, or at the end of a later epoch that had none."""
        if self and self._finished <= self._positions[-1]:
            return self._progress_at(len(self) - 1)
        position = self._finished if self else self._furthest
        return plain(position + self._offset) if math.isfinite(position) else 0

    @property
    def is_restarting(self) -> bool:
        return self._restart is not None

    @property
    def counts_epochs(self) -> bool:
        return self.axis.key == "epoch" and not self.is_counted

    @property
    def is_surely_at_end(self) -> bool:
        """False wherever its last point could also be one from within its last epoch."""
        end = self.axis.end
        if end is None or not self.axis.is_end_certain or self.is_counted or not self:
            return False
        if self.axis.key != "epoch":
            return self._positions[-1] >= end
        logs_within = self._has_repeats or not self.keys.isdisjoint(STEP_KEYS) or end <= 1
        return self._positions[-1] == end and (self._has_fractions or not logs_within)

    @property
    def has_overrun(self) -> bool:
        """Whether it took its length for what was left to do, as `range(start, start + epochs)` does."""
        end = self.axis.end
        if end is None or self._continued_after is None or self.is_counted or not self:
            return False
        return (
            self._positions[-1] - self._continued_after == end
            and self._positions[-1] + self._counts_from_zero > end
        )

    def where_diverged(self, *, has_ended: bool = False) -> str | None:
        found = self._divergence.at_end() if has_ended else self._divergence.found
        if found is None:
            return None
        key, value, position = found
        return f"{key} is {value} at {self.axis.key} {plain(position + self._offset)}"

    def curve(self) -> Curve:
        kept = (index for index in self._telling_indices() if math.isfinite(self._values[index]))
        return [(self._progress_at(index), self._values[index]) for index in kept]

    def _telling_indices(self) -> Iterator[int]:
        """All of a short curve. Of a long one, the lowest, highest and last point of each stretch."""
        width = 1 if len(self) <= MOST_POINTS else math.ceil(3 * len(self) / MOST_POINTS)
        for start in range(0, len(self), width):
            stretch = self._values[start : start + width]
            finite = list(filter(math.isfinite, stretch))
            ends = [stretch.index(pick(finite)) for pick in (min, max)] if finite[1:] else []
            if len(finite) == 1:
                ends = [stretch.index(finite[0])]
            yield from (start + index for index in sorted({*ends, len(stretch) - 1}))

    def summary(self, damaged: int) -> Summary:
        curve = self.curve()
        return Summary(
            metric=self.axis.metric or "",
            epochs=self.progress,
            curve_epochs=[progress for progress, _ in curve],
            curve_values=[value for _, value in curve],
            keys=sorted(self.keys - {"epoch"}),
            damaged=damaged,
        )

    def rows(self) -> list[Row]:
        """A row for each point, and for each other position. Its `epoch` is the progress."""
        assert self._rows is not None
        others = dict(self._other_rows)
        placed = []
        for index in reversed(range(len(self))):
            position = self._positions[index]
            row = others.pop(position, {}) | self._rows[position, self._steps[index]]
            placed.append((self._progress_at(index), row))
        if placed and self._unplaced:
            placed[0] = placed[0][0], placed[0][1] | self._unplaced
        placed.reverse()
        placed += [(plain(position + self._offset), row) for position, row in others.items()]
        return [self._with_progress(row, at) for at, row in sorted(placed, key=lambda pair: pair[0])]

    def _with_progress(self, row: Row, progress: float) -> Row:
        own = {OWN_EPOCH: row["epoch"]} if self.axis.key != "epoch" and "epoch" in row else {}
        return row | own | {"epoch": progress}
