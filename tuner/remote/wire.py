"""Messages between the two tunes: each is a JSON object and some bytes, compressed."""

import hashlib
import json
import struct
import threading
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import tuner

PROTOCOL = 2  # two tunes work together when this is the same
MARK = b"--tune-says--"  # what a login prints before it is not ours
_SIZES = struct.Struct("!II")

Message = dict[str, Any]


class Wire:
    """Sends and receives messages between laptop and host. Raises EOFError once the other side is gone."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, message: Message, content: bytes = b"") -> None:
        head, body = zlib.compress(json.dumps(message).encode(), 1), zlib.compress(content, 1)
        try:
            with self._sending:
                self._outgoing.write(_SIZES.pack(len(head), len(body)) + head + body)
                self._outgoing.flush()
        except (OSError, ValueError):
            raise EOFError from None

    def receive(self) -> tuple[Message, bytes]:
        head, body = (zlib.decompress(self._read(size)) for size in _SIZES.unpack(self._read(_SIZES.size)))
        return json.loads(head), body

    def _read(self, size: int) -> bytes:
        content = self._incoming.read(size)
        if len(content) < size:
            raise EOFError
        return content


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def release() -> str:
    """This tune's version, with a digest of its code, since two checkouts of one version can differ."""
    package = Path(tuner.__file__).parent
    code = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    return f"{version('tune-slurm')} (build {digest(code)[:7]})"
