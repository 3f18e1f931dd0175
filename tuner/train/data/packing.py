"""Packs a dataset into a few large shards. It can be interrupted at any point, and needs no torch."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tuner.common.files import read_json, write_json
from tuner.train.data.dataset import Dataset, FileSplit, Split, fingerprint
from tuner.train.data.decode import decode, plain_jpeg
from tuner.train.data.formats.manifest import FORMAT, MANIFEST, UNFINISHED, Manifest, check_format, files_of
from tuner.train.data.formats.shards import Entry, open_shards, write_shard
from tuner.train.data.scanning import threaded_map
from tuner.train.errors import BrokenImage, DataError, explaining_os_errors

_SHARD_BYTES = 1 << 30
_SHARD_IMAGES = 16384
# What must be the same for a pack to be continued.
_IDENTITY = ("format", "fingerprint", "max_side", "quality")
_ELSEWHERE = "delete the folder, or choose another"


@dataclass
class Packed:
    images: int = 0
    reused: int = 0  # of those, found already packed
    shards: int = 0
    bytes: int = 0
    broken: dict[str, str] = field(default_factory=dict)  # name: what is wrong


def pack(
    dataset: Dataset,
    folder: Path,
    *,
    max_side: int | None = None,
    quality: int = 90,
    threads: int | None = None,
    shard_images: int | None = None,
    advance: Callable[[int], object] = lambda count: None,
) -> Packed:
    """Pack `dataset` into `folder`, keeping the shards there that are whole. `advance` counts images."""
    if max_side and dataset.native_size and max_side < dataset.native_size:
        fix = "pack them without --max-side"
        raise DataError(f"these images are only {dataset.native_size} pixels wide; {fix}")
    manifest: Manifest = {
        "format": FORMAT,
        "fingerprint": dataset.fingerprint,
        "max_side": None if dataset.native_size else max_side,
        "quality": quality,
        "native_size": dataset.native_size,
        "flips": dataset.flips,
        "shifts": dataset.shifts,
        "undivided": dataset.is_undivided,
        "val_is_test": dataset.val_is_test,
        "test_fingerprint": dataset.test and fingerprint([], dataset.test),
        "splits": {
            name: {"images": len(split), "per_shard": shard_images or _images_per_shard(split), "shards": []}
            for name, split in dataset.splits.items()
        },
        "classes": dataset.classes,
    }
    result = Packed(images=sum(map(len, dataset.splits.values())))
    fix = "make room or choose another folder, then repeat the command: finished shards are kept"
    with explaining_os_errors(folder, "cannot be written", fix):
        manifest = _continued(folder, manifest)
        packer = _Packer(dataset, folder, manifest, threads, advance, result)
        for name in dataset.splits:
            packer.pack_split(name)
        if (folder / UNFINISHED).exists():
            (folder / UNFINISHED).replace(folder / MANIFEST)
    result.shards, result.bytes = len(files_of(manifest)), sum(shard["bytes"] for shard in files_of(manifest))
    return result


def _images_per_shard(split: Split) -> int:
    sizes = [1]
    if isinstance(split, FileSplit):
        for index in split.evenly_spaced(20):
            with suppress(BrokenImage):
                sizes.append(len(split.read(index)))
    return int(np.clip(_SHARD_BYTES / np.mean(sizes), 256, _SHARD_IMAGES))


def _continued(folder: Path, plan: Manifest) -> Manifest:
    """The manifest to go on with: the one in `folder` if it is of this very pack, else the new plan."""
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder}: is a file; give a new folder for the pack")
    try:
        found = read_json(folder / UNFINISHED) or read_json(folder / MANIFEST)
        if found is not None:
            check_format(found, folder / MANIFEST)
            is_same = all(found[key] == plan[key] for key in _IDENTITY)
            is_same &= found.get("test_fingerprint") in (None, plan["test_fingerprint"])
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{folder}: its {MANIFEST} is damaged; {_ELSEWHERE}") from None
    if found is None:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise DataError(f"{folder}: is not empty; give a new folder for the pack")
        write_json(folder / UNFINISHED, plan)
    elif not is_same:
        options = f"--max-side {found['max_side']} " if found["max_side"] else ""
        options += f"--quality {found['quality']}"
        what = f"holds a pack of other images, or with other options ({options})"
        raise DataError(f"{folder}: {what}; {_ELSEWHERE}")
    for leftover in folder.glob(".tmp-" + "[0-9a-f]" * 16):
        leftover.unlink(missing_ok=True)
    if found:  # an older pack may lack the test split
        return (
            plan
            | found
            | {"splits": plan["splits"] | found["splits"], "test_fingerprint": plan["test_fingerprint"]}
        )
    return plan


@dataclass
class _Packer:
    dataset: Dataset
    folder: Path
    manifest: Manifest
    threads: int | None
    advance: Callable[[int], object]
    result: Packed

    def pack_split(self, name: str) -> None:
        record = self.manifest["splits"][name]
        shards, step = record["shards"], record["per_shard"]
        for number, first in enumerate(range(0, record["images"], step)):
            if number < len(shards) and self._is_whole(name, shards[number]):
                continue
            if (self.folder / MANIFEST).exists():  # nobody must train on a pack that is being mended
                (self.folder / MANIFEST).replace(self.folder / UNFINISHED)
            entries = self._entries(name, range(first, min(first + step, record["images"])))
            shards[number : number + 1] = [write_shard(self.folder / f"{name}-{number:05}.tar", entries)]
            write_json(self.folder / UNFINISHED, self.manifest)

    def _is_whole(self, split: str, shard: dict[str, Any]) -> bool:
        try:
            packed = open_shards(self.folder, split, [shard])
            broken = [name for index, name in enumerate(packed.names) if not packed.read(index)]
        except DataError:
            return False
        if (self.folder / shard["name"]).stat().st_size != shard["bytes"]:
            return False
        self.result.broken |= {f"{split}/{name}": "was broken when packed" for name in broken}
        self.result.reused += shard["images"]
        self.advance(shard["images"])
        return True

    def _entries(self, split: str, indices: range) -> Iterator[Entry]:
        for entry in threaded_map(partial(self._entry, split), indices, self.threads):
            yield entry
            self.advance(1)

    def _entry(self, split_name: str, index: int) -> Entry:
        split = self.dataset.splits[split_name]
        label = int(split.labels[index])
        name = split.names[index] if isinstance(split, FileSplit) else str(index)
        try:
            data = self._normalised(split, index)
        except BrokenImage as error:
            data, self.result.broken[f"{split_name}/{name}"] = b"", str(error)
        folder = self.dataset.classes[label].replace("/", "_").lstrip(".") or str(label)
        suffix = "png" if data.startswith(b"\x89PNG") else "jpg"
        return Entry(name, f"{split_name}/{folder}/{index:08}.{suffix}", label, data)

    def _normalised(self, split: Split, index: int) -> bytes:
        """A file that every decoder reads alike. A plain JPEG that is small enough stays byte for byte."""
        if not isinstance(split, FileSplit):
            pixels = split.pixels[index % len(split.pixels)]
            return _encoded(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), "PNG")
        data, max_side = split.read(index), self.manifest["max_side"]
        pixels = decode(data)
        height, width, _ = pixels.shape
        longest, quality = max(height, width), self.manifest["quality"]
        if max_side and longest > max_side:
            width, height = (max(1, round(side * max_side / longest)) for side in (width, height))
            image = Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
            return _encoded(image, "JPEG", quality=quality)
        if plain_jpeg(data):
            return data
        if self.dataset.native_size or longest > 65_500:  # JPEG would blur the one, and cannot hold the other
            return _encoded(Image.fromarray(pixels), "PNG")
        return _encoded(Image.fromarray(pixels), "JPEG", quality=quality, subsampling="4:4:4")


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
