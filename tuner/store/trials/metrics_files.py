"""An attempt's two metrics files as points: what it was handed, and what it has added so far."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tuner.metrics.progress import MARK, Axis, Points, restart_mark
from tuner.metrics.records import Row, records_in
from tuner.metrics.sources.tail import Tail, opened


class Reports:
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
        """Whether there was anything new. Until `is_final`, half a last line is not damage."""
        file = opened(self._own)
        if file is None:
            return False
        with file:
            if is_rewritten := self._tail.is_stale(file):
                self._begin()
            before = self._tail.offset
            for line in self._tail.lines(file, is_final=is_final):
                records, is_whole = records_in(line.decode("utf-8-sig", errors="replace"))
                self.damaged += not is_whole
                for record in records:
                    self.points.add(record)
        return is_rewritten or self._tail.offset != before


def records_of(path: Path) -> Iterator[Row]:
    if file := opened(path):
        with file:
            for line in Tail().lines(file, is_final=True):
                yield from records_in(line.decode("utf-8-sig", errors="replace"))[0]


def damaged_lines(path: Path) -> int:
    if not (file := opened(path)):
        return 0
    with file:
        return sum(not records_in(line.decode("utf-8-sig", errors="replace"))[1] for line in file)


def append_records(path: Path, records: Iterable[Row]) -> None:
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def mark_restart(earlier: Path, saved: int | None) -> None:
    append_records(earlier, [restart_mark(saved)])
