"""Reads a hand-edited JSON file, however it was saved, and says where in it a mistake lies."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.space.text.syntax import BadSyntax, KeyPath, parse

LARGEST = 2 * 10**6  # bytes; the parser reads about that much in a second or two


class LocatedError(UserError):
    """A mistake whose message already says where it is."""


@dataclass(frozen=True)
class Location:
    """Where a value was written. `location[key]` is the location of one of its parts."""

    source: str
    lines: Mapping[KeyPath, int] = field(default_factory=dict, repr=False)
    keys: KeyPath = ()

    def __getitem__(self, key: str | int) -> "Location":
        return replace(self, keys=(*self.keys, key))

    def __str__(self) -> str:
        enclosing = (self.keys[:length] for length in range(len(self.keys), -1, -1))
        line = next((f":{self.lines[keys]}" for keys in enclosing if keys in self.lines), "")
        path = ".".join(printable(key) for key in self.keys if isinstance(key, str))
        return f"{self.source}{line}: {path}" if path else f"{self.source}{line}"

    def error(self, problem: str) -> UserError:
        if self is NOWHERE:
            return UserError(problem)
        return LocatedError(f"{self}: {printable(problem)}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this location in front of a mistake that has none yet."""
        try:
            yield
        except LocatedError:
            raise
        except UserError as error:
            raise self.error(str(error)) from None


NOWHERE = Location("")  # for a caller that adds the location itself


def printable(text: str) -> str:
    """Text for a message, with nothing in it that a terminal would obey."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def read_document(path: Path) -> dict[str, Any]:
    return read_with_location(path)[0]


def read_with_location(path: Path) -> tuple[dict[str, Any], Location]:
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    if len(data) > LARGEST:
        raise UserError(f"{path}: is larger than {LARGEST // 10**6} MB; check the path, or shorten its lists")
    if data.startswith((b"{\\rtf", b"PK\x03\x04")):
        raise UserError(f"{path}:1: this is a word processor's file; save it as plain text")
    text = decode_text(data, path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")
    if not text.strip():
        raise UserError(f'{path}:1: the file is empty; it should hold one object, {{"key": value}}')
    try:
        value, lines = parse(text)
    except BadSyntax as error:
        raise UserError(f"{path}:{error.line}: {error}") from None
    location = Location(str(path), lines)
    if not isinstance(value, dict):
        raise location.error('the file should hold one object; write {"key": value}')
    return value, location
