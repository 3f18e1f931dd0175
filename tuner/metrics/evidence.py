"""Works out how a program counts from what one trial of it was seen to report."""

import math
from dataclasses import dataclass, field

from tuner.metrics.arrivals import Arrival, Kind
from tuner.metrics.axis import Axis, Counting

_FIRST = 4  # labels are enough to show a habit


@dataclass
class _Opening:
    """The reports of the run that began the training, up to its first restart."""

    values: int = 0
    unlabelled: int = 0  # values before the first label
    sizes: dict[float, int] = field(default_factory=dict)  # how many values each of the first labels has
    steps: list[float] = field(default_factory=list)  # of the first values
    labels: list[float] = field(default_factory=list)  # the first few, of any record
    alternates: bool = True  # a value without a label, a new label without a value, and so on
    follows_training: bool = False  # another record came before the first value
    is_over: bool = False


class Evidence:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self.opening = _Opening()
        self.labels: list[float] = []  # the first few that differ, of any record and any run
        self.has_fractions = False
        self._counted: list[float] = []  # the first few that count the metric's progress
        self._furthest, self._stride = -math.inf, 1.0  # of those
        self._continued_after = math.inf  # the furthest at the latest restart
        self._here = math.nan
        self._ends_in_label = self._had_no_save = False
        self._run: dict[float, int] = {}  # how many values each of the latest run's first labels has
        self._usual: int | None = None  # how many a whole epoch has that does not begin a run
        self._repeats_zero = False  # a continued run reported 0, and then went on where it had left off

    def add(self, arrival: Arrival) -> None:
        if arrival.kind == Kind.RESTART:
            self._here, self._run = math.nan, {}
            self._had_no_save = arrival.value == 0
            self.opening.is_over = self.opening.values > 0
            self._continued_after = self._furthest if self.opening.is_over else math.inf
            return
        if self._had_no_save and not (self.labels and arrival.label > self.labels[0]):
            self.opening, self._continued_after = _Opening(), math.inf  # it has indeed started over
        self._had_no_save = False
        is_new_label = not math.isnan(arrival.label) and arrival.label != self._here
        if is_new_label:
            self._here = arrival.label
            self.has_fractions |= self._here % 1 != 0
            _note(self.labels, self._here)
        # TensorBoard's step may count epochs for the metric, and batches for other tags.
        if not math.isnan(self._here) and (arrival.is_value or self._axis.key == "epoch"):
            _note(self._counted, self._here)
            if self._here > self._furthest:
                self._stride = self._here - self._furthest if self._counted[1:] else 1
                self._furthest = self._here
        if not self.opening.is_over:
            self._add_to_opening(arrival, is_new_label)
        if arrival.is_value and not math.isnan(self._here) and len(self._run) < _FIRST:
            self._run[self._here] = self._run.get(self._here, 0) + 1
            labels = list(self._run)
            if labels[2:] and self._usual is None:
                self._usual = self._run[labels[1]]
            if self.opening.is_over and labels[0] == 0 and len(labels) == 2:
                self._repeats_zero |= labels[1] > (self._counted[1:2] or [1])[0]
        if not self.opening.is_over:
            self.opening.sizes = self._run
        if arrival.is_value or is_new_label:
            self._ends_in_label = not arrival.is_value

    def _add_to_opening(self, arrival: Arrival, is_new_label: bool) -> None:
        opening = self.opening
        if is_new_label:
            _note(opening.labels, self._here)
            opening.alternates &= opening.values > 0 and not (arrival.is_value or self._ends_in_label)
        if not arrival.is_value:
            opening.follows_training |= not opening.values
            return
        opening.alternates &= self._ends_in_label or not opening.values
        opening.values += 1
        if len(opening.steps) < 2:
            opening.steps.append(arrival.step)
        opening.unlabelled += math.isnan(self._here)

    def counting(self, *, is_complete: bool) -> tuple[Counting, Counting]:
        """What is known, and that with the likeliest answer to all else. The axis overrides both."""
        given = self._axis.counting
        key_follows = self._key_follows(is_complete) if given.key_follows is None else given.key_follows
        validates_first = given.validates_first
        if validates_first is None and key_follows is not None:
            validates_first = not key_follows and self._validates_first(is_complete)
        known = given.filled(
            Counting(
                self._counts_from(validates_first, is_complete), validates_first, key_follows, self._usual
            )
        )
        likely = Counting(
            counts_from=int(self._counted[:1] != [0]),
            validates_first=False,
            key_follows=bool(self.labels) and self.labels[0] > 1,
        )
        return known, known.filled(likely)

    def _key_follows(self, is_complete: bool) -> bool | None:
        """Whether a value belongs to the label after it.

        Until the end, that looks like a first validation.
        """
        if not self.opening.alternates:
            return False
        return bool(self.opening.values and self._ends_in_label) if is_complete else None

    def _validates_first(self, is_complete: bool) -> bool | None:
        opening, end = self.opening, self._axis.end
        if not opening.values or (opening.unlabelled and self.labels):
            return True if opening.values else None
        first_step, second_step = [*opening.steps, math.nan][:2]
        if first_step == 0 and second_step > 1:
            return True
        if 0 <= first_step < second_step:
            return False
        if not self.labels:  # only the number of all its values can tell
            if end is None or end <= 1:
                return False if is_complete or opening.values > 2 else None
            if not is_complete or opening.is_over:
                return None
            left_over = opening.values % end if opening.values > end else 0
            return (left_over == 1 and not opening.follows_training) or opening.values == end + 2
        first, *others = opening.sizes.values()
        if first == 1 and (opening.labels[-1] > next(iter(opening.sizes)) or self.has_fractions):
            return False
        if self._usual and (others or first > self._usual):
            return first == self._usual + 1
        if not is_complete:
            return None
        return bool(others) and list(self._run.values())[-1:] == [first - 1]

    def _counts_from(self, validates_first: bool | None, is_complete: bool) -> int | None:
        labels, end = self._counted, self._axis.end
        if not self.labels:
            # Its first label may be yet to come, while `validates_first` is known from another trial.
            is_early = self.opening.values < 2 and not (is_complete and self.opening.values)
            return None if validates_first is None or is_early else 1
        if not labels:
            return 1 if self.labels[0] > 0 else None
        if labels[0] > 0 or self.has_fractions or self._repeats_zero and validates_first is False:
            return 1
        if labels[0] < 0:  # the value before training has the label -1
            return int(labels[1] != 0) if labels[1:] else None
        if not labels[1:] and not is_complete:
            return None
        if self._axis.key != "epoch" and labels[1:2] != [1]:
            return 1
        # Either epochs count from 0, or the value at 0 was taken before training.
        at_zero = self.opening.sizes.get(0, 0)
        if at_zero > 1 or (self.opening.unlabelled and validates_first):
            return 0
        if at_zero == 1 and self._axis.counting.validates_first:
            return 1
        if end and self._furthest >= end:
            if next(iter(self._run), -math.inf) <= self._continued_after:
                return 1
            # A continued program may be training its whole length again, which only its end shows.
            return int(self._furthest - self._continued_after != end) if is_complete else None
        return 0 if end is None or (is_complete and self._furthest + self._stride >= end) else None


def _note(labels: list[float], label: float) -> None:
    if len(labels) < _FIRST and label not in labels:
        labels.append(label)
