"""Which host folders a container sees, and how Apptainer is told."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tuner.common.errors import UserError

# Apptainer repeats bind paths in $APPTAINER_BIND, which its start-up script evaluates.
UNSAFE = re.compile(r"\$[({\[]|[`\\\x00-\x1f]")
MOST_LISTED = 2000
FEW = 4
IMAGES_OWN = ("/", "/etc", "/opt", "/usr", "/usr/local", "/var")


class Bind(NamedTuple):
    source: str
    target: str
    read_only: bool = False

    def options(self) -> list[str]:
        mode = ["ro"] if self.read_only else []
        if not re.search("[,:]", self.source + self.target):
            return ["--bind", ":".join([self.source, self.target, *mode])]
        # Only --mount, a line of CSV, can hold these two. Singularity has had it since 3.9.
        fields = [f"source={self.source}", f"destination={self.target}"]
        quoted = ['"' + field.replace('"', '""') + '"' for field in fields]
        return ["--mount", ",".join(["type=bind", *quoted, *mode])]


def parse_bind(bind: str | Path) -> Bind:
    """A bind from `SOURCE[:TARGET[:ro]]`. A Path, or text that names something, is taken as it is."""
    if isinstance(bind, Path) or os.path.lexists(bind):
        path = os.path.abspath(bind)  # noqa: PTH100 - links are kept
        return Bind(path, path)
    source, _, rest = bind.partition(":")
    target, _, mode = rest.partition(":")
    if target in ("ro", "rw") and not mode:
        target, mode = "", target
    if not source or mode not in ("", "ro", "rw") or (target and target[0] not in "/$~"):
        raise UserError(f"binds: cannot read {bind!r}; write SOURCE, SOURCE:/TARGET or SOURCE:/TARGET:ro")
    source = _expanded(source)
    return Bind(source, _expanded(target) if target else source, mode == "ro")


def check_binds(binds: Iterable[str | Path]) -> None:
    """Refuse by name what Apptainer would misread or run."""
    for bind in map(parse_bind, binds):
        for path in (bind.source, os.path.realpath(bind.source), bind.target):
            if unsafe := UNSAFE.search(path):
                raise UserError(
                    f"{path!r}: Apptainer cannot safely use a path with {unsafe[0]!r} in it; rename it"
                )


def plan_binds(required: Iterable[str | Path], optional: Iterable[str | Path] = ()) -> list[Bind]:
    """The binds to make: each folder at its real path and at its given one, outer folders first."""
    wanted = [bind for bind in map(parse_bind, optional) if os.path.lexists(bind.source)]
    for bind in map(parse_bind, required):
        if not os.path.exists(bind.source):  # noqa: PTH110
            raise UserError(f"binds: {bind.source} does not exist; correct the path, or remove the bind")
        wanted.append(bind)
    by_target = {}
    for source, target, read_only in wanted:
        real = os.path.realpath(source)
        if os.path.exists(real):  # noqa: PTH110
            for place in {real, target} if source == target else {target}:
                by_target[place] = Bind(real, place, read_only)
    planned: list[Bind] = []
    for target in sorted(by_target):
        if target != "/" and not any(_shows(outer, by_target[target]) for outer in planned):
            planned.append(by_target[target])
    return planned


def data_binds(data: Path) -> list[Path]:
    """The data, and the folders that its links lead to: subsets are often made of links to a full copy."""
    places, folders = {data}, [data]
    for depth in range(3):  # splits, classes, images
        entries = [_entries(folder) for folder in folders]
        links = [Path(entry.path) for listing in entries for entry in listing if entry.is_symlink()]
        targets = [Path(os.path.normpath(link.parent.resolve() / link.readlink())) for link in links]
        # Only a few classes are looked into, so a link stands for the whole split that it leads to.
        splits = {Path(os.path.normpath(target.joinpath(*[".."] * depth))) for target in targets}
        if len(splits) > 2 * FEW:
            splits = {Path(os.path.commonpath(splits))}
        places |= {split for split in splits if split.exists() and str(split) not in IMAGES_OWN}
        inner = [[Path(entry.path) for entry in listing if entry.is_dir()] for listing in entries]
        folders = [folder for some in inner for folder in some[:FEW]]
    return sorted(places)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return sorted(islice(listing, MOST_LISTED), key=lambda entry: entry.name)
    except OSError:
        return []


def _shows(outer: Bind, inner: Bind) -> bool:
    """Whether the outer bind already makes the inner one's target lead to its source."""
    if not inner.target.startswith(outer.target + "/") or outer.read_only != inner.read_only:
        return False
    return outer.source + inner.target.removeprefix(outer.target) == inner.source


def _expanded(text: str) -> str:
    if not os.path.lexists(text):
        text = os.path.expandvars(os.path.expanduser(text))  # noqa: PTH111
    return os.path.abspath(text)  # noqa: PTH100
