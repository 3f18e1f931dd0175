"""Installs this very tune on a host, in a virtual environment of its own."""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import tuner
from tuner.common.errors import UserError
from tuner.common.shipped_files import shipped
from tuner.remote import ssh
from tuner.remote.hosts import Host
from tuner.remote.session import INSTALLED

_SCRIPT = """
scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/{wheel}" || exit
venv={venv}
if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
  for python in python3 python3.{{14..11}} ""; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
  done
  [ "$python" ] || {{ say no-python; exit; }}
  say step Making "$venv" with "$("$python" --version)"
  "$python" -m venv "$venv" >&2 || {{ say failed; exit; }}
fi
say step Installing tune and what it needs, which can take a few minutes
# Twice: pip takes a wheel of the version that it has for the same code.
"$venv/bin/python" -m pip install --quiet --force-reinstall --no-deps "$scratch/{wheel}" >&2 &&
  "$venv/bin/python" -m pip install --quiet "$scratch/{wheel}{extras}" >&2 || {{ say failed; exit; }}
say done
"""


def install(host: Host, *, with_trainer: bool, on_step: Callable[[str], None]) -> None:
    name, wheel = own_wheel()
    script = _SCRIPT.format(wheel=name, venv=INSTALLED, extras="[train]" * with_trainer)
    with ssh.shell(host, script) as shell:
        try:
            shell.input.write(wheel)
            shell.input.close()
        except BrokenPipeError:
            raise ssh.Unreachable(f"{host.name}: the connection dropped; repeat the command") from None
        while (answer := shell.heard())[:1] == ["step"]:
            on_step(" ".join(answer[1:]))
        if answer == ["no-python"]:
            raise UserError(
                f"{host.name} has no Python 3.11 or later on its PATH; say how to get one, as in: "
                f"tune remote {host.name} --setup 'module load python/3.11'"
            )
        if answer != ["done"]:
            raise UserError(f"{host.name}: the installation failed; it is safe to repeat{shell.complaints()}")


def own_wheel() -> tuple[str, bytes]:
    """The name and content of a wheel of this tune. An installed tune has no sources, so it packs itself."""
    ours = distribution("tune-slurm")
    stem = f"{re.sub(r'[-.]', '_', ours.name)}-{ours.version}"
    roots = {"tuner": Path(tuner.__file__).parent}
    roots |= {f"tuner/shipped/{name}": shipped(name) for name in ("templates", "models")}
    files = {
        f"{prefix}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for prefix, root in roots.items()
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    about = f"{stem}.dist-info"
    files |= {
        f"{about}/{name}": str(ours.read_text(name)).encode() for name in ("METADATA", "entry_points.txt")
    }
    files[f"{about}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: tune\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [f"{name},sha256={_wheel_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{about}/RECORD"] = "".join([*record, f"{about}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _wheel_digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
