"""Passes on what rank 0 prints, and appends the numbers in it to the metrics file."""

import json
import os
import select
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tuner.metrics.sources.printed import Printed


def relay(streams: Mapping[int, tuple[int, Printed]], metrics: Path, progress_key: str) -> None:
    """`streams`: for each pipe, where it goes and its reader. Returns when all are closed."""
    remaining = dict(streams)
    while remaining:
        batches = []
        for pipe in select.select(list(remaining), [], [])[0]:
            destination, printed = remaining[pipe]
            data = os.read(pipe, 2**16)
            if not data:
                del remaining[pipe]
            if records := printed.feed(data or b"\n"):
                batches.append(records)
            with suppress(OSError):  # a log that cannot be written must not block the program
                while data:
                    data = data[os.write(destination, data) :]
        # An epoch's result on one stream comes before the next epoch's heading on the other.
        batches.sort(key=lambda records: progress_key in records[0])
        if batches:
            with suppress(OSError), metrics.open("a") as file:
                file.write("".join(json.dumps(record) + "\n" for records in batches for record in records))
