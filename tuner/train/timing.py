"""How fast the step alone runs, with no loader in its way."""

import time
from pathlib import Path

import torch

from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.models import catalogue
from tuner.train.models.build import build_model
from tuner.train.settings import Settings
from tuner.train.step.graphs import WARM_UP_STEPS
from tuner.train.step.replica import Replica


def step_rate(model: str, batch_size: int, device: torch.device | str, seconds: float = 3.0) -> float:
    """Images a second with the default speed settings, but without compiling."""
    settings = Settings.from_values({"model": model, "batch_size": batch_size, "compile": "never"})
    threads = torch.get_num_threads()
    group = ProcessGroup(RankInfo(), torch.device(device).type, Path())
    size = catalogue.input_size(model)
    replica = Replica(settings, build_model(settings, 1000, size), group, batch_size, 1000)
    images = torch.randn(batch_size, 3, size, size, device=group.device)
    labels = torch.randint(1000, (batch_size,), device=group.device)

    def take(steps: int) -> float:
        started = time.perf_counter()
        for number in range(steps):
            replica.train_step.run(images, labels, 1e-3, number)
            replica.after_step(number + 1)
        replica.train_step.totals.tolist()  # waits for the device
        return time.perf_counter() - started

    take(WARM_UP_STEPS + 1 if group.device.type == "cuda" else 1)
    steps = max(1, round(seconds / take(1)))
    rate = steps * batch_size / take(steps)
    torch.set_num_threads(threads)
    return rate
