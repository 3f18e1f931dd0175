"""The pipeline for small datasets, which live on the device and are augmented there."""

from collections.abc import Generator, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import torch
from PIL import Image

from tuner.train.data.cache import Cache
from tuner.train.data.dataset import IGNORED, FileSplit, PixelSplit
from tuner.train.data.decode import decode
from tuner.train.data.pipelines.auto_augment import auto_augment
from tuner.train.data.pipelines.batch import Batch, BatchSpec, upload
from tuner.train.data.pipelines.transforms import finish, flip, resample
from tuner.train.errors import BrokenImage

MOST_BYTES = 2 << 30


class ResidentPipeline:
    name = "resident"

    def __init__(self, split: PixelSplit, device: torch.device) -> None:
        self.pixels = torch.from_numpy(split.pixels).to(device)
        self.on_host, self.labels = split.pixels, split.labels

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        for spec in specs:
            images = self._take(spec)
            is_ready = images.shape[1:3] == (spec.size, spec.size) and not spec.crops_at_random
            if len(images) == 0:
                images = images.new_empty(0, spec.size, spec.size, 3)
            elif is_ready:
                images = flip(images, spec.flips)
            else:
                images = resample(images.permute(0, 3, 1, 2), spec)
            yield finish(images, spec), self.labels[spec.samples]

    def _take(self, spec: BatchSpec) -> torch.Tensor:
        rows, device = spec.samples % len(self.pixels), self.pixels.device
        if spec.augment.augment == "none":
            return self.pixels.index_select(0, upload(rows, device))
        images = self.on_host[rows]
        auto_augment(images, spec)
        return upload(images, device)


def preload(split: FileSplit, side: int, identity: str, pool: Executor, cache: Cache) -> PixelSplit:
    """Decode a split of small images. With a cache folder, that is done once for all ranks and trials."""
    if cache.folder is None:
        return _decode_all(split, side, pool, cache)

    def write(file: IO[bytes]) -> None:
        decoded = _decode_all(split, side, pool, cache)
        np.savez(file, pixels=decoded.pixels, labels=decoded.labels)

    with np.load(cache.entry((identity, split.where, side, _stamps(split)), ".npz", write)) as arrays:
        return PixelSplit(arrays["pixels"], arrays["labels"])


def _stamps(split: FileSplit) -> list[int]:
    """When a few of the files changed, to notice a dataset that was made again under the same names."""
    stamps = []
    for index in split.evenly_spaced(20):
        with suppress(OSError):
            stamps.append(Path(split.locate(index).path).stat().st_mtime_ns)
    return stamps


def _decode_all(split: FileSplit, side: int, pool: Executor, cache: Cache) -> PixelSplit:
    pixels, labels = np.zeros((len(split), side, side, 3), np.uint8), split.labels.copy()

    def fill(first: int) -> None:
        for index in range(first, min(first + 512, len(split))):
            try:
                image = decode(split.read(index))
            except BrokenImage:
                labels[index] = IGNORED
                continue
            if image.shape[:2] != (side, side):
                image = np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR))
            pixels[index] = image

    for _ in pool.map(fill, range(0, len(split), 512)):
        cache.tick()
    return PixelSplit(pixels, labels)
