"""Each format of data through our loader, against the reader that people usually use for it.

Both read the same file, decode each sample afresh, and yield randomly cropped, flipped and normalised
float32 batches. It needs `pip install webdataset datasets`.
"""

import argparse
import csv
import io
import json
import os
import shutil
import statistics
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler, default_collate

from benchmarks import downloads
from benchmarks.loader import BATCH, ROUNDS, our_rate, usual_transform
from tuner.train.data.sources import open_dataset
from tuner.train.timing import as_training_set, images_per_second

IMAGES = 2000
SHUFFLE_BUFFER = 1000


class _Zipped:
    def __init__(self, path: Path) -> None:
        self.path, self.transform = path, usual_transform()
        with zipfile.ZipFile(path) as archive:
            self.names = [name for name in archive.namelist() if not name.endswith("/")]

    @cached_property
    def archive(self) -> zipfile.ZipFile:
        """Opened in each worker."""
        return zipfile.ZipFile(self.path)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.open(io.BytesIO(self.archive.read(self.names[index]))).convert("RGB")), 0


class _Listed:
    def __init__(self, path: Path) -> None:
        self.folder, self.transform = path / "train_images", usual_transform()
        self.rows = list(csv.DictReader((path / "train.csv").read_text().splitlines()))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.open(self.folder / self.rows[index]["image_id"]).convert("RGB")), 0


def _shuffled(images: Any, cores: int, **options: Any) -> DataLoader[Any]:
    return DataLoader(
        images, BATCH, sampler=RandomSampler(images, num_samples=10**8), num_workers=cores, **options
    )


def _webdataset(path: Path, cores: int) -> DataLoader[Any]:
    import webdataset

    shards = webdataset.WebDataset(list(map(str, path.glob("*.tar"))), resampled=True, shardshuffle=False)
    samples = shards.shuffle(SHUFFLE_BUFFER).decode("pil").to_tuple("jpg", "cls")
    return DataLoader(samples.map_tuple(usual_transform(), int), BATCH, num_workers=cores)


def _hugging_face(path: Path, cores: int) -> DataLoader[Any]:
    import datasets

    datasets.disable_progress_bars()
    files, transform = list(map(str, path.glob("data/*.parquet"))), usual_transform()
    images = datasets.Dataset.from_parquet(files, cache_dir=str(path.with_name("arrow")))
    images = images.cast_column("image", datasets.Image(mode="RGB"))
    images.set_transform(lambda rows: {"image": list(map(transform, rows["image"])), "label": rows["label"]})

    def collate(rows: list[dict[str, Any]]) -> Any:
        return default_collate([(row["image"], row["label"]) for row in rows])

    return _shuffled(images, cores, collate_fn=collate)


USUAL: dict[str, tuple[str, Callable[[Path, int], DataLoader[Any]]]] = {
    "zip": ("zipfile and Pillow", lambda path, cores: _shuffled(_Zipped(path), cores)),
    "csv": ("csv and Pillow", lambda path, cores: _shuffled(_Listed(path), cores)),
    "webdataset": ("webdataset", _webdataset),
    "parquet": ("datasets", _hugging_face),
}


def _class_folders(source: str, root: Path) -> Path:
    """IMAGES files, repeating those of a small source."""
    split: Any = next(iter(open_dataset(source).splits.values()))
    for number, index in enumerate(np.resize(split.evenly_spaced(IMAGES), IMAGES)):
        file = root / "train" / str(split.labels[index]) / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(split.read(index))
    return root


def measure(kind: str, folders: Path, cores: int, seconds: float) -> dict[str, Any]:
    reader, make = USUAL[kind]
    place = folders.with_name(kind)
    path = downloads.WRITERS[kind](folders, place)
    dataset = open_dataset(path, cache=folders.with_name("cache"))
    ours = partial(our_rate, as_training_set(replace(dataset, native_size=None)), cores)
    turn = seconds / ROUNDS / 2
    rounds = [(images_per_second(iter(make(path, cores)), turn, cores), ours(turn)) for _ in range(ROUNDS)]
    shutil.rmtree(place)
    usual_rate, rate = (round(statistics.median(rates), 1) for rates in zip(*rounds, strict=True))
    found = {
        "format": kind,
        "images_per_second": rate,
        "reader": reader,
        "reader_images_per_second": usual_rate,
    }
    return found | {"ratio": round(rate / usual_rate, 2), "cores": cores}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formats", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="class folders of JPEGs")
    parser.add_argument(
        "--seconds", type=float, default=14, help="timed seconds for each format (default: 14)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON array of objects")
    options = parser.parse_args()
    if missing := [name for name in ("webdataset", "datasets") if find_spec(name) is None]:
        parser.error(f"the usual readers are missing; run `pip install {' '.join(missing)}`")
    with tempfile.TemporaryDirectory() as work:
        folders = _class_folders(options.folder, Path(work, "folders"))
        rows = [measure(kind, folders, len(os.sched_getaffinity(0)), options.seconds) for kind in USUAL]
    if options.json:
        print(json.dumps(rows))
        return
    print(f"{'format':12}{'images/s':>9}{'usual':>8}{'ratio':>7}  usual reader")
    for row in rows:
        rates = f"{row['images_per_second']:9,.0f}{row['reader_images_per_second']:8,.0f}"
        print(f"{row['format']:12}{rates}{row['ratio']:7.2f}  {row['reader']}")


if __name__ == "__main__":
    main()
