"""Lines that fit the terminal: coloured on one, plain in a pipe. Rich is slow to import, so it waits."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tuner.common.wording import without_colours

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write("".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def note(*remarks: str) -> None:
    """Print a remark to standard error. It is not the command's result, so it stays out of pipes."""
    sys.stderr.writelines(f"{remark}\n" for remark in remarks)


def print_json(rows: Iterable[Mapping[str, Any]]) -> None:
    text = json.dumps(list(rows))
    if "NaN" in text or "Infinity" in text:  # JSON has neither, so they become null
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    print(text)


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
    from rich.style import Style

    return Style.parse(style).render(text)


def printable(text: str) -> str:
    """Text from a user or a log, without anything that a terminal would obey."""
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", without_colours(text))


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrap(text: str, width: int) -> list[str]:
    if width_of(text) <= width:
        return [text]
    from rich import get_console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(get_console(), width)]


def paragraph(text: str, *, indent: int = 0, hang: int = 0, style: str = "") -> list[str]:
    """The text wrapped into lines. `hang` indents the lines after the first further."""
    first, *rest = (paint(line, style) for line in wrap(printable(text), page_width() - indent - hang))
    return [" " * indent + first, *(" " * (indent + hang) + line for line in rest)]


def labelled(label: str, text: str, *, margin: int, style: str = "dim") -> list[str]:
    """A paragraph with a label in its margin."""
    first, *rest = paragraph(text, indent=margin)
    return [paint(label.ljust(margin), style) + first[margin:], *rest]


def stacked(blocks: Sequence[Sequence[str]]) -> list[str]:
    """Blocks of lines with a blank line between them."""
    return [line for block in blocks if block for line in ["", *block]][1:]
