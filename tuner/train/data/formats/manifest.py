"""pack.json, the table of contents of a packed dataset. Standard library only."""

import json
from pathlib import Path
from typing import Any

from tuner.train.data.files.tree import Location
from tuner.train.errors import REPACK, DataError

MANIFEST = "pack.json"
UNFINISHED = "pack.unfinished.json"  # stands in for the manifest until the last shard is written
FORMAT = 1
Manifest = dict[str, Any]
_KEYS = {"classes", "native_size", "fingerprint", "flips", "shifts", "undivided"}


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a finished pack whose files are all there, each with the right size."""
    path = folder / MANIFEST
    if not path.exists():
        fix = "repeat the `tune data pack` command to continue it"
        raise DataError(f"{folder}: packing has not finished; {fix}")
    try:
        manifest: Manifest = json.loads(Location(str(path)).read())
        check_format(manifest, path)
        if not manifest["splits"] or not manifest.keys() >= _KEYS:
            raise KeyError
        sizes = {folder / Path(file["name"]).name: file["bytes"] for file in files_of(manifest)}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError(f"{path}: is damaged, or was not written by `tune data pack`; {REPACK}") from None
    for file, size in sizes.items():
        if not file.is_file():
            raise DataError(f"{file}: is missing from the pack; {REPACK}")
        if file.stat().st_size != size:
            raise DataError(f"{file}: has {file.stat().st_size:,} bytes instead of {size:,}; {REPACK}")
    return manifest


def check_format(manifest: Manifest, path: Path) -> None:
    if manifest["format"] > FORMAT:
        what = f"has pack format {manifest['format']}, and this tune reads up to format {FORMAT}"
        raise DataError(f"{path}: {what}; upgrade tune, or pack the dataset again into a new folder")


def files_of(manifest: Manifest) -> list[dict[str, Any]]:
    return [shard for split in manifest["splits"].values() for shard in split["shards"]]
