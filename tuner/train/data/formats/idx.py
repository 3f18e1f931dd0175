"""IDX files, as MNIST and Fashion-MNIST are published."""

import gzip
import math
import re
import struct
import zlib
from contextlib import suppress

import numpy as np

from tuner.train.data.dataset import Dataset, PixelSplit, fingerprint
from tuner.train.data.files.tree import Folder
from tuner.train.data.formats.format import Found
from tuner.train.errors import DataError

IMAGES = re.compile(r"(?P<stem>.*?(?P<split>train|t10k|test))-images[-.]idx3-ubyte(\.gz)?")


def find(folder: Folder) -> Found | None:
    return Found("idx", lambda cache: _read(folder)) if any(map(IMAGES.fullmatch, folder.files)) else None


def _read(folder: Folder) -> Dataset:
    found: dict[str, re.Match[str]] = {}
    for match in filter(None, map(IMAGES.fullmatch, sorted(folder.files))):
        first = found.setdefault("train" if match["split"] == "train" else "val", match)
        if first["stem"] != match["stem"]:
            raise DataError(f"{folder.where}: holds {first[0]} and {match[0]}; keep only one")
    train = _split(folder, found["train"]) if "train" in found else None
    val = _split(folder, found["val"]) if "val" in found else None
    splits = [split for split in (train, val) if split is not None]
    classes = [str(label) for label in range(1 + max(int(split.labels.max()) for split in splits))]
    side = max(splits[0].pixels.shape[1:3])
    identity = fingerprint(classes, train, val)
    # Nothing in the files tells clothes from digits, so they are not mirrored unless asked.
    return Dataset("idx", classes, train, val, side, identity, flips=False, val_is_test=val is not None)


def _split(folder: Folder, images: re.Match[str]) -> PixelSplit:
    wanted = re.compile(re.escape(images["stem"]) + r"-labels[-.]idx1-ubyte(\.gz)?")
    labels_name = next(filter(wanted.fullmatch, sorted(folder.files)), None)
    if labels_name is None:
        raise DataError(f"{folder.where}: {images['stem']}-labels-idx1-ubyte.gz is missing; download it too")
    pixels, labels = _array(folder, images[0], 3), _array(folder, labels_name, 1)
    if len(pixels) != len(labels):
        what = f"{images[0]} has {len(pixels):,} images but {labels_name} has {len(labels):,} labels"
        raise DataError(f"{folder.where}: {what}; download both again")
    return PixelSplit(pixels[..., None], labels.astype(np.int64))


def _array(folder: Folder, name: str, dimensions: int) -> np.ndarray:
    data = folder.files[name].read()
    with suppress(OSError, EOFError, zlib.error, struct.error):
        if data.startswith(b"\x1f\x8b"):  # browsers unzip a download and keep its name
            data = gzip.decompress(data)
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", data)
        values = np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions)
        if magic == 0x800 + dimensions and 0 < values.size == math.prod(shape):
            return values.reshape(shape).copy()
    raise DataError(f"{folder.where}/{name}: is cut short, or is not an IDX file of bytes; download it again")
