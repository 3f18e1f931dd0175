"""Mixup and CutMix. What is drawn depends on the seed and the step alone."""

import math
import random
from typing import NamedTuple

from torch import Tensor

from tuner.train.settings import Settings


class Mixed(NamedTuple):
    images: Tensor
    labels: Tensor
    other_labels: Tensor
    lam: float  # the share of each image that is its own


def mix(settings: Settings, images: Tensor, labels: Tensor, step: int) -> Mixed:
    """Pair each image with its mirror in the batch. The batch is left as it is, since trials may share it."""
    if not (settings.mixup or settings.cutmix):
        return Mixed(images, labels, labels, 1.0)
    draw = random.Random(f"mix {settings.seed} {step}")
    if not settings.cutmix or (settings.mixup and draw.random() < 0.5):
        lam = draw.betavariate(settings.mixup, settings.mixup)
        return Mixed(images.flip(0).lerp_(images, lam), labels, labels.flip(0), lam)
    side = math.sqrt(1 - draw.betavariate(settings.cutmix, settings.cutmix))
    height, width = images.shape[-2:]
    rows, columns = _span(draw, height, side), _span(draw, width, side)
    mixed = images.clone()
    mixed[..., rows, columns] = images[..., rows, columns].flip(0)
    pasted = (rows.stop - rows.start) * (columns.stop - columns.start)
    return Mixed(mixed, labels, labels.flip(0), 1 - pasted / (height * width))


def _span(draw: random.Random, length: int, fraction: float) -> slice:
    centre, half = draw.randrange(length), int(length * fraction / 2)
    return slice(max(centre - half, 0), min(centre + half, length))
