"""A log of plain text, read with the patterns that would read the same lines if they were printed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from tuner.metrics.records import Row
from tuner.metrics.sources.printed import Printed
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tail import Tail
from tuner.workspace.trial_files import TrialFiles


class TextLog(FileSource):
    def __init__(self, written: str, files: TrialFiles, patterns: Sequence[str], progress_key: str) -> None:
        super().__init__(written, files)
        self._patterns, self._key = patterns, progress_key
        self._readers: dict[Path, Printed] = {}  # each may hold the first rows of a table

    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        if not tail.offset or path not in self._readers:
            self._readers[path] = Printed(self._patterns, self._key)
        # A kill may have cut a last line inside a number.
        for line in tail.lines(file, is_final=self.has_exited):
            yield from self._readers[path].feed(line)
        if is_final:
            yield from self._readers[path].close()
