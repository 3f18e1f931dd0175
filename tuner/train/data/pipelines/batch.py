"""A batch as it is asked for, and what every pipeline must answer.

What is done to each training image is a pure function of the seed, the epoch and the sample.
"""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import torch

_ATTEMPTS = 10
_LOG_RATIO = math.log(4 / 3)

# Each sample's random numbers, by use. Results depend on these positions: only ever add to the end.
CROP, FLIP, SHIFT = slice(0, 22), 22, slice(23, 25)
JITTER, JITTER_ORDER, LIGHTING = slice(25, 28), slice(28, 31), slice(31, 37)
OPERATIONS, ERASE = slice(37, 43), slice(43, 66)
_DRAWS = 66

Channels = tuple[float, ...]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Batch = tuple[torch.Tensor, np.ndarray]  # images on the device, labels on the host


@dataclass(frozen=True)
class Augment:
    """How images are changed: the trainer's settings of these names, and the model's normalisation."""

    crop: str = "auto"  # auto: resized for photographs, pad for small images
    flip: bool | None = None  # None: unless the images may be digits
    min_area: float = 0.08
    color_jitter: float = 0.0
    lighting: float = 0.0
    val_crop: float = 0.875
    interpolation: str = "bilinear"
    augment: str = "none"
    rand_magnitude: int = 9
    random_erase: float = 0.0
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_STD

    def for_validation(self) -> "Augment":
        return replace(
            self, crop="none", flip=False, color_jitter=0, lighting=0, augment="none", random_erase=0
        )


class Window(NamedTuple):
    """The part of an image that becomes the sample, in the image's pixels."""

    top: float
    left: float
    height: float
    width: float


def epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.argsort(_mix(_key(seed, epoch, 0) + _counter(np.arange(count))))


def draw(seed: int, epoch: int, samples: np.ndarray) -> np.ndarray:
    """A row of numbers, uniform in [0, 1), for each sample."""
    streams = _mix(_key(seed, epoch, 1) + _counter(samples))
    return (_mix(streams[:, None] + _counter(np.arange(_DRAWS))) >> np.uint64(11)) / 2.0**53


def random_window(height: int, width: int, min_area: float, draws: Sequence[float]) -> Window:
    """torchvision's RandomResizedCrop, with its ten attempts and its central fallback."""
    for attempt in range(_ATTEMPTS):
        area = height * width * (min_area + (1 - min_area) * draws[2 + 2 * attempt])
        ratio = math.exp(_LOG_RATIO * (2 * draws[3 + 2 * attempt] - 1))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return Window(int(draws[0] * (height - h + 1)), int(draws[1] * (width - w + 1)), h, w)
    h, w = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return Window((height - h) // 2, (width - w) // 2, h, w)


def central_window(height: int, width: int, size: int, share: float) -> Window:
    """What torchvision's Resize(size / share) and CenterCrop(size) keep, to the fraction of a pixel."""
    short = int(size / share)
    new_height, new_width = (int(short * side / min(height, width)) for side in (height, width))
    down, across = height / new_height, width / new_width
    top, left = round((new_height - size) / 2), round((new_width - size) / 2)
    return Window(top * down, left * across, size * down, size * across)


# SplitMix64, not a NumPy generator: any sample's numbers are reached at once, and no upgrade changes them.
def _mix(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _counter(counts: np.ndarray) -> np.ndarray:
    return (counts.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)


def _key(*parts: int) -> np.ndarray:
    key = np.zeros(1, np.uint64)
    for part in parts:
        key = _mix(key + _counter(np.array([part % 2**64], np.uint64)))
    return key


@dataclass(frozen=True, eq=False)
class BatchSpec:
    samples: np.ndarray
    draws: np.ndarray  # a row of random numbers for each sample
    size: int
    augment: Augment  # with nothing left on auto

    @property
    def crops_at_random(self) -> bool:
        return self.augment.crop == "resized"

    @property
    def flips(self) -> np.ndarray:
        return (self.draws[:, FLIP] < 0.5) & bool(self.augment.flip)

    def part(self, rows: slice | list[int]) -> "BatchSpec":
        return replace(self, samples=self.samples[rows], draws=self.draws[rows])

    def chunks(self, count: int) -> list[slice]:
        return [slice(first, first + count) for first in range(0, len(self.samples), count)]

    def window(self, row: int, height: int, width: int) -> Window:
        if self.crops_at_random:
            return random_window(height, width, self.augment.min_area, self.draws[row, CROP].tolist())
        return central_window(height, width, self.size, self.augment.val_crop)


class Pipeline(Protocol):
    name: str

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        """Normalised images and their labels, in the order asked. A broken image is black and IGNORED."""


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for it: a copy from unpinned memory may wait for the stream."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def hand_over(images: torch.Tensor, ready: torch.cuda.Event | None) -> torch.Tensor:
    """Make a batch from a side stream safe to use on the caller's stream."""
    if ready is not None:
        consumer = torch.cuda.current_stream(images.device)
        consumer.wait_event(ready)
        images.record_stream(consumer)  # or the side stream would reuse the memory while the step reads it
    return images
