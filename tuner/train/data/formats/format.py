"""What a format is, and what those that list their images have in common.

A format is a module with `find(folder) -> Found | None`, named in `layout.FORMATS`. It answers from evidence,
cheaply: None if the folder is not its kind, DataError if it is but cannot be used.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tuner.train.data.cache import Cache
from tuner.train.data.dataset import NO_IMAGES, Dataset, FileSplit, fingerprint
from tuner.train.data.decode import image_size
from tuner.train.data.files.tree import Location
from tuner.train.data.formats.split_names import UNDIVIDED
from tuner.train.errors import BrokenImage, DataError, some_of

LARGEST_SMALL_IMAGE = 96
IMAGES_TRIED = 20
LABEL_NAMES = (
    *("label", "labels", "cls", "class", "classname", "finelabel", "category", "target"),
    *("labelname", "labelid", "classid", "categoryid", "species", "breed", "diagnosis"),
)
_NO_LABEL = ("", "-1", "NA", "N/A", "NaN", "nan")  # -1 as in test splits whose answers are kept secret
SPLIT_NAMES = ("split", "partition")
FILE_NAMES = (
    *("file", "filename", "filepath", "filepaths", "path", "imagepath", "imagefile", "imagename"),
    *("image", "images", "img", "imgpath", "imageid", "id", "idcode", "name"),
)


class Found(NamedTuple):
    kind: str
    read: Callable[[Cache], Dataset]


class Listing(NamedTuple):
    """The images of one split, in any order."""

    where: str
    names: list[str]
    labels: list[str]
    locate: Callable[[int], Location]


def named(columns: Iterable[str], usual: Sequence[str]) -> str | None:
    """The column with the first of the usual names, whatever its case and punctuation."""
    plain = {"".join(filter(str.isalnum, column.lower())): column for column in columns}
    return next((plain[name] for name in usual if name in plain), None)


def assemble(
    kind: str,
    listings: Mapping[str, Listing],
    *,
    class_names: Sequence[str] = (),
    notes: Iterable[str] = (),
    sample: Sequence[bytes] | None = None,
) -> Dataset:
    """A dataset from the listings of its splits.

    Images are put in the order of class folders, so that every format gives the same batches. Numbers as
    labels count `class_names`. `sample` holds a few images, where `locate` is slow at first.
    """
    notes, labelled = list(notes), {}
    for name, listing in listings.items():
        if missing := sum(label in _NO_LABEL for label in listing.labels):
            notes.append(
                f"{listing.where}: {missing:,} {name or 'of its'} images have no label, and are left out"
            )
        if missing < len(listing.labels):
            labelled[name] = listing
    first = labelled.get("train") or labelled.get(UNDIVIDED)
    if not labelled or (first is None and listings.keys() & {"train", UNDIVIDED}):
        raise DataError(f"{next(iter(listings.values())).where}: no image has a label; each needs its class")
    classes, numbers = _classes(list(labelled.values()), class_names)
    trained = set(first.labels) if first else None
    splits = {}
    for name, listing in labelled.items():
        if trained and not _are_numbers(numbers) and (new := set(listing.labels) - trained - set(_NO_LABEL)):
            what = f"the {name} split has classes that training lacks: {some_of(sorted(new))}"
            raise DataError(f"{listing.where}: {what}; correct their spelling, or remove those images")
        splits[name] = _ordered(listing, numbers)
    train, test = splits.get("train"), splits.get("test")
    val = splits.get("val") or splits.get(UNDIVIDED) or test
    main = train or val
    assert main is not None
    if train and (empty := sorted(set(range(len(classes))) - set(train.labels.tolist()))):
        notes.append(f"{main.where}: {NO_IMAGES} {some_of([classes[n] for n in empty])}")
    size = native_size(main) if sample is None else _common_side(main, sample)
    return Dataset(
        kind,
        classes,
        train,
        val,
        size,
        fingerprint(classes, train, val),
        is_undivided=UNDIVIDED in splits,
        notes=tuple(notes),
        test=None if val is test else test,
        val_is_test=test is not None and val is test,
    )


def _are_numbers(labels: Iterable[str]) -> bool:
    return all(label.isascii() and label.isdecimal() for label in labels)


def _classes(listings: list[Listing], names: Sequence[str]) -> tuple[list[str], dict[str, int]]:
    """The classes, and the index that each label stands for."""
    labels = sorted({label for listing in listings for label in listing.labels} - set(_NO_LABEL))
    if _are_numbers(labels):
        numbers = {label: int(label) for label in labels}
        highest = max(numbers.values())
        if names and highest >= len(names):
            what = f"has the label {highest}, but names only {len(names):,} classes"
            raise DataError(f"{listings[0].where}: {what}; labels must count the names from 0")
        if names:
            return _distinct(names), numbers
        if highest < max(1000, 2 * len(labels)):  # otherwise they are ids, and no positions
            return numbered_classes(highest + 1), numbers
    return labels, {label: index for index, label in enumerate(labels)}


def numbered_classes(count: int) -> list[str]:
    """Names for classes that have none: numbers with leading zeros, so that they sort as numbers."""
    return [str(number).zfill(len(str(count - 1))) for number in range(count)]


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with repeated ones made different. ImageNet has two classes called crane."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _ordered(listing: Listing, numbers: Mapping[str, int]) -> FileSplit:
    labels = np.array([numbers.get(label, -1) for label in listing.labels], np.int64)
    by_name = np.array(sorted(range(len(labels)), key=listing.names.__getitem__))
    order = by_name[np.argsort(labels[by_name], kind="stable")]
    return FileSplit(listing.where, listing.names, listing.locate, labels).select(order[labels[order] >= 0])


def native_size(split: FileSplit) -> int | None:
    """The side that nearly all of a few images share, if they are small squares."""
    return _common_side(split, split.read_many(np.array(split.evenly_spaced(IMAGES_TRIED))))


def _common_side(split: FileSplit, images: Iterable[bytes]) -> int | None:
    sizes: Counter[tuple[int, int]] = Counter()
    for image in images:
        with suppress(BrokenImage):
            sizes[image_size(image)] += 1
    if not sizes:
        what = f"{split.where}: none of the images tried can be read, such as {split.names[0]}"
        raise DataError(f"{what}; check their permissions, and that they were downloaded or copied whole")
    (height, width), count = sizes.most_common(1)[0]
    return height if height == width <= LARGEST_SMALL_IMAGE and count >= 0.8 * sizes.total() else None
