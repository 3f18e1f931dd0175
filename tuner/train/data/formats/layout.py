"""What kind of dataset lies at a path. Standard library only, and it lists a handful of folders at most."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from tuner.train.data.formats.archives import check_archive
from tuner.train.data.formats.label_files import find_label_files
from tuner.train.data.formats.manifest import MANIFEST, UNFINISHED, read_manifest
from tuner.train.data.formats.tree import ArchiveFolder, DiskFolder, Folder, Indexer
from tuner.train.errors import DataError, some_of

DIGITS = "digits"
IDX_IMAGES = re.compile(r"(?P<stem>.*?(?P<split>train|t10k|test))-images[-.]idx3-ubyte(\.gz)?")
_TRAIN_NAMES = ("train", "training", "ilsvrc2012_img_train")
_VAL_NAMES = ("val", "valid", "validation", "ilsvrc2012_img_val", "test", "testing")
_EXPECTED = "expected train/CLASS/*.jpg and val/CLASS/*.jpg, a tar archive, CIFAR or IDX files, or a pack"


@dataclass(frozen=True)
class Layout:
    kind: str  # folder, cifar10, cifar100, idx or pack
    root: Folder
    train: Folder | None = None
    val: Folder | None = None
    flat_val: bool = False  # the validation images lie together, and a file gives their classes

    @property
    def is_undivided(self) -> bool:
        return self.val is self.root and not self.flat_val


class _InArchive(Exception):
    pass


def recognise(path: str | Path) -> str:
    """One of digits, folder, tar, cifar10, cifar100, idx and pack. Archives are not looked into."""

    def stop(archive: Path) -> NoReturn:
        check_archive(archive)
        raise _InArchive

    if is_digits(path):
        return DIGITS
    try:
        layout = find_layout(path, stop)
    except _InArchive:
        return "tar"
    if layout.kind == "pack":
        read_manifest(Path(layout.root.where))
    return layout.kind


def is_digits(path: str | Path) -> bool:
    return str(path) == DIGITS and not os.path.lexists(DIGITS)


def find_layout(path: str | Path, indexer: Indexer) -> Layout:
    folder = _top_folder(path, indexer)
    for _ in range(8):
        if layout := _layout_of(folder):
            return layout
        if len(folder.folders) != 1:
            break
        (folder,) = folder.folders.values()  # a folder that only wraps the dataset
    held = some_of(sorted([*folder.folders, *folder.files]), 5) or "nothing"
    raise DataError(f"{folder.where}: no dataset here (it holds {held}); {_EXPECTED}")


def _top_folder(given: str | Path, indexer: Indexer) -> Folder:
    if not str(given).strip():
        raise DataError("the data path is empty; give a dataset's folder or archive, or `digits`")
    path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 - Path's raises for an unknown user
    if not os.path.exists(path):  # noqa: PTH110 - Path's raises when a parent may not be entered
        what = "is a link to nothing" if os.path.lexists(path) else "no such file or folder"
        raise DataError(f"{given}: {what}; give a dataset's folder or archive, or `digits`")
    if path.is_file() and (path.name == MANIFEST or IDX_IMAGES.fullmatch(path.name)):
        path = path.parent
    parent = None
    for above in reversed(path.parents):
        parent = DiskFolder(above, parent, indexer)
    return (DiskFolder if path.is_dir() else ArchiveFolder)(path, parent, indexer)


def _layout_of(folder: Folder) -> Layout | None:
    files = folder.files
    _refuse_dead_links(folder)
    if MANIFEST in files or UNFINISHED in files:
        if not isinstance(folder, DiskFolder):
            raise DataError(f"{folder.where}: a pack cannot be read inside an archive; unpack it first")
        return Layout("pack", folder)
    if files.keys() & {"data_batch_1", "data_batch_1.bin", "test_batch", "test_batch.bin"}:
        return Layout("cifar10", folder)
    if {"train", "test", "meta"} <= files.keys() or {"train.bin", "test.bin"} <= files.keys():
        return Layout("cifar100", folder)
    if any(map(IDX_IMAGES.fullmatch, files)):
        return Layout("idx", folder)
    return _divided(folder) or _undivided(folder)


def _divided(root: Folder) -> Layout | None:
    children = {name.lower(): child for name, child in root.children.items()}
    train = next((children[name] for name in _TRAIN_NAMES if name in children), None)
    val_name = next((name for name in _VAL_NAMES if name in children), None)
    val = children[val_name] if val_name else None
    train, val = _unwrapped(train), _unwrapped(val)
    for split in filter(None, (train, val)):
        _refuse_dead_links(split)
    others = {name.lower() for name in root.folders} - {*_TRAIN_NAMES, *_VAL_NAMES}
    if train and not _has_classes(train):
        if others and not (val and val.folders):
            return None  # `train` is a class here, like `bus` and `car`
        fix = "give each class a folder of its own"
        raise DataError(f"{train.where}: holds no class folders of images; {fix}")
    if val and not _has_classes(val):
        if val.has_images() and any(find_label_files(val)):
            return Layout("folder", root, train, val, flat_val=True)
        if others and not train:
            return None
        if not (train and val_name in ("test", "testing")):  # competitions publish no test labels
            raise _unlabelled(val)
        val = None
    return Layout("folder", root, train, val) if train or val else None


def _unwrapped(split: Folder | None) -> Folder | None:
    """`train.tar` usually holds a folder `train`, and Tiny ImageNet's `val` a folder `images`."""
    if split and len(split.folders) == 1:
        ((name, only),) = split.folders.items()
        if name.lower() in ("images", *_TRAIN_NAMES, *_VAL_NAMES):
            return only
    return split


def _undivided(root: Folder) -> Layout | None:
    if root.has_images() and not _has_classes(root):
        if not any(find_label_files(root)):
            raise _unlabelled(root)
        return Layout("folder", root, val=root, flat_val=True)
    if len(root.folders) == 1:
        (only,) = root.folders.values()
        if only.folders or not only.has_images():
            return None
    elif datasets := [name for name in sorted(root.folders)[:3] if _holds_splits(root.folders[name])]:
        example = root.folders[datasets[0]].where
        raise DataError(f"{root.where}: holds several datasets; give one, such as {example}")
    return Layout("folder", root, val=root) if _has_classes(root) else None


def _has_classes(split: Folder) -> bool:
    return any(next(folder.images(), None) for folder in split.folders.values())


def _refuse_dead_links(folder: Folder) -> None:
    """Skipping a link to a split or to a class would quietly train on something else."""
    for link in folder.dead_links:
        if not link.suffix:
            fix = "mend the link or, in a container, add that folder to `binds`"
            raise DataError(f"{link}: is a link to {link.readlink()}, which is not there; {fix}")


def _holds_splits(folder: Folder) -> bool:
    return any(name.lower() in (*_TRAIN_NAMES, *_VAL_NAMES) for name in folder.contents.folders)


def _unlabelled(folder: Folder) -> DataError:
    if not folder.has_images():
        return DataError(f"{folder.where}: holds no images; expected a folder of images for each class")
    return DataError(
        f"{folder.where}: holds images but no class folders, and no label file was found; put ImageNet's "
        "LOC_val_solution.csv or devkit, or a val.txt with lines `FILE CLASS`, in or beside it"
    )
