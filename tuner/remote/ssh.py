"""The user's own ssh, over one connection that outlives each command."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from tuner.common.errors import UserError
from tuner.remote.hosts import Host
from tuner.remote.wire import MARK, digest

KEEP_OPEN = "4h"  # after the last command
# All that the login shell ever sees, and it means the same in sh, zsh, csh and fish. The script follows on
# standard input. Sites set up Slurm and modules for login shells only, hence -l.
_RUN_SCRIPT = """exec bash -lc 'IFS= read -rd "" script && eval "$script"'"""
_PLAIN = ["-T", "-o", "RemoteCommand=none"]  # whatever the user's config asks for interactive logins


class Unreachable(UserError):
    """There is no connection, or no longer. Trying again may help."""


class Shell:
    """One script that runs on the host. It reports with `say WORDS`."""

    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self.input, self.output, self._process, self._errors = process.stdin, process.stdout, process, errors

    @property
    def login(self) -> list[str]:
        """The command that runs another script there, which it reads from standard input up to a NUL."""
        return cast(list[str], self._process.args)

    def heard(self) -> list[str]:
        """The words of its next `say`; none once it has ended."""
        for line in self.output:
            if line.startswith(MARK):
                return line.decode(errors="replace").split()[1:]
        return []

    def complaints(self) -> str:
        """The end of what it, or ssh, wrote to standard error."""
        self.close()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return "".join(f"\n  | {line}" for line in lines[-8:])

    def close(self) -> None:
        with suppress(OSError):
            self.input.close()
        self._process.kill()
        self._process.wait()


@contextmanager
def shell(host: Host, script: str) -> Iterator[Shell]:
    ssh = _connect(host.name)
    lines = [f"""say() {{ printf '\\n%s %s\\n' {MARK.decode()} "$*"; }}"""]
    if host.setup:
        lines.append(f"eval {shlex.quote(host.setup)} </dev/null >&2 || {{ say setup-failed; exit; }}")
    lines += ["say ready", script]
    with (
        tempfile.TemporaryFile() as errors,
        # In a session of its own, because Ctrl-C is meant for the command there and not for ssh.
        subprocess.Popen(
            [*ssh, *_PLAIN, "-o", "ControlMaster=no", "--", host.name, _RUN_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):
        there = Shell(process, errors)
        try:
            with suppress(BrokenPipeError):
                there.input.write(os.fsencode("\n".join(lines)) + b"\0")
                there.input.flush()
            answer = there.heard()
            if answer == ["setup-failed"]:
                problem = f"{host.name}: `{host.setup}` failed"
                raise UserError(f"{problem}; change it with `tune remote --setup`{there.complaints()}")
            if not answer:
                raise Unreachable(f"{host.name}: bash did not start, so nothing ran{there.complaints()}")
            yield there
        finally:
            there.close()


def as_rsync_shell(login: list[str], host: Host, folder: str) -> str:
    """The value of rsync's --rsh that starts its other half in `folder`, as tune itself is started there.

    So it is found after the host's setup line, and what a login prints never reaches rsync's protocol.
    """
    mark = MARK.decode()
    setup = f"eval {shlex.quote(host.setup)} </dev/null >&2; " if host.setup else ""
    script = f"{setup}cd {shlex.quote(folder)} && echo && echo {mark} && exec"
    relay = (
        "script=$1; shift; n=$1; shift; "
        'exec "${@:1:n}" < <(printf "%s %s\\0" "$script" "${*:n+2}"; exec cat) '
        f'> >(while read -r line && [ "$line" != {mark} ]; do :; done; exec cat)'
    )
    words = ["bash", "-c", relay, "bash", script, str(len(login)), *login]
    return " ".join("'" + word.replace("'", "''") + "'" for word in words)  # rsync's own way to quote


def disconnect(name: str) -> None:
    """Commands that are using the connection finish first."""
    subprocess.run([*_ssh_for(name), "-O", "stop", "--", name], capture_output=True)


def _connect(name: str) -> list[str]:
    """Log in, unless the shared connection is open. Returns the start of an ssh command that uses it."""
    ssh = _ssh_for(name)
    if subprocess.run([*ssh, "-O", "check", "--", name], capture_output=True).returncode == 0:
        return ssh
    # A jump host's ssh stays in our process group, where a later Ctrl-C or hang-up would end it.
    sheltered = ["sh", "-c", 'trap "" INT HUP; exec "$@"', "sh"]
    login = [*sheltered, *ssh, *_PLAIN, "-o", "ControlMaster=auto", "--", name, "true"]
    sys.stderr.flush()
    with subprocess.Popen(login, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            status = process.wait()
        finally:
            process.terminate()
    if status:
        raise Unreachable(
            f"{name}: cannot log in, so nothing ran; `ssh {shlex.quote(name)}` has to work first"
        )
    return ssh


def _ssh_for(name: str) -> list[str]:
    """The ssh command for a host.

    It adds only what the user's config leaves open, so that a connection of their own is used too.
    """
    ssh = shlex.split(os.environ.get("TUNE_SSH") or "ssh")
    if not shutil.which(ssh[0]):
        raise UserError(f"{ssh[0]}: no such command; install OpenSSH's client, or name yours in TUNE_SSH")
    shown = subprocess.run([*ssh, "-G", "-T", "--", name], capture_output=True, text=True, errors="replace")
    if shown.returncode:
        raise UserError(f"{name}: ssh says: {shown.stderr.strip()}")
    config = dict(line.partition(" ")[::2] for line in shown.stdout.splitlines())
    if config.get("controlpath", "none") == "none":
        route = [config.get(key) for key in ("user", "hostname", "port", "proxyjump", "proxycommand")]
        folder = Path.home() / ".ssh"
        folder.mkdir(mode=0o700, exist_ok=True)
        # Shorter than ssh's own %C: a socket's path has room for about 100 bytes.
        ssh += ["-S", f"{folder}/tune-{digest(repr(route).encode())[:8]}".replace("%", "%%")]
    if config.get("controlpersist", "no") == "no":
        ssh += ["-o", f"ControlPersist={KEEP_OPEN}"]
    if config.get("serveraliveinterval", "0") == "0":
        ssh += ["-o", "ServerAliveInterval=10"]  # or a connection that died in the laptop's sleep hangs
    if config.get("connecttimeout", "none") == "none":
        ssh += ["-o", "ConnectTimeout=30"]
    return ssh
