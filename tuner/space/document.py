"""Reads a hand-edited JSON file, however it was saved, and says where in it a mistake lies."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tuner.errors import UserError
from tuner.space.syntax import BadSyntax, Keys, parse


class PlacedError(UserError):
    """A mistake whose message already says where it is."""


@dataclass(frozen=True)
class Place:
    """Where a value was written. `place[key]` is the place of one of its parts."""

    source: str
    lines: Mapping[Keys, int] = field(default_factory=dict, repr=False)
    keys: Keys = ()

    def __getitem__(self, key: str | int) -> "Place":
        return replace(self, keys=(*self.keys, key))

    def __str__(self) -> str:
        enclosing = (self.keys[:length] for length in range(len(self.keys), -1, -1))
        line = next((f":{self.lines[keys]}" for keys in enclosing if keys in self.lines), "")
        path = ".".join(printable(key) for key in self.keys if isinstance(key, str))
        return f"{self.source}{line}: {path}" if path else f"{self.source}{line}"

    def error(self, problem: str) -> PlacedError:
        return PlacedError(f"{self}: {printable(problem)}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this place in front of a mistake that has none yet."""
        try:
            yield
        except PlacedError:
            raise
        except UserError as error:
            raise self.error(str(error)) from None


def printable(text: str) -> str:
    """Text for a message, with nothing in it that a terminal would obey."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def read_document(path: Path) -> dict[str, Any]:
    return read_with_place(path)[0]


def read_with_place(path: Path) -> tuple[dict[str, Any], Place]:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    text = _decode(data, path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")
    if not text.strip():
        raise UserError(f'{path}:1: the file is empty; it should hold one object, {{"key": value}}')
    try:
        value, lines = parse(text)
    except BadSyntax as error:
        raise UserError(f"{path}:{error.line}: {error}") from None
    place = Place(str(path), lines)
    if not isinstance(value, dict):
        raise place.error('the file should hold one object; write {"key": value}')
    return value, place


def _decode(data: bytes, path: Path) -> str:
    if data.startswith((b"{\\rtf", b"PK\x03\x04")):
        raise UserError(f"{path}:1: this is a word processor's file; save it as plain text")
    encoding = _wide_encoding(data)
    # What is not UTF-8 was most likely saved by Windows as "ANSI".
    for candidate in [encoding] if encoding else ["utf-8", "cp1252"]:
        try:
            return data.decode(candidate).lstrip("\ufeff")
        except UnicodeError:
            continue
    raise UserError(f"{path}:1: the file's encoding is unknown or damaged; save it as UTF-8")


def _wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, from the byte-order mark or else from the zeros beside the first character."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[:1] == b"\0":
        return "utf-32-be" if data[1:2] == b"\0" else "utf-16-be"
    if data[1:2] == b"\0":
        return "utf-32-le" if data[2:4] == b"\0\0" else "utf-16-le"
    return None
