"""The host's end: answers one laptop on standard input and output, and ends with the connection."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError
from tuner.remote import code, running
from tuner.remote.wire import MARK, PROTOCOL, Message, Wire, release


def serve() -> None:
    wire = Wire(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.write(1, b"\n" + MARK + f" serving {PROTOCOL} {release()}\n".encode())
    # Nothing that we call may read from the wire or print into it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError):
        while True:
            details, _ = wire.receive()
            try:
                wire.send(_handler(details.pop("request"))(wire, **details))
            except UserError as error:
                wire.send({"mistake": str(error)})
            except OSError as error:
                wire.send({"mistake": f"{error.filename or Path.cwd()}: {error.strerror}"})


def _handler(request: str) -> Callable[..., Message]:
    handlers: dict[str, Any] = {"enter": _enter, "run": running.serve}
    handlers |= {"expect": code.expect, "update": code.receive, "adopt": code.adopt}
    if request in handlers:
        return handlers[request]
    from tuner.remote import offering  # slow to import

    handlers = {"sweeps": offering.sweeps, "list": offering.listing}
    return handlers[request]


def _enter(_wire: Wire, folder: str, only_for: str | None) -> Message:
    expanded = os.path.expandvars(folder)
    if "$" in expanded:
        raise UserError(f"{folder}: a variable in it is not set there; choose another `tune remote --folder`")
    path = Path.home() / Path(expanded).expanduser()
    path.mkdir(parents=True, exist_ok=True)
    os.chdir(path)
    os.environ["PWD"] = str(path)
    origin = code.Sent.read().origin
    if only_for and origin not in (None, only_for):
        raise UserError(
            f"{path} holds the project {origin}, not this one. Choose another folder with "
            "`tune remote HOST --folder PATH`, or name that one if it is the same project"
        )
    return {"at": str(path)}
