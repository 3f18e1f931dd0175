"""A dataset, whatever its source: images that are pixels already, or files that are still to be decoded."""

import errno
import hashlib
import os
import weakref
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tuner.train import RESULTS_FORMAT
from tuner.train.data.files.tree import WHOLE_FILE, Location
from tuner.train.data.files.zips import unzip
from tuner.train.errors import REPACK, BrokenImage, DataError, some_of

IGNORED = -100  # the label of a broken image: torch's losses skip it
NO_IMAGES = "no images in the classes"  # begins a note
_MOST_OPEN_FILES = 256
_ONE_FILE_ONLY = {errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ELOOP}


@dataclass(frozen=True, eq=False)
class PixelSplit:
    """Small images in memory. Sample i is `pixels[i % len(pixels)]`, so that fake data can repeat."""

    pixels: np.ndarray  # uint8 (count, height, width, 1 or 3)
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, indices: np.ndarray) -> "PixelSplit":
        return PixelSplit(self.pixels[indices], self.labels[indices])


@dataclass(eq=False)
class FileSplit:
    """Encoded images: files of their own, or stretches of archives and shards. Any thread may read."""

    where: str
    names: Sequence[str]
    locate: Callable[[int], Location]
    labels: np.ndarray
    checksums: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._open: dict[str, int] = {}
        weakref.finalize(self, _close_all, self._open)

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return f"{self.where}/{self.names[index]}"

    def evenly_spaced(self, count: int) -> list[int]:
        """A few samples from all over the split."""
        return np.unique(np.linspace(0, len(self) - 1, count).astype(int)).tolist()

    def select(self, indices: np.ndarray) -> "FileSplit":
        names, locate = [self.names[i] for i in indices], self.locate
        checksums = None if self.checksums is None else self.checksums[indices]
        return FileSplit(
            self.where, names, lambda i: locate(int(indices[i])), self.labels[indices], checksums
        )

    def read(self, index: int) -> bytes:
        path, offset, size, zipped = self.locate(index)
        data = self._read(path, offset, size)
        if self.checksums is not None and zlib.crc32(data) != self.checksums[index]:
            raise DataError(f"{path}: {self.names[index]} does not match its checksum; {REPACK}")
        return unzip(data, zipped) if zipped else data

    def read_many(self, indices: np.ndarray) -> list[bytes]:
        """The bytes of these samples. An unreadable file comes back empty, and so counts as broken."""
        files = [b""] * len(indices)
        for row, index in enumerate(indices.tolist()):
            with suppress(BrokenImage):
                files[row] = self.read(index)
        return files

    def _read(self, path: str, offset: int, size: int) -> bytes:
        is_whole_file = size == WHOLE_FILE
        try:
            if not is_whole_file and (descriptor := self._descriptor(path)) is not None:
                return os.pread(descriptor, size, offset)
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not hang us
            try:
                size = os.fstat(descriptor).st_size if is_whole_file else size
                return os.pread(descriptor, size, offset) if size else b""
            finally:
                os.close(descriptor)
        except OSError as error:
            if is_whole_file and error.errno in _ONE_FILE_ONLY:
                raise BrokenImage(error.strerror) from None
            raise DataError(f"{path}: cannot be read ({error.strerror}); check its storage") from None

    def _descriptor(self, path: str) -> int | None:
        """An archive's open file.

        It stays open, as on a parallel file system opening costs more than a read.
        """
        if path not in self._open and len(self._open) < _MOST_OPEN_FILES:
            descriptor = os.open(path, os.O_RDONLY)
            if self._open.setdefault(path, descriptor) != descriptor:
                os.close(descriptor)
        return self._open.get(path)


def _close_all(descriptors: dict[str, int]) -> None:
    for descriptor in descriptors.values():
        os.close(descriptor)


Split = PixelSplit | FileSplit


@dataclass(frozen=True, eq=False)
class Dataset:
    kind: str
    classes: list[str]
    train: Split | None
    val: Split | None
    native_size: int | None  # the side of small images; None for photographs
    fingerprint: str  # the same for every copy, archive and pack of the dataset
    flips: bool = True  # whether a mirror image keeps its class
    shifts: bool = True  # whether small images are padded and cropped unless told otherwise
    is_undivided: bool = False  # class folders with no train/ or val/ above them
    notes: tuple[str, ...] = ()  # for the user, once
    test: Split | None = None  # never looked at while training
    val_is_test: bool = False  # there is only a test split, and it stands in for validation
    results_format: int = RESULTS_FORMAT  # by whose rules it was read

    @property
    def splits(self) -> dict[str, Split]:
        every = {"train": self.train, "val": self.val, "test": self.test}
        return {name: split for name, split in every.items() if split is not None}

    def summary(self) -> str:
        words = {"train": "training", "val": "test" if self.val_is_test else "validation", "test": "test"}
        counts = ", ".join(f"{len(split):,} {words[name]}" for name, split in self.splits.items())
        if self.is_undivided and self.train is None:
            counts = f"{len(self.splits['val']):,}"
        classes = f"{len(self.classes):,} class{'es' * (len(self.classes) > 1)} ({some_of(self.classes, 3)})"
        return f"{counts} images in {classes}, read as {self.kind}"


def fingerprint(classes: list[str], *splits: Split | None) -> str:
    """A digest of classes, labels, and pixels or file names. Reading every file would take hours."""
    digest = hashlib.sha256(ascii(classes).encode())
    for split in splits:
        digest.update(b"|" if split is None else split.labels.astype("<i8").tobytes())
        if isinstance(split, PixelSplit):
            digest.update(np.ascontiguousarray(split.pixels).data)
        elif split is not None:
            digest.update("\0".join(split.names).encode(errors="surrogateescape"))
    return digest.hexdigest()[:16]
