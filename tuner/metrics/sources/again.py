"""Reads once more what a trial printed and wrote, as a corrected `program.metrics` needs."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.metrics.axis import Axis
from tuner.metrics.progress import MARK, restart_mark
from tuner.metrics.records import Row, number_in
from tuner.metrics.sources.printed import Printed
from tuner.metrics.sources.source import MetricSource


def read_again(
    source: MetricSource,
    patterns: Sequence[str],
    axis: Axis,
    logs: Sequence[Path],
    *,
    printers: int = 1,
    was_restarted: bool = False,
) -> list[Row]:
    """The records, as a metrics file would hold them.

    `source` has read nothing yet. `logs` are each job's standard output and error, oldest first. `printers`
    is the number of ranks that wrote to them.
    """
    source.has_exited = True
    records, job = source.read(is_final=True), None
    for log in logs if patterns else ():
        if records and log.stem != job:
            records.append(restart_mark())
        printed, job, found = Printed(patterns, axis.key, printers), log.stem, []
        with log.open("rb") as file:
            while data := file.read(2**20):
                found += printed.feed(data)
        found += printed.close()
        if not any(axis.metric in each for each in found):
            # The order between the two streams is lost, so this one's progress would seem to come after.
            found = [
                {key: each[key] for key in each if key != axis.key} for each in found if MARK not in each
            ]
        records += filter(None, found)
    return list(_with_restarts(records, axis)) if was_restarted else records


def _with_restarts(records: list[Row], axis: Axis) -> Iterator[Row]:
    """Attempts that share a log leave no sign between them, except that their progress goes back."""
    reached = -math.inf
    for record in records:
        if (label := number_in(record, axis.key)) is not None:
            if label < reached:
                yield restart_mark()
            reached = label
        yield record
