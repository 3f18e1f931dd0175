"""Batches for one rank. Order and augmentation depend on the seed, the epoch and the sample alone."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import tee
from pathlib import Path

import numpy as np
import torch

from tuner.common.cores import usable_cores
from tuner.train.data.cache import Cache, Tick, no_tick
from tuner.train.data.dataset import IGNORED, Dataset, FileSplit, Split
from tuner.train.data.pipelines import resident
from tuner.train.data.pipelines.batch import Augment, BatchSpec, Pipeline, draw, epoch_order, upload
from tuner.train.data.pipelines.nvjpeg import NvjpegPipeline
from tuner.train.data.pipelines.threaded import READERS, ThreadedPipeline, Threads
from tuner.train.errors import DataError

Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]


class Loader:
    def __init__(
        self,
        dataset: Dataset,
        *,
        size: int,
        batch_size: int,
        rank: int = 0,
        world_size: int = 1,
        seed: int = 0,
        augment: Augment | None = None,
        device: torch.device | str = "cpu",
        threads: int | None = None,
        decoder: str = "auto",
        cache: Path | None = None,
        tick: Tick = no_tick,
    ) -> None:
        self.dataset, self.size, self.batch_size = dataset, size, batch_size
        self.rank, self.world_size, self.seed = rank, world_size, seed
        self.augment = _with_defaults(augment or Augment(), dataset)
        self.device = torch.device(device)
        if self.device.type == "cuda" and self.device.index is None:  # other threads have another current GPU
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.threads = max(1, usable_cores() if threads is None else threads)
        self.broken: set[str] = set()
        self.steps_per_epoch = max(1, len(dataset.train) // batch_size) if dataset.train else 0
        self._batch_per_rank = -(-batch_size // world_size)
        # RandAugment and TrivialAugment work on the CPU, so the pixels are needed there.
        self._uses_nvjpeg = (
            decoder == "nvjpeg" and self.device.type == "cuda" and self.augment.augment == "none"
        )
        self._cache = Cache(cache, tick)
        self._pool, self._readers, self._launcher = Threads(self.threads), Threads(READERS), Threads(1)
        self._pipelines: dict[str, Pipeline] = {}

    def train_batches(self, epoch: int, first_step: int = 0, size: int | None = None) -> Batches:
        """This rank's share of each batch: normalised images (NCHW) and labels, on the device."""
        order = epoch_order(self.seed, epoch, len(self._split("train")))

        def spec(step: int) -> BatchSpec:
            whole = order[step * self.batch_size : (step + 1) * self.batch_size]
            samples = np.array_split(whole, self.world_size)[self.rank]
            return BatchSpec(samples, draw(self.seed, epoch, samples), size or self.size, self.augment)

        return self._batches("train", map(spec, range(first_step, self.steps_per_epoch)))

    def val_batches(self, rank: int | None = None, world_size: int | None = None) -> Batches:
        """This rank's validation batches.

        Over all ranks each image comes exactly once. A batch is no larger than a share of a training batch.
        """
        rank, world_size = self.rank if rank is None else rank, world_size or self.world_size
        mine = np.array_split(np.arange(len(self._split("val"))), world_size)[rank]
        size = self._batch_per_rank
        plain = self.augment.for_validation()
        parts = (mine[first : first + size] for first in range(0, len(mine), size))
        return self._batches("val", (BatchSpec(part, draw(0, 0, part), self.size, plain) for part in parts))

    def pipeline_name(self, split: str = "train") -> str:
        """Which pipeline loads the split: resident, cpu or nvjpeg.

        Choosing does what is slow, such as decoding a small dataset.
        """
        return self._pipeline(split).name

    def wait_until_idle(self) -> None:
        """Wait until the loader calls nothing in CUDA. That lasts until the next batch is taken."""
        self._launcher.submit(int).result()

    def close(self) -> None:
        for threads in (self._launcher, self._pool, self._readers):
            threads.shutdown(cancel_futures=True)
        self._pipelines.clear()

    def _batches(self, name: str, specs: Iterable[BatchSpec]) -> Batches:
        split, (asked, sent) = self._split(name), tee(specs)
        with closing(self._pipeline(name).batches(sent)) as batches:
            for (images, labels), spec in zip(batches, asked, strict=True):
                if isinstance(split, FileSplit):
                    broken = [split.name(sample) for sample in spec.samples[labels == IGNORED]]
                    self.broken.update(broken)
                    # A shuffled batch with nothing to learn from is no accident.
                    if name == "train" and len(broken) == len(labels) >= 16:
                        what = f"{split.where}: no image of a whole batch can be read, such as {broken[0]}"
                        raise DataError(f"{what}; check that the data is still there, and whole")
                yield images, upload(labels, self.device)

    def _split(self, name: str) -> Split:
        if name not in self.dataset.splits:
            fix = "add one, with a folder of images for each class"
            raise DataError(f"the data has no {name}/ folder; {fix}")
        return self.dataset.splits[name]

    def _pipeline(self, name: str) -> Pipeline:
        if name not in self._pipelines:
            self._pipelines[name] = self._choose_pipeline(name, self._split(name))
        return self._pipelines[name]

    def _choose_pipeline(self, name: str, split: Split) -> Pipeline:
        side = self.dataset.native_size
        if isinstance(split, FileSplit) and side and len(split) * side * side * 3 <= resident.MOST_BYTES:
            identity = f"{self.dataset.fingerprint}/{name}"
            split = resident.preload(split, side, identity, self._pool, self._cache)
        if not isinstance(split, FileSplit):
            return resident.ResidentPipeline(split, self.device)
        on_cpu = ThreadedPipeline(split, self.device, self._pool, self._readers)
        # The two decoders differ by a level or so, and all trials must be scored on the same pixels.
        may_differ = name == "train" or self.dataset.results_format == 1
        return NvjpegPipeline(on_cpu, self._launcher) if self._uses_nvjpeg and may_differ else on_cpu


def _with_defaults(augment: Augment, dataset: Dataset) -> Augment:
    """`augment` with the dataset's own answers for what was left open."""
    small = dataset.native_size is not None
    usual_crop = ("pad" if dataset.shifts else "none") if small else "resized"
    return replace(
        augment,
        crop=usual_crop if augment.crop == "auto" else augment.crop,
        flip=dataset.flips if augment.flip is None else augment.flip,
        val_crop=1.0 if small else augment.val_crop,
    )
