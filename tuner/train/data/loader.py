"""Batches for one rank. Order and augmentation depend on the seed, the epoch and the sample alone."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tuner.train.data.augment import Augment, draw, epoch_order
from tuner.train.data.batch import Batch, Feed, Request
from tuner.train.data.cache import Cache, Tick, no_tick
from tuner.train.data.dataset import Dataset, PixelSplit, Split
from tuner.train.data.errors import DataError
from tuner.train.data.resident import ResidentFeed
from tuner.train.data.threaded import ThreadedFeed


class Loader:
    def __init__(
        self,
        dataset: Dataset,
        *,
        size: int,
        batch_size: int,
        rank: int = 0,
        world: int = 1,
        seed: int = 0,
        augment: Augment | None = None,
        device: torch.device | str = "cpu",
        threads: int | None = None,
        decoder: str = "auto",
        cache: Path | None = None,
        tick: Tick = no_tick,
    ) -> None:
        self.dataset, self.size, self.batch_size = dataset, size, batch_size
        self.rank, self.world, self.seed = rank, world, seed
        self.augment = _settled(augment or Augment(), dataset)
        self.device = torch.device(device)
        self.threads = max(1, len(os.sched_getaffinity(0)) if threads is None else threads)
        self.broken: set[str] = set()
        self.steps_per_epoch = max(1, len(dataset.train) // batch_size) if dataset.train else 0
        self._decoder, self._cache = decoder, Cache(cache, tick)
        self._pool = ThreadPoolExecutor(self.threads, "loader")
        self._feeds: dict[str, Feed] = {}

    def train_batches(self, epoch: int, first_step: int = 0, size: int | None = None) -> Iterator[Batch]:
        order = epoch_order(self.seed, epoch, len(self._split("train")))

        def requests() -> Iterator[Request]:
            for step in range(first_step, self.steps_per_epoch):
                whole = order[step * self.batch_size : (step + 1) * self.batch_size]
                samples = np.array_split(whole, self.world)[self.rank]
                yield Request(samples, draw(self.seed, epoch, samples), size or self.size, self.augment)

        return self._feed("train").batches(requests())

    def val_batches(self, rank: int | None = None, world: int | None = None) -> Iterator[Batch]:
        rank, world = self.rank if rank is None else rank, world or self.world
        mine = np.array_split(np.arange(len(self._split("val"))), world)[rank]
        step = -(-self.batch_size // self.world)  # no more at once than this rank trains on
        plain = replace(self.augment, crop="none", flip=False, color_jitter=0, lighting=0)
        parts = (mine[first : first + step] for first in range(0, len(mine), step))
        return self._feed("val").batches(Request(part, draw(0, 0, part), self.size, plain) for part in parts)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _split(self, name: str) -> Split:
        if name not in self.dataset.splits:
            raise DataError(
                f"the data has no {name}/ folder; add one, with a folder of images for each class"
            )
        return self.dataset.splits[name]

    def _feed(self, name: str) -> Feed:
        if name not in self._feeds:
            split = self._split(name)
            if isinstance(split, PixelSplit):
                self._feeds[name] = ResidentFeed(split, self.device)
            else:
                self._feeds[name] = ThreadedFeed(
                    split, self.device, self._pool, self.threads, self.broken.add
                )
        return self._feeds[name]


def _settled(augment: Augment, dataset: Dataset) -> Augment:
    """`augment` with the dataset's own answers for what was left open."""
    small = dataset.native_size is not None
    usual_crop = "resized" if not small else "pad" if dataset.shifts else "none"
    return replace(
        augment,
        crop=usual_crop if augment.crop == "auto" else augment.crop,
        flip=dataset.flips if augment.flip is None else augment.flip,
        val_crop=1.0 if small else augment.val_crop,
    )
