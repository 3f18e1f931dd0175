"""The trainer's side of the data: opening it as the settings say, and batches for one position."""

import os
import sys
from collections.abc import Mapping
from dataclasses import fields
from itertools import islice
from typing import Any

from tuner.metrics.records import Row
from tuner.train import FORMAT_VARIABLE, RESULTS_FORMAT
from tuner.train.data.cache import Tick, no_tick, node_cache
from tuner.train.data.dataset import Dataset
from tuner.train.data.loader import Batches, Loader
from tuner.train.data.pipelines.batch import Augment
from tuner.train.data.selection import for_training
from tuner.train.data.sources import fake_dataset, open_dataset
from tuner.train.distributed.group import ProcessGroup
from tuner.train.errors import DataError, some_of
from tuner.train.models import catalogue
from tuner.train.models.published import ModelInput, model_input
from tuner.train.settings import SETTINGS, Settings

FAKE_STEPS = 50


def results_format_of(checkpoint: Mapping[str, Any] | None) -> int:
    """The results format of the checkpoint that a run goes on from, or else of its sweep."""
    if checkpoint is not None:
        return int(checkpoint.get("results_format", 1))
    return int(os.environ.get(FORMAT_VARIABLE, RESULTS_FORMAT))


def training_data(settings: Settings, total_batch: int, tick: Tick = no_tick, **rules: Any) -> Dataset:
    dataset = open_data(settings, total_batch, tick, **rules)
    return dataset if settings.fake else for_training(dataset, settings.val_fraction, settings.subset)


def open_data(settings: Settings, total_batch: int, tick: Tick = no_tick, **rules: Any) -> Dataset:
    """The dataset as the settings say. `rules` are the options of `open_dataset` for reading labels."""
    if settings.fake:
        classes = 1000 if catalogue.dataset_of(settings.model) == "ImageNet" else 10
        size = model_input(settings).size
        return fake_dataset(size, classes, total_batch * (settings.max_steps or FAKE_STEPS), total_batch)
    if settings.data is None:
        raise DataError("no dataset was given; add --data PATH (`digits` is built in), or --fake for timing")
    return open_dataset(settings.data, cache=node_cache(), tick=tick, **rules)


class DataModule:
    """A dataset with its loader. Trials with the same stream key share one."""

    def __init__(
        self,
        settings: Settings,
        dataset: Dataset,
        total_batch: int,
        group: ProcessGroup,
        tick: Tick,
        expected: ModelInput | None = None,
    ) -> None:
        self.dataset, self._group = dataset, group
        self.size, self.mean, self.std = expected or model_input(settings, dataset.native_size)
        chosen = {
            each.name: getattr(settings, each.name) for each in fields(Augment) if each.name in SETTINGS
        }
        self.train_count = 0 if dataset.train is None else len(dataset.train)
        self.fingerprint = dataset.fingerprint.partition("-")[0]  # the rest says which images were chosen
        self.batch = min(total_batch, self.train_count)
        self.loader = Loader(
            dataset,
            size=self.size,
            batch_size=total_batch,
            rank=group.rank,
            world_size=group.world_size,
            seed=settings.seed,
            augment=Augment(**chosen, mean=self.mean, std=self.std),
            device=group.device,
            threads=group.cores if settings.workers is None else settings.workers,
            decoder=settings.decoder,
            cache=node_cache(),
            tick=tick,
        )
        self.steps_per_epoch = min(self.loader.steps_per_epoch, settings.max_steps or sys.maxsize)
        self._named: set[str] = set()

    def train_batches(self, epoch: int, first_step: int, size: int) -> Batches:
        batches = self.loader.train_batches(epoch, first_step, size)
        yield from islice(batches, self.steps_per_epoch - first_step)

    def val_batches(self, *, master_only: bool = False) -> Batches:
        if not master_only:
            yield from self.loader.val_batches()
        elif self._group.is_main:
            yield from self.loader.val_batches(0, 1)

    def report_broken(self) -> Row:
        """Count the unreadable images met so far, and name the new ones. All ranks call it."""
        broken = set().union(*self._group.all_gather(set(self.loader.broken)))
        if self._group.is_main and (new := sorted(broken - self._named)):
            count = f"{len(new)} broken image{'s' * (len(new) > 1)}"
            print(f"Warning: skipped {count}: {some_of(new, 50)}", file=sys.stderr, flush=True)
        self._named = broken
        return {"broken_images": len(broken)} if broken else {}
