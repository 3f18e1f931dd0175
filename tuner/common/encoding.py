"""Turns the bytes of a file that a person saved into text."""

import json
from pathlib import Path

from tuner.common.errors import UserError


def decode_text(data: bytes, path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32, or else what Windows calls ANSI, in which users keep parameter files."""
    for encoding in (json.detect_encoding(data), "cp1252"):
        try:
            return data.decode(encoding)
        except UnicodeError:
            continue
    raise UserError(f"{path}:1: the file's encoding is unknown or damaged; save it as UTF-8")
