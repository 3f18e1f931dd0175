"""Augmentation of whole batches, on any device. Until finished, images are (batch, height, width, 3)."""

import numpy as np
import torch
import torch.nn.functional as F

from tuner.train.data.pipelines.augment import JITTER, JITTER_ORDER, LIGHTING, SHIFT
from tuner.train.data.pipelines.batch import BatchSpec, upload

MEAN = np.array([0.485, 0.456, 0.406])
STD = np.array([0.229, 0.224, 0.225])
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
    offsets = -MEAN[None] + (lighting(spec.draws[:, LIGHTING], augment.lighting) if augment.lighting else 0)
    # Constants as long as a row of pixels: broadcasting over three channels would not be vectorised.
    constants = np.tile(np.vstack([1 / (255 * STD), offsets / STD]).astype(np.float32), width)
    rows, on_device = values.view(count, height, width * 3), upload(constants, images.device)
    torch.addcmul(on_device[1:, None], rows, on_device[0], out=rows)
    return values.permute(0, 3, 1, 2)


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
