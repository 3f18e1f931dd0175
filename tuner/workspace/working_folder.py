"""A trial's own working folder. The project is put into it for each attempt, and cleared out afterwards."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.common.files import read_json, temporary_beside, write_json
from tuner.workspace.copying import copy_file, make_folder
from tuner.workspace.globs import Globs
from tuner.workspace.manifest import Manifest

WORK = "work"
# The kinds of row in the list of what tune put there. A row is [name, kind, state].
FOLDER, LINK = "FOLDER", "LINK"
COPY = "COPY"  # its state is its size and time; None while the copies are being made
FILLED = "FILLED"  # the last row, once all is in place. Its state names the frozen copy.
DELETED = "DELETED"  # by the trial, so its next attempt does not get it back. Its state is FILLED's.


@dataclass(frozen=True)
class WorkingFolder:
    trial_folder: Path
    inner: str  # the manifest's `working_name`

    @property
    def top(self) -> Path:
        return self.trial_folder / WORK

    @property
    def path(self) -> Path:
        return self.top / self.inner

    @property
    def _list(self) -> Path:
        return self.top / ".lent.json"

    def fill(
        self, manifest: Manifest, frozen: Path, without: Globs, edit: Callable[[str, bytes], bytes]
    ) -> None:
        """Add copies of the `frozen` project, and links to what is shared. Call `clear` first.

        What the trial has written keeps its place. `without` matches copies to leave out.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        group, code, links = self.top.stat().st_gid, frozen.parent.name, manifest.links
        deleted = [row for row in read_json(self._list) or [] if row[1:] == [DELETED, code]]
        try:
            make_folder(frozen, self.path, group)
            is_new = True
        except FileExistsError:
            is_new = False
        rows = list(self._wanted(manifest, without, {row[0] for row in deleted}, is_new))
        write_json(self._list, deleted + rows)
        placed = []
        for name, kind, state in rows:
            place = self._place(name)
            if name.startswith("../"):
                Path(place).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # of an earlier release's project, some parts were not frozen
                if kind == LINK:
                    os.symlink(links[name], place)  # noqa: PTH211
                elif kind == FOLDER:
                    make_folder(manifest.source(name, frozen), place, group)
                else:
                    state = _state(copy_file(manifest.source(name, frozen), place, group, edit=edit))
                placed.append([name, kind, state])
        write_json(self._list, [*deleted, *placed, ["", FILLED, code]])

    def _wanted(
        self, manifest: Manifest, without: Globs, skipped: set[str], is_new: bool
    ) -> Iterator[list[Any]]:
        """The rows of what the folder lacks. Nothing goes under a link or a file that the trial has made."""
        made = {""} if is_new else set()  # folders that are known to be empty
        for kind, names in ((FOLDER, manifest.folders), (COPY, manifest.copied), (LINK, manifest.links)):
            for name in names:
                parent = name.rpartition("/")[0]
                if name in skipped or parent in skipped or (kind != LINK and without.match(name)):
                    skipped.add(name)
                elif parent in made or not (found := _status(self._place(name))):
                    made.add(name)
                    yield [name, kind, None]
                elif not stat.S_ISDIR(found.st_mode):
                    skipped.add(name)

    def clear(self) -> None:
        """Leave only what the trial wrote. It is safe to repeat, also after an attempt that was killed."""
        rows = read_json(self._list) or []
        code = rows[-1][2] if rows and rows[-1][1] == FILLED else None
        deleted, unchanged = [row for row in rows if row[1] == DELETED], []
        is_inside = self._inside_check()
        for name, kind, state in rows:
            place = self._place(name)
            if kind in (DELETED, FILLED) or not is_inside(place.rpartition("/")[0]):
                continue
            if not (found := _status(place)):
                deleted += [[name, DELETED, code]] if code and kind != LINK else []
            elif _is_unchanged(kind, state, found):
                unchanged.append([name, kind, state])
        if code:  # from here on, a missing file is not one that the trial has deleted
            write_json(self._list, deleted + unchanged)
        for name, kind, _ in reversed(unchanged):
            with suppress(OSError):  # the trial has made its folder read-only
                (_remove_if_empty if kind == FOLDER else os.unlink)(self._place(name))
        if deleted:
            write_json(self._list, deleted)
        elif rows:
            self._list.unlink(missing_ok=True)
        beside = (Path(self._place(row[0])).parent for row in unchanged if row[0].startswith("../"))
        for inner in dict.fromkeys([*beside, self.path]):
            for folder in [inner, *inner.parents][: len(inner.relative_to(self.trial_folder).parts)]:
                _remove_if_empty(str(folder))

    def _inside_check(self) -> Callable[[str], bool]:
        """A test of whether a folder is reached without a link, which the trial may have put in its place."""
        known = {str(self.top): True}

        def is_inside(folder: str) -> bool:
            if folder not in known:
                known[folder] = is_inside(folder.rpartition("/")[0]) and not os.path.islink(folder)  # noqa: PTH114
            return known[folder]

        return is_inside

    def inherit(self, other: "WorkingFolder") -> None:
        """Begin with copies of what another trial wrote."""
        if other.top.is_dir() and not self.top.exists():
            copy = temporary_beside(self.top)
            shutil.copytree(other.top, copy, symlinks=True)
            copy.rename(self.top)

    def take_over(self, earlier: "WorkingFolder") -> None:
        """Move here what the trial wrote while its project had another name."""
        if earlier != self and earlier.path.is_dir():
            earlier.clear()
            with suppress(FileNotFoundError):  # it had written nothing
                moved = earlier.path.rename(temporary_beside(self.top))
                self.path.parent.mkdir(parents=True, exist_ok=True)
                moved.rename(self.path)

    def _place(self, name: str) -> str:
        return os.path.normpath(f"{self.trial_folder}/{WORK}/{self.inner}/{name}")


def _state(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def _is_unchanged(kind: str, state: list[int] | None, found: os.stat_result) -> bool:
    if kind == FOLDER:
        return stat.S_ISDIR(found.st_mode)
    return stat.S_ISLNK(found.st_mode) if kind == LINK else state in (None, _state(found))


def _status(place: str) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _remove_if_empty(folder: str) -> None:
    """What Python compiled there does not count."""
    try:
        os.rmdir(folder)  # noqa: PTH106
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:
            shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
            with suppress(OSError):
                os.rmdir(folder)  # noqa: PTH106
