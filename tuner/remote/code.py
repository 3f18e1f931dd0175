"""Keeps the project's code on the host as it is on the laptop. It changes only files that it put there.

rsync brings the files that differ into a hidden folder. The host then moves all of them into place, or none.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from tuner.common.errors import UserError
from tuner.common.files import read_json, write_json
from tuner.remote.session import Session
from tuner.remote.wire import Message, Wire, file_digest

RECORD = Path(".tune/sent.json")
_NOT_A_FILE = "other"


@dataclass
class Sent:
    """The host's record of what the laptop has put into the project's folder."""

    origin: str | None = None  # the project's path on the laptop
    # What each file may hold and still be ours: two digests while it is being replaced.
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # that we made

    @classmethod
    def read(cls) -> "Sent":
        return msgspec.convert(read_json(RECORD) or {}, cls)

    def save(self) -> None:
        write_json(RECORD, asdict(self))


def send(session: Session, files: Sequence[Path]) -> tuple[int, int]:
    """Send these relative paths to the host. Returns how many files were sent, and how many removed."""
    incoming = session.ask("expect")["folder"]
    session.upload(map(str, files), incoming, "--compare-dest=../..")
    paths = {*files, *(parent for file in files for parent in file.parents[:-1])}
    # What others cannot reach here, because the project's folder is closed to them, is closed there too.
    top = Path().stat().st_mode
    allowed = 0o700 | 0o070 * bool(top & stat.S_IXGRP) | 0o007 * bool(top & stat.S_IXOTH)
    modes = {str(path): path.stat().st_mode & allowed for path in paths}
    done = session.ask("update", origin=str(Path.cwd()), incoming=incoming, modes=modes)
    return done["sent"], done["removed"]


def expect(_wire: Wire) -> Message:
    """Make the private folder into which the laptop's files arrive."""
    RECORD.parent.mkdir(exist_ok=True)
    private = tempfile.mkdtemp(prefix="incoming-", dir=RECORD.parent)
    return {"folder": str(Path(private).absolute())}


def receive(_wire: Wire, origin: str, incoming: str, modes: dict[str, int]) -> Message:
    """Move the files that have arrived into the project.

    `modes` has every file and folder that the laptop sends, changed or not.
    """
    try:
        return _update(origin, Path(incoming), modes)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


def adopt(_wire: Wire, name: str, digest: str) -> Message:
    """Count a file as the laptop's own, if the laptop has come to hold the same."""
    if _digest_of(Path(name)) == digest:
        sent = Sent.read()
        sent.files[name] = [digest]
        sent.save()
    return {}


def _update(origin: str, incoming: Path, modes: dict[str, int]) -> Message:
    sent = Sent.read()
    arrived = {name: file_digest(incoming / name) for name in modes if (incoming / name).is_file()}
    found = {name: _digest_of(Path(name)) for name in sent.files}
    ours = {name for name, known in sent.files.items() if found[name] in known}
    doomed = {name for name in ours if name not in modes or (incoming / name).is_dir()}
    if in_the_way := {obstacle for name in arrived if (obstacle := _obstacle(name, ours, doomed))}:
        names = "".join(f"\n  {name}" for name in sorted(in_the_way)[:10])
        raise UserError(
            f"these were written in {Path.cwd()} by something else, and differ from yours:{names}\n"
            "Nothing was changed. Copy what you want to keep into your project, and delete them there"
        )
    sent.origin, sent.files = origin, {name: [str(found[name])] for name in ours}
    for name, digest in arrived.items():
        sent.files.setdefault(name, []).append(digest)
    new_folders = {str(path) for name in arrived for path in Path(name).parents if not path.is_dir()}
    sent.folders = sorted({*sent.folders, *new_folders})
    sent.save()
    _remove(doomed, sent)
    for folder in sorted({path for name in arrived for path in Path(name).parents[:-1]}):
        folder.mkdir(modes[str(folder)] | 0o700, exist_ok=True)
    for name in arrived:
        (incoming / name).replace(name)
    sent.files = {name: known[-1:] for name, known in sent.files.items() if name not in doomed}
    _set_modes({name: modes[name] for name in modes.keys() & {*sent.files, *sent.folders}})
    sent.save()
    return {"sent": len(arrived), "removed": len(doomed)}


def _digest_of(path: Path) -> str | None:
    if not os.path.lexists(path):
        return None
    return file_digest(path) if path.is_file() and not path.is_symlink() else _NOT_A_FILE


def _obstacle(name: str, ours: set[str], doomed: set[str]) -> str | None:
    """What is someone else's and would be lost, or written through, if this file were written."""
    path = Path(name)
    for parent in path.parents:
        if (parent.is_symlink() or parent.is_file()) and str(parent) not in doomed:
            return str(parent)
    return name if os.path.lexists(path) and name not in ours else None


def _remove(doomed: set[str], sent: Sent) -> None:
    for name in doomed:
        Path(name).unlink()
    emptied = {str(parent) for name in doomed for parent in Path(name).parents} & set(sent.folders)
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError):  # it holds something else
            Path(folder).rmdir()


def _set_modes(modes: dict[str, int]) -> None:
    """Give the files the laptop's modes. The host's umask still counts, and a folder keeps its group bit."""
    umask = os.umask(0o077)
    os.umask(umask)
    for name, mode in modes.items():
        now = stat.S_IMODE(Path(name).stat().st_mode)
        wanted = mode & ~umask | now & stat.S_ISGID | 0o700 * Path(name).is_dir()
        if wanted != now:
            Path(name).chmod(wanted)
