"""One file to one sample on the CPU. Nearly all of the time goes to calls that release the GIL."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from tuner.train.data.dataset import IGNORED, FileSplit
from tuner.train.data.decode import decode, decode_part
from tuner.train.data.errors import BrokenImage
from tuner.train.data.pipelines.batch import Request
from tuner.train.data.pipelines.jpeg import plain_jpeg

_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def crop_samples(split: FileSplit, request: Request, files: list[bytes], images: np.ndarray) -> np.ndarray:
    """Fill uint8 `images`, (count, size, size, 3), with cropped, flipped samples. Returns their labels."""
    labels = split.labels[request.samples]
    crop = _random_crop if request.crops_at_random else _central_crop
    for row, (data, flip) in enumerate(zip(files, request.flips.tolist(), strict=True)):
        try:
            pixels = crop(data, request, row)
            # torch flips in a thirtieth of NumPy's time.
            images[row] = torch.from_numpy(pixels).flip(1).numpy() if flip else pixels
        except BrokenImage:
            images[row], labels[row] = 0, IGNORED
    return labels


def _random_crop(data: bytes, request: Request, row: int) -> np.ndarray:
    size = request.size
    if header := plain_jpeg(data):
        top, left, height, width = map(int, request.window(row, header.height, header.width))
        shrink = next((factor for factor in (8, 4, 2) if min(height, width) >= factor * size), 1)
        pixels = decode_part(data, header, (top, left, top + height, left + width), shrink)
    else:
        pixels = decode(data)
        top, left, height, width = map(int, request.window(row, *pixels.shape[:2]))
        pixels = np.ascontiguousarray(pixels[top : top + height, left : left + width])
    # For uint8 with channels last, torch has Pillow's filters in SIMD. The batch needs a true stride.
    batch = torch.from_numpy(pixels.reshape(1, *pixels.shape).transpose(0, 3, 1, 2))
    resized = F.interpolate(batch, (size, size), mode=request.augment.interpolation, antialias=True)
    return resized.numpy()[0].transpose(1, 2, 0)


def _central_crop(data: bytes, request: Request, row: int) -> np.ndarray:
    """Takes no short cuts, so that accuracy is comparable with published figures."""
    image = Image.fromarray(decode(data))
    top, left, height, width = request.window(row, image.height, image.width)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    return np.array(image.resize((request.size, request.size), _FILTERS[request.augment.interpolation], box))
