"""Results of single runs, kept in a file, so that a benchmark that is repeated or interrupted goes on."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._results: dict[str, float | None] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        for line in path.read_text().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a line that an interruption tore
                self._results |= json.loads(line)

    def __contains__(self, key: str) -> bool:
        return key in self._results

    def __getitem__(self, key: str) -> float | None:
        return self._results[key]

    def put(self, key: str, value: float | None) -> None:
        self._results[key] = value
        with self._path.open("a") as file:
            file.write("\n" + json.dumps({key: value}))
