"""One file to one sample on the CPU, in calls that release the GIL."""

import numpy as np
import torch
from PIL import Image

from tuner.train.data.batch import Request
from tuner.train.data.decode import decode

_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_KERNELS = {"bilinear": torch._C._nn._upsample_bilinear2d_aa, "bicubic": torch._C._nn._upsample_bicubic2d_aa}


def crop_sample(data: bytes, request: Request, row: int, flip: bool) -> np.ndarray:
    """uint8 (size, size, 3)."""
    pixels = decode(data)
    height, width, _ = pixels.shape
    top, left, h, w = request.window(row, height, width)
    size, interpolation = request.size, request.augment.interpolation
    if request.crops_at_random:
        crop = torch.from_numpy(np.ascontiguousarray(pixels[top : top + h, left : left + w]))
        small = _KERNELS[interpolation](crop[None].permute(0, 3, 1, 2), (size, size), False)
        pixels = small.permute(0, 2, 3, 1).numpy()[0]
    else:
        box = (left, top, min(left + w, width), min(top + h, height))
        pixels = np.asarray(Image.fromarray(pixels).resize((size, size), _FILTERS[interpolation], box))
    return pixels[:, ::-1] if flip else pixels
