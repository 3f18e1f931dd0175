"""Keeps the project's code on the host as it is on the laptop. It changes only files that it put there."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from tuner.common.errors import UserError
from tuner.common.files import read_json, replacing, write_json
from tuner.remote.session import Session
from tuner.remote.wire import Message, Wire, digest, file_digest

RECORD = Path(".tune/sent.json")
_NOT_A_FILE = "other"


@dataclass
class Sent:
    origin: str | None = None  # the project's path on the laptop
    # What each file may hold and still be ours: two digests while it is being replaced.
    files: dict[str, list[str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # that we made

    @classmethod
    def read(cls) -> "Sent":
        return msgspec.convert(read_json(RECORD) or {}, cls)

    def save(self) -> None:
        RECORD.parent.mkdir(exist_ok=True)
        write_json(RECORD, asdict(self))


def send(session: Session, files: Sequence[Path]) -> tuple[int, int]:
    """The paths are relative. Returns how many files were sent, and how many removed."""
    digests = {path.as_posix(): file_digest(path) for path in files}
    runnable = [path.as_posix() for path in files if os.access(path, os.X_OK)]
    wanted = session.ask("update", origin=str(Path.cwd()), digests=digests, runnable=runnable)["wanted"]
    for name in wanted:
        session.wire.send({}, Path(name).read_bytes())
    return len(wanted), session.receive()[0]["removed"]


def receive(wire: Wire, origin: str, digests: dict[str, str], runnable: list[str]) -> Message:
    sent = Sent.read()
    found = {name: _holds(Path(name)) for name in {*digests, *sent.files}}
    ours = {name for name, known in sent.files.items() if found[name] in known}
    doomed = ours - digests.keys()
    wanted = [name for name in digests if found[name] != digests[name]]
    in_the_way = {obstacle for name in wanted if (obstacle := _obstacle(name, ours, doomed))}
    if in_the_way:
        names = "".join(f"\n  {name}" for name in sorted(in_the_way)[:10])
        raise UserError(
            f"these were written in {Path.cwd()} by something else, and differ from yours:{names}\n"
            "Nothing was changed. Copy what you want to keep into your project, and delete them there"
        )
    wire.send({"wanted": wanted})
    # All of it arrives before any of it is used, so that a dropped connection changes nothing.
    contents = {name: wire.receive()[1] for name in wanted}

    sent.origin, sent.files = origin, {name: [str(found[name])] for name in ours}
    for name, content in contents.items():
        sent.files.setdefault(name, []).append(digest(content))
    parents = {parent for name in wanted for parent in Path(name).parents}
    sent.folders = sorted({*sent.folders, *(str(path) for path in parents if not path.is_dir())})
    sent.save()
    _remove(doomed, sent)
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(name), durable=False) as file:
            file.write(content)
    sent.files = {name: known[-1:] for name, known in sent.files.items() if name in digests}
    for name in sent.files:
        _set_runnable(Path(name), name in runnable)
    sent.save()
    return {"removed": len(doomed)}


def _holds(path: Path) -> str | None:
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


def _set_runnable(path: Path, runnable: bool) -> None:
    mode = path.stat().st_mode
    if runnable != bool(mode & stat.S_IXUSR):
        path.chmod(mode | (mode & 0o444) >> 2 if runnable else mode & ~0o111)
