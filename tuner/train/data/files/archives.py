"""Archives as tables of where each file lies. Nothing is ever extracted under a name from an archive."""

import bz2
import gzip
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tuner.train.data.cache import Cache, Tick, file_key
from tuner.train.data.files import zips
from tuner.train.errors import DataError

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".zip")
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_UNREADABLE = {b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf": "7z", b"Rar!": "rar"}
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError)

# Name, offset and size. A folder's name ends in a slash.
Member = tuple[str, int, int] | tuple[str, int, int, zips.Zipped]


def archive_stem(name: str) -> str | None:
    """`train` for `train.tar.gz`; None for a file that is not named like an archive."""
    suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)
    return name[: -len(suffix)] if suffix else None


def check_archive(path: Path) -> str:
    """The archive's kind, `tar` or `zip`. Any other file is refused, from its first bytes alone."""
    try:
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(zips.MAGIC):
            return "zip"
        for magic, kind in _UNREADABLE.items():
            if start.startswith(magic):
                raise DataError(f"{path}: {kind} archives cannot be read; unpack it and give the folder")
        with (_decompressor(path) or open)(path, "rb") as file:
            tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
    except PermissionError:
        raise DataError(f"{path}: permission denied; ask its owner for read access") from None
    except _DAMAGE:
        fix = "give an archive, or the folder that holds the dataset"
        raise DataError(f"{path}: not a tar archive or a zip file; {fix}") from None
    return "tar"


def index_archive(path: Path, cache: Cache) -> tuple[Path, list[Member]]:
    """A file from which each member of `path` can be read alone, and those members."""
    kind, key, plain = check_archive(path), file_key(path), path
    if kind == "zip":
        return path, cache.value(key, lambda: list(_zip_members(path, cache.tick)))
    if _decompressor(path):
        plain = cache.entry(key, ".tar", lambda out: out.writelines(_decompressed(path, cache.tick)))

    def list_members() -> list[Member]:
        with _explaining_damage(path), plain.open("rb") as file:
            return list(_members(file, 0, "", cache.tick))

    return plain, cache.value(key, list_members)


def _zip_members(path: Path, tick: Tick) -> Iterator[Member]:
    for name, offset, size, zipped in zips.zip_members(path):
        tick()
        yield _inside(name) + "/" * name.endswith("/"), offset, size, zipped


def _decompressor(path: Path) -> Callable[..., Any] | None:
    with path.open("rb") as file:
        start = file.read(tarfile.BLOCKSIZE)
    if start[257:262] == b"ustar":
        return None
    return next((opener for magic, opener in _COMPRESSIONS.items() if start.startswith(magic)), None)


def _decompressed(path: Path, tick: Tick) -> Iterator[bytes]:
    with _explaining_damage(path), (_decompressor(path) or open)(path, "rb") as file:
        while block := file.read(1 << 22):
            tick()
            yield block


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DataError(f"{path}: the archive is damaged or cut short ({error}); copy it again") from None


def _members(file: IO[bytes], start: int, prefix: str, tick: Tick) -> Iterator[Member]:
    """The members of the tar at `start`. A tar inside it, like each ImageNet class, counts as a folder."""
    file.seek(start)
    locations: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    with tarfile.TarFile(fileobj=file, encoding="utf-8") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # it would keep a million of them
            tick()
            name = _inside(member.name)
            if member.isdir():
                yield f"{prefix}{name}/", 0, 0
            elif member.islnk():
                links[name] = _inside(member.linkname)
            elif member.issym():
                links[name] = _inside(posixpath.join(posixpath.dirname(name), member.linkname))
            elif member.isfile():
                locations[name] = (member.offset_data, 0 if member.issparse() else member.size)
        # tarfile takes a missing or garbled header for the end of the archive.
        file.seek(tar.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("no end-of-archive mark")
    # A link that leaves the archive is not followed: it is an empty, and so a broken, image.
    locations |= {name: locations.get(target, (0, 0)) for name, target in links.items()}
    for name, (offset, size) in locations.items():
        is_tar = name.endswith(".tar") and size and not posixpath.basename(name).startswith(".")
        if is_tar and prefix.count("/") < 8:
            yield from _members(file, offset, f"{prefix}{name.removesuffix('.tar')}/", tick)
        else:
            yield prefix + name, offset, size


def _inside(name: str) -> str:
    return posixpath.normpath("/" + name).lstrip("/")
