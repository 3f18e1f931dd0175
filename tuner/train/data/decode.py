"""Bytes to upright RGB pixels on the CPU. Pillow is the judge of what an image is; the rest is speed."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from tuner.train.errors import BrokenImage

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
_END = b"\xff\xd9"
_BASELINE, _START_OF_SCAN, _EXIF, _ADOBE = 0xC0, 0xDA, 0xE1, 0xEE
_OTHER_FRAMES = set(range(0xC1, 0xD0)) - {0xC4, 0xC8}
_USUAL_SAMPLING = (b"\x11", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")  # grey, 444, 422, 420
_MOST_PIXELS = 80_000_000


class PlainJpeg(NamedTuple):
    height: int
    width: int
    height_at: int  # where in the file the height is written


def decode(data: bytes) -> np.ndarray:
    """The image as uint8 (height, width, 3), at full size and quality."""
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
            least = {"min_height": rows, "min_width": columns, "min_factor": shrink}
            # Not strict, because libjpeg remarks on the bytes that are left over.
            pixels = simplejpeg.decode_jpeg(data, **least, strict=False)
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
    """The image's height and width."""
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


def plain_jpeg(data: bytes) -> PlainJpeg | None:
    """The header of a whole, upright, baseline JPEG in grey or YCbCr; None for anything else."""
    if not data.startswith(b"\xff\xd8") or not data.endswith(_END):
        return None
    at, found, components = 2, None, 0
    with suppress(IndexError, struct.error):
        while data[at] == 0xFF:
            marker, length = struct.unpack_from(">BH", data, at + 1)
            body, at = at + 4, at + 2 + length
            if marker == _START_OF_SCAN:
                return found if data[body] == components else None
            if marker == _BASELINE:
                bits, height, width, components = struct.unpack_from(">BHHB", data, body)
                usual = data[body + 7 : at : 3] in _USUAL_SAMPLING and data[body + 6 : at : 3] != b"RGB"
                if bits != 8 or not usual or not 0 < height * width <= _MOST_PIXELS:
                    return None
                found = PlainJpeg(height, width, body + 1)
            elif (
                marker in _OTHER_FRAMES
                or (marker == _EXIF and _is_rotated(data[body:at]))
                or (marker == _ADOBE and data[body + 11] != 1)  # 1 says YCbCr
            ):
                return None
    return None


def _is_rotated(segment: bytes) -> bool:
    if not segment.startswith(b"Exif\0\0"):
        return False
    tiff = segment[6:]
    order = "<" if tiff.startswith(b"II") else ">"
    (directory,) = struct.unpack_from(order + "I", tiff, 4)
    (count,) = struct.unpack_from(order + "H", tiff, directory)
    for entry in range(count):
        tag, _, _, value = struct.unpack_from(order + "HHIH", tiff, directory + 2 + 12 * entry)
        if tag == _ORIENTATION:
            return value > 1
    return False
