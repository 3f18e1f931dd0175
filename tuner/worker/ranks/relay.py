"""Passes on what a rank prints, and appends the numbers in it to the metrics file."""

import os
import select
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tuner.common.files import names_in, publish_folder
from tuner.metrics.files import append_records
from tuner.metrics.records import Row
from tuner.metrics.sources.printed import Printed

REPORTER = "reporter"  # in the attempt's folder: whichever rank creates it is the one that is read
HEAD_START = 5.0  # seconds that rank 0 has, so that it is the one wherever it prints the metric at all
_MOST_HELD = 10_000


class Reporter:
    """Appends one rank's records. Of several ranks only one does: the first, or else one with the metric."""

    def __init__(self, metrics: Path, metric: str, rank: int, ranks: int) -> None:
        self._metrics, self._metric, self._rank = metrics, metric, rank
        self._is_chosen = True if ranks == 1 else None
        self._held: deque[Row] = deque(maxlen=_MOST_HELD)
        self._due: float | None = None  # when it may choose itself

    @property
    def is_waiting(self) -> bool:
        return self._is_chosen is None and self._due is not None

    def report(self, records: list[Row]) -> None:
        self._held += records
        if self._due is None and any(self._metric in record for record in records):
            self._due = time.monotonic() + HEAD_START * bool(self._rank)
        with suppress(OSError):
            if self._is_chosen is None and (self.is_waiting or (records and not self._rank)):
                self._choose()
            if self._held and (self._is_chosen or (self._is_chosen is None and not self._rank)):
                append_records(self._metrics, self._held)
                self._held.clear()

    def _choose(self) -> None:
        if REPORTER in names_in(self._metrics.parent):
            self._is_chosen = False
        elif self._due is not None and time.monotonic() >= self._due:
            self._is_chosen = publish_folder(self._metrics.parent / REPORTER, {"rank": str(self._rank)})


def relay(streams: Mapping[int, tuple[int, Printed]], reporter: Reporter, progress_key: str) -> None:
    """Copy the program's output to its logs, and report the numbers in it, until all pipes are closed.

    `streams` has, for each pipe, where it goes and its reader.
    """
    remaining = dict(streams)
    while remaining or reporter.is_waiting:
        batches = []
        for pipe in select.select(list(remaining), [], [], 0.2 if reporter.is_waiting else None)[0]:
            destination, printed = remaining[pipe]
            data = os.read(pipe, 2**16)
            if not data:
                del remaining[pipe]
            if records := printed.feed(data) if data else printed.close():
                batches.append(records)
            with suppress(OSError):  # a log that cannot be written must not block the program
                while data:
                    data = data[os.write(destination, data) :]
        # An epoch's result on one stream comes before the next epoch's heading on the other.
        batches.sort(key=lambda records: progress_key in records[0])
        reporter.report([record for records in batches for record in records])
