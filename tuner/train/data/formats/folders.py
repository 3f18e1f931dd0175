"""Datasets of image files in class folders, on disk or in archives."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tuner.train.data.cache import Cache, Tick
from tuner.train.data.dataset import NO_IMAGES, Dataset, FileSplit, fingerprint
from tuner.train.data.files.tree import WHOLE_FILE, DiskFolder, Folder, Location, is_image
from tuner.train.data.formats.evidence import NOT_CLASSES, check_classes, holding
from tuner.train.data.formats.format import Found, native_size, numbered_classes
from tuner.train.data.formats.label_files import find_label_files, read_labels
from tuner.train.data.formats.split_names import split_folders, split_in
from tuner.train.errors import DataError, some_of

# A file's name, and its location unless that follows from the name: ImageNet's would take 400 MB a rank.
Listed = tuple[str, Location | None]
ByClass = dict[str, list[Listed]]


@dataclass(frozen=True)
class Layout:
    root: Folder
    train: Folder | None = None
    val: Folder | None = None
    test: Folder | None = None
    flat_val: bool = False  # the validation images lie together, and a file gives their classes
    val_is_test: bool = False
    unused: Sequence[str] = ()  # folders of images beside the splits


def find(root: Folder) -> Found | None:
    layout = _divided(root) or _undivided(root)
    return Found("folder", partial(_read, layout)) if layout else None


def has_two_splits(root: Folder) -> bool:
    """Whether there are training classes, and validation images of those classes."""
    try:
        layout = _divided(root)
    except DataError:
        return False
    if not (layout and layout.train and layout.val):
        return False
    return layout.flat_val or layout.val.folders.keys() == layout.train.folders.keys()


def _divided(root: Folder) -> Layout | None:
    names = split_folders(root.children)
    val_is_test = "val" not in names and "test" in names
    train = _unwrapped(root, names.get("train"))
    val = _unwrapped(root, names.get("test" if val_is_test else "val"))
    test = None if val_is_test or "test" not in names else root.children[names["test"]]
    is_paired = bool(train and val and train.folders.keys() == val.folders.keys())
    for split in filter(None, (train, val)):
        split.refuse_dead_links()
        check_classes(split, is_named=True, is_paired=is_paired)
    has_others = bool(root.folders.keys() - names.values()) and len(names) == 1
    if train and not _has_classes(train):
        if has_others:
            return None  # `train` is a class here, like `bus` and `car`
        fix = "give each class a folder of its own, or add a train.csv with the columns file and label"
        raise DataError(f"{train.where}: holds no class folders of images; {fix}")
    unused = [name for name in root.contents.folders if name not in names.values()]
    if train and val and val_is_test and val.folders and val.folders.keys().isdisjoint(train.folders):
        unused.append(names["test"])  # such as test/unknown/
        val, val_is_test = None, False
    unused = sorted(name for name in unused if names and root.children[name].seems_to_hold(is_image))
    if val and not _has_classes(val):
        if val.has_images() and any(find_label_files(val)):
            return Layout(root, train, val, test, flat_val=True, val_is_test=val_is_test, unused=unused)
        if has_others and not train:
            return None
        if not (train and val_is_test):  # competitions publish no test labels
            raise _unlabelled(val)
        val, val_is_test = None, False
    if not train and (others := [name for name in root.folders if split_in(name) == "train"]) and val:
        what = f"holds {some_of(sorted(others), 4)} beside {val.where.rpartition('/')[2]}"
        raise DataError(f"{root.where}: {what}; put the training classes in one folder called train")
    return Layout(root, train, val, test, val_is_test=val_is_test, unused=unused) if train or val else None


def _unwrapped(root: Folder, name: str | None) -> Folder | None:
    """A split's folder, without a wrapper such as `train` in `train.tar` or `images` in `val`."""
    return _inner(root.children[name]) if name else None


def _inner(split: Folder) -> Folder:
    if len(split.folders) == 1:
        ((name, only),) = split.folders.items()
        if name.lower() == "images" or split_folders([name]) or (split_in(name) and only.folders):
            return only
    return split


def _undivided(root: Folder) -> Layout | None:
    if root.has_images() and not _has_classes(root):
        if not any(find_label_files(root)):
            if any(
                folder.seems_to_hold(lambda name: name.endswith(".parquet"))
                for folder in root.folders.values()
            ):
                return None  # a picture for the README
            raise _unlabelled(root)
        return Layout(root, val=root, flat_val=True)
    with_images = holding(root, is_image, most=3)
    if len(with_images) == 1:
        ((name, only),) = with_images.items()
        if only.folders or not only.has_images() or NOT_CLASSES.fullmatch(name):
            return None  # it only wraps the dataset
    if not with_images or any(split_folders(folder.contents.folders) for folder in with_images.values()):
        return None  # nothing, or several datasets
    check_classes(root, is_named=False)
    return Layout(root, val=root)


def _has_classes(split: Folder) -> bool:
    return any(next(folder.images(), None) for folder in split.folders.values())


def _unlabelled(folder: Folder) -> DataError:
    if not folder.has_images():
        return DataError(f"{folder.where}: holds no images; expected a folder of images for each class")
    return DataError(
        f"{folder.where}: holds images but no class folders, and no label file was found; in or beside it, "
        "put a CSV with the columns file and label, ImageNet's LOC_val_solution.csv or devkit, or a val.txt "
        "with lines `FILE CLASS`"
    )


