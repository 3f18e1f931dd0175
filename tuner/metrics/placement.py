"""Gives each value its progress, by one record of how the program counts."""

import math
from array import array
from bisect import bisect_left, bisect_right

from tuner.metrics.arrivals import Arrival, Kind
from tuner.metrics.axis import Axis, Counting
from tuner.metrics.evidence import Evidence
from tuner.metrics.records import NOT_JUDGED, Row, plain


class Placement:
    """The values that count, by position: their label, or their number where the program gives none."""

    def __init__(self, axis: Axis, counting: Counting, evidence: Evidence) -> None:
        self._axis, self._counting, self._evidence = axis, counting, evidence
        self.offset = int(counting.counts_from == 0)
        self.is_complete = False
        self.positions, self._steps, self.values = array("d"), array("d"), array("d")
        self.reports = 0  # values placed so far, those that were taken back too
        self.furthest = self.finished = -math.inf  # of any record; of one that sums up an epoch
        self.restart: Arrival | None = None  # that no value has followed yet
        self.went_back_to_start = False  # after the latest restart
        self.continued_after: float | None = None  # the last position that the latest restart kept
        self.earlier_stages = 0.0  # the length of what came before the program began to count anew
        self.has_repeats = False  # some label has several values
        self._rows: list[Row] = []
        self._other_rows: dict[float | None, Row] = {}  # by position: records without the metric
        self._untrained: Row = {}
        self._here: float | None = None
        self._waiting: list[tuple[Arrival, Row]] = []  # for the label that follows them
        self._begins_run = True
        self._is_label_used = False  # a value has come since the last record with a label
        self._doubted: int | None = None  # the index of a continued run's first value, which may be left over
        self._stage_start: int | None = None

    def add(self, arrival: Arrival, row: Row) -> None:
        if arrival.kind == Kind.RESTART:
            self.restart, self._here, self._waiting, self._doubted = arrival, None, [], None
            self._begins_run, self.went_back_to_start = True, False
        elif arrival.kind == Kind.OVERRUN:
            assert self._axis.end is not None
            self._go_back(bisect_right(self.positions, last := self._axis.end - self.offset), last)
        elif arrival.is_value and self._counting.key_follows and math.isnan(arrival.label):
            self._waiting.append((arrival, row))
        else:
            if not math.isnan(arrival.label):
                self._here, self._is_label_used = arrival.label, False
                while self._waiting:
                    self._add_value(*self._waiting.pop(0))
            if arrival.is_value:
                self._add_value(arrival, row)
                self._is_label_used = True
            position = None if self._here is None else self._here + self.earlier_stages
            if row and not arrival.is_value:
                self._other_rows.setdefault(position, {}).update(row)
            if position is not None:
                self.furthest = max(self.furthest, position)
                self.finished = (
                    max(self.finished, position) if arrival.kind == Kind.SUMMARY else self.finished
                )

    def _add_value(self, arrival: Arrival, row: Row) -> None:
        may_be_untrained, self._begins_run = self._begins_run and self._counting.validates_first, False
        if self._axis.metric and self._is_before_training(arrival, bool(may_be_untrained)):
            self._untrained = self._untrained or row
            return
        if self.restart is not None:
            self._continue_at(arrival, self.restart.value)
        if row and None in self._other_rows:
            row = self._other_rows.pop(None) | row
        position = len(self.values) + 1 if self._here is None else self._here + self.earlier_stages
        if self.values and position < self.positions[-1] and not self._axis.last_counts:
            self.earlier_stages, self._stage_start = self.positions[-1] + self.offset, len(self.values)
            position = (self._here or 0) + self.earlier_stages
        start, end = self._group(position)
        self.has_repeats |= end > start
        if end > start and self._replaces(arrival, end - 1):
            self.values[end - 1], self._rows[end - 1] = arrival.value, self._rows[end - 1] | row
            return
        for kept, new in (
            (self.positions, position),
            (self._steps, arrival.step),
            (self.values, arrival.value),
        ):
            kept.insert(end, new)
        self._rows.insert(end, row)
        self.reports += 1
        if may_be_untrained and self._here is not None and not self._evidence.opening.unlabelled:
            self._doubted = end
        elif self._doubted is not None:
            self._settle_doubt(self._doubted, start, end)

    def _settle_doubt(self, doubted: int, start: int, end: int) -> None:
        """A continued run's first value was taken before training if its epoch has one value too many."""
        if doubted < start:
            self._doubted = None
        elif end - start >= self._size_before(start):
            self._doubted = None
            may_be_a_test = self._is_label_used and self.positions[end] + self.offset == self._axis.end
            if not may_be_a_test or self.values[doubted] == self.values[doubted - 1]:
                self._remove(slice(doubted, doubted + 1))
                self.reports -= 1

    def _is_before_training(self, arrival: Arrival, may_be_untrained: bool) -> bool:
        if self._here is None:
            # A continued run that validates first says where it is, if it counts steps.
            return bool(self._evidence.labels) or (may_be_untrained and not arrival.step > 0)
        first_label = next(iter(self._evidence.opening.sizes), None)
        is_like_the_first = self._here == first_label and not self._evidence.opening.unlabelled
        return self._here + self.offset <= 0 or (may_be_untrained and is_like_the_first)

    def _replaces(self, arrival: Arrival, index: int) -> bool:
        """Whether a value takes the place of the last one with its label."""
        if self._axis.last_counts:
            return not arrival.step > self._steps[index]
        names_one_moment = arrival.step == self._steps[index] or (
            self._evidence.has_fractions or self._has_gaps
        )
        return names_one_moment and arrival.value == self.values[index]

    @property
    def _has_gaps(self) -> bool:
        """Whether labels count steps, so that two equal ones mean the same weights."""
        return self._axis.key != "epoch" and self.positions[0] + self.offset > 1

    def _continue_at(self, arrival: Arrival, saved: float) -> None:
        """The first value after a restart replaces its own place and all later ones."""
        position, steps = None, self._steps
        if self._here is not None:
            self.earlier_stages *= saved != 0
            start, end = self._group(position := self._here + self.earlier_stages)
            if end > start and not math.isnan(arrival.step + steps[start]):
                kept = bisect_left(steps, arrival.step, start, end)
            elif arrival.value in self.values[start:end]:
                kept = self.values.index(arrival.value, start, end)
            else:
                kept = int(saved) if start < saved < start + self._size_before(start) else start
        elif len(steps) > 1 and steps[-2] < steps[-1] and not math.isnan(arrival.step):
            kept = bisect_left(steps, arrival.step)
        elif arrival.kind == Kind.FIRST_AGAIN:
            kept = 0
        else:
            kept = len(self.values) if math.isnan(saved) else int(saved)
        self._go_back(kept, position)
        self.restart, self.went_back_to_start = None, not self.values
        self.continued_after = self.positions[-1] if self.values else None

    def _go_back(self, count: int, position: float | None) -> None:
        self._remove(slice(count, None))
        if position is not None:
            self.furthest, self.finished = min(self.furthest, position), min(self.finished, position)
            self._other_rows = {at: row for at, row in self._other_rows.items() if (at or 0) <= position}

    def _remove(self, indices: slice) -> None:
        del self.positions[indices], self._steps[indices], self.values[indices], self._rows[indices]

    def _group(self, position: float) -> tuple[int, int]:
        """The range of the indices of that position's values."""
        return bisect_left(self.positions, position), bisect_right(self.positions, position)

    def _size_before(self, start: int) -> int:
        """How many values the position before this index has; before the first, the usual number."""
        return (
            start - bisect_left(self.positions, self.positions[start - 1])
            if start
            else self._axis.counting.per_epoch or 1
        )

    def __len__(self) -> int:
        """How many values are judged. They are the first."""
        if self._doubted is not None and not (self.is_complete and self._is_within_length):
            return self._doubted
        return len(self.values) - self._ends_in_a_test

    @property
    def _is_within_length(self) -> bool:
        return self.positions[-1] + self.offset <= (self._axis.end or math.inf)

    @property
    def _ends_in_a_test(self) -> bool:
        """Whether the count of the others leaves the last value over, as it does a final test."""
        last, end = len(self.values) - 1, self._axis.end
        if last < 1 or self._axis.last_counts:
            return False
        if not self._evidence.labels:
            return self.is_complete and last == end and last > 1
        if self._stage_start == last:
            return True
        start, _ = self._group(self.positions[last])
        is_at_end = self.is_complete or self.positions[last] + self.offset >= (end or math.inf)
        if start == last or not is_at_end or self._steps[last] > self._steps[last - 1]:
            return False
        size = self._size_before(start)
        is_regular = start == size or (start > size and self._size_before(start - size) == size)
        return self._steps[last] == self._steps[last - 1] or (is_regular and last - start == size)

    def progress_at(self, index: int, count: int) -> float:
        """The progress of one of the first `count` values. Those of one epoch are spread evenly over it."""
        position = self.positions[index]
        if (index and not self.has_repeats) or position + self.offset <= 0:
            return plain(position + self.offset)
        start, end = self._group(position)
        size, width = min(end, count) - start, 1.0
        if self._evidence.has_fractions:
            width = position - (self.positions[start - 1] if start else 0)
        elif end >= count and not self.is_complete:  # it is taken to become like the one before
            size = max(size, self._size_before(start))
        return plain(round(position + self.offset - width * (1 - (index - start + 1) / size), 9))

    def rows(self) -> list[tuple[float, Row]]:
        """A row for each value, and for each other position, each with its progress."""
        others, count = dict(self._other_rows), len(self)
        placed = [
            (self.progress_at(index, count), others.pop(self.positions[index], {}) | self._rows[index])
            for index in reversed(range(count))
        ][::-1]
        unplaced = others.pop(None, {})
        if placed:
            at, row = placed[-1]
            placed[-1] = at, row if self._evidence.labels else row | unplaced
            placed += [
                (at, row | {NOT_JUDGED: "after training"}) for row in self._rows[-1:] if self._ends_in_a_test
            ]
        if self._untrained:
            placed.append(
                (0, others.pop(-self.offset, {}) | self._untrained | {NOT_JUDGED: "before training"})
            )
        placed += [(plain((position or 0) + self.offset), row) for position, row in others.items()]
        return sorted(placed, key=lambda pair: pair[0])
