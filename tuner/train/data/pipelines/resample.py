"""Crops, resizes and flips a whole batch with two matrix products, using Pillow's antialiasing filters."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from tuner.train.data.pipelines.batch import BatchSpec, upload

_CANVAS_PIXELS = 12_000_000  # 144 MB as floats


def resample(images: torch.Tensor, spec: BatchSpec) -> torch.Tensor:
    """(batch, channels, height, width) to uint8 (batch, size, size, channels)."""
    count, _, height, width = images.shape
    windows = np.array([spec.window(row, height, width) for row in range(count)], np.float32)
    corners = windows[:, :2], windows[:, :2] + windows[:, 2:]
    limits = np.hstack(corners) if spec.crops_at_random else np.tile([0, 0, height, width], (count, 1))
    return _resample(images, windows, limits, spec.flips, spec)


def resample_each(images: Sequence[torch.Tensor], spec: BatchSpec) -> torch.Tensor:
    """The same for RGB images of different sizes. Those of like size share a canvas."""
    windows = np.array([spec.window(row, *image.shape[1:]) for row, image in enumerate(images)], np.float32)
    if spec.crops_at_random:
        boxes = windows.astype(np.int64).tolist()
        images = [image[:, y : y + h, x : x + w] for image, (y, x, h, w) in zip(images, boxes, strict=True)]
        windows[:, :2] = 0
    shapes = np.array([image.shape[1:] for image in images])
    limits, flips, device = np.hstack([np.zeros_like(shapes), shapes]), spec.flips, images[0].device
    result = torch.empty((len(images), spec.size, spec.size, 3), dtype=torch.uint8, device=device)
    for rows in _groups(shapes):
        # What lies beyond each image gets a weight of zero, so the canvas need not be cleared.
        canvas = result.new_empty(len(rows), 3, *shapes[rows].max(axis=0).tolist())
        for slot, row, (height, width) in zip(canvas, rows, shapes[rows].tolist(), strict=True):
            slot[:, :height, :width].copy_(images[row])
        resized = _resample(canvas, windows[rows], limits[rows], flips[rows], spec)
        put_rows(result, rows, resized)
    return result


def put_rows(batch: torch.Tensor, rows: list[int], images: torch.Tensor) -> None:
    batch.index_copy_(0, upload(np.array(rows, np.int64), batch.device), images)


def _groups(shapes: np.ndarray) -> Iterator[list[int]]:
    """Rows by growing size, so that one huge photograph does not blow up everybody's canvas."""
    sides = shapes.max(axis=1)
    group: list[int] = []
    for row in np.argsort(sides, kind="stable").tolist():
        if group and (len(group) + 1) * sides[row] ** 2 > _CANVAS_PIXELS:
            yield group
            group = []
        group.append(row)
    yield group


def _resample(
    images: torch.Tensor, windows: np.ndarray, limits: np.ndarray, flips: np.ndarray, spec: BatchSpec
) -> torch.Tensor:
    count, channels, height, width = images.shape
    size, cubic = spec.size, spec.augment.interpolation == "bicubic"
    top, left, tall, wide = windows.T
    # A mirrored window starts at its right edge and has a negative width.
    across = [left + wide * flips, np.where(flips, -wide, wide), limits[:, 1], limits[:, 3]]
    axes = upload(np.array([[top, tall, limits[:, 0], limits[:, 2]], across], np.float32), images.device)
    with torch.autocast(images.device.type, enabled=False):
        rows = images.to(torch.float32, memory_format=torch.contiguous_format).view(count, -1, width)
        narrow = torch.bmm(rows, _weights(axes[1], width, size, cubic).transpose(1, 2)).clamp_(0, 255)
        small = _weights(axes[0], height, size, cubic)[:, None] @ narrow.view(count, channels, height, size)
    pixels = small.round_().clamp_(0, 255).permute(0, 2, 3, 1)
    return pixels.to(torch.uint8, memory_format=torch.contiguous_format)


def _weights(axis: torch.Tensor, old: int, new: int, cubic: bool) -> torch.Tensor:
    """(batch, new, old): the share that each old pixel has in each new one, along one axis."""
    start, length, low, high = axis[:, :, None, None]
    step = length / new
    centres = start + step * (torch.arange(new, device=axis.device)[:, None] + 0.5)
    pixels = torch.arange(old, device=axis.device) + 0.5
    x = (pixels - centres).abs_().div_(step.abs().clamp(min=1))
    if cubic:
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2).clamp(max=0) ** 2)
    else:
        weights = (1 - x).clamp_(min=0)
    weights *= (pixels > low) & (pixels < high)
    return weights.div_(weights.sum(2, keepdim=True))
