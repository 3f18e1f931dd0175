"""WebDataset shards: tar files in which NAME.cls, or NAME.json, gives the class of NAME.jpg.

They are indexed once and then read in place, in any order, so no shuffle buffer is needed.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tuner.train.data.cache import Cache, file_key
from tuner.train.data.dataset import Dataset
from tuner.train.data.files.tree import ArchiveFolder, Folder, Location, is_image
from tuner.train.data.formats.evidence import is_numbered_archive
from tuner.train.data.formats.format import LABEL_NAMES, Found, Listing, assemble, named
from tuner.train.data.formats.label_files import decode_text
from tuner.train.data.formats.split_names import check_complete, parts_by_split, split_folders
from tuner.train.errors import DataError

_CLASS_NAMES = "classnames.txt"  # as in LAION's CLIP benchmark


def find(root: Folder) -> Found | None:
    splits, notes = parts_by_split(root, _shards_in)
    if not splits:
        return None
    for shards in splits.values():
        check_complete(root, [shard.where.rpartition("/")[2] for shard in shards])

    def read(cache: Cache) -> Dataset:
        listings = {split: _listing(root.where, shards, cache) for split, shards in splits.items()}
        if not any(any(listing.labels) for listing in listings.values()):
            fix = "each image needs a NAME.cls, or a NAME.json with a `label`"
            raise DataError(f"{root.where}: these WebDataset shards hold no classes; {fix}")
        text = decode_text(root.files[_CLASS_NAMES].read()) if _CLASS_NAMES in root.files else ""
        names = [line.strip() for line in text.splitlines() if line.strip()]
        return assemble("webdataset", listings, class_names=names, notes=notes)

    return Found("webdataset", read)


def _shards_in(folder: Folder) -> dict[str, Folder]:
    """The folder's shards by name. Only the first archive is looked into."""
    if _is_shard(folder):
        return {"": folder}
    inner = folder.folders
    numbered = {name: each for name, each in folder.contents.archives.items() if is_numbered_archive(each)}
    if len(numbered) > 1 and not split_folders(folder.contents.folders):
        inner = numbered  # a folder of pictures for the README may lie beside them
    if not inner:
        return {}
    first = inner[min(inner)]
    if isinstance(first, ArchiveFolder) and not first.has_images():  # keys may begin with folders
        files = next((files for _, files in first.walk() if any(map(is_image, files))), {})
        return inner if _first_has(files, "cls") else {}
    return inner if _is_shard(first) else {}


def _is_shard(folder: Folder) -> bool:
    """Whether an archive is a shard.

    A class's archive may also have JSON or text beside its images, so there only .cls is evidence.
    """
    kinds = ("cls", "json", "txt") if is_numbered_archive(folder) else ("cls",)
    return any(_first_has(folder.files, kind) for kind in kinds)


def _first_has(files: dict[str, Location], kind: str) -> bool:
    image = next(filter(is_image, files), None)
    return image is not None and _beside(image, files, kind) is not None


def _beside(image: str, files: dict[str, Location], kind: str) -> Location | None:
    return files.get(f"{image.rpartition('.')[0]}.{kind}") or files.get(f"{image.partition('.')[0]}.{kind}")


def _listing(where: str, shards: list[Folder], cache: Cache) -> Listing:
    names, labels, locations = [], [], []
    for shard in shards:
        for name, label, (path, *place) in _samples(shard, cache):
            names.append(name)
            labels.append(sys.intern(label))
            locations.append(Location(sys.intern(path), *place))
        cache.tick()
    return Listing(where, names, labels, locations.__getitem__)


def _samples(shard: Folder, cache: Cache) -> list[Any]:
    if not isinstance(shard, ArchiveFolder):
        return list(_scan(shard))
    return cache.value(("samples", shard.where, file_key(shard.path)), lambda: list(_scan(shard)))


def _scan(shard: Folder) -> Iterator[tuple[str, str, Location]]:
    for path, files in shard.walk():
        seen = set()
        for image in filter(is_image, files):
            label_file = _beside(image, files, "cls") or _beside(image, files, "json")
            if label_file and label_file in seen:
                what = f"the sample of {path}{image} has several images"
                raise DataError(
                    f"{shard.where}: {what}; a WebDataset shard needs one image for each class file"
                )
            seen.add(label_file)
            yield path + image, _label(image, files), files[image]


def _label(image: str, files: dict[str, Location]) -> str:
    """A sample's label; empty if it has none."""
    if file := _beside(image, files, "cls"):
        return decode_text(file.read()).strip()
    if file := _beside(image, files, "json"):
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            fields = json.loads(file.read())
            label = fields[named(fields, LABEL_NAMES)]
            return str(label) if isinstance(label, int | str) else ""
    return ""
