"""Room, file quotas and groups on a site's file systems."""

import grp
import os
import shlex
import stat
import time
from pathlib import Path

from tuner.common.wording import spell_bytes
from tuner.store.profile import Profile

COUNTING_SECONDS = 10


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def project_group(profile: Profile, path: Path) -> int | None:
    """The group that files at `path` must have: that of the project's top folder."""
    real = path.resolve()
    for root in (Path(root).resolve() for root in profile.project_roots):
        if real != root and real.is_relative_to(root):
            top = root / real.relative_to(root).parts[0]
            return top.stat().st_gid if top.exists() else None
    return None


def group_problem(profile: Profile, path: Path) -> str | None:
    """Why new files at `path` would count against the user's own tiny quota, if they would."""
    wanted = project_group(profile, path)
    if wanted is None:
        return None
    folder = nearest_existing(path.resolve())
    status = folder.stat()
    given = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
    if given == wanted:
        return None
    name, quoted = group_name(wanted), shlex.quote(str(folder))
    return (
        f"{folder}: new files would belong to the group {group_name(given)}, not the project's {name}, "
        f"and soon pass its quota; run `chgrp {name} {quoted} && chmod g+s {quoted}`"
    )


def room_problem(profile: Profile, path: Path, *, files: int, size: int) -> str | None:
    """Why that many more files and bytes would not fit at `path`, if they would not."""
    disk = os.statvfs(nearest_existing(path))
    if size > (free := disk.f_bavail * disk.f_frsize):
        return f"{path}: {spell_bytes(size)} are needed, and {spell_bytes(free)} are free"
    if disk.f_files and files > disk.f_favail:
        return f"{path}: {files:,} files are needed, and the disk has room for {disk.f_favail:,}"
    real = path.resolve()
    for root, quota in profile.file_quotas.items():
        place = Path(os.path.expandvars(root)).resolve()
        if real != place and real.is_relative_to(place):
            top = place / real.relative_to(place).parts[0]
            used = _count_files(top, enough=quota - files)
            if used + files > quota:
                held = f", which holds at least {used:,}" if used else ""
                return f"{path}: {files:,} more files would pass the quota of {quota:,} in {top}{held}"
    return None


def _count_files(top: Path, enough: int) -> int:
    """A lower bound on the files below `top`. Walking a shared file system is slow, and burdens others."""
    count, deadline = 0, time.monotonic() + COUNTING_SECONDS
    for _, folders, files in os.walk(top):
        if count > enough or time.monotonic() > deadline:
            break
        count += len(folders) + len(files)
    return count


def forget_cached(descriptor: int) -> None:
    """Write the file out, and make the next read of it go to the disk."""
    os.fsync(descriptor)
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
