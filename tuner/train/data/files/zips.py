"""Zip archives, read in place: each file is inflated when it is needed."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tuner.train.errors import BrokenImage, DataError

MAGIC = b"PK\x03\x04"
_HEADER = struct.Struct("<8xH16xHH")  # the method, and the lengths of the name and of the extra field
_ENCRYPTED, _UTF8 = 0x1, 0x800

Zipped = tuple[int, int]  # a file's own size, and its CRC-32


def zip_members(path: Path) -> Iterator[tuple[str, int, int, Zipped]]:
    """A zip's files, from its directory alone. Each one's stretch runs from its header to the next."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.header_offset)
            ends = [*(member.header_offset for member in members[1:]), archive.start_dir]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise DataError(f"{path}: the archive is damaged or cut short ({error}); copy it again") from None
    for member, end in zip(members, ends, strict=False):
        if member.flag_bits & _ENCRYPTED:
            raise DataError(f"{path}: is locked with a password; unpack it and give the folder")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(f"{path}: is compressed by a method other than deflate; unpack it first")
        yield _name(member), member.header_offset, end - member.header_offset, (member.file_size, member.CRC)


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")  # PowerShell's
    if not member.flag_bits & _UTF8:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            return name.encode("cp437").decode()
    return name


def unzip(stretch: bytes, zipped: Zipped) -> bytes:
    size, checksum = zipped
    with suppress(struct.error, zlib.error):
        method, *lengths = _HEADER.unpack_from(stretch)
        body = memoryview(stretch)[_HEADER.size + sum(lengths) :]
        is_stored = method == zipfile.ZIP_STORED or not size
        data = bytes(body[:size]) if is_stored else zlib.decompressobj(-zlib.MAX_WBITS).decompress(body, size)
        if zlib.crc32(data) == checksum:
            return data
    raise BrokenImage("damaged in the archive")
