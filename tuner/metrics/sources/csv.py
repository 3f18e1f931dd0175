"""A log with a header line, and columns parted by commas, semicolons or tabs."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tuner.metrics.records import Row, as_numbers
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tail import LONGEST_LINE, Tail


class Csv(FileSource):
    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        file.seek(0)
        names, separator = header_of(file.readline(LONGEST_LINE))
        # A kill may have cut a last line inside a number.
        for line in tail.lines(file, is_final=self.has_exited):
            cells = _cells(line, separator)
            if cells != names and len(cells) <= len(names):
                if separator == ";":
                    cells = [cell.replace(",", ".") for cell in cells]
                if record := {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}:
                    yield as_numbers(record)


def header_of(line: bytes) -> tuple[list[str], str]:
    separator = max(",;\t", key=lambda mark: line.count(mark.encode()))
    return _cells(line, separator), separator


def _cells(line: bytes, separator: str) -> list[str]:
    text = line.decode("utf-8-sig", errors="replace").replace("\r", "").replace("\0", "")
    return [
        cell.strip() for cell in next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator), [])
    ]
