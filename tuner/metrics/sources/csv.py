"""A log with a header line, and columns parted by commas, semicolons or tabs."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tuner.metrics.records import Row, as_numbers, number_in
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tail import LONGEST_LINE, Tail

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class Csv(FileSource):
    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        names, separator, body = header_of(file)
        if not names:
            return
        ahead = Tail(done := max(body, tail.offset))
        # A kill may have cut a last line inside a number.
        for cells in _rows(ahead.lines(file, is_final=self.has_exited), separator):
            done = ahead.offset
            if cells != names and len(cells) <= len(names) and not _is_comment(cells):
                if separator == ";":
                    cells = [cell.replace(",", ".") for cell in cells]
                if record := {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}:
                    yield as_numbers(record)
        tail.move_to(file, done)


def header_of(file: IO[bytes]) -> tuple[list[str], str, int]:
    """The columns' names, their separator, and the offset of the first row. No names until they are whole.

    Comments above the header are passed over. NumPy's `savetxt` writes the header itself as a comment.
    """
    tail, comment, body = Tail(), b"", 0
    for line in tail.lines(file, is_final=False):
        line = line.removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"#"):
            comment, body = line[1:], tail.offset
        elif line.strip():
            separator = max(",;\t", key=lambda mark: line.count(mark.encode()))
            names = next(_rows([line], separator), [])
            if comment and names and number_in({"": names[0]}, "") is not None:
                return next(_rows([comment], separator), []), separator, body
            return names, separator, tail.offset
    return [], ",", 0


def _rows(lines: Iterable[bytes], separator: str) -> Iterator[list[str]]:
    """The whole rows. One whose quoted cell is still open at the last line is left for later."""
    has_run_out = False

    def texts() -> Iterator[str]:
        nonlocal has_run_out
        yield from (line.decode("utf-8-sig", errors="replace").replace("\r", "") for line in lines)
        has_run_out = True

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True):
            if not has_run_out:
                yield [cell.strip(" \t\n\0") for cell in cells]
    except csv.Error:  # a quote that is never closed
        return


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("#")
