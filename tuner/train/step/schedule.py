"""The learning rate of every step, and the image size of every epoch. Pure."""

import math
from dataclasses import dataclass

from tuner.train.settings import Settings

PLATEAU_PATIENCE = 5
PLATEAU_FACTOR = 0.2
SIZE_STAGES = 3  # below the full size; each is compiled and captured anew, so they are few


@dataclass
class Plateau:
    """How the validation loss has gone, for `plateau2`."""

    best_loss: float = math.inf
    stale_epochs: int = 0
    cuts: int = 0

    def observe(self, loss: float) -> None:
        self.stale_epochs = 0 if loss < self.best_loss else self.stale_epochs + 1
        self.best_loss = min(self.best_loss, loss)
        if self.stale_epochs == PLATEAU_PATIENCE:
            self.stale_epochs, self.cuts = 0, self.cuts + 1


class Schedule:
    def __init__(self, settings: Settings, total_batch: float, steps_per_epoch: int) -> None:
        self.settings, self.steps_per_epoch = settings, steps_per_epoch
        self.scale = total_batch / settings.lr_base_batch if settings.lr_base_batch else 1.0
        first = settings.rates[0] if settings.step_type == "specified" else settings.lr_value
        self.peak = first * self.scale
        usual_start = first if settings.lr_base_batch else 0.0
        self.start = usual_start if settings.warmup_from is None else settings.warmup_from
        self.warmup_steps = round(settings.warmup_epochs * steps_per_epoch) if self.peak > self.start else 0

    def rate(self, epoch: int, step: int, plateau_cuts: int = 0) -> float:
        """The learning rate of a step. Epoch and step count from 0."""
        settings = self.settings
        done = epoch * self.steps_per_epoch + step
        if done < self.warmup_steps:
            return self.start + (self.peak - self.start) * done / self.warmup_steps
        fraction = (done - self.warmup_steps) / (settings.epoch * self.steps_per_epoch - self.warmup_steps)
        match settings.step_type:
            case "fixedStep":
                return self.peak * settings.lr_gamma ** round(epoch / settings.lr_gamma_freq)
            case "fixedStep2":
                return self.peak * settings.lr_gamma ** (epoch // settings.lr_gamma_freq)
            case "step":
                return self.peak * settings.lr_gamma**fraction
            case "cos":
                return self.peak * (1 + math.cos(math.pi * fraction)) / 2
            case "linear":
                return self.peak * (1 - fraction)
            case "schedule":
                return self.peak * settings.lr_gamma ** sum(epoch >= mark for mark in settings.milestones)
            case "plateau2":
                return self.peak * PLATEAU_FACTOR**plateau_cuts
            case "specified":
                return settings.rates[epoch] * self.scale
        return self.peak


def size_at(settings: Settings, full_size: int, epoch: int) -> int:
    """Progressive resizing: equal parts of the run at equally spaced sizes, the last at the full size."""
    full_size = settings.train_size or full_size
    if settings.start_size is None or settings.start_size >= full_size or epoch == settings.epoch - 1:
        return full_size
    stage = (SIZE_STAGES + 1) * epoch // settings.epoch
    shortfall = (full_size - settings.start_size) * (SIZE_STAGES - stage) / SIZE_STAGES
    return max(settings.start_size, full_size - 8 * round(shortfall / 8)) if stage else settings.start_size
