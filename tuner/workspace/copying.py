"""Copies files and makes folders so that nobody can read a copy who could not read its source."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from tuner.workspace.manifest import Manifest

CHUNK = 2**20


def copy_project(manifest: Manifest, project: Path, frozen: Path) -> None:
    """Make the folder `frozen`, with copies of the project's files and links to what is shared."""
    group = frozen.parent.stat().st_gid
    make_folder(project, frozen, group, reach(project, frozen))
    for names, make in ((manifest.folders, make_folder), (manifest.copied, copy_file)):
        for name in names:
            if not name.startswith("../"):
                source = project / name
                mask = reach(source, frozen) if source.is_symlink() else 0o777
                make(str(source), f"{frozen}/{name}", group, mask)
    for name, target in manifest.links.items():
        if not name.startswith("../"):
            (frozen / name).symlink_to(target)


def copy_mode(source: os.stat_result, group: int) -> int:
    """The permissions to create a copy with, in a folder of `group`. The umask still applies."""
    mode = source.st_mode & 0o777 | 0o400
    return mode if source.st_gid == group else mode & (0o707 | (mode & 0o007) << 3)


def reach(source: Path, destination: Path) -> int:
    """A mask for `copy_mode` that leaves out those whom a folder above `source`, but not above both, bars."""
    mask, destination, group = 0o777, destination.resolve(), _group_of(destination)
    for folder in source.resolve().parents:
        if not destination.is_relative_to(folder):
            mode = copy_mode(folder.stat(), group)
            mask &= 0o700 | 0o070 * bool(mode & 0o010) | 0o007 * bool(mode & 0o001)
    return mask


def excerpt_mode(source: Path, destination: Path) -> int:
    """The permissions for a file in `destination` that quotes values from `source`."""
    return copy_mode(source.stat(), _group_of(destination)) & reach(source, destination) & 0o666 | 0o600


def _group_of(folder: Path) -> int:
    """The group of a folder, which may not be there yet."""
    return next(up for up in [folder, *folder.parents] if up.exists()).stat().st_gid


def make_folder(source: str | Path, place: str | Path, group: int, mask: int = 0o777) -> None:
    """Whoever may read the source may write here too, as a colleague who resumes a sweep must."""
    mode = copy_mode(os.stat(source), group) & mask  # noqa: PTH116 - Paths cost more than the calls
    os.mkdir(place, mode | (mode & 0o044) >> 1 | 0o700)  # noqa: PTH102


def copy_file(
    source: str, place: str, group: int, mask: int = 0o777, edit: Callable[[str, bytes], bytes] | None = None
) -> os.stat_result:
    """The copy keeps its source's time. `edit` may change a small file. It never overwrites."""
    with open(source, "rb") as original:  # noqa: PTH123
        status = os.fstat(original.fileno())
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, copy_mode(status, group) & mask
        with os.fdopen(os.open(place, flags, mode), "wb") as copy:
            if edit and status.st_size < CHUNK:
                copy.write(edit(place, original.read()))
            else:
                shutil.copyfileobj(original, copy, CHUNK)
            copy.flush()
            os.utime(copy.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
            return os.fstat(copy.fileno())
