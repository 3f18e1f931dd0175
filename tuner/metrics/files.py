"""Reading and writing metrics files, which hold a JSON object on each line."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from tuner.metrics.axis import PLAIN, Axis
from tuner.metrics.progress import MARK, Points
from tuner.metrics.records import Row, number_in, records_in
from tuner.metrics.sources.tail import Tail, opened

WHOLE_EPOCHS = Axis(None, counting=PLAIN, last_counts=True)


class Reports:
    """An attempt's two metrics files as points: what it was handed, and what it has added so far."""

    def __init__(self, earlier: Path, own: Path, axis: Axis, *, keeps_rows: bool = True) -> None:
        self._earlier, self._own, self._axis, self._keeps_rows = earlier, own, axis, keeps_rows
        self._begin()

    def _begin(self) -> None:
        self.points = Points(self._axis, keeps_rows=self._keeps_rows)
        self.damaged = 0  # lines of its own file
        self.saved: int | None = None  # points that the checkpoint covered when the attempt began
        self._tail = Tail()
        for record in records_of(self._earlier):
            self.points.add(record)
            if record.get(MARK) == "restart":
                self.saved = record["saved"]

    @property
    def size(self) -> int:
        return self._tail.offset

    def read(self, *, is_final: bool = False) -> bool:
        """Read on, and return whether there was anything new.

        Until `is_final`, half a last line is no damage.
        """
        file = opened(self._own)
        if file is None:
            return False
        with file:
            if is_rewritten := self._tail.is_stale(file):
                self._begin()
            before = self._tail.offset
            for records, is_whole in map(records_in, self._tail.lines(file, is_final=is_final)):
                self.damaged += not is_whole
                for record in records:
                    self.points.add(record)
        return is_rewritten or self._tail.offset != before


def read_rows(path: Path, *, still_written: bool = False) -> tuple[list[Row], int]:
    """A file of the built-in trainer's as one row for each whole epoch, and its number of damaged lines."""
    points, damaged = Points(WHOLE_EPOCHS), 0
    for records, is_whole in _lines_of(path, is_final=not still_written):
        damaged += not is_whole
        for record in records:
            epoch = number_in(record, "epoch")
            points.add(record | {"epoch": math.ceil(epoch)} if epoch and math.isfinite(epoch) else record)
    return points.rows(), damaged


def add_evaluations(rows: list[Row], evaluations: list[Row]) -> list[Row]:
    """Join to each epoch's row what `tune eval --follow` measured for that epoch."""
    joined: dict[float, Row] = {}
    for row in rows + evaluations if evaluations else ():
        joined[row["epoch"]] = joined.get(row["epoch"], {}) | row
    return [joined[epoch] for epoch in sorted(joined)] or rows


def records_of(path: Path) -> Iterator[Row]:
    return (record for records, _ in _lines_of(path) for record in records)


def damaged_lines(path: Path) -> int:
    return sum(not is_whole for _, is_whole in _lines_of(path))


def _lines_of(path: Path, *, is_final: bool = True) -> Iterator[tuple[list[Row], bool]]:
    if file := opened(path):
        with file:
            yield from map(records_in, Tail().lines(file, is_final=is_final))


def append_records(path: Path, records: Iterable[Row]) -> None:
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
