"""The interface of a metric source, and what all share that read a program's files."""

import json
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from tuner.metrics.progress import MARK, restart_mark
from tuner.metrics.records import Row
from tuner.metrics.sources.tail import Tail, opened
from tuner.workspace.trial_files import TrialFiles


class MetricSource:
    """Where a program's numbers come from.

    The rest of tune reads only the attempt's metrics file. This base serves a program that appends to that
    file itself.
    """

    written: float | None = None  # when the program wrote what was last read, by its file's time
    has_exited = False  # by itself and with status 0, so what it wrote is whole

    def continue_after(self, earlier: Iterable[Row]) -> None:
        """Go on after all that `read` returned in earlier attempts."""

    def read(self, *, is_final: bool = False) -> list[Row]:
        """The records that are new. `is_final`: the program has gone."""
        return []


@dataclass
class Cursor(Tail):
    count: int = 0  # of the records so far
    digest: int = 0  # of them all

    def note(self, record: Row) -> None:
        self.count += 1
        self.digest = zlib.crc32(json.dumps(record, sort_keys=True).encode(), self.digest)


class FileSource(MetricSource, ABC):
    """Reads a program's log files. It may append to one, begin another, or write one anew."""

    def __init__(self, written: str, files: TrialFiles) -> None:
        self._written = written
        self._files = files
        self._cursors: dict[str, Cursor] = {}

    @staticmethod
    def pattern_for(written: str) -> str:
        """The glob of its files, from what the entry says."""
        return written

    @abstractmethod
    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        """The file's records after `tail`, which it moves on."""

    def continue_after(self, earlier: Iterable[Row]) -> None:
        for record in earlier:
            if record.get(MARK) == "cursor":
                self._cursors[record["file"]] = Cursor(**record["cursor"])

    def read(self, *, is_final: bool = False) -> list[Row]:
        found = []
        for path in self._files.own_matches(self.pattern_for(self._written)):
            if file := opened(path):
                with file:
                    found += self._read_file(path, file, is_final)
        return found

    def _read_file(self, path: Path, file: IO[bytes], is_final: bool) -> list[Row]:
        # Each attempt has its own copy of the checkpoint folder, and of a log in it.
        name = re.sub(r"(?<=/)attempt-\d+(?=/)", "attempt", os.path.relpath(path, self._files.work))
        old = self._cursors.get(name, Cursor())
        is_rewritten = old.is_stale(file)
        cursor = Cursor() if is_rewritten else Cursor(**asdict(old))
        found = [restart_mark()] if is_rewritten else []
        for record in self.records(path, file, cursor, is_final=is_final):
            cursor.note(record)
            found.append(record)
            if is_rewritten and (cursor.count, cursor.digest) == (old.count, old.digest):
                found.clear()  # so far it only repeats itself
        if cursor == old or not cursor.count:
            return []
        self._cursors[name] = cursor
        self.written = os.fstat(file.fileno()).st_mtime
        # Stored with the records, so that the next attempt neither skips nor repeats one.
        return [*found, {MARK: "cursor", "file": name, "cursor": asdict(cursor)}]
