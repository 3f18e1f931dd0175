"""pack.json, the table of contents of a packed dataset. Standard library only."""

import json
from pathlib import Path
from typing import Any

from tuner.train.data.errors import DataError

MANIFEST = "pack.json"
UNFINISHED = "pack.unfinished.json"  # stands in for the manifest until the last shard is written
FORMAT = 1
_KEYS = {"classes", "native_size", "fingerprint", "flips", "shifts", "undivided"}
_REPACK = "copy or pack the dataset again"


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a finished pack whose files are all there, each with the right size."""
    path = folder / MANIFEST
    if not path.exists():
        raise DataError(
            f"{folder}: packing has not finished; repeat the `tune data pack` command to continue it"
        )
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        check_format(manifest, path)
        if not manifest["splits"] or not manifest.keys() >= _KEYS:
            raise KeyError
        sizes = {folder / Path(file["name"]).name: file["bytes"] for file in files_of(manifest)}
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}); check its permissions") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError(f"{path}: is damaged, or was not written by `tune data pack`; {_REPACK}") from None
    for file, size in sizes.items():
        if not file.is_file():
            raise DataError(f"{file}: is missing from the pack; {_REPACK}")
        if file.stat().st_size != size:
            raise DataError(f"{file}: has {file.stat().st_size:,} bytes instead of {size:,}; {_REPACK}")
    return manifest


def check_format(manifest: dict[str, Any], path: Path) -> None:
    if manifest["format"] > FORMAT:
        raise DataError(
            f"{path}: has pack format {manifest['format']}, and this tune reads up to format {FORMAT}; "
            "upgrade tune, or pack the dataset again into a new folder"
        )


def files_of(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [shard for split in manifest["splits"].values() for shard in split["shards"]]
