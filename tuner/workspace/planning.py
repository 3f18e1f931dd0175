"""Makes a project's manifest: decides of each path whether it is copied, shared or omitted."""

import glob
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from tuner.common.files import names_in
from tuner.workspace.globs import Globs
from tuner.workspace.limits import MOST_BYTES, MOST_FILES, large_parts, too_large
from tuner.workspace.manifest import CODE_ENDINGS, OMITTED_BECAUSE, SHARED_BECAUSE, Manifest, Why

DATA_FOLDERS = ("data", "dataset", "datasets")
MOST_SEARCHED = 5_000  # entries of a folder, nearest first, among which code is looked for
_BY_TOOLS = re.compile(
    r"(.*/)?(\.git|__pycache__|\.(mypy|ruff|pytest)_cache|\.ipynb_checkpoints)|\.tune|report(\.html|-figures)"
)
_LATEST = re.compile(r"(?i)(last|latest)(\.(ckpt|pth?|tar|safetensors|h5|keras|pkl|npz|bin|weights))*")

# A name, its path, what holds for the folder around it, and whether the path lies in a frozen copy.
_Entry = tuple[str, Path, Why | None, bool]


@dataclass(frozen=True)
class Rules:
    """What a sweep says about its project's files. All are globs relative to the project, but `places`."""

    share: Sequence[str] = ()
    omit: Sequence[str] = ()
    outputs: Sequence[str] = ()  # what tune will read as a trial's checkpoints and metrics
    config: Sequence[str] = ()  # what tune writes for each trial
    named: Sequence[str] = ()  # the words of the entry
    places: Mapping[str, Why] = field(default_factory=dict)  # the data, the image and the run folder
    shares_large: bool = False  # what is over the limits is shared, where no entry could say so
    most_bytes: int = MOST_BYTES
    # For sending to a host: the names that are passed over whatever else holds, and whether `.ssh/` is too.
    withheld: Collection[str] = ()
    has_hidden_folders: bool = True


def plan_manifest(
    root: Path, rules: Rules, frozen: Path | None = None, beside: Sequence[str] = ()
) -> Manifest:
    """Writes nothing. Raises UserError for a project that is too large.

    With `frozen`, that copy of the project is read in its place, and each link in it stands for the original.
    `beside` names paths outside the project that count as part of it.
    """
    large: list[str] = []
    while True:
        manifest = _Planner(root, rules, large).plan(frozen, beside)
        parts = large_parts(manifest, rules.most_bytes, files_first=rules.shares_large)
        if not parts:
            return manifest
        if not rules.shares_large or set(parts) <= set(large):
            raise too_large(manifest, parts, rules.share)
        large += parts


