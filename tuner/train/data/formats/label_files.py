"""The classes of images that lie together in one folder, as ImageNet's validation set does."""

import json
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath

from tuner.train.data.files.tree import Folder, Location
from tuner.train.data.formats.format import FILE_NAMES, LABEL_NAMES, named
from tuner.train.data.formats.split_names import UNDIVIDED, split_folders, split_in
from tuner.train.errors import DataError, some_of

_LABEL_FILE = re.compile(r"(?i).*(val|label|ground_truth).*\.(txt|csv|tsv)")
_KAGGLE = "LOC_val_solution.csv"  # lies four folders above the images
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def decode_text(data: bytes) -> str:
    """The text of UTF-8, UTF-16 or UTF-32. Other bytes are escaped as in file names, and so match them."""
    return data.decode(json.detect_encoding(data), "surrogateescape")


def find_label_files(images: Folder) -> Iterator[tuple[Folder, str]]:
    """The files in and around a folder that may hold its labels, nearest first.

    One that is named for another split is never among them: `0.jpg` is often in several splits.
    """
    own, others = _own_and_other_splits(images)
    for height, folder in enumerate(_upwards(images)):
        names = sorted(folder.files) if height < 2 else [_KAGGLE] * (_KAGGLE in folder.files)
        for name in sorted(names, key=lambda name: split_in(name) != own):
            if _LABEL_FILE.fullmatch(name) and split_in(name) not in others:
                yield folder, name
    if "val" not in others and (devkit := _find_in_devkit(images, _GROUND_TRUTH)):
        yield devkit, _GROUND_TRUTH


def _own_and_other_splits(images: Folder) -> tuple[str, set[str]]:
    for inner, outer in pairwise(_upwards(images)[:3]):
        splits = split_folders(outer.children)
        for split, name in splits.items():
            if outer.children[name].where == inner.where:
                # A lone test/ stands in for val/, and so may its labels.
                return split, {"train", "test", *splits} - {split}
    return UNDIVIDED, set()


def read_labels(images: Folder, names: list[str], classes: list[str] | None) -> list[str]:
    """The class of each of the sorted `names`. `classes` are the training set's, if there is one."""
    problems = []
    for folder, name in find_label_files(images):
        try:
            labels = _labels_in(folder.files[name], names)
            if name == _GROUND_TRUTH:
                return _named_by_devkit(labels, images)
            return _named_by_position(labels, classes) if classes else labels
        except ValueError as error:
            problems.append(f"{folder.where}/{name}: {error}")
    raise DataError("\n".join(dict.fromkeys(problems)))


def _labels_in(file: Location, names: list[str]) -> list[str]:
    text = decode_text(file.read())
    rows = [_fields(line.strip()) for line in text.splitlines() if line.strip()]
    if all(len(row) == 1 for row in rows):
        if len(rows) != len(names):
            raise ValueError(f"has {len(rows):,} labels for {len(names):,} images; it needs a line for each")
        return [row[0] for row in rows]
    file_at, label_at = _columns(rows[0])
    by_name = {
        PurePosixPath(row[file_at]).name: row[label_at] for row in rows if len(row) > max(file_at, label_at)
    }
    labels = {name: by_name.get(name) or by_name.get(PurePosixPath(name).stem, "") for name in names}
    if missing := [name for name, label in labels.items() if not label]:
        raise ValueError(f"has no label for {some_of(missing, 3)}; add a line `FILE CLASS` for each image")
    return list(labels.values())


def _columns(header: list[str]) -> tuple[int, int]:
    """The columns of the file and the label: the first two, unless a header names them."""
    label = named(header, LABEL_NAMES)
    if label is None:
        return 0, 1
    others = [name for name in header if name != label] or header
    return header.index(named(others, FILE_NAMES) or others[0]), header.index(label)


def _fields(line: str) -> list[str]:
    separator = next((mark for mark in "\t,;" if mark in line), None)
    fields = [field.strip().strip('"') for field in line.split(separator)]
    # Kaggle's second column goes on with bounding boxes.
    return [re.sub(r"^(n\d{8}) .*", r"\1", field) for field in fields]


def _named_by_position(labels: list[str], classes: list[str]) -> list[str]:
    if set(labels) <= set(classes) or not all(label.isdecimal() for label in labels):
        return labels
    if (highest := max(map(int, labels))) >= len(classes):
        rule = f"numbers must count the {len(classes):,} sorted class folders from 0"
        raise ValueError(f"has the label {highest}, but {rule}; use the class names instead")
    return [classes[int(label)] for label in labels]


def _named_by_devkit(labels: list[str], images: Folder) -> list[str]:
    """The classes of ImageNet's official labels, which count in the devkit's order, not by name."""
    folder = _find_in_devkit(images, "meta.mat")
    if folder is None:
        fix = "put ILSVRC2012_devkit_t12.tar.gz beside the folder"
        raise ValueError(f"its numbers mean nothing without meta.mat; {fix}")
    synsets = _synsets_in(folder.files["meta.mat"].read())
    if not all(label.isdecimal() and 1 <= int(label) <= len(synsets) for label in labels):
        raise ValueError(f"does not match {folder.where}/meta.mat; download the devkit again")
    return [synsets[int(label) - 1] for label in labels]


def _synsets_in(mat: bytes) -> list[str]:
    """The WordNet ids in a MATLAB 5 file, in their order, which is that of the devkit's numbers."""
    plain, at = b"", 128
    while at + 8 <= len(mat):
        kind, size = struct.unpack_from("<II", mat, at)
        element = mat[at + 8 : at + 8 + size]
        try:
            plain += zlib.decompress(element) if kind == 15 else element
        except zlib.error:
            return []
        at += 8 + size
    # MATLAB stores a character in one byte or in two.
    return [found.replace(b"\0", b"").decode() for found in re.findall(rb"n\d{8}|n(?:\0\d){8}", plain)]


def _upwards(folder: Folder | None) -> list[Folder]:
    found: list[Folder] = []
    while folder and len(found) < 5:
        try:
            folder.files  # noqa: B018 - a folder above the dataset may be closed to us
        except DataError:
            break
        found.append(folder)
        folder = folder.parent
    return found


def _find_in_devkit(images: Folder, name: str) -> Folder | None:
    nearby = _upwards(images)[:3]
    waiting = [child for near in nearby for key, child in near.children.items() if "devkit" in key.lower()]
    for folder in waiting:
        waiting += folder.contents.folders.values()
    return next((folder for folder in nearby + waiting if name in folder.files), None)
