"""A network with all that trains it: optimiser, synchronisation strategy and moving average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tuner.train.distributed.easgd import ElasticAveraging
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.strategy import AllReduce, DataParallel, ParameterServers, Strategy
from tuner.train.models.adapt import frozen_norms
from tuner.train.models.catalogue import is_users_own, timm_name
from tuner.train.settings import Settings
from tuner.train.step.flat import FlatParameters, cpu_copies
from tuner.train.step.train_step import TrainStep, wants_graph


def move_model(model: nn.Module, settings: Settings, device: torch.device) -> nn.Module:
    model.to(device)
    if settings.channels_last:
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


def choose_strategy(settings: Settings, flat: FlatParameters, group: ProcessGroup) -> Strategy:
    if settings.sync == "easgd":
        return ElasticAveraging(flat, group, settings.easgd_period, settings.easgd_alpha)
    if group.world_size == 1:
        return Strategy(flat, group)
    if settings.sync == "ps":
        return ParameterServers(flat, group, settings.servers)
    if wants_graph(settings, group):
        return AllReduce(flat, group)
    is_unknown = is_users_own(settings.model) or bool(timm_name(settings.model))
    return DataParallel(flat, group, find_unused_parameters=is_unknown)


class Replica:
    def __init__(
        self, settings: Settings, model: nn.Module, group: ProcessGroup, total_batch: int, classes: int
    ) -> None:
        self.settings, self.group = settings, group
        self.model = move_model(model, settings, group.device)
        self._set_training()
        self.flat = FlatParameters(model, settings.weight_decay_on)
        if group.world_size > 1:  # a user's model may draw its weights from a generator that we do not seed
            self.flat.restore(group.broadcast(self.flat.snapshot()))
        self.strategy = choose_strategy(settings, self.flat, group)
        self.train_step = TrainStep(settings, self.strategy, total_batch, classes)
        self._moving_average = self.flat.snapshot() if settings.ema else None

    def _set_training(self) -> None:
        self.model.train()
        for norm in frozen_norms(self.model) if self.settings.freeze else ():
            norm.eval()

    def after_step(self, steps_done: int) -> None:
        self.train_step.stream.join()
        self.strategy.after_step(steps_done)
        if self._moving_average is not None:
            decay = min(self.settings.ema, steps_done / (9 + steps_done))  # soon forget the random start
            self._moving_average.lerp_(self.flat.snapshot(), 1 - decay)

    @property
    def _average(self) -> Tensor | None:
        return self.strategy.centre if self._moving_average is None else self._moving_average

    @contextmanager
    def eval_model(self) -> Iterator[nn.Module]:
        """On every rank, the network that stands for the run: rank 0's, its moving average, or the centre."""
        own = self.flat.snapshot()
        self.flat.restore(self.group.broadcast(own if self._average is None else self._average))
        try:
            yield self.model.eval()
        finally:
            self._set_training()
            self.flat.restore(own)

    def state(self, step: int) -> dict[str, Any]:
        """What a checkpoint holds: `model` stands for the run, and `workers` continues it.

        All ranks call this, and rank 0's answer is the whole one.
        """
        own = cpu_copies(self.model.state_dict())
        worker = {"step": step, "model": own, "optimizer": self.train_step.state()}
        workers = [worker] if self.strategy.centre is None else self.group.gather(worker)
        if self._average is None:
            return {"model": own, "workers": workers}
        with self.eval_model():
            return {"model": cpu_copies(self.model.state_dict()), "workers": workers}

    def load_state(self, state: dict[str, Any]) -> int:
        """Continue from a checkpoint, and return this rank's step within the epoch."""
        self.model.load_state_dict(state["model"])
        if self._average is not None:
            self._average.copy_(self.flat.snapshot())
        workers = state["workers"]
        if self.strategy.centre is not None and len(workers) != self.group.world_size:
            self.train_step.load_state(workers[0]["optimizer"])  # new workers start from the centre
            return int(min(worker["step"] for worker in workers))
        worker = workers[self.group.rank % len(workers)]
        self.model.load_state_dict(worker["model"])
        self.train_step.load_state(worker["optimizer"])
        return int(worker["step"])
