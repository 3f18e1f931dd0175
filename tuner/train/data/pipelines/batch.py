"""One batch as it is asked for, and what every pipeline must answer."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from tuner.train.data.pipelines.augment import CROP, FLIP, Augment, Window, central_window, random_window

Batch = tuple[torch.Tensor, np.ndarray]  # images on the device, labels on the host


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
