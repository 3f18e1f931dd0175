"""Notices writes in the absolute places that an entry gives all of its trials alike."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

MOST_LISTED = 2_000  # entries of a place, nearest first. Of its other folders, only the time is compared.
LOG_ENDINGS = (".log", ".txt", ".csv", ".tsv", ".jsonl", ".out", ".err")
_ENDS = 1024  # bytes


class _State(NamedTuple):
    size: int
    time: int


_LISTED = _State(-1, 0)  # a folder whose entries are compared one by one


class CommonPlaces:
    """Made before the program starts. Nothing tells who wrote a file, so any change by this user counts."""

    def __init__(self, places: Iterable[str], is_exempt: Callable[[str], bool]) -> None:
        self._is_exempt = is_exempt
        self._before = {place: self._states(place, None) for place in places if not _is_everyones(place)}
        files = (item for states in self._before.values() for item in states.items() if _may_be_log(item[0]))
        self._log_ends = {path: _end_of(path, state.size) for path, state in files}

    def written(self) -> tuple[str, str] | None:
        """A place, and a path in it that was made, changed or deleted. Adding to a log does not count."""
        for place, before in self._before.items():
            now = self._states(place, before)
            for path in sorted(before.keys() | now.keys()):
                if not self._is_harmless(path, before.get(path), now.get(path)):
                    return place, path
            # A new file passes for a log only until it is seen to be rewritten.
            new = {path: state for path, state in now.items() if _may_be_log(path) and state.size > 0}
            new = {path: state for path, state in new.items() if state != before.get(path)}
            before |= new
            self._log_ends |= {path: _end_of(path, state.size) for path, state in new.items()}
        return None

    def _is_harmless(self, path: str, before: _State | None, now: _State | None) -> bool:
        if before == now or all(state is None or state.size <= 0 for state in (before, now)):
            return True  # an empty file holds nothing to continue from
        if now is None or not _may_be_log(path):
            return False
        if not (path.endswith(LOG_ENDINGS) or _end_of(path, now.size).endswith(b"\n")):
            return False
        return before is None or (
            now.size > before.size and _end_of(path, before.size) == self._log_ends[path]
        )

    def _states(self, place: str, before: dict[str, _State] | None) -> dict[str, _State]:
        """The state of each file in a place. With `before`, it lists the same folders again, and new ones."""
        states, pending, left = {}, deque([place]), MOST_LISTED * (1 if before is None else 2)
        while pending:
            path = pending.popleft()
            if self._is_exempt(path) or path.endswith("/__pycache__"):
                continue
            with suppress(OSError):
                status = os.stat(path, follow_symlinks=path == place)  # noqa: PTH116
                if status.st_uid == os.getuid() or os.access(path, os.W_OK):
                    states[path] = _State(status.st_size, status.st_mtime_ns)
                if stat.S_ISDIR(status.st_mode) and (before or {}).get(path, _LISTED) == _LISTED:
                    with os.scandir(path) as entries:
                        inside = [entry.path for entry in islice(entries, left + 1)]
                    if len(inside) <= left:
                        states[path], left = _LISTED, left - len(inside)
                        pending += inside
        return states


def _is_everyones(place: str) -> bool:
    """True for `/`, devices, and folders such as `/tmp`, where other programs write all the time."""
    with suppress(OSError):
        if os.stat(place).st_mode & stat.S_ISVTX:  # noqa: PTH116
            return True
    return (
        place == "/" or place.startswith(("/dev/", "/proc/", "/sys/")) and not place.startswith("/dev/shm/")
    )


def _may_be_log(path: str) -> bool:
    """Whether a file may be a log. One without an ending counts only while it holds whole lines."""
    return path.endswith(LOG_ENDINGS) or "." not in path.rpartition("/")[2]


def _end_of(path: str, size: int) -> bytes:
    """The last bytes before `size`, which adding to the file leaves as they are."""
    with suppress(OSError):
        if size > 0:
            with open(path, "rb") as file:  # noqa: PTH123
                file.seek(max(0, size - _ENDS))
                return file.read(min(size, _ENDS))
    return b""
