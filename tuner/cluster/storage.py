"""Room, file quotas and groups on a site's file systems."""

import grp
import os
import stat
from pathlib import Path

from tuner.cluster.site import Profile


def spell_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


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
    import shlex

    name, quoted = group_name(wanted), shlex.quote(str(folder))
    return (
        f"{folder}: new files would belong to the group {group_name(given)}, not the project's {name}, "
        f"and soon pass its quota; run `chgrp {name} {quoted} && chmod g+s {quoted}`"
    )
