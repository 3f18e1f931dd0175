"""Reads a growing file from where it left off, and notices when the file was written anew."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

LONGEST_LINE = 2**22
_CHECKED_BYTES = 256


@dataclass
class Tail:
    offset: int = 0
    checksum: int = 0  # of the file's first bytes, and of those before `offset`

    def is_stale(self, file: IO[bytes]) -> bool:
        """Whether the file no longer holds what was read from it."""
        return self._checksum(file) != self.checksum

    def lines(self, file: IO[bytes], *, is_final: bool) -> Iterator[bytes]:
        """The file's new lines. Half a last line waits for its other half, unless the writer has gone."""
        file.seek(self.offset)
        while line := file.readline(LONGEST_LINE):
            if not (line.endswith(b"\n") or is_final or len(line) == LONGEST_LINE):
                break
            self.offset += len(line)
            yield line
        self.move_to(file, self.offset)

    def move_to(self, file: IO[bytes], offset: int) -> None:
        self.offset = offset
        self.checksum = self._checksum(file)

    def _checksum(self, file: IO[bytes]) -> int:
        size = min(self.offset, _CHECKED_BYTES)
        file.seek(0)
        first = file.read(size)
        file.seek(self.offset - size)
        return zlib.crc32(first + file.read(size))


def opened(path: Path) -> IO[bytes] | None:
    """The open file, or None if there is none. Opening, unlike stat, makes NFS look for news."""
    try:
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
