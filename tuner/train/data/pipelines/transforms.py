"""Cropping, resizing and augmenting whole batches, on any device.

Until finished, images are (batch, height, width, 3). Resizing is two matrix products, with Pillow's filters.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from tuner.train.data.pipelines.batch import (
    ERASE,
    IMAGENET_MEAN,
    IMAGENET_STD,
    JITTER,
    JITTER_ORDER,
    LIGHTING,
    SHIFT,
    BatchSpec,
    upload,
)

MEAN, STD = np.array(IMAGENET_MEAN), np.array(IMAGENET_STD)
_CANVAS_PIXELS = 12_000_000  # 144 MB as floats
_GREY = (0.2989, 0.587, 0.114)
# The principal components of ImageNet's colours, one in each column, and their sizes.
_COMPONENTS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_COMPONENT_SIZES = np.array([0.2175, 0.0188, 0.0045])


def finish(images: torch.Tensor, spec: BatchSpec, out: torch.Tensor | None = None) -> torch.Tensor:
    """Cropped and flipped uint8 images to the model's input: float32, NCHW with channels last in memory."""
    augment = spec.augment
    if augment.crop == "pad":
        images = shift(images, spec.draws[:, SHIFT])
    count, height, width, _ = images.shape
    values = images.new_empty((count, height, width, 3), dtype=torch.float32) if out is None else out
    images = images.expand_as(values)
    if augment.color_jitter:
        images = jitter(images, *jitter_draws(spec.draws, augment.color_jitter))
    values.copy_(images)
    mean, std = np.array(augment.mean), np.array(augment.std)
    offsets = -mean[None] + (lighting(spec.draws[:, LIGHTING], augment.lighting) if augment.lighting else 0)
    # Constants as long as a row of pixels: broadcasting over three channels would not be vectorised.
    constants = np.tile(np.vstack([1 / (255 * std), offsets / std]).astype(np.float32), width)
    rows, on_device = values.view(count, height, width * 3), upload(constants, images.device)
    torch.addcmul(on_device[1:, None], rows, on_device[0], out=rows)
    if augment.random_erase:
        erase(values, erased_boxes(spec.draws[:, ERASE], augment.random_erase, height, width))
    return values.permute(0, 3, 1, 2)


def erased_boxes(draws: np.ndarray, chance: float, height: int, width: int) -> np.ndarray:
    """torchvision's RandomErasing: top, left, bottom and right for each image, empty for most."""
    areas = height * width * (0.02 + (0.33 - 0.02) * draws[:, 3::2])  # ten attempts
    ratios = 0.3 * (3.3 / 0.3) ** draws[:, 4::2]
    sides = np.stack([np.sqrt(areas * ratios), np.sqrt(areas / ratios)], axis=2).round()
    fits = (sides[..., 0] < height) & (sides[..., 1] < width)
    is_erased = (draws[:, 0] < chance) & fits.any(axis=1)
    chosen = sides[np.arange(len(draws)), fits.argmax(axis=1)] * is_erased[:, None]
    corners = np.floor(draws[:, 1:3] * ((height, width) - chosen + 1))
    return np.hstack([corners, corners + chosen]).astype(np.int64)


def erase(values: torch.Tensor, boxes: np.ndarray) -> None:
    """Set the boxes to 0, which after normalising is the mean colour."""
    for image, (top, left, bottom, right) in zip(values, boxes.tolist(), strict=True):
        if bottom > top:
            image[top:bottom, left:right] = 0


def flip(images: torch.Tensor, chosen: np.ndarray) -> torch.Tensor:
    if not chosen.any():
        return images
    return torch.where(upload(chosen, images.device)[:, None, None, None], images.flip(2), images)


def shift(images: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
    """torchvision's RandomCrop with black padding of an eighth of the side: 4 pixels for CIFAR."""
    count, side = images.shape[:2]
    pad = side // 8
    corners = upload((draws * (2 * pad + 1)).astype(np.int64), images.device)
    padded = F.pad(images, (0, 0, pad, pad, pad, pad))
    crops = padded.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
    return crops[torch.arange(count, device=images.device), corners[:, 0], corners[:, 1]]


def jitter_draws(draws: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the factors of brightness, contrast and saturation, and the order they come in."""
    low = max(0.0, 1 - strength)
    return low + (1 + strength - low) * draws[:, JITTER], np.argsort(draws[:, JITTER_ORDER], axis=1)


def jitter(images: torch.Tensor, factors: np.ndarray, order: np.ndarray) -> torch.Tensor:
    """torchvision's ColorJitter, as floats. A step blends an image with black, its mean grey or its greys."""
    own = np.take_along_axis(factors, order, axis=1)
    weights = np.stack([own, (1 - own) * (order == 1), (1 - own) * (order == 2)]).astype(np.float32)
    planes = images.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    red, green, blue = planes.split(1, dim=1)
    for keep, of_mean, of_grey in upload(weights.transpose(2, 0, 1), images.device)[..., None, None, None]:
        grey = (red * _GREY[0]).add_(green, alpha=_GREY[1]).add_(blue, alpha=_GREY[2])
        mean = grey.mean((2, 3), keepdim=True)
        planes.mul_(keep).add_(grey.mul_(of_grey).add_(of_mean * mean)).clamp_(0, 255)
    return planes.permute(0, 2, 3, 1)


def lighting(draws: np.ndarray, strength: float) -> np.ndarray:
    """AlexNet's colour noise for each image, on a scale where white is 1."""
    normal = np.sqrt(-2 * np.log1p(-draws[:, :3])) * np.cos(2 * np.pi * draws[:, 3:])
    return ((strength * normal * _COMPONENT_SIZES)[:, None] * _COMPONENTS).sum(axis=2)


def resample(images: torch.Tensor, spec: BatchSpec) -> torch.Tensor:
    """Crop and resize (batch, channels, height, width) to uint8 (batch, size, size, channels)."""
    count, _, height, width = images.shape
    windows = np.array([spec.window(row, height, width) for row in range(count)], np.float32)
    corners = windows[:, :2], windows[:, :2] + windows[:, 2:]
    limits = np.hstack(corners) if spec.crops_at_random else np.tile([0, 0, height, width], (count, 1))
    return _resample(images, windows, limits, spec.flips, spec)


def resample_each(images: Sequence[torch.Tensor], spec: BatchSpec) -> torch.Tensor:
    """`resample` for RGB images of different sizes. Those of like size share a canvas."""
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
    """The rows in groups of growing size, so that one huge photograph does not enlarge every canvas."""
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
