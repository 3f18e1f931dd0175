"""A network with all that trains it: optimiser, synchronisation rule and moving average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tuner.train.settings import Settings
from tuner.train.step.flat import FlatParameters, cpu_copies
from tuner.train.step.stepper import Stepper, wants_graph
from tuner.train.sync.elastic import Elastic
from tuner.train.sync.lockstep import AllReduce, DataParallel, ParameterServers
from tuner.train.sync.rule import Rule
from tuner.train.team import Team


def place_model(model: nn.Module, settings: Settings, device: torch.device) -> nn.Module:
    model.to(device)
    if settings.channels_last:
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


def choose_rule(settings: Settings, flat: FlatParameters, team: Team, graphed: bool) -> Rule:
    if settings.sync == "easgd":
        return Elastic(flat, team, settings.easgd_period, settings.easgd_alpha)
    if team.world == 1:
        return Rule(flat, team)
    if settings.sync == "ps":
        return ParameterServers(flat, team, settings.servers)
    return (
        AllReduce(flat, team)
        if graphed
        else DataParallel(flat, team, may_skip_parameters=":" in settings.model)
    )


class Learner:
    def __init__(
        self, settings: Settings, model: nn.Module, team: Team, total_batch: int, classes: int
    ) -> None:
        self.settings, self.team = settings, team
        self.model = place_model(model, settings, team.device).train()
        self.flat = FlatParameters(model, settings.weight_decay_on)
        if team.world > 1:  # a user's model may have drawn its weights from a generator that we do not seed
            self.flat.restore(team.leaders(self.flat.snapshot()))
        graphed = wants_graph(settings, team.device, team.nodes)
        self.rule = choose_rule(settings, self.flat, team, graphed)
        self.stepper = Stepper(settings, self.flat, self.rule, total_batch, classes, graphed)
        self._moving_average = self.flat.snapshot() if settings.ema else None

    def after_step(self, steps_done: int) -> None:
        self.stepper.lane.rejoin()
        self.rule.after_step(steps_done)
        if self._moving_average is not None:
            decay = min(self.settings.ema, steps_done / (9 + steps_done))  # soon forget the random start
            self._moving_average.lerp_(self.flat.snapshot(), 1 - decay)

    @property
    def _average(self) -> Tensor | None:
        return self.rule.centre if self._moving_average is None else self._moving_average

    @contextmanager
    def showing(self) -> Iterator[nn.Module]:
        """On every rank, the network that stands for the run: rank 0's, its moving average, or the centre."""
        own = self.flat.snapshot()
        self.flat.restore(self.team.leaders(own if self._average is None else self._average))
        try:
            yield self.model.eval()
        finally:
            self.model.train()
            self.flat.restore(own)

    def state(self, step: int) -> dict[str, Any]:
        """`model` stands for the run, and `workers` continues it. All ranks call this; rank 0's is whole."""
        own = cpu_copies(self.model.state_dict())
        worker = {"step": step, "model": own, "optimizer": self.stepper.state()}
        workers = [worker] if self.rule.centre is None else self.team.gather(worker)
        if self._average is None:
            return {"model": own, "workers": workers}
        with self.showing():
            return {"model": cpu_copies(self.model.state_dict()), "workers": workers}

    def load_state(self, state: dict[str, Any]) -> int:
        """Continue from a checkpoint, and return this rank's step within the epoch."""
        self.model.load_state_dict(state["model"])
        if self._average is not None:
            self._average.copy_(self.flat.snapshot())
        workers = state["workers"]
        if self.rule.centre is not None and len(workers) != self.team.world:
            self.stepper.load_state(
                workers[0]["optimizer"]
            )  # other workers than before start from the centre
            return int(min(worker["step"] for worker in workers))
        worker = workers[self.team.rank % len(workers)]
        self.model.load_state_dict(worker["model"])
        self.stepper.load_state(worker["optimizer"])
        return int(worker["step"])
