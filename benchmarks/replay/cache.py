"""Results of single runs, kept in a file, so that a benchmark that is repeated or interrupted goes on."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Protocol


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


class Measurable(Protocol):
    @property
    def key(self) -> str: ...

    def measure(self) -> float | None: ...


_runs: list[Measurable] = []  # forked processes find them here, and so need no copy of the curves


def measure_all(runs: Sequence[Measurable], cache_file: Path, jobs: int) -> list[float | None]:
    cache = Cache(cache_file)
    _runs[:] = [run for run in runs if run.key not in cache]
    with get_context("fork").Pool(jobs) as pool:
        for run, value in zip(_runs, pool.imap(_measure_one, range(len(_runs))), strict=True):
            cache.put(run.key, value)
    return [cache[run.key] for run in runs]


def _measure_one(index: int) -> float | None:
    return _runs[index].measure()
