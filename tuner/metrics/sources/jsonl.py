"""A log with a JSON object on each line."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tuner.metrics.records import Row, records_in
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tail import Tail

WANDB_LOG = "{output}/wandb.jsonl"  # where `tuner/client/_parsers.py` puts what `wandb.log` is given


class JsonLines(FileSource):
    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        for line in tail.lines(file, is_final=is_final):
            yield from records_in(line)[0]