def _read(layout: Layout, cache: Cache) -> Dataset:
    train = _list_classes(layout.train, cache) if layout.train else None
    val = None
    if layout.val:
        known = [name for name in train if train[name]] if train else None
        val = _list_flat(layout.val, known) if layout.flat_val else _list_classes(layout.val, cache)
    classes = _agreed_classes(layout, train, val)
    splits = _split(layout.train, train, classes), _split(layout.val, val, classes)
    first = splits[0] or splits[1]
    assert first is not None
    place = first.locate(0)
    kind = "zip" if place.zipped else "folder" if place.size == WHOLE_FILE else "tar"
    dataset = Dataset(kind, classes, *splits, native_size(first), fingerprint(classes, *splits))
    empty = [] if layout.flat_val else [name for name in classes if not (train or val or {}).get(name)]
    notes = [f"{first.where}: {NO_IMAGES} {some_of(empty)}"] if empty else []
    if layout.unused:
        rule = "only train, val and test are read, with the same classes"
        notes.append(
            f"{layout.root.where}: the images in {some_of(list(layout.unused))} are left out; {rule}"
        )
    try:
        test = _test_split(layout.test, classes, cache) if layout.test else None
    except DataError as error:  # training does without it
        test = None
        notes.append(f"the test split is left out: {error}")
    is_undivided = layout.val is layout.root and not layout.flat_val
    return replace(
        dataset, is_undivided=is_undivided, notes=tuple(notes), test=test, val_is_test=layout.val_is_test
    )


def _test_split(folder: Folder, classes: list[str], cache: Cache) -> FileSplit | None:
    folder = _inner(folder)
    is_flat = not folder.folders and any(split_in(name) == "test" for _, name in find_label_files(folder))
    listed = _list_flat(folder, classes) if is_flat else _list_classes(folder, cache)
    if not any(listed.values()):
        raise DataError(f"{folder.where} has no class folders")
    if unknown := sorted(name for name in listed.keys() - set(classes) if listed[name]):
        raise DataError(f"{folder.where} has classes that training lacks: {some_of(unknown)}")
    return _split(folder, {name: listed.get(name, []) for name in classes}, classes)


def _list_classes(split: Folder, cache: Cache) -> ByClass:
    """The images of each class.

    With a cache folder, the disk is listed once for all ranks and trials, and again if a class changes.
    """
    on_disk = [folder.path for folder in split.folders.values() if isinstance(folder, DiskFolder)]
    if cache.folder is None or not on_disk:
        return _scan_classes(split, cache.tick)
    key = sorted((str(path), path.stat().st_mtime_ns) for path in on_disk)
    listed = cache.value(key, lambda: _scan_classes(split, cache.tick))
    return {
        class_name: [(name, location and Location(*location)) for name, location in images]
        for class_name, images in listed.items()
    }


def _scan_classes(split: Folder, tick: Tick) -> ByClass:
    def list_class(class_name: str) -> list[Listed]:
        images = split.folders[class_name].images(f"{class_name}/")
        return [(name, None if at.path == f"{split.where}/{name}" else at) for name, at in images]

    names = sorted(split.folders)
    listed = {}
    # On a parallel file system a listing mostly waits.
    with ThreadPoolExecutor(8) as pool:
        for name, images in zip(names, pool.map(list_class, names), strict=True):
            listed[name] = images
            tick()
    return listed


def _list_flat(split: Folder, known: list[str] | None) -> ByClass:
    """The images of a folder without class folders, by class. `known` are the training set's classes."""
    images = list(split.images())
    labels = read_labels(split, [name for name, _ in images], known)
    if known is None and all(label.isdecimal() for label in labels) and max(map(int, labels)) < 100_000:
        # With no names to go by, the numbers are the class indices.
        known = numbered_classes(max(map(int, labels)) + 1)
        labels = [known[int(label)] for label in labels]
    listed: ByClass = {name: [] for name in known or ()}
    for image, label in zip(images, labels, strict=True):
        listed.setdefault(label, []).append(image)
    return listed


def _agreed_classes(layout: Layout, train: ByClass | None, val: ByClass | None) -> list[str]:
    if train is None or val is None:
        return sorted(train or val or ())
    # A folder without images on one side only is a stray, not a class.
    only_train = sorted(name for name in train.keys() - val.keys() if train[name])
    only_val = sorted(name for name in val.keys() - train.keys() if val[name])
    if only_train or only_val:
        other = "test" if layout.val_is_test else "validation"
        sides = [("training", only_train), (other, only_val)]
        differences = "; ".join(f"only in {side}: {some_of(names)}" for side, names in sides if names)
        what = f"the training and {other} classes disagree ({differences})"
        raise DataError(f"{layout.root.where}: {what}; rename, add or remove folders until they match")
    return sorted(train.keys() & val.keys())


def _split(folder: Folder | None, listed: ByClass | None, classes: list[str]) -> FileSplit | None:
    if folder is None or listed is None:
        return None
    images = [image for name in classes for image in listed[name]]
    labels = np.repeat(np.arange(len(classes)), [len(listed[name]) for name in classes])
    names, locations = [name for name, _ in images], [location for _, location in images]
    where = folder.where
    return FileSplit(where, names, lambda i: locations[i] or Location(f"{where}/{names[i]}"), labels)
