"""The laptop's end of a conversation with the tune on a host. `server.py` is the other."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError
from tuner.common.rsync import ConnectionLost, rsync
from tuner.remote import ssh
from tuner.remote.hosts import Host
from tuner.remote.wire import PROTOCOL, Message, Wire, release

INSTALLED = '"$HOME"/.local/share/tune/venv'  # by `tune install`, as the shell spells it
SERVE = "--serve-remote"
_START = f"""
for tune in {INSTALLED}/bin/tune "$(type -P tune)" "$HOME"/.local/bin/tune; do
  [ -x "$tune" ] || continue
  "$tune" {SERVE} || say refused "$("$tune" --version 2>/dev/null </dev/null)"
  exit
done
say missing
"""


@dataclass
class Session:
    host: Host
    wire: Wire
    release: str  # of the tune there
    login: list[str]  # the command that runs a script there
    folder: str = ""  # the project's, there

    def ask(self, request: str, **details: Any) -> Message:
        self.wire.send({"request": request} | details)
        return self.receive()[0]

    def receive(self) -> tuple[Message, bytes]:
        message, content = self.wire.receive()
        if "mistake" in message:
            raise UserError(f"{self.host.name}: {message['mistake']}")
        return message, content

    def upload(self, names: Iterable[str], folder: str, *options: str) -> None:
        """Copy files of the current folder into `folder` there."""
        self._rsync(names, folder, ".", "host:.", *options)

    def download(self, names: Iterable[str], folder: str, target: Path, *options: str) -> None:
        """Copy files of `folder` there into `target`. Those that have gone since are passed over."""
        self._rsync(
            names, folder, "host:.", str(target), "--rsync-path=rsync --ignore-missing-args", *options
        )

    def _rsync(self, names: Iterable[str], folder: str, *arguments: str) -> None:
        shell = ssh.as_rsync_shell(self.login, self.host, folder)
        # The shell's `cat` fails on a full pipe unless that blocks.
        options = ("--checksum", "--copy-links", "--compress", "--blocking-io", f"--rsh={shell}")
        try:
            rsync(names, *arguments, *options)
        except ConnectionLost as error:
            self.ask("enter", folder=self.folder, only_for=None)  # raises EOFError if the host is gone
            raise UserError(f"{self.host.name}: is rsync installed there? {error}") from None

    def sweeps(self) -> list[str]:
        if outs := self.ask("sweeps")["outs"]:
            return outs
        raise UserError(f"{self.host.name}: has no sweeps in {self.folder} yet")

    def notes(self) -> list[str]:
        if self.release == (ours := release()):
            return []
        return [f"{self.host.name} has tune {self.release}, and this is {ours}. {_offer(self.host, 'match')}"]


@contextmanager
def open_session(host: Host) -> Iterator[Session]:
    """Start tune's server on the host, in the project's folder there."""
    with ssh.shell(host, _START) as shell:
        try:
            session = _greet(host, shell)
            here = Path.cwd()
            # Two projects of one name must not share a folder by accident. One that the user chose is theirs.
            folder = host.folder or "tune-projects/" + re.sub(r"[^\w.-]", "_", here.name)
            session.folder = session.ask("enter", folder=folder, only_for=not host.folder and str(here))["at"]
            yield session
        except EOFError:
            raise ssh.Unreachable(
                f"{host.name}: the connection dropped; repeat the command{shell.complaints()}"
            ) from None


def _greet(host: Host, shell: ssh.Shell) -> Session:
    match shell.heard():
        case ["serving", protocol, *theirs] if protocol == str(PROTOCOL):
            return Session(host, Wire(shell.output, shell.input), " ".join(theirs), shell.login)
        case ["serving", _, *theirs] | ["refused", "tune", *theirs]:
            problem = f"has tune {' '.join(theirs)}, which cannot work with this one, {release()}"
            raise UserError(f"{host.name} {problem}. {_offer(host, 'match')}")
        case ["refused", *_]:
            raise UserError(
                f"{host.name}: its tune does not start. {_offer(host, 'mend')}{shell.complaints()}"
            )
        case ["missing"]:
            raise UserError(
                f"{host.name} has no tune. {_offer(host, 'install')}\nIf it has one in an environment: "
                f"tune remote {shlex.quote(host.name)} --setup 'source ENV/bin/activate'"
            )
    raise EOFError


def _offer(host: Host, verb: str) -> str:
    return f"To {verb} it: tune --on {shlex.quote(host.name)} install"
