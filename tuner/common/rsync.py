"""The rsync command that copies a list of files."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress

from tuner.common.errors import UserError

_CONNECTION_LOST = (10, 12, 255)  # rsync's and ssh's exit statuses
_SOURCE_VANISHED = 24


class ConnectionLost(UserError):
    """The other end of an rsync went away."""


def rsync(
    names: Iterable[str], source: str, target: str, *options: str, meanwhile: Callable[[], object] = int
) -> None:
    """Copy the files `names` from one folder into another. `meanwhile` is called five times a second."""
    if not shutil.which("rsync"):
        raise UserError("rsync: no such command; install it, or load its module")
    with tempfile.TemporaryFile() as listing, tempfile.TemporaryFile() as said:
        # Without the ./, rsync takes a name that begins with # or ; for a comment.
        listing.writelines(b"./" + os.fsencode(name) + b"\0" for name in names)
        listing.seek(0)
        command = ["rsync", "--from0", "--files-from=-", *options, f"{source}/", f"{target}/"]
        with subprocess.Popen(command, stdin=listing, stdout=said, stderr=said) as process:
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
                    meanwhile()
            finally:
                process.terminate()
        if process.returncode not in (0, _SOURCE_VANISHED):
            said.seek(0)
            lines = "".join(f"\n  | {line}" for line in os.fsdecode(said.read()).splitlines()[:5])
            error = ConnectionLost if process.returncode in _CONNECTION_LOST else UserError
            raise error(f"rsync failed; mend what it names, and repeat the command{lines}")
