"""The one reader from a program's records to its curve.

Every record is kept in the order of its arrival (`arrivals.py`). How the program counts is one small record
(`axis.py`), which the entry gives or a trial shows (`evidence.py`). By it, each value gets its progress
(`placement.py`). When a trial shows something new, its values are placed again.
"""

import json
import math
from collections.abc import Iterator

from tuner.metrics.arrivals import Arrival, Arrivals, Kind, is_counter, step_in
from tuner.metrics.axis import Axis, Counting
from tuner.metrics.divergence import Divergence
from tuner.metrics.evidence import Evidence
from tuner.metrics.placement import Placement
from tuner.metrics.records import (
    MOST_POINTS,
    Comma,
    Curve,
    Row,
    Summary,
    comma_in,
    flattened,
    number_in,
    plain,
)

MARK = "_tune"  # the key of a record that is ours, and not the program's
OWN_EPOCH = "reported_epoch"  # the program's `epoch`, where progress is something else


def restart_mark(saved: int | None = None) -> Row:
    """A record that says that what follows may go back.

    `saved` is how many points the checkpoint covers, where that is known.
    """
    return {MARK: "restart", "saved": saved}


def overrun_mark() -> Row:
    """A record that says that what the program reported past its length does not count."""
    return {MARK: "overrun"}


def echo_mark(record: Row, ranks: int) -> Row:
    """A printed record that equals a recent one, on a stream that several ranks write to."""
    return {MARK: "echo", "record": record, "ranks": ranks}


