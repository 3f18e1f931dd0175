"""Things derived from a dataset that are worth making only once, however many ranks ask."""

import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from typing import IO, Any

from tuner.common.files import replacing
from tuner.train.errors import DataError, explaining_os_errors

Tick = Callable[[], object]
# Part of every entry's name, so that two versions of tune never misread each other's entries.
LAYOUT = 1


def no_tick() -> None:
    pass


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None
    tick: Tick = no_tick  # called often during slow work, so that a watchdog sees it advance

    def entry(self, key: object, suffix: str, write: Callable[[IO[bytes]], object]) -> Path:
        """The file for `key`, which `write` fills unless somebody has done so already."""
        name = hashlib.sha256(ascii((LAYOUT, key)).encode()).hexdigest()[:24] + suffix
        folder = self.folder or node_cache() or _default_folder()
        path = folder / name
        fix = "set TUNE_CACHE_DIR to a folder with room"
        with explaining_os_errors(folder, "cannot write to the data cache", fix):
            if not path.exists():
                folder.mkdir(parents=True, exist_ok=True)
                with path.with_suffix(".lock").open("ab") as lock:
                    self._wait_for(lock)
                    if not path.exists():
                        with replacing(path) as file:
                            write(file)
        return path

    def value(self, key: object, make: Callable[[], object]) -> Any:
        path = self.entry(key, ".json", lambda file: file.write(json.dumps(make()).encode()))
        return json.loads(path.read_bytes())

    def _wait_for(self, lock: IO[bytes]) -> None:
        # The lock only saves work. Where a file system has none, each rank writes and the last rename wins.
        with suppress(OSError):
            while True:
                try:
                    return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    self.tick()
                    sleep(0.1)


def file_key(path: Path) -> tuple[str, int, int]:
    """A key for the cache that changes when the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def node_cache() -> Path | None:
    return Path(os.environ["TUNE_CACHE_DIR"]) if os.environ.get("TUNE_CACHE_DIR") else None


def _default_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"tune-cache-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise DataError(f"{folder}: belongs to another user; set TUNE_CACHE_DIR to a folder of your own")
    return folder
