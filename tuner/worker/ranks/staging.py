"""Copies a dataset to the node's own disk, once for all of a job's ranks and trials."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from tuner.common.files import is_out_of_room, read_json, write_json

CHUNK = 64 << 20
SPARE = 1.1  # room is left for caches and other jobs


def files_to_stage(data: Path) -> list[Path]:
    """The files of an archive or a pack. Loose images are not staged: copying takes longer than reading."""
    if data.is_file():
        return [data]
    if (data / "pack.json").is_file():
        return sorted(path for path in data.rglob("*") if path.is_file())
    return []


def staged(data: str, cache: Path, *, copies: bool, alive: Callable[[], None]) -> str:
    """The path to read from. One rank per node `copies`; the others wait for its word."""
    source = Path(data)
    files = files_to_stage(source)
    if not files:
        return data
    verdict = cache / "staged.json"
    while (places := read_json(verdict) or {}).get(data) is None:
        if copies and _take_turn(cache):
            try:
                destination = cache / f"data-{len(places)}" / source.name
                write_json(verdict, places | {data: _copy(source, files, destination, alive)})
            finally:
                (cache / "copying").unlink(missing_ok=True)
        else:
            time.sleep(0.1)
    return str(places[data])


def _take_turn(cache: Path) -> bool:
    """Take the turn to copy, as trials that share a GPU start together. A killed copier gives its turn up."""
    turn = cache / "copying"
    try:
        turn.symlink_to(str(os.getpid()))
    except FileExistsError:
        try:
            os.kill(int(str(turn.readlink())), 0)
        except ProcessLookupError:
            turn.unlink(missing_ok=True)
        except FileNotFoundError:
            pass
        return False
    return True


def _copy(source: Path, files: list[Path], destination: Path, alive: Callable[[], None]) -> str:
    started = time.monotonic()
    shutil.rmtree(destination.parent, ignore_errors=True)
    destination.parent.mkdir()
    size, free = sum(path.stat().st_size for path in files), shutil.disk_usage(destination.parent).free
    try:
        if size * SPARE > free:
            raise OSError(f"it takes {size / 1e9:.1f} GB and {free / 1e9:.1f} GB are free")
        for path in files:
            target = destination / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb") as reading, target.open("wb") as writing:
                while chunk := reading.read(CHUNK):
                    writing.write(chunk)
                    alive()
    except OSError as error:
        shutil.rmtree(destination.parent, ignore_errors=True)
        reason = "the node's disk is full" if is_out_of_room(error) else error
        print(f"tune: reading {source} in place; it cannot be staged: {reason}", flush=True)
        return str(source)
    seconds = time.monotonic() - started
    print(f"tune: staged {size / 1e9:.1f} GB to {destination} in {seconds:.0f} s", flush=True)
    return str(destination)