class _Planner:
    def __init__(self, root: Path, rules: Rules, large: Sequence[str]) -> None:
        self._root, self._rules = root, rules
        self._share, self._omit, self._large = Globs(rules.share), Globs(rules.omit), Globs(large)
        self._outputs, self._config, self._named = (
            Globs(rules.outputs),
            Globs(rules.config),
            Globs(rules.named),
        )
        self._places = {
            os.path.relpath(spelled, root): why
            for place, why in rules.places.items()
            for spelled in (place, os.path.realpath(place))
        }
        self._manifest = Manifest(str(root), binds=[str(root)])

    def plan(self, frozen: Path | None, beside: Sequence[str]) -> Manifest:
        manifest, top = self._manifest, frozen or self._root
        for name in sorted(names_in(top)):
            if len(manifest.copied) <= 5 * MOST_FILES:
                self._walk(name, top / name, None, is_frozen=frozen is not None)
        for name in sorted({*self._shared_beside(), *beside}):
            path = Path(manifest.original(name))
            is_covered = any(str(up) in (*manifest.shared, *beside) for up in Path(name).parents)
            if path.exists() and not self._root.is_relative_to(path) and not is_covered:
                manifest.binds.append(str(path))
                self._walk(name, path, None if name in beside else Why.OUTSIDE, is_frozen=False)
        manifest.omitted["../*"] = Why.OUTSIDE
        reaching = [*manifest.shared, *manifest.folders, *manifest.copied, *self._rules.outputs]
        depth = max(name.split("/").count("..") for name in ["..", *reaching, *self._rules.named])
        return replace(manifest, depth=depth)

    def _shared_beside(self) -> Iterator[str]:
        yield from (f"../{name}" for name in DATA_FOLDERS)
        places = (name for name, why in self._places.items() if why in SHARED_BECAUSE)
        yield from (name for name in places if name.split("/").count("..") == 1)
        for pattern in self._rules.share:
            if pattern.startswith("../"):
                yield from glob.glob(pattern, root_dir=self._root, recursive=True) or [pattern]  # noqa: PTH207

    def _walk(self, top: str, top_path: Path, outer: Why | None, *, is_frozen: bool) -> None:
        """Nearest first. It gives up on what is too large anyway, so that a refusal comes quickly."""
        manifest, most = self._manifest, len(self._manifest.copied) + MOST_FILES
        pending: list[Iterable[_Entry]] = [[(top, top_path, outer, is_frozen)]]
        for name, path, around, is_in_frozen in chain.from_iterable(pending):
            is_link_back = is_in_frozen and path.is_symlink()
            path = path.readlink() if is_link_back else path  # noqa: PLW2901
            is_folder, is_link = path.is_dir(), path.is_symlink()
            is_hidden = is_folder and path.name.startswith(".") and not self._rules.has_hidden_folders
            if is_hidden or name in self._rules.withheld:
                continue
            why = self._why(name, path, around)
            if is_folder and is_link and why not in OMITTED_BECAUSE:
                manifest.binds.append(str(path.resolve()))
            if why == Why.LINK and (target := self._copied_folder(path)):
                manifest.aliases[name] = os.path.relpath(self._root / target, (self._root / name).parent)
            elif is_folder and (why is None or self._has_exception(name, why)):
                manifest.folders.append(name)
                pending.append(_entries(name, path, why, is_in_frozen and not is_link_back))
            elif why is None:
                manifest.copied[name] = path.stat().st_size
            elif why in SHARED_BECAUSE:
                manifest.shared[name] = why
                manifest.binds.extend([str(path.resolve())] if is_link and not is_folder else [])
            elif why != Why.OUTSIDE:
                manifest.omitted[name] = why
            if len(manifest.copied) > most:
                return

    def _why(self, name: str, path: Path, outer: Why | None) -> Why | None:
        """Why a path is shared or omitted; None if it is copied. `outer` holds for the folder around it."""
        if self._config.match(name):
            return None
        if self._omit.match(name):
            return Why.OMIT
        if self._share.match(name):
            return Why.SHARE
        if name in self._places:
            return self._places[name]
        if self._outputs.match(name):
            return Why.OUTPUT
        is_data = name.removeprefix("../") in DATA_FOLDERS and (path.is_symlink() or path.is_dir())
        if is_data and (path.is_symlink() or not _holds_code(path)):
            return Why.DATA_FOLDER
        return outer or self._why_by_itself(name, path) or (Why.LARGE if self._large.match(name) else None)

    def _why_by_itself(self, name: str, path: Path) -> Why | None:
        if _BY_TOOLS.fullmatch(name):
            return Why.TOOLS
        is_folder = path.is_dir()
        if not (os.access(path, os.R_OK | os.X_OK * is_folder) and (is_folder or path.is_file())):
            return Why.UNREADABLE
        if _LATEST.fullmatch(path.name) and not self._named.match(name):
            is_checkpoint = not is_folder or not (_holds_code(path) or self._named.lead_into(name))
            if is_checkpoint:
                return Why.LATEST
        if not is_folder:
            return Why.ENVIRONMENT if path.suffix in (".sif", ".simg") else None
        if (path / "format.json").is_file() and (path / "sweeps").is_dir():
            return Why.RUN_FOLDER
        if any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta", ".singularity.d")):
            return Why.ENVIRONMENT
        return Why.LINK if path.is_symlink() else None

    def _has_exception(self, folder: str, why: Why) -> bool:
        """True if something in a shared or omitted folder is not, so that its entries go one by one."""
        exceptions = (self._omit, self._outputs) if why in SHARED_BECAUSE else (self._share,)
        return any(globs.lead_into(folder) for globs in (self._config, *exceptions))

    def _copied_folder(self, link: Path) -> str | None:
        """The name of the project's own folder that a link leads to, if trials have a copy of that."""
        if not link.resolve().is_relative_to(self._root):
            return None
        target = link.resolve().relative_to(self._root)
        on_the_way = [target, *target.parents][:-1]
        return None if any(self._why(str(up), self._root / up, None) for up in on_the_way) else str(target)


def _entries(folder: str, path: Path, why: Why | None, is_frozen: bool) -> Iterator[_Entry]:
    for name in sorted(names_in(path)):
        yield f"{folder}/{name}", path / name, why, is_frozen


def _holds_code(folder: Path) -> bool:
    pending, left = deque([str(folder)]), MOST_SEARCHED
    while pending and left:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in islice(entries, left):
                left -= 1
                if entry.name.endswith(CODE_ENDINGS):
                    return True
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return (folder / "__init__.py").exists()
