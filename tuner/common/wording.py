"""Numbers and names as people read them, the same in the terminal, the report and exported tables."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
LONGEST_NAME = 40  # characters, where a value labels something


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def value_format(values: Iterable[float | None]) -> Callable[[float | None], str]:
    """A function that writes a column's values with equal decimals: about four digits of a typical one."""
    sizes = sorted(abs(value) for value in values if value)
    typical = sizes[len(sizes) // 2] if sizes else 1.0
    # A perfect percentage keeps the decimals of those below it.
    decimals = 2 if typical == 100 else min(max(3 - math.floor(math.log10(typical)), 0), 6)

    def written(value: float | None) -> str:
        if value is None:
            return "-"
        unwieldy = abs(value) >= 1e6 or (value != 0 and abs(value) < 10 ** (1 - decimals) and decimals > 2)
        return f"{value:.3g}" if unwieldy else f"{value:.{decimals}f}"

    return written


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{seconds / 86400:.1f} days"


def hours(amount: float) -> str:
    if amount >= 100:
        return f"{amount:,.0f}"
    if amount >= 1:
        return f"{amount:.1f}"
    return f"{amount:.2g}" if amount >= 0.0001 else "0"


def size(parameters: int | None) -> str:
    if parameters is None:
        return "-"
    if parameters >= 1e6:
        return f"{parameters / 1e6:.1f} M"
    return f"{parameters / 1e3:.0f} k" if parameters >= 1e4 else str(parameters)


def spell_bytes(amount: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:,.1f} TB"


def listing(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def without_colours(text: str) -> str:
    """A program's output without the escape sequences that it meant for a terminal."""
    return _ESCAPE_SEQUENCE.sub("", text)


def shortened(text: str, width: int = LONGEST_NAME) -> str:
    """The text on one line, and without its middle if it is too long."""
    text = " ".join(text.splitlines())
    return text if len(text) <= width else f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"


def short_names(texts: Sequence[str], width: int = LONGEST_NAME) -> list[str]:
    """Each text shortened, so that different ones still differ. What all begin or end with goes first."""
    distinct = list(dict.fromkeys(texts))
    names = [shortened(text, width) for text in distinct]
    if len(set(names)) < len(names):
        start = max(len(os.path.commonprefix(distinct)) - 8, 0)
        end = max(len(os.path.commonprefix([text[::-1] for text in distinct])) - 8, 0)
        middles = (text[start : max(len(text) - end, start + 8)] for text in distinct)
        names = [shortened("…" * bool(start) + text + "…" * bool(end), width) for text in middles]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    by_text = dict(zip(distinct, names, strict=True))
    return [by_text[text] for text in texts]
