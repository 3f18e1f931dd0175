"""Finds the words of an entry that may be paths."""

import re
from collections.abc import Iterator
from typing import Any


def words_in(value: Any) -> Iterator[str]:
    """Each text in `value`, whole and in parts: `--out=/a b` gives itself, `/a b`, `--out`, `/a` and `b`."""
    if isinstance(value, str):
        parts = [value, value.partition("=")[2], *re.split(r"""[\s=,;:'"<>|&()]+""", value)]
        yield from filter(None, dict.fromkeys(parts))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from words_in(item)
