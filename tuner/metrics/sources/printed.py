"""Numbers in what a program prints. A rank's launcher runs this, so it needs the standard library only."""

import re
import time
from collections.abc import Sequence

from tuner.common.wording import without_colours
from tuner.metrics.progress import echo_mark
from tuner.metrics.records import Row, as_numbers, number_in

LONGEST_LINE = 10_000
ECHO_SECONDS = 30.0  # within which all ranks print the same line

# Backspaces draw a line anew, unless they only put a count such as `5/79` into its bar.
_BACKSPACES = r"(?<!\x08)\x08+(?=[ \d/]*[^ \d/\x08\r\n])"
REDRAW = re.compile(rf"\r+|{_BACKSPACES}")
_BREAKS = re.compile(rf"(\r*\n|\r(?=[^\r\n])|{_BACKSPACES})".encode())
_REST_OF_NUMBER = re.compile(r"(?<=[\d.])(?:,\d+(?:\.\d+)?)*(?:[eE][-+]\d+)?")
_DIGITS_GROUP = re.compile(r"\(\?P<(\w+)>(?=\\d|\[(?:\\d|0-9|\\?\.))")  # its opening
_MINUS = re.compile(r"(?<![\w.-])-(?=\.?\d|[Ii]nf)")
_TABLE_ROW = re.compile(r"\s*[|│┃](?:[^|│┃]*[|│┃]){2}\s*")  # a name and its value


class Printed:
    """Reads one stream. Of a progress bar that is drawn again and again, only the last state counts."""

    def __init__(self, patterns: Sequence[str], progress_key: str, printers: int = 1) -> None:
        """`printers`: how many ranks write to this stream."""
        self._patterns = [(re.compile(each), _widened(each, progress_key)) for each in patterns]
        self._names = {name for pattern, _ in self._patterns for name in pattern.groupindex}
        self._key, self._printers = progress_key, printers
        self._unfinished = b""
        self._drawn: Row = {}
        self._table: Row = {}
        self._is_redrawing = False
        self._echoes: dict[str, tuple[int, float]] = {}

    def feed(self, data: bytes) -> list[Row]:
        *parts, rest = _BREAKS.split(self._unfinished + data)
        self._unfinished = rest[-LONGEST_LINE:]
        found = []
        for text, ending in zip(parts[::2], parts[1::2], strict=True):
            self._is_redrawing = not ending.endswith(b"\n")
            record = self._match(text)
            # The rows of a table are one record, since its step may stand below its metric.
            is_table_row = _TABLE_ROW.fullmatch(plain_text(text)) is not None
            if not is_table_row or self._table.keys() & record.keys():
                found.append(self._take_table())
            if is_table_row:
                self._table |= record
                found += [self._take_table()] if self._table.keys() == self._names else []
            elif record:
                found += self._move_to(record.get(self._key))
                self._drawn = record
            if not self._is_redrawing:
                found.append(self._drawn)
                self._drawn = {}
        if self._is_redrawing and (position := self._position_in(self._unfinished)) is not None:
            found += self._move_to(position)
        return [echo_mark(each, self._printers) if self._is_echo(each) else each for each in found if each]

    def close(self) -> list[Row]:
        """What was left unfinished when the stream ended."""
        return self.feed(b"\n\n")

    def _take_table(self) -> Row:
        table, self._table = self._table, {}
        return table

    def _move_to(self, position: object) -> list[Row]:
        """A bar tells its epoch at once, since what the other stream prints meanwhile belongs to it."""
        if position == self._drawn.get(self._key):
            return []
        before, self._drawn = self._drawn, {} if position is None else {self._key: position}
        return [before, self._drawn] if self._is_redrawing else [before]

    def _position_in(self, unfinished: bytes) -> object:
        """None where more digits could change it."""
        position = self._match(unfinished).get(self._key)
        return position if position == self._match(unfinished + b"1").get(self._key) else None

    def _match(self, line: bytes) -> Row:
        text = plain_text(line)
        groups: dict[str, str] = {}
        for pattern, widened in self._patterns:
            if match := pattern.search(text) or (widened is not pattern and widened.search(text)):
                groups |= {name: _captured(match, name) for name in pattern.groupindex if match[name]}
        return as_numbers(groups)

    def _is_echo(self, record: Row) -> bool:
        """Whether the record is another rank's copy, if all ranks print.

        The trial's reader sees if they do.
        """
        if self._printers == 1:
            return False
        now, text = time.monotonic(), repr(record)
        self._echoes = {each: seen for each, seen in self._echoes.items() if now - seen[1] < ECHO_SECONDS}
        count = self._echoes.get(text, (0, now))[0]
        self._echoes[text] = count + 1, now
        return count % self._printers != 0


def _widened(pattern: str, progress_key: str) -> re.Pattern[str]:
    """A pattern whose groups of digits also take `-0.5` and `nan`, lest just those points be lost."""
    others = r"(?<![\w.])(?i:[-+]?(?:nan|inf)\b)|-?"
    return re.compile(
        _DIGITS_GROUP.sub(lambda group: group[0] + others * (group[1] != progress_key), pattern)
    )


def _captured(match: re.Match[str], name: str) -> str:
    """The whole number: a pattern of digits and dots would take 9 from `9e-05`, and 1 from `1,234.5`."""
    rest = _REST_OF_NUMBER.match(match.string, match.end(name))
    # A comma that the pattern itself reads, or that leads up to another of its groups, parts two numbers.
    parts_two = re.search(rf"<{name}>[^()]*\)\\?,", match.re.pattern) or any(
        rest and rest.start() < match.start(other) < rest.end() for other in match.re.groupindex
    )
    whole = match[name] + (rest[0] if rest and not parts_two else "")
    # A `.*` or `\D+` before the group has taken the sign. A dash that the pattern spells out is no sign.
    start = match.start(name)
    if start and _MINUS.match(match.string, start - 1) and f"-(?P<{name}>" not in match.re.pattern:
        whole = f"-{whole}"
    return whole if number_in({name: whole}, name) is not None else match[name]


def plain_text(line: bytes) -> str:
    return without_colours(line[:LONGEST_LINE].replace(b"\x08", b" ").decode(errors="replace"))


def last_drawn(line: bytes) -> str:
    """A whole line as text. Of a progress bar, the last state."""
    states = (plain_text(each.encode()) for each in reversed(REDRAW.split(line.decode(errors="replace"))))
    return next((each for each in states if each.strip()), "")
