"""Bytes to upright RGB pixels on the CPU. Pillow is the judge of what an image is; the rest is speed."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image

from tuner.train.data.errors import BrokenImage
from tuner.train.data.pipelines.jpeg import PlainJpeg, plain_jpeg

try:
    import simplejpeg
except (ImportError, ValueError):  # ValueError: it was built for another NumPy
    simplejpeg = None

# Many ImageNet files have damaged EXIF data, about which nobody can do anything.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")

Box = tuple[int, int, int, int]  # top, left, bottom, right

# Pillow would otherwise try every format it knows, and hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_ORIENTATION = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(data: bytes) -> np.ndarray:
    """uint8 (height, width, 3), at full size and quality."""
    if header := plain_jpeg(data):
        return decode_part(data, header, (0, 0, header.height, header.width), 1)
    return np.array(open_image(data))


def decode_part(data: bytes, header: PlainJpeg, box: Box, shrink: int) -> np.ndarray:
    """The pixels in `box` at 1/`shrink` of their size, where `shrink` is 1, 2, 4 or 8."""
    top, left, bottom, right = box
    # Told that the image ends just below the box, libjpeg stops there. It smooths colours over the margin.
    height, at = min(header.height, bottom + 4 * shrink), header.height_at
    data = b"".join((data[:at], height.to_bytes(2), memoryview(data)[at + 2 :]))
    top, left, bottom, right = ((edge + shrink // 2) // shrink for edge in (top, left, bottom, right))
    if simplejpeg:
        with suppress(ValueError):
            rows, columns = -(-height // shrink), -(-header.width // shrink)
            # Not strict, because libjpeg remarks on the bytes that are left over.
            pixels = simplejpeg.decode_jpeg(
                data, min_height=rows, min_width=columns, min_factor=shrink, strict=False
            )
            if pixels.shape[:2] == (rows, columns):
                return np.ascontiguousarray(pixels[top:bottom, left:right])
    with _pillow_errors(data):
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        image.draft("RGB", (header.width // shrink, height // shrink))
        return np.array(image.crop((left, top, right, bottom)).convert("RGB"))


def open_image(data: bytes) -> Image.Image:
    """An RGB image as a viewer would show it. Transparency is dropped, as torchvision does."""
    with _pillow_errors(data):
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        image.load()
        with suppress(Exception):  # damaged metadata does not spoil the pixels
            if (turn := _UPRIGHT.get(image.getexif().get(_ORIENTATION, 1))) is not None:
                image = image.transpose(turn)
        if image.mode.startswith("I"):  # convert() would clip 16 bits to 8 instead of scaling them
            image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        elif image.mode == "P":
            image = image.convert("RGBA")
        return image if image.mode == "RGB" else image.convert("RGB")


def image_size(data: bytes) -> tuple[int, int]:
    """Height and width."""
    if header := plain_jpeg(data):
        return header.height, header.width
    image = open_image(data)
    return image.height, image.width


@contextmanager
def _pillow_errors(data: bytes) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError:
        raise BrokenImage("not an image" if data else "empty file") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plugins raise whatever the damage leads them to
        raise BrokenImage(str(error)) from None
