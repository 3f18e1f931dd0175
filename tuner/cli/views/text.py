"""Lines that fit the terminal: coloured on one, plain in a pipe. Rich is slow to import, so it waits."""

import json
import math
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write("".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def note(text: str) -> None:
    """A remark that is not the command's result, so it stays out of pipes."""
    print(text, file=sys.stderr)


def print_json(rows: Iterable[Mapping[str, Any]]) -> None:
    rows = list(rows)
    try:
        print(json.dumps(rows, allow_nan=False))
    except ValueError:
        print(json.dumps(_without_nan(rows)))


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", _ESCAPE_SEQUENCE.sub("", text))


def paragraph(text: str, *, indent: int = 0, hang: int = 0, style: str = "") -> list[str]:
    """`hang` indents the lines after the first further."""
    from rich.console import Console
    from rich.text import Text

    wrapped = Text(printable(text)).wrap(Console(), page_width() - indent - hang)
    first, *rest = (paint(line.plain.rstrip(), style) for line in wrapped)
    return [" " * indent + first, *(" " * (indent + hang) + line for line in rest)]


def labelled(label: str, text: str, *, margin: int, style: str = "dim") -> list[str]:
    """A paragraph with a label in its margin."""
    first, *rest = paragraph(text, indent=margin)
    return [paint(label.ljust(margin), style) + first[margin:], *rest]


def stacked(blocks: Sequence[Sequence[str]]) -> list[str]:
    """Blocks of lines with a blank line between them."""
    return [line for block in blocks if block for line in ["", *block]][1:]
