"""RandAugment (Cubuk et al. 2020) and TrivialAugment (Müller and Hutter 2021), on the CPU.

The operations and their strengths are torchvision's. Its classes are not used: they draw from one random
state that all threads share, so a resumed run would see other images.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tuner.train.data.pipelines.batch import OPERATIONS, Augment, BatchSpec

NAMES = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color"),
    *("Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)
LEVELS = 30


class _Strongest(NamedTuple):
    shear: float
    pixels: float
    degrees: float
    colour: float
    lost_bits: int


def auto_augment(images: np.ndarray, spec: BatchSpec) -> None:
    """Change uint8 (count, height, width, 1 or 3) in place."""
    for pixels, draws in zip(images, spec.draws[:, OPERATIONS].tolist(), strict=True):
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        for name, level, sign in choose(spec.augment, draws):
            image = apply(image, name, level, sign, spec.augment)
        pixels[:] = np.asarray(image).reshape(pixels.shape)


def choose(augment: Augment, draws: Sequence[float]) -> Iterator[tuple[str, int, int]]:
    """The operations for one image, each with its level and its sign."""
    is_trivial = augment.augment == "trivial"
    for which, strength, sign in (draws[:3],) if is_trivial else (draws[:3], draws[3:]):
        level = int(strength * (LEVELS + 1)) if is_trivial else augment.rand_magnitude
        yield NAMES[int(which * len(NAMES))], level, 1 if sign < 0.5 else -1


def apply(image: Image.Image, name: str, level: int, sign: int, augment: Augment) -> Image.Image:
    from torchvision.transforms import InterpolationMode  # seconds that other trials do not pay
    from torchvision.transforms import functional as F

    side = image.height if name == "TranslateY" else image.width
    if augment.augment == "trivial":
        most = _Strongest(shear=0.99, pixels=32, degrees=135, colour=0.99, lost_bits=6)
    else:
        most = _Strongest(shear=0.3, pixels=150 / 331 * side, degrees=30, colour=0.9, lost_bits=4)
    share, resample = sign * level / LEVELS, InterpolationMode(augment.interpolation)
    along = [int(name.endswith("X")), int(name.endswith("Y"))]
    colours = {
        "Brightness": F.adjust_brightness,
        "Color": F.adjust_saturation,
        "Contrast": F.adjust_contrast,
        "Sharpness": F.adjust_sharpness,
    }
    if name in colours:
        return colours[name](image, 1 + share * most.colour)
    match name:
        case "ShearX" | "ShearY":
            angle = math.degrees(math.atan(share * most.shear))
            return F.affine(image, 0, [0, 0], 1, [angle * axis for axis in along], resample, center=[0, 0])
        case "TranslateX" | "TranslateY":
            return F.affine(image, 0, [int(share * most.pixels) * axis for axis in along], 1, [0, 0])
        case "Rotate":
            return F.rotate(image, share * most.degrees, resample)
        case "Posterize":
            return F.posterize(image, round(8 - abs(share) * most.lost_bits))
        case "Solarize":
            return F.solarize(image, 255 * (LEVELS - level) / LEVELS)
        case "AutoContrast":
            return F.autocontrast(image)
        case "Equalize":
            return F.equalize(image)
    return image
