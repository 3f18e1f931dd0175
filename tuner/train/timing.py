"""Times the loader alone and the step alone, and works out how many cores a model needs."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from tuner.common.cores import usable_cores
from tuner.metrics.records import Row
from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.loader import Batches, Loader
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.errors import DecoderError
from tuner.train.models.build import build_model
from tuner.train.models.published import model_input
from tuner.train.settings import Settings
from tuner.train.step.replica import Replica
from tuner.train.step.speedups import WARM_UP_STEPS

_LEAST_EPOCH = 50_000


def as_training_set(dataset: Dataset) -> Dataset:
    """Any dataset as one to train on. A few photographs are repeated, so that epochs do not keep ending."""
    split = dataset.train or dataset.val
    if isinstance(split, FileSplit) and dataset.native_size is None and len(split) < _LEAST_EPOCH:
        split = split.select(np.resize(np.arange(len(split)), _LEAST_EPOCH))
    return replace(dataset, train=split, val=None, test=None)


def endless(loader: Loader, first_epoch: int = 0) -> Batches:
    for epoch in count(first_epoch):
        yield from loader.train_batches(epoch)


def images_per_second(batches: Iterator[Any], seconds: float, burst: int = 1) -> float:
    """The steady rate, after a warm-up. Batches that come `burst` at a time are counted in whole bursts."""

    def take(number: int) -> int:
        images = 0
        for batch, _ in islice(batches, number):
            images += len(batch)
            if batch.is_cuda:
                torch.cuda.current_stream(batch.device).synchronize()
        return images

    take(max(4, 2 * burst))
    start, images = perf_counter(), 0
    while not images or perf_counter() - start < seconds:
        images += take(burst)
    return images / (perf_counter() - start)


def survey(dataset: Dataset, models: Mapping[str, float], seconds: float, **options: Any) -> Iterator[Row]:
    """A row for each way to load `dataset` here, with these options of the loader.

    `models` gives the images a second that each takes.
    """
    cores = usable_cores()
    ladder = sorted({cores, *(threads for threads in (1, 4, 12) if threads < cores)})
    ways = [("cpu", threads) for threads in ladder]
    if options["device"].type == "cuda":
        ways.append(("nvjpeg", min(2, cores)))
    dataset = as_training_set(dataset)
    for number, (decoder, threads) in enumerate(ways):
        loader = Loader(dataset, threads=threads, decoder=decoder, **options)
        # Each way has an epoch of its own, or it would find the last one's files in the page cache.
        try:
            with closing(loader), closing(endless(loader, number)) as batches:
                rate, pipeline = images_per_second(batches, seconds), loader.pipeline_name()
        except DecoderError as error:
            print(f"Note: {error}", file=sys.stderr)
            continue
        if pipeline in (decoder, "resident"):
            needed = {name: cores_needed(pipeline, threads, rate, need) for name, need in models.items()}
            measured = {"pipeline": pipeline, "threads": threads, "images_per_second": round(rate, 1)}
            yield measured | {"cores_needed": needed}
        if pipeline == "resident":
            return


def cores_needed(pipeline: str, threads: int, rate: float, model_rate: float) -> int | None:
    """Cores that keep a model fed, the trainer's own included. None: more of them would not help."""
    if pipeline == "cpu":
        return 1 + math.ceil(model_rate * threads / rate)
    if rate < model_rate:
        return None
    return 1 if pipeline == "resident" else 1 + threads


def step_rate(model: str, batch_size: int, device: torch.device | str, seconds: float = 3.0) -> float:
    """The images a second that a model trains on, with the default settings but without compiling."""
    settings = Settings.from_values({"model": model, "batch_size": batch_size, "compile": "never"})
    threads = torch.get_num_threads()
    group = ProcessGroup(RankInfo(), torch.device(device).type, Path())
    size = model_input(settings).size
    replica = Replica(settings, build_model(settings, 1000, size), group, batch_size, 1000)
    images = torch.randn(batch_size, 3, size, size, device=group.device)
    labels = torch.randint(1000, (batch_size,), device=group.device)

    def take(steps: int) -> float:
        started = perf_counter()
        for number in range(steps):
            replica.train_step.run(images, labels, 1e-3, number)
            replica.after_step(number + 1)
        replica.train_step.totals.tolist()  # waits for the device
        return perf_counter() - started

    take(WARM_UP_STEPS + 1 if group.device.type == "cuda" else 1)
    steps = max(1, round(seconds / take(1)))
    rate = steps * batch_size / take(steps)
    torch.set_num_threads(threads)
    return rate
