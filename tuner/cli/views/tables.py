"""Tables that fit the terminal and cut nothing off. Rich lays them out."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tuner.cli.views.text import page_width, paint, paragraph, print_lines, printable, stacked

GAP = 2
NARROWEST = 12  # a column of text is not squeezed below this
_NUMBER = re.compile(r"-|[-+±]?[\d.,]+(e[-+]?\d+)?(/\d+|%| ?[A-Za-z]{1,3}(/s)?)?")


class Styled(NamedTuple):
    """A cell in a style such as `green` or `bold red`."""

    text: str
    style: str


def print_table(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, title: str | None = None) -> None:
    """Numbers go right, None is `-`, and long text wraps."""
    if title:
        print_lines(paragraph(title, style="bold"))
    print_lines(table(headers, rows))


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, indent: int = 0) -> list[str]:
    room = page_width() - indent
    lines = stacked([_render(part, room) for part in _parts(headers, rows, room)])
    return [line and " " * indent + line for line in lines]


def crowding(headers: Sequence[str], rows: Sequence[Sequence[Any]], *, indent: int = 0) -> tuple[int, int]:
    """Into how many parts the table would split, and how many of those would wrap their text."""
    room = page_width() - indent
    parts = _parts(headers, rows, room)
    return len(parts), sum(_total(column.width for column in part) > room for part in parts)


class _Column:
    def __init__(self, header: str, values: Iterable[Any]) -> None:
        from rich.cells import cell_len

        self.cells = [_cell(Styled(header, "dim")), *map(_cell, values)]
        texts = {cell.text for cell in self.cells[1:]} - {""}
        self.is_numeric = bool(texts) and all(map(_NUMBER.fullmatch, texts))
        self.width = max(map(cell_len, texts | {header}))
        longest_word = max(map(cell_len, header.split()), default=0)
        squeezed = max(NARROWEST, min(longest_word, 2 * NARROWEST))
        self.min_width = self.width if self.is_numeric else min(self.width, squeezed)


def _parts(headers: Sequence[str], rows: Sequence[Sequence[Any]], room: int) -> list[list[_Column]]:
    """Columns that cannot fit side by side continue in a table below, which repeats the first."""
    first, *others = (_Column(header, (row[n] for row in rows)) for n, header in enumerate(headers))
    parts = [[first]]
    for column in others:
        if len(parts[-1]) > 1 and _total(each.min_width for each in [*parts[-1], column]) > room:
            parts.append([first])
        parts[-1].append(column)
    return parts


def _total(widths: Iterable[int]) -> int:
    return sum(width + GAP for width in widths) - GAP


def _render(columns: list[_Column], room: int) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, GAP, 0, 0))
    # Only where even the least widths are too much do numbers wrap: Rich would crop them.
    fits = _total(column.min_width for column in columns) <= room
    for column in columns:
        width = column.width if fits and column.width == column.min_width else None
        grid.add_column(justify="right" if column.is_numeric else "left", overflow="fold", width=width)
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*map(Text.assemble, row))
    console = Console()
    lines = console.render_lines(grid, console.options.update_width(room), pad=False)
    return [
        "".join(paint(text, str(style) if style else "") for text, style, _ in line).rstrip()
        for line in lines
    ]


def _cell(value: Any) -> Styled:
    if isinstance(value, Styled):
        return Styled(printable(value.text), value.style)
    if value is None:
        return Styled("-", "dim")
    return Styled(f"{value:.6g}" if isinstance(value, float) else printable(str(value)), "")
