"""The lines of a log that are searched for numbers."""

import re
from collections import Counter
from pathlib import Path

from tuner.metrics.sources.printed import LONGEST_LINE, last_drawn

MOST_ALIKE, MOST_LINES = 1000, 20_000  # lines that are searched for numbers: of one kind, and of a stream
_READ_AT_ONCE = 4 * 10**6
_NUMBER = re.compile(r"[\W\d_]+")


class Log:
    """A growing log, of which it keeps the first lines of each kind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[str] = []
        self._offset, self._unfinished = 0, b""
        self._kinds: Counter[str] = Counter()

    def read(self, *, is_final: bool) -> list[str]:
        """Reads on, and returns all the lines that it has kept."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            while data := file.read(_READ_AT_ONCE):
                self._offset += len(data)
                *lines, rest = (self._unfinished + data).split(b"\n")
                self._unfinished = rest[-LONGEST_LINE:]
                self._keep(lines)
                if not is_final:
                    break
        if is_final:
            self._keep([self._unfinished])
            self._unfinished = b""
        return self.lines

    def _keep(self, lines: list[bytes]) -> None:
        for text in filter(None, map(last_drawn, lines)) if len(self.lines) < MOST_LINES else ():
            self._kinds[kind := _NUMBER.sub("", text[:200])] += 1
            self.lines += [text] if self._kinds[kind] <= MOST_ALIKE else []
