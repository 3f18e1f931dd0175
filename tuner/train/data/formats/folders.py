"""Datasets of image files in class folders, on disk or in archives."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tuner.train.data.cache import Cache, Tick
from tuner.train.data.dataset import Dataset, FileSplit, fingerprint
from tuner.train.data.decode import image_size
from tuner.train.data.formats.label_files import read_labels
from tuner.train.data.formats.layout import Layout
from tuner.train.data.formats.tree import WHOLE_FILE, DiskFolder, Folder, Location
from tuner.train.errors import BrokenImage, DataError, some_of

LARGEST_SMALL_IMAGE = 96
# A file's name, and its location unless that follows from the name: ImageNet's would take 400 MB a rank.
Listed = tuple[str, Location | None]
ByClass = dict[str, list[Listed]]


def open_folders(layout: Layout, cache: Cache) -> Dataset:
    train = _list_classes(layout.train, cache) if layout.train else None
    val = None
    if layout.val:
        val = _list_flat(layout.val, train) if layout.flat_val else _list_classes(layout.val, cache)
    classes = _agreed_classes(layout, train, val)
    splits = _split(layout.train, train, classes), _split(layout.val, val, classes)
    first = splits[0] or splits[1]
    assert first is not None
    kind = "folder" if first.locate(0).size == WHOLE_FILE else "tar"
    dataset = Dataset(kind, classes, *splits, native_size(first), fingerprint(classes, *splits))
    empty = [] if layout.flat_val else [name for name in classes if not (train or val or {}).get(name)]
    notes = (f"{first.where}: no images in the classes {some_of(empty)}",) if empty else ()
    return replace(dataset, is_undivided=layout.is_undivided, notes=notes)


def native_size(split: FileSplit) -> int | None:
    """The side that nearly all of a few images share, if they are small squares."""
    sizes: Counter[tuple[int, int]] = Counter()
    for index in split.evenly_spaced(20):
        with suppress(BrokenImage):
            sizes[image_size(split.read(index))] += 1
    if not sizes:
        what = f"{split.where}: none of the images tried can be read, such as {split.names[0]}"
        raise DataError(f"{what}; check their permissions, and that they were downloaded or copied whole")
    (height, width), count = sizes.most_common(1)[0]
    return height if height == width <= LARGEST_SMALL_IMAGE and count >= 0.8 * sizes.total() else None


def _list_classes(split: Folder, cache: Cache) -> ByClass:
    """With a cache folder, the disk is listed once for all ranks and trials, and again if a class changes."""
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


def _list_flat(split: Folder, train: ByClass | None) -> ByClass:
    images = list(split.images())
    known = [name for name in train if train[name]] if train else None
    labels = read_labels(split, [name for name, _ in images], known)
    if train is None and all(label.isdecimal() for label in labels) and max(map(int, labels)) < 100_000:
        # With no names to go by, the numbers are the class indices.
        count = max(map(int, labels)) + 1
        known = [str(number).zfill(len(str(count - 1))) for number in range(count)]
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
        sides = [("training", only_train), ("validation", only_val)]
        differences = "; ".join(f"only in {side}: {some_of(names)}" for side, names in sides if names)
        what = f"the training and validation classes disagree ({differences})"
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
