"""The input pipeline on the CPU, against torchvision's ImageFolder on the same cores.

Every pipeline reads the same files, decodes each sample afresh, and yields the same thing: batches of
randomly cropped, flipped and normalised float32 images.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms

from tuner.common.errors import UserError
from tuner.train.data import decode
from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.loader import Loader
from tuner.train.data.packing import pack
from tuner.train.data.pipelines.transforms import MEAN, STD
from tuner.train.data.sources import open_dataset
from tuner.train.timing import as_training_set, endless, images_per_second

SIZE, BATCH = 224, 64
PACKED_SIDE, PACKED_QUALITY = 400, 90
MOST_IMAGES = 2000
ROUNDS = 5
TARGETS = {"folder": 1.7, "packed": 4.0}


def usual_transform() -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(SIZE),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN.tolist(), STD.tolist()),
        ]
    )


def stock_rate(split: FileSplit, cores: int, seconds: float) -> float:
    images = _ListedImageFolder(split, usual_transform())
    sampler = RandomSampler(images, num_samples=10**8)  # one endless epoch: its workers start only once
    return images_per_second(
        iter(DataLoader(images, BATCH, sampler=sampler, num_workers=cores)), seconds, cores
    )


class _ListedImageFolder(datasets.ImageFolder):
    """ImageFolder over the very files that our pipelines are given."""

    def __init__(self, split: FileSplit, transform: transforms.Compose) -> None:
        self.listed = [(split.locate(index).path, int(label)) for index, label in enumerate(split.labels)]
        super().__init__(split.where, transform)

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        return [], {}

    def make_dataset(self, *arguments: Any, **options: Any) -> list[tuple[str, int]]:
        return self.listed


def our_rate(dataset: Dataset, cores: int, seconds: float) -> float:
    loader = Loader(dataset, size=SIZE, batch_size=BATCH, threads=cores)
    with closing(loader), closing(endless(loader)) as batches:
        return images_per_second(batches, seconds)


def measure(folder: str, cores: int, seconds: float) -> list[dict[str, Any]]:
    dataset = open_dataset(folder)
    split = dataset.train or dataset.val
    if dataset.kind != "folder" or not isinstance(split, FileSplit):
        raise UserError(f"{folder}: is a dataset of the kind {dataset.kind}; give class folders of JPEGs")
    split = split.select(np.array(split.evenly_spaced(MOST_IMAGES)))
    # Without a native size, even small images are decoded each time instead of being kept.
    dataset = replace(dataset, train=split, val=None, test=None, native_size=None)
    with tempfile.TemporaryDirectory() as packed:
        broken = pack(dataset, Path(packed), max_side=PACKED_SIDE, quality=PACKED_QUALITY).broken
        if broken:
            raise UserError(
                f"{folder}: ImageFolder would fail on {min(broken)}; give a folder without broken images"
            )
        pipelines = {
            "stock": partial(stock_rate, split),
            "folder": partial(our_rate, as_training_set(dataset)),
            "packed": partial(our_rate, as_training_set(open_dataset(packed))),
        }
        rates: dict[str, list[float]] = {name: [] for name in pipelines}
        for _ in range(ROUNDS):  # in turns, so that a busy moment of the machine hits them all
            for name, pipeline in pipelines.items():
                rates[name].append(pipeline(cores, seconds / ROUNDS / len(pipelines)))
    return [
        {
            "pipeline": name,
            "images_per_second": round(statistics.median(rounds), 1),
            "ratio": round(statistics.median(rounds) / statistics.median(rates["stock"]), 2),
            "target": TARGETS.get(name),
            "cores": cores,
            "rounds": [round(rate, 1) for rate in rounds],
        }
        for name, rounds in rates.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loader", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="class folders of JPEGs, alone or under train/ or val/")
    parser.add_argument("--cores", type=int, help="how many to run on (default: all)")
    parser.add_argument("--seconds", type=float, default=21, help="timed seconds in all (default: 21)")
    parser.add_argument("--pillow-only", action="store_true", help="as in an image without simplejpeg")
    parser.add_argument("--json", action="store_true", help="print one JSON array of objects")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if options.cores is not None and not 1 <= options.cores <= len(cores):
        parser.error(f"--cores must be from 1 to {len(cores)} here")
    os.sched_setaffinity(0, cores[: options.cores])
    if options.pillow_only:
        decode.simplejpeg = None
    try:
        rows = measure(options.folder, options.cores or len(cores), options.seconds)
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    if options.json:
        print(json.dumps(rows))
        return
    print(f"{'pipeline':10}{'images/s':>9}{'ratio':>7}{'target':>8}")
    for row in rows:
        name, rate, ratio, target = (row[key] for key in ("pipeline", "images_per_second", "ratio", "target"))
        print(f"{name:10}{rate:9,.0f}{ratio:7.2f}{target or '-':>8}")


if __name__ == "__main__":
    main()
