"""What kind of dataset lies at a path: each format is asked in turn, from the top folder inwards."""

import os
from pathlib import Path
from typing import NoReturn

from tuner.train.data.files.archives import archive_stem, check_archive
from tuner.train.data.files.tree import ArchiveFolder, DiskFolder, Folder, Indexer, OneFile, is_image
from tuner.train.data.formats import cifar, folders, idx, parquet, shards, table, webdataset
from tuner.train.data.formats.evidence import holding
from tuner.train.data.formats.format import Found
from tuner.train.data.formats.manifest import MANIFEST
from tuner.train.errors import DataError, some_of

DIGITS = "digits"
FORMATS = (shards, cifar, idx, parquet, webdataset, table, folders)  # the strongest evidence first
_EXPECTED = (
    "expected train/CLASS/*.jpg and val/CLASS/*.jpg, a CSV of files and labels, WebDataset shards, "
    "parquet, CIFAR or IDX files, a tar or zip archive of images, or a pack"
)
_UNREAD = {
    ".tfrecord": "TFRecord files are not read; download the dataset as images, parquet or WebDataset",
    ".arrow": "Arrow files are not read; download its parquet files, or write them with `to_parquet`",
}


class _InArchive(Exception):
    pass


def recognise(path: str | Path) -> str:
    """The kind of dataset, quickly. Archives are not looked into, and count as `tar` or `zip`."""

    def stop(archive: Path) -> NoReturn:
        raise _InArchive(check_archive(archive))

    if is_digits(path):
        return DIGITS
    try:
        return find_dataset(path, stop).kind
    except _InArchive as reached:
        return str(reached)


def is_digits(path: str | Path) -> bool:
    return str(path) == DIGITS and not os.path.lexists(DIGITS)


def find_dataset(path: str | Path, indexer: Indexer) -> Found:
    folder = _top_folder(path, indexer)
    for _ in range(8):
        folder.refuse_dead_links()
        for kind in FORMATS:
            if found := kind.find(folder):
                return found
        inner = folder.folders
        if len(inner) > 1:  # such as Kaggle's Annotations, Data and ImageSets
            inner = holding(folder, lambda name: is_image(name) or parquet.is_parquet(name))
        if len(inner) > 1:
            example = next(iter(inner.values())).where
            raise DataError(f"{folder.where}: holds several datasets; give one, such as {example}")
        if not inner:
            break
        (folder,) = inner.values()  # a folder that only wraps the dataset
    held = some_of(sorted([*folder.folders, *folder.files]), 5) or "nothing"
    raise DataError(f"{folder.where}: no dataset here (it holds {held}); {_advice(folder)}")


def _advice(folder: Folder) -> str:
    if any(map(archive_stem, folder.files)):
        return "archives within this archive are not read, so unpack it first"
    for ending, advice in _UNREAD.items():
        if folder.seems_to_hold(lambda name, ending=ending: ending in name, depth=1):  # type: ignore[misc]
            return advice
    return _EXPECTED


def _top_folder(given: str | Path, indexer: Indexer) -> Folder:
    if not str(given).strip():
        raise DataError("the data path is empty; give a dataset's folder or archive, or `digits`")
    path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 - Path's raises for an unknown user
    if not os.path.exists(path):  # noqa: PTH110 - Path's raises when a parent may not be entered
        what = "is a link to nothing" if os.path.lexists(path) else "no such file or folder"
        raise DataError(f"{given}: {what}; give a dataset's folder or archive, or `digits`")
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv"):
        raise DataError(f"{given}: is only the labels; give the folder that holds it and the images")
    if path.is_file() and parquet.is_parquet(path.name):
        return OneFile(str(path), None)
    if path.is_file() and (path.name == MANIFEST or idx.IMAGES.fullmatch(path.name)):
        path = path.parent
    parent = None
    for above in reversed(path.parents):
        parent = DiskFolder(above, parent, indexer)
    return (DiskFolder if path.is_dir() else ArchiveFolder)(path, parent, indexer)
