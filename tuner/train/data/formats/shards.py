"""The packed format: plain tar files of images, each ending in an index of where they lie.

pack.json gives the offset and SHA-256 of each index, and an index the offset and CRC-32 of each image.
"""

import hashlib
import io
import json
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tuner.common.files import replacing
from tuner.train.data.cache import Tick, no_tick
from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.files.tree import DiskFolder, Folder, Location
from tuner.train.data.formats.format import Found
from tuner.train.data.formats.manifest import MANIFEST, UNFINISHED, Manifest, read_manifest
from tuner.train.errors import REPACK, DataError

_NUMBERS = ("labels", "offsets", "sizes", "crc32")


class Entry(NamedTuple):
    name: str  # in the source
    member: str  # in the tar
    label: int
    data: bytes  # empty for a broken image, which keeps its place so that batches stay the source's


def write_shard(path: Path, entries: Iterable[Entry]) -> dict[str, Any]:
    """Write a shard, and return its record for the manifest."""
    index: dict[str, list[Any]] = {key: [] for key in ("names", *_NUMBERS)}
    with replacing(path) as file, tarfile.TarFile(fileobj=file, mode="w", encoding="utf-8") as tar:
        for name, member, label, data in entries:
            offset = _append(tar, member, data) if data else 0
            for key, value in zip(index, (name, label, offset, len(data), zlib.crc32(data)), strict=True):
                index[key].append(value)
        text = json.dumps(index, separators=(",", ":")).encode()
        offset = _append(tar, f".index/{path.stem}.json", text)
    return {
        "name": path.name,
        "bytes": path.stat().st_size,
        "images": len(index["names"]),
        "index": {"offset": offset, "bytes": len(text), "sha256": hashlib.sha256(text).hexdigest()},
    }


def _append(tar: tarfile.TarFile, name: str, data: bytes) -> int:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))
    return tar.offset - len(data) - -len(data) % tarfile.BLOCKSIZE


def find(folder: Folder) -> Found | None:
    if not folder.files.keys() & {MANIFEST, UNFINISHED}:
        return None
    if not isinstance(folder, DiskFolder):
        raise DataError(f"{folder.where}: a pack cannot be read inside an archive; unpack it first")
    path, manifest = folder.path, read_manifest(folder.path)
    return Found("pack", lambda cache: _read(path, manifest, cache.tick))


def _read(folder: Path, manifest: Manifest, tick: Tick) -> Dataset:
    listed = manifest["splits"]
    splits = {name: open_shards(folder, name, listed[name]["shards"], tick) for name in listed}
    described = {key: manifest[key] for key in ("classes", "native_size", "fingerprint", "flips", "shifts")}
    described |= {"is_undivided": manifest["undivided"], "val_is_test": manifest.get("val_is_test", False)}
    return Dataset(
        "pack", train=splits.get("train"), val=splits.get("val"), test=splits.get("test"), **described
    )


def open_shards(folder: Path, split: str, shards: list[dict[str, Any]], tick: Tick = no_tick) -> FileSplit:
    paths = [str(folder / Path(shard["name"]).name) for shard in shards]
    names: list[str] = []
    tables = []
    for number, (path, shard) in enumerate(zip(paths, shards, strict=True)):
        text = Location(path, shard["index"]["offset"], shard["index"]["bytes"]).read()
        if hashlib.sha256(text).hexdigest() != shard["index"]["sha256"]:
            raise DataError(f"{path}: its index does not match its checksum; {REPACK}")
        index = json.loads(text)
        names += index["names"]
        tables.append(np.array([*(index[key] for key in _NUMBERS), [number] * shard["images"]], np.int64))
        tick()
    labels, offsets, sizes, checksums, numbers = np.hstack(tables)
    table = np.stack([numbers, offsets, sizes], axis=1)  # a million locations in 24 MB

    def locate(index: int) -> Location:
        number, offset, size = table[index].tolist()
        return Location(paths[number], offset, size)

    return FileSplit(f"{folder}/{split}", names, locate, labels, checksums)
