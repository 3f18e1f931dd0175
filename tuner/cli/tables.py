"""Tables and paragraphs that fit the terminal: coloured on one, plain in a pipe.

Laid out here rather than by Rich, which takes seconds over thousands of rows and reads markup in names.
"""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

GAP = 2
NARROWEST = 12  # a column of text is not squeezed below this

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"-|[-+±]?[\d.,]+(e[-+]?\d+)?(/\d+|%| ?[A-Za-z]{1,3}(/s)?)?")


class Styled(NamedTuple):
    """A cell in a style such as `green` or `bold red`."""

    text: str
    style: str


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, title: str | None = None) -> None:
    """Numbers go right, None is `-`, and long text wraps."""
    if title:
        print_lines(paragraph(title, style="bold"))
    print_lines(table(headers, rows))


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write("".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def page_width() -> int:
    return max(shutil.get_terminal_size((80, 24)).columns, 40)


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def has_blocks() -> bool:
    """Whether block and line characters can be printed."""
    return (sys.stdout.encoding or "utf-8").lower().startswith("utf")


def paint(text: str, style: str) -> str:
    if not style or not text or not has_colour():
        return text
    return f"\x1b[{';'.join(str(_CODES[word]) for word in style.split())}m{text}\x1b[0m"


def printable(text: str) -> str:
    """Text from a user or a log, without anything that a terminal would obey."""
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", _ESCAPE_SEQUENCE.sub("", text))


def paragraph(text: str, *, indent: int = 0, hang: int = 0, style: str = "") -> list[str]:
    """`hang` indents the lines after the first further."""
    lines = _wrap(printable(text), page_width() - indent - hang)
    return [" " * (indent + (hang if n else 0)) + paint(line, style) for n, line in enumerate(lines)]


def labelled(label: str, text: str, *, margin: int, style: str = "dim") -> list[str]:
    """A paragraph with a label in its margin."""
    first, *rest = paragraph(text, indent=margin)
    return [paint(label.ljust(margin), style) + first[margin:], *rest]


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, indent: int = 0) -> list[str]:
    """Columns that cannot fit side by side continue in a table below, which repeats the first."""
    cells = [[_cell(value) for value in row] for row in rows]
    columns = [_Column(printable(header), [row[n] for row in cells]) for n, header in enumerate(headers)]
    room = page_width() - indent
    blocks = [columns[:1]]
    for column in columns[1:]:
        block = [*blocks[-1], column]
        if len(block) == 2 or sum(each.least + GAP for each in block) - GAP <= room:
            blocks[-1] = block
        else:
            blocks.append([columns[0], column])
    lines = [line for block in blocks for line in ["", *_lay_out(block, room)]]
    return [line and " " * indent + line for line in lines[1:]]


class _Column:
    def __init__(self, header: str, cells: list[Styled]) -> None:
        texts = {cell.text for cell in cells}
        self.cells = [Styled(header, "dim"), *cells]
        self.numeric = bool(texts - {""}) and all(_NUMBER.fullmatch(text) for text in texts if text)
        self.natural = max(map(_width, texts | {header}))
        longest_word = max(map(_width, header.split()), default=0)
        unbroken = max(map(_width, texts)) if self.numeric else min(self.natural, NARROWEST)
        self.least = max(unbroken, min(longest_word, 2 * NARROWEST))


def _lay_out(columns: list[_Column], room: int) -> list[str]:
    widths = [column.natural for column in columns]
    for _ in range(sum(widths) + GAP * (len(widths) - 1) - room):
        squeezable = [n for n, column in enumerate(columns) if widths[n] > column.least]
        if not squeezable:
            break
        widths[max(squeezable, key=widths.__getitem__)] -= 1
    lines = []
    for row in zip(*(column.cells for column in columns), strict=True):
        pieces = [_wrap(cell.text, width) for cell, width in zip(row, widths, strict=True)]
        for depth in range(max(map(len, pieces), default=0)):
            parts = []
            for column, width, cell, piece in zip(columns, widths, row, pieces, strict=True):
                text = piece[depth] if depth < len(piece) else ""
                padding, text = " " * (width - _width(text)), paint(text, cell.style)
                parts.append(padding + text if column.numeric else text + padding)
            lines.append((" " * GAP).join(parts).rstrip())
    return lines


def _cell(value: Any) -> Styled:
    if isinstance(value, Styled):
        return Styled(printable(value.text), value.style)
    if value is None:
        return Styled("-", "dim")
    return Styled(f"{value:.6g}" if isinstance(value, float) else printable(str(value)), "")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrap(text: str, width: int) -> list[str]:
    if _width(text) <= width:
        return [text]
    for characters in range(width, 0, -1):  # some characters take two cells
        lines = textwrap.wrap(text, characters, break_on_hyphens=False) or [""]
        if max(map(_width, lines)) <= width:
            break
    return lines