class Points:
    """One trial's values of the metric. Its length is the number of those that are judged."""

    def __init__(self, axis: Axis, *, keeps_rows: bool = True) -> None:
        self.axis = axis
        self.keys: set[str] = set()
        self.latest: Row = {}  # the last value of each key
        self._unreadable: Row = {}  # of the metric and the progress key: the last text that was no number
        self._arrivals = Arrivals(keeps_rows=keeps_rows)
        self._divergence = Divergence(axis.metric)
        self._is_complete = False
        self._label = math.nan
        self._first_record: Row | None = None
        self._last_record: Row | None = None
        self._unclear: object = None  # the last value like "1,234"
        self._commas: set[Comma] = set()
        self._values = self._echoes = self._ranks = 0
        self._spelling: tuple[bool, float | None] | None = None  # as `_spelled` last used it
        self._read = 0  # how many arrivals the evidence and the placement have had

    def add(self, record: Row) -> None:
        mark = record.get(MARK)
        if mark is None:
            self._add_record(record, Kind.VALUE)
        elif mark == "echo":
            self._ranks = record["ranks"]
            self._add_record(record["record"], Kind.ECHO)
        elif mark == "restart":
            self._divergence.restart()
            saved = math.nan if record["saved"] is None else record["saved"]
            self._arrivals.append(Arrival(Kind.RESTART, value=saved), {})
        elif mark == "overrun":
            self._arrivals.append(Arrival(Kind.OVERRUN), {})

    def _add_record(self, nested: Row, kind: Kind) -> None:
        record, metric = flattened(nested), self.axis.metric
        self.keys.update(record)
        self.latest.update(record)
        label, value = (
            self._number(record, self.axis.key),
            self._number(record, metric) if metric else math.nan,
        )
        label = label if label is not None and math.isfinite(label) else math.nan
        self._label = self._label if math.isnan(label) else label
        self._commas.update(comma_in(each) for key, each in record.items() if key != self.axis.key)
        if kind != Kind.ECHO:
            where = self._values + 1 if math.isnan(self._label) else self._label
            self._divergence.add(
                nested, record, where, counts_epochs=self.axis.key == "epoch" and where is self._label
            )
        if value is None:
            sums_up = not math.isnan(label) and len(record) > 1 and not any(map(is_counter, record))
            if kind != Kind.ECHO:
                self._arrivals.append(Arrival(Kind.SUMMARY if sums_up else Kind.OTHER, label), record)
            return
        self._echoes += kind == Kind.ECHO
        self._values += kind != Kind.ECHO
        if kind == Kind.VALUE and self._first_record == record != self._last_record:
            kind = Kind.FIRST_AGAIN
        self._first_record, self._last_record = self._first_record or record, record
        if is_unclear := comma_in(record.get(metric or "")) == Comma.UNCLEAR:
            self._unclear = record[metric or ""]
        elif isinstance(record.get(metric or ""), int):
            self._commas.add(Comma.NOT_DECIMAL)
        self._arrivals.append(Arrival(kind, label, step_in(record, self.axis.key), value, is_unclear), record)

    def _number(self, record: Row, key: str) -> float | None:
        number = number_in(record, key)
        if number is None and record.get(key) is not None:
            self._unreadable[key] = record[key]
        return number

    def complete(self) -> None:
        """Say that the program has run to its end, which can show how it counts."""
        self._is_complete, self._spelling = True, None

    @property
    def _comma_factor(self) -> float | None:
        """What a value like "1,234" is worth, by the trial's other numbers. None if they do not tell."""
        if Comma.DECIMAL in self._commas:
            return 1e-3
        return 1.0 if Comma.NOT_DECIMAL in self._commas else None

    def _spelled(self, start: int) -> Iterator[tuple[Arrival, Row]]:
        """The arrivals without the echoes of other ranks, and with each comma read."""
        assert self._spelling
        all_ranks_print, factor = self._spelling
        for arrival, row in self._arrivals.since(start):
            if arrival.has_comma and factor:
                value = round(arrival.value * factor, 3)
                yield arrival._replace(value=value), row and row | {self.axis.metric or "": value}
            elif not arrival.has_comma and not (arrival.kind == Kind.ECHO and all_ranks_print):
                yield arrival, row

    @property
    def _placed(self) -> Placement:
        """The placement, brought up to date with the arrivals."""
        if self._spelling and self._read == len(self._arrivals):
            return self._placement
        # Where only one rank prints, a value that equals a recent one is no echo. A rank may lag behind.
        spelling = 2 * self._echoes >= self._values * (self._ranks - 1), self._comma_factor
        if spelling != self._spelling:
            self._spelling, self._read, self._evidence = spelling, 0, Evidence(self.axis)
            self._basis: object = None
        for arrival, _ in self._spelled(self._read):
            self._evidence.add(arrival)
        self._known, self._assumed = self._evidence.counting(is_complete=self._is_complete)
        if (basis := (self._assumed, bool(self._evidence.labels))) != self._basis:
            self._basis, self._read = basis, 0
            self._placement: Placement = Placement(self.axis, self._assumed, self._evidence)
        for arrival, row in self._spelled(self._read):
            self._placement.add(arrival, row)
        self._read, self._placement.is_complete = len(self._arrivals), self._is_complete
        return self._placement

    def __len__(self) -> int:
        return len(self._placed)

    @property
    def counting(self) -> Counting:
        """What is known of how the program counts."""
        _ = self._placed
        return self._known

    @property
    def first_labels(self) -> list[float]:
        """The first few different values of the progress key, as the program wrote them."""
        _ = self._placed
        return self._evidence.labels

    @property
    def reports(self) -> int:
        """How many points there have been, those that a restart took back too."""
        return self._placed.reports

    @property
    def is_counted(self) -> bool:
        """True if no record has said where it stands, so that each value counts as an epoch."""
        return not self.first_labels

    @property
    def counts_epochs(self) -> bool:
        return self.axis.key == "epoch" and not self.is_counted

    @property
    def is_restarting(self) -> bool:
        return self._placed.restart is not None

    @property
    def went_back_to_start(self) -> bool:
        return self._placed.went_back_to_start

    @property
    def progress(self) -> float:
        """The progress at the last point, or at the end of a later epoch that had none."""
        placed, count = self._placed, len(self)
        if count and placed.finished <= placed.positions[count - 1]:
            return placed.progress_at(count - 1, count)
        position = placed.finished if count else placed.furthest
        return plain(position + placed.offset) if math.isfinite(position) else 0

    @property
    def is_surely_at_end(self) -> bool:
        """True only if the last point cannot be one from within the last epoch."""
        placed, end = self._placed, self.axis.end
        if (
            end is None
            or not self.axis.is_end_certain
            or self.is_counted
            or not self
            or placed.earlier_stages
        ):
            return False
        reached = placed.positions[len(self) - 1] + (self.counting.counts_from == 0)
        if self.axis.key != "epoch":
            return reached >= end
        has_repeats = len(set(placed.positions[: len(self)])) < len(self) or (
            self.axis.last_counts and placed.has_repeats
        )
        logs_within = has_repeats or any(map(is_counter, self.keys)) or end <= 1
        return reached == end and (self._evidence.has_fractions or not logs_within)

    @property
    def has_overrun(self) -> bool:
        """Whether it took its length for what was left to do, as `range(start, start + epochs)` does."""
        placed, end = self._placed, self.axis.end
        if end is None or placed.continued_after is None or self.is_counted or not self:
            return False
        last = placed.positions[len(self) - 1]
        return last - placed.continued_after == end and last + (self.first_labels[0] == 0) > end

    @property
    def unreadable(self) -> object:
        """A value of the metric that could not be read as one number, or None."""
        unclear = self._unclear if self._comma_factor is None else None
        return self._unreadable.get(self.axis.metric or "", unclear)

    def remark(self) -> str:
        """What the user should know about how the records were read. Usually nothing."""
        key = self.axis.key
        if self and self.is_counted and key != "epoch":
            reported = ", ".join(sorted(self.keys))
            return f"the program never reported {key}, which program.progress names, only {reported}"
        for name, value in self._unreadable.items():
            if any(map(str.isdigit, str(value))):  # "n/a" only says that there is none
                what = f"the program reported {name} as {json.dumps(value):.80}, which is not one number"
                return f"{what}, so its curve has gaps"
        placed = self._placed
        if placed.earlier_stages and self.progress > placed.earlier_stages:
            return (
                f"the program began to count {key} anew after {plain(placed.earlier_stages)}, without a "
                f"restart, and its later values follow on; if it trains in stages, have its {key} count on"
            )
        return ""

    def where_diverged(self, *, has_ended: bool = False) -> str | None:
        """Where the trial diverged, in words; None if it has not.

        `has_ended` says that the program has gone, without being asked to.
        """
        found = self._divergence.found
        if has_ended or self.axis.quits_on_nan:
            is_cut_short = self.progress < (self.axis.end or 0)
            found = self._divergence.at_end(is_cut_short=is_cut_short, quits_on_nan=self.axis.quits_on_nan)
        if found is None:
            return None
        return f"{found.key} is {found.value} at {self.axis.key} {plain(found.since + self._placed.offset)}"

    def curve(self) -> Curve:
        """The finite values with their progress. Of a long curve: each stretch's lowest, highest and last."""
        placed, count = self._placed, len(self)
        width = 1 if count <= MOST_POINTS else math.ceil(3 * count / MOST_POINTS)
        curve = []
        for start in range(0, count, width):
            stretch = placed.values[start : min(count, start + width)]
            if finite := list(filter(math.isfinite, stretch)):
                telling = {stretch.index(min(finite)), stretch.index(max(finite))}
                telling |= {len(stretch) - 1} if math.isfinite(stretch[-1]) else set()
                curve += [(placed.progress_at(start + at, count), stretch[at]) for at in sorted(telling)]
        return curve

    def summary(self, damaged: int) -> Summary:
        curve = self.curve()
        return Summary(
            metric=self.axis.metric or "",
            epochs=self.progress,
            curve_epochs=[progress for progress, _ in curve],
            curve_values=[value for _, value in curve],
            keys=sorted(self.keys - {"epoch"}),
            damaged=damaged,
            counting=self.counting,
        )

    def rows(self) -> list[Row]:
        """A row for each value, and for each other position. Its `epoch` is the progress."""
        keeps_epoch = self.axis.key != "epoch"
        return [
            row | ({OWN_EPOCH: row["epoch"]} if keeps_epoch and "epoch" in row else {}) | {"epoch": progress}
            for progress, row in self._placed.rows()
        ]
