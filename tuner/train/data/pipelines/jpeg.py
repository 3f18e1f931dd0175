"""Reads just enough of a JPEG's header to tell whether the fast decoders can be trusted with it."""

import struct
from typing import NamedTuple

_END = b"\xff\xd9"
_BASELINE, _START_OF_SCAN, _EXIF, _ADOBE = 0xC0, 0xDA, 0xE1, 0xEE
_OTHER_FRAMES = set(range(0xC1, 0xD0)) - {0xC4, 0xC8}
_USUAL_SAMPLING = (b"\x11", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")  # grey, 444, 422, 420
_MOST_PIXELS = 80_000_000


class PlainJpeg(NamedTuple):
    height: int
    width: int
    height_at: int  # where in the file the height is written


def plain_jpeg(data: bytes) -> PlainJpeg | None:
    """The header of a whole, upright, baseline JPEG in grey or YCbCr; None for anything else."""
    if not data.startswith(b"\xff\xd8") or not data.endswith(_END):
        return None
    at, found, components = 2, None, 0
    try:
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
    except (IndexError, struct.error):
        pass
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
        if tag == 0x0112:
            return value > 1
    return False
