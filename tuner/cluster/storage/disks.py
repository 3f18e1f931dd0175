"""How fast disks are. Writes count once they are on the disk, and reads start from an empty cache."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from tuner.cluster.storage.quotas import forget_cached
from tuner.common.errors import UserError
from tuner.common.wording import spell_bytes

MEGABYTE = 10**6
SMALL_FILES = 100
SMALL_SIZE = 110_000  # an ImageNet photograph


def measure(paths: Sequence[Path], megabytes: int) -> list[dict[str, Any]]:
    """Time the disk at each path, and return a row for each. It works in new folders, which it removes."""
    paths = list(dict.fromkeys(paths))
    for path in paths:
        _check(path, megabytes)
    with ExitStack() as cleanup:
        made = (tempfile.TemporaryDirectory(prefix=".tune-disks-", dir=path) for path in paths)
        folders = {path: Path(cleanup.enter_context(each)) for path, each in zip(paths, made, strict=True)}
        rows = [{"path": str(path), **_speeds(folder, megabytes)} for path, folder in folders.items()]
        for row, source in zip(rows, folders.values(), strict=True):
            row["copy_mb_per_second"] = {
                str(path): _rate(megabytes, _copy, source / "large", target / "copy")
                for path, target in folders.items()
            }
    return rows


def _check(path: Path, megabytes: int) -> None:
    if not path.is_dir() or not os.access(path, os.W_OK | os.X_OK):
        raise UserError(f"{path}: not a folder that you can write in; name one that is")
    needed, free = 2 * megabytes * MEGABYTE + SMALL_FILES * SMALL_SIZE, shutil.disk_usage(path).free
    if needed > free:
        raise UserError(
            f"{path}: the test needs {spell_bytes(needed)}, and {spell_bytes(free)} are free; lower --size"
        )


def _speeds(folder: Path, megabytes: int) -> dict[str, Any]:
    noise = os.urandom(8 * MEGABYTE)  # longer than any window that a file system compresses
    writing = _rate(megabytes, _write, folder / "large", noise, megabytes * MEGABYTE)
    small = [folder / f"small-{number}" for number in range(SMALL_FILES)]
    for path in small:
        _write(path, noise, SMALL_SIZE)
    return {
        "file_system": file_system(folder),
        "write_mb_per_second": writing,
        "read_mb_per_second": _rate(megabytes, read_cold, [folder / "large"]),
        "small_files_per_second": _rate(SMALL_FILES, read_cold, small),
    }


def _rate(amount: int, action: Callable[..., None], *arguments: Any) -> float:
    start = time.perf_counter()
    action(*arguments)
    return round(amount / (time.perf_counter() - start), 1)


def _write(path: Path, noise: bytes, size: int) -> None:
    with path.open("wb") as file:
        for start in range(0, size, len(noise)):
            file.write(memoryview(noise)[: size - start])
        file.flush()
        forget_cached(file.fileno())


def read_cold(paths: Sequence[Path]) -> None:
    """Read files that are not cached, and leave them so."""
    buffer = bytearray(4 * 2**20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
            forget_cached(file.fileno())


def _copy(source: Path, target: Path) -> None:
    # Through our own buffer, since a file system may answer the kernel's copy call with a mere reference.
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, 4 * 2**20)
        writing.flush()
        forget_cached(writing.fileno())
        forget_cached(reading.fileno())
    target.unlink()


def file_system(path: Path) -> str | None:
    """The type of a path's file system, such as lustre or tmpfs, where the system tells."""
    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    path = path.resolve()
    return next((mounts[str(folder)] for folder in (path, *path.parents) if str(folder) in mounts), None)
