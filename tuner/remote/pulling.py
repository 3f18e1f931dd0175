"""The laptop's half of `tune pull`. It adds and replaces, and never deletes: scratch disks are purged."""

import os
import shutil
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from tuner.common.errors import UserError
from tuner.common.files import temporary_beside, write_json
from tuner.remote.hosts import Host
from tuner.remote.session import Session, open_session
from tuner.remote.ssh import Unreachable
from tuner.store import pulled
from tuner.store.paths import output_root
from tuner.store.sweeps.folder import TOKEN
from tuner.store.trials.attempt import END

LONGEST_RETRY = 60  # seconds
_MOVED_LAST = (END, "sweeps", pulled.FILE)  # what says that something is complete follows what it speaks of


@dataclass(frozen=True)
class Pull:
    folder: Path
    files: int = 0  # that changed
    size: int = 0  # bytes that they hold
    weights: tuple[Path, ...] = ()


def host_of(copy: pulled.Pulled) -> Host:
    return Host(copy.host, copy.host_folder, copy.setup)


def pull(
    session: Session, out: str, to: Path | None = None, *, weights: bool = False, trial: str | None = None
) -> Pull:
    """Fetch a run folder's results into a local copy, which changes only once everything has arrived."""
    offer = session.ask("list", out=out, weights=weights, trial=trial)
    source, files = offer["source"], offer["files"]
    folder = (to or output_root() / PurePosixPath(source).name).absolute()
    _check_place(folder, session, source, files)
    wanted = {name: stamp[1] for name, stamp in files.items() if _stamp(folder / name) != stamp}
    staging = temporary_beside(folder)
    staging.mkdir(parents=True)
    try:
        _check_case(staging, files)
        result = _download(session, source, folder, staging, wanted)
        where = {"host": session.host.name, "host_folder": session.folder, "setup": session.host.setup}
        write_json(staging / pulled.FILE, where | {"source": source, "when": time.time()} | offer["standing"])
        _move(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return replace(result, weights=tuple(folder / name for name in offer["weights"]))


def refresh(folder: Path) -> None:
    """Bring a copy up to date, however long the network is away. Any other folder is left alone."""
    copy, pause = pulled.read_pulled(folder), 0
    while copy:
        try:
            with open_session(host_of(copy)) as session:
                pull(session, copy.source, folder)
        except Unreachable:
            if not pause:
                print(f"{copy.host} is out of reach; trying again until it is back.", file=sys.stderr)
            pause = min(2 * pause or 2, LONGEST_RETRY)
            time.sleep(pause)
            continue
        if pause:
            print(f"{copy.host} is back.", file=sys.stderr)
        return


def _check_place(folder: Path, session: Session, source: str, names: Collection[str]) -> None:
    if any(PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts for name in names):
        raise UserError(f"{session.host.name}: offers files outside {source}; nothing was pulled")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    elsewhere = "move it away, or choose another place with `tune pull OUT --to FOLDER`"
    if not pulled.read_pulled(folder):
        raise UserError(f"{folder}: is there already, and is not a pulled copy; {elsewhere}")
    # Mixed with a later sweep of the same name, the copy could rank results that are no longer there.
    # Neither a version's token nor an attempt's end is ever deleted, unless its whole trial is.
    tokens = [path.relative_to(folder) for path in folder.glob(f"sweeps/*/version-*/{TOKEN}*")]
    ends = [path.relative_to(folder) for path in folder.glob(f"*/*/*/{END}")]
    ends = [path for path in ends if (path.parents[1] / "trial.json").as_posix() in names]
    if any(path.as_posix() not in names for path in [*tokens, *ends]):
        raise UserError(f"{folder}: holds other runs than {session.host.name}:{source}; {elsewhere}")


def _check_case(staging: Path, names: Collection[str]) -> None:
    ignores_case = staging.with_name(staging.name.upper()).exists()
    folders = {str(PurePosixPath(name).parent) for name in names}
    if ignores_case and len({name.casefold() for name in folders}) < len(folders):
        raise UserError(
            f"{staging.parent}: this disk ignores case, so it would merge trials that differ only by it; "
            "pull onto a case-sensitive volume with --to FOLDER"
        )


def _stamp(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _download(session: Session, source: str, folder: Path, staging: Path, times: dict[str, int]) -> Pull:
    """Fetch into `staging` those of the files in `times` that differ from the copy's."""
    if times:
        session.download(times, source, staging, *[f"--compare-dest={folder}"] * folder.is_dir())
    sizes = [(staging / name).stat().st_size for name in times if (staging / name).exists()]
    for name, stamp in times.items():
        with suppress(FileNotFoundError):  # it has gone on the host
            os.utime((staging if (staging / name).exists() else folder) / name, ns=(stamp, stamp))
    return Pull(folder, len(sizes), sum(sizes))


def _move(source: Path, destination: Path) -> None:
    """Move what has arrived into the copy. A new folder moves whole, so the copy can always be read."""
    if not (source.is_dir() and destination.is_dir() and any(destination.iterdir())):
        source.replace(destination)
        return
    order = {name: place for place, name in enumerate(_MOVED_LAST, 1)}
    for path in sorted(source.iterdir(), key=lambda path: (order.get(path.name, 0), path.name)):
        _move(path, destination / path.name)
