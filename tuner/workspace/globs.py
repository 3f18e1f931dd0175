"""Matches a project's relative paths against an entry's globs, without looking at the disk."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


class Globs:
    """Patterns of paths. `*` stays within a name, and `**` is any number of folders. Neither matches `..`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [os.path.normpath(pattern).split("/") for pattern in patterns]  # noqa: PTH206

    def match(self, name: str) -> bool:
        return any(_matches(name.split("/"), pattern) for pattern in self._patterns)

    def lead_into(self, folder: str) -> bool:
        """True if a pattern names something inside `folder`. One that begins with `*` names no folder."""
        parts = folder.split("/")
        return any(
            len(pattern) > len(parts)
            and not pattern[0].startswith("*")
            and _matches(parts, pattern[: len(parts)])
            for pattern in self._patterns
        )


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not parts or not pattern:
        return not parts and set(pattern) <= {"**"}
    if parts[0] == pattern[0]:
        return _matches(parts[1:], pattern[1:])
    if parts[0] == "..":
        return False
    if pattern[0] == "**":
        return len(pattern) == 1 or _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
