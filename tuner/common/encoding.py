"""Turns the bytes of a file that a person saved into text."""

import json
from pathlib import Path

from charset_normalizer import from_bytes

from tuner.common.errors import UserError


def decode_text(data: bytes, path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32, and failing that what Windows calls ANSI."""
    candidates = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    # With its statistics on, the library takes some short, valid UTF-8 for another encoding.
    text = from_bytes(
        data, cp_isolation=candidates, steps=1, chunk_size=1, threshold=9, preemptive_behaviour=False
    ).best()
    if text is None:
        raise UserError(f"{path}:1: the file's encoding is unknown or damaged; save it as UTF-8")
    return str(text)
