"""Reads once more what a trial printed and wrote, as a corrected `program.metrics` needs."""

from collections.abc import Sequence
from pathlib import Path

from tuner.metrics.progress import restart_mark
from tuner.metrics.records import Row
from tuner.metrics.sources.printed import Printed
from tuner.metrics.sources.source import MetricSource


def read_again(
    source: MetricSource, patterns: Sequence[str], progress_key: str, logs: Sequence[Path], printers: int = 1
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
        printed, job = Printed(patterns, progress_key, printers), log.stem
        with log.open("rb") as file:
            while data := file.read(2**20):
                records += printed.feed(data)
        records += printed.close()
    return records
