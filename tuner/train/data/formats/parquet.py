"""Parquet files with a column of images and one of labels, as the Hugging Face Hub serves them.

Parquet compresses many rows together, so each file's images are copied out once, when first needed.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np

from tuner.train.data.cache import Cache, file_key
from tuner.train.data.dataset import Dataset
from tuner.train.data.files.tree import WHOLE_FILE, Folder, Location
from tuner.train.data.formats.evidence import holds_image_folders
from tuner.train.data.formats.format import (
    IMAGES_TRIED,
    LABEL_NAMES,
    SPLIT_NAMES,
    Found,
    Listing,
    assemble,
    named,
)
from tuner.train.data.formats.split_names import UNDIVIDED, check_complete, parts_by_split, split_called
from tuner.train.errors import DOWNLOAD, DataError, MissingLibrary, some_of

_IMAGE_NAMES = ("image", "img", "jpg", "png")
_ROWS_AT_ONCE = 128

_Rows = tuple["_Part", Sequence[int]]  # those of a file that belong to one split


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def find(root: Folder) -> Found | None:
    splits, notes = parts_by_split(root, lambda at: {n: at.files[n] for n in filter(is_parquet, at.files)})
    if not splits or holds_image_folders(root):  # beside those, they are only tables about the images
        return None
    if any(file.size != WHOLE_FILE for files in splits.values() for file in files):
        raise DataError(f"{root.where}: parquet files cannot be read inside an archive; unpack it first")
    for files in splits.values():
        check_complete(root, [Path(file.path).name for file in files])

    def read(cache: Cache) -> Dataset:
        if find_spec("pyarrow") is None:
            raise MissingLibrary(f"reading {root.where}", "pyarrow", "parquet")
        parts = {split: [_Part(Path(file.path), cache) for file in files] for split, files in splits.items()}
        first, *others = (part for some in parts.values() for part in some)
        if odd := [part for part in others if part.class_names not in ([], first.class_names)]:
            what = f"names other classes than {first.path.name}, or in another order"
            raise DataError(f"{odd[0].path}: {what}; keep the files of one dataset together")
        rows: dict[str, list[_Rows]] = {}
        for split, some in parts.items():
            for part in some:
                for name, numbers in part.rows_by_split(split).items():
                    rows.setdefault(name, []).append((part, numbers))
        if UNDIVIDED in rows and len(rows) > 1:
            what = "names no split, though the other files do"
            raise DataError(f"{rows[UNDIVIDED][0][0].path}: {what}; give it a column called split")
        listings = {split: _listing(root.where, some) for split, some in rows.items()}
        sample = next(parts.get("train", [first])[0].images(), [])[:IMAGES_TRIED]
        return assemble("parquet", listings, class_names=first.class_names, notes=notes, sample=sample)

    return Found("parquet", read)


def _listing(where: str, parts: list[_Rows]) -> Listing:
    names = [part.names[row] for part, rows in parts for row in rows]
    labels = [part.labels[row] for part, rows in parts for row in rows]
    starts = np.cumsum([0, *(len(rows) for _, rows in parts)])

    def locate(index: int) -> Location:
        number = int(starts.searchsorted(index, side="right")) - 1
        part, rows = parts[number]
        return part.locate(rows[index - int(starts[number])])

    return Listing(where, names, labels, locate)


class _Part:
    def __init__(self, path: Path, cache: Cache) -> None:
        self.path, self.cache = path, cache
        cache.tick()
        with self._opened() as file:
            schema = file.schema_arrow
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            features = described.get("info", {}).get("features", {})
            self.column, label, path_column = self._columns(schema, features)
            split_column = named(schema.names, SPLIT_NAMES)
            table = file.read(columns=list(filter(None, [label, path_column, split_column]))).flatten()
        self._splits = list(map(str, table[split_column].to_pylist())) if split_column else []
        if len(values := sorted(set(self._splits))) > 1 and not all(map(split_called, values)):
            fix = "write train, val or test there, or remove the column"
            raise DataError(f"{path}: its column {split_column} holds {some_of(values)}; {fix}")
        self.class_names: list[str] = features.get(label, {}).get("names", [])
        self.labels = ["" if value is None else sys.intern(str(value)) for value in table[label].to_pylist()]
        paths = table[path_column].to_pylist() if path_column else [None] * len(self.labels)
        self.names = [name or f"{path.name}#{row:08}" for row, name in enumerate(paths)]

    def rows_by_split(self, by_name: str) -> Mapping[str, Sequence[int]]:
        """The rows of each split.

        A column of splits beats the file's name: the Hub calls a lone file `train`.
        """
        meant = {value: split_called(value) for value in set(self._splits)}
        if len(meant) < 2:
            return {by_name: range(len(self.names))}
        rows: dict[str, list[int]] = {}
        for row, value in enumerate(self._splits):
            rows.setdefault(meant[value], []).append(row)
        return rows

    def _columns(self, schema: Any, features: dict[str, Any]) -> tuple[str, str, str | None]:
        """The columns of the bytes, the label and the file's name."""
        from pyarrow import types

        leaves = {leaf.name: leaf.type for field in schema for leaf in field.flatten()}
        is_binary = (types.is_binary, types.is_large_binary)
        binary = [name for name, kind in leaves.items() if any(test(kind) for test in is_binary)]
        images = {name.removesuffix(".bytes"): name for name in binary}
        plain = [
            name for name, kind in leaves.items() if not (types.is_nested(kind) or types.is_floating(kind))
        ]
        declared = [name for name in plain if "names" in features.get(name, ())]
        image = next(iter(images)) if len(images) == 1 else named(images, _IMAGE_NAMES)
        lone = declared[0] if len(declared) == 1 else None
        label = named(plain, ("label", "labels")) or lone or named(plain, LABEL_NAMES)
        if image is None or label is None:
            wanted = (
                "image, with each file's bytes" if image is None else "label, with one class for each row"
            )
            raise DataError(
                f"{self.path}: has the columns {some_of(schema.names)}; expected one called {wanted}"
            )
        return images[image], label, f"{image}.path" if f"{image}.path" in leaves else None

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            hint = "if it was cloned with git, run `git lfs pull`; or else " + DOWNLOAD
            raise DataError(
                f"{self.path}: cannot be read as parquet ({str(error).rstrip('.')}); {hint}"
            ) from None

    def images(self) -> Iterator[list[bytes]]:
        with self._opened() as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[self.column], use_threads=False):
                self.cache.tick()
                values = batch.column(0).to_pylist()
                yield [(value["bytes"] if isinstance(value, dict) else value) or b"" for value in values]

    def _copy_out(self, out: IO[bytes]) -> None:
        """Write the images end to end, and then where each begins."""
        sizes = [out.write(image) for images in self.images() for image in images]
        out.write(np.cumsum([0, *sizes]).astype("<i8").tobytes())

    @cached_property
    def _copy(self) -> tuple[str, np.ndarray]:
        path = self.cache.entry(file_key(self.path), ".images", self._copy_out)
        table_at = path.stat().st_size - 8 * (len(self.names) + 1)
        return str(path), np.fromfile(path, "<i8", offset=table_at)

    def locate(self, row: int) -> Location:
        path, starts = self._copy
        start, end = starts[row : row + 2].tolist()
        return Location(path, start, end - start)
