"""Folders on disk and folders in archives, behind one interface. Standard library only."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tuner.train.data.files.archives import Member, archive_stem
from tuner.train.data.files.zips import Zipped, unzip
from tuner.train.errors import BrokenImage, DataError, explaining_os_errors

IMAGE_SUFFIXES = tuple(".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm".split())  # noqa: SIM905
_STRAY_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN"}
_PROBED = 4
WHOLE_FILE = -1

Indexer = Callable[[Path], tuple[Path, list[Member]]]


class Location(NamedTuple):
    """Where a file's bytes are."""

    path: str
    offset: int = 0
    size: int = WHOLE_FILE
    zipped: Zipped | None = None

    @property
    def length(self) -> int:
        if self.size == WHOLE_FILE:
            return Path(self.path).stat().st_size
        return self.zipped[0] if self.zipped else self.size

    def read(self) -> bytes:
        with explaining_os_errors(self.path, "cannot be read"), Path(self.path).open("rb") as file:
            file.seek(self.offset)
            data = file.read(self.size)
        try:
            return unzip(data, self.zipped) if self.zipped else data
        except BrokenImage:
            raise DataError(f"{self.path}: the archive is damaged; copy it again") from None


class Contents(NamedTuple):
    folders: dict[str, "Folder"]
    files: dict[str, Location]
    archives: dict[str, "Folder"]  # by name without the suffix


class Folder:
    """A folder that is listed when first asked, without its stray files."""

    def __init__(self, where: str, parent: "Folder | None") -> None:
        self.where = where
        self.parent = parent
        self.dead_links: list[Path] = []  # found by scan()

    @cached_property
    def contents(self) -> Contents:
        return self.scan()

    def scan(self) -> Contents:
        return Contents({}, {}, {})

    @property
    def files(self) -> dict[str, Location]:
        return self.contents.files

    @property
    def folders(self) -> dict[str, "Folder"]:
        """The subfolders by name. Archives count only where there are none, so that a backup is no class."""
        return self.contents.folders or self.contents.archives

    @property
    def children(self) -> dict[str, "Folder"]:
        return self.contents.archives | self.contents.folders

    def has_images(self) -> bool:
        return any(map(is_image, self.files))

    def refuse_dead_links(self) -> None:
        """Raise for a link that leads nowhere: skipping a split or a class would train on something else."""
        self.contents  # noqa: B018 - listing finds them
        for link in self.dead_links:
            if link.suffix in ("", ".parquet") or (archive_stem(link.name) or " ")[-1].isdigit():
                fix = "mend the link or, in a container, add that folder to `binds`"
                raise DataError(f"{link}: is a link to {link.readlink()}, which is not there; {fix}")

    def walk(self, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, dict[str, Location]]]:
        """The path and the files of this folder, and of each below it."""
        if depth > 16:
            raise DataError(f"{self.where}: folders nest without end; remove the link that points upwards")
        folders, files, _ = vars(self).get("contents") or self.scan()  # not kept: there may be a million
        yield prefix, files
        for name, folder in sorted(folders.items()):
            yield from folder.walk(f"{prefix}{name}/", depth + 1)

    def images(self, prefix: str = "") -> Iterator[tuple[str, Location]]:
        """The images here and below, in torchvision's order."""
        for path, files in self.walk(prefix):
            for name in sorted(filter(is_image, files)):
                yield path + name, files[name]

    def seems_to_hold(self, wanted: Callable[[str], bool], depth: int = 5) -> bool:
        """Whether such a file lies here or below. Only a few folders of each level are looked into."""
        if any(map(wanted, self.files)):
            return True
        inner = [folder for _, folder in sorted(self.folders.items())[:_PROBED]]
        return depth > 0 and any(folder.seems_to_hold(wanted, depth - 1) for folder in inner)


class _OnDisk(Folder):
    def __init__(self, path: Path, parent: Folder | None, indexer: Indexer) -> None:
        super().__init__(str(path), parent)
        self.path, self.indexer = path, indexer


class DiskFolder(_OnDisk):
    def scan(self) -> Contents:
        found = Contents({}, {}, {})
        with explaining_os_errors(self.path, "cannot be listed"), os.scandir(self.path) as entries:
            for entry in entries:
                if _is_stray(entry.name):
                    continue
                # The name comes first: is_dir() costs a stat for each link.
                if is_image(entry.name) and not entry.is_dir(follow_symlinks=False):
                    found.files[entry.name] = Location(entry.path)
                elif entry.is_dir():
                    found.folders[_composed(entry.name)] = DiskFolder(Path(entry.path), self, self.indexer)
                elif entry.is_symlink() and not entry.is_file():
                    self.dead_links.append(Path(entry.path))
                elif stem := archive_stem(entry.name):
                    found.archives[_composed(stem)] = ArchiveFolder(Path(entry.path), self, self.indexer)
                else:
                    found.files[entry.name] = Location(entry.path)
        return found


class ArchiveFolder(_OnDisk):
    def scan(self) -> Contents:
        plain, members = self.indexer(self.path)
        top, path = Folder(self.where, self.parent), str(plain)
        folders: dict[str, Folder | None] = {}
        for name, *place in members:
            within, _, last = name.rpartition("/")
            if within not in folders:
                folders[within] = _subfolder(top, within)
            if (folder := folders[within]) and last and not _is_stray(last):
                folder.files[last] = Location(path, *place)
        return top.contents


class OneFile(Folder):
    """A file that was given alone, without its neighbours."""

    def scan(self) -> Contents:
        return Contents({}, {Path(self.where).name: Location(self.where)}, {})


def _subfolder(folder: Folder, path: str) -> Folder | None:
    """The folder at `path` below this one, made if need be; None for a stray."""
    for name in map(_composed, filter(None, path.split("/"))):
        if _is_stray(name):
            return None
        folder = folder.contents.folders.setdefault(name, Folder(f"{folder.where}/{name}", folder))
    return folder


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in _STRAY_FOLDERS


def _composed(name: str) -> str:
    """The name with its accents composed. macOS spells them apart, and a class must keep its index."""
    return unicodedata.normalize("NFC", name)
