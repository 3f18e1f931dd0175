"""Tables that fit the terminal and cut nothing off. Rich shares out the width, and wraps the cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from tuner.cli.views.text import page_width, paint, paragraph, print_lines, printable, stacked, width_of, wrap

GAP = 2
NARROWEST = 12  # a column of text is not squeezed below this
_NUMBER = re.compile(r"-|[-+±]?[\d.,]+(e[-+]?\d+)?(/\d+|%| ?[A-Za-z]{1,3}(/s)?)?")


class Styled(NamedTuple):
    """A cell in a style such as `green` or `bold red`."""

    text: str
    style: str


def print_table(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, title: str | None = None) -> None:
    """Print a table. Numbers go right, None is `-`, and long text wraps."""
    if title:
        print_lines(paragraph(title, style="bold"))
    print_lines(table(headers, rows))


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, indent: int = 0) -> list[str]:
    room = page_width() - indent
    lines = stacked([list(_render(part, room)) for part in _parts(headers, rows, room)])
    return [line and " " * indent + line for line in lines]


def crowding(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, indent: int = 0) -> tuple[int, int]:
    """Into how many parts the table would split, and how many of those would wrap their text."""
    room = page_width() - indent
    parts = _parts(headers, rows, room)
    return len(parts), sum(_total(column.width for column in part) > room for part in parts)


class _Column:
    def __init__(self, header: str, values: Iterable[Any]) -> None:
        self.cells = [_cell(Styled(header, "dim")), *map(_cell, values)]
        texts = {cell.text for cell in self.cells[1:]} - {""}
        self.is_numeric = bool(texts) and all(map(_NUMBER.fullmatch, texts))
        self.width = max(1, *map(width_of, texts | {header}))
        longest_word = max((width_of(word) for text in texts | {header} for word in text.split()), default=0)
        squeezed = max(NARROWEST, min(longest_word, 2 * NARROWEST))
        self.min_width = self.width if self.is_numeric else min(self.width, squeezed)


def _parts(headers: Sequence[str], rows: Sequence[Sequence[Any]], room: int) -> list[list[_Column]]:
    """Split the columns into tables that fit. Each further table repeats the ids, or the first column."""
    first, *others = (_Column(header, (row[n] for row in rows)) for n, header in enumerate(headers))
    parts, repeated = [[first]], first
    for header, column in zip(headers[1:], others, strict=True):
        if len(parts[-1]) > 1 and _total(each.min_width for each in [*parts[-1], column]) > room:
            parts.append([repeated])
        parts[-1].append(column)
        if header == "id":
            repeated = column
    return parts


def _total(widths: Iterable[int]) -> int:
    return sum(width + GAP for width in widths) - GAP


def _widths(columns: list[_Column], room: int) -> list[int]:
    """The columns' widths. Rich works them out from one row that has each column's widest cell."""
    if _total(column.width for column in columns) <= room:
        return [column.width for column in columns]
    from rich.console import Console
    from rich.table import Table

    grid = Table.grid(padding=(0, GAP, 0, 0))
    # Only where even the least widths are too much do numbers wrap: Rich would crop them.
    fits = _total(column.min_width for column in columns) <= room
    for column in columns:
        is_fixed = fits and column.width == column.min_width
        grid.add_column(overflow="fold", width=column.width if is_fixed else None)
    grid.add_row(*("x" * column.width for column in columns))
    first_line = Console(width=room, height=1).render_lines(grid)[0]
    return [len(segment.text) for segment in first_line if "x" in segment.text]


def _render(columns: list[_Column], room: int) -> Iterator[str]:
    """The table's lines. Cells are padded here, because Rich takes seconds for thousands of rows."""
    widths = _widths(columns, room)
    for row in zip(*(column.cells for column in columns), strict=True):
        wrapped = [wrap(cell.text, width) for cell, width in zip(row, widths, strict=True)]
        for line in zip_longest(*wrapped, fillvalue=""):
            pieces = []
            for text, cell, column, width in zip(line, row, columns, widths, strict=True):
                padding, painted = " " * (width - width_of(text)), paint(text, cell.style)
                pieces.append(padding + painted if column.is_numeric else painted + padding)
            yield (" " * GAP).join(pieces).rstrip()


def _cell(value: Any) -> Styled:
    if isinstance(value, Styled):
        return Styled(printable(value.text), value.style)
    if value is None:
        return Styled("-", "dim")
    return Styled(f"{value:.6g}" if isinstance(value, float) else printable(str(value)), "")
