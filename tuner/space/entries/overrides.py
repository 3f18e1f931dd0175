"""`--set KEY=VALUE`: one more layer over an entry."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tuner.common.errors import did_you_mean
from tuner.space.entries.entry import PROGRAM, RESERVED, SECTIONS, Entry, is_section
from tuner.space.entries.sections import PROGRAM_KEYS
from tuner.space.schema.keys import Keys
from tuner.space.text.document import Location, printable
from tuner.space.text.syntax import BadSyntax, parse

COMMAND_LINE = Location("command line")

# Their text is taken as typed, commas and brackets included.
_VERBATIM = ("data", "weights", "search.metric", "search.where", "search.require", "search.from")
_VERBATIM_PROGRAM = ("config", "checkpoint", "metrics.", "progress.")
_VERBATIM_RESOURCES = ("time", "gpu_type", "partition", "qos", "constraint", "mail")

_SEARCH_OBJECTS = tuple(f"search.{key}." for key in ("confirm", "then", "trade_off", "baseline", "over"))


class Override(NamedTuple):
    key: str  # a dot reaches into a section or a range
    value: Any

    @classmethod
    def parse(cls, text: str) -> "Override":
        dotted, equals, value = text.partition("=")
        if not dotted.strip() or not equals:
            raise COMMAND_LINE.error(f"--set takes KEY=VALUE, got {text!r}; write --set lr_value=0.1,0.2")
        return cls(dotted.strip(), read_typed(dotted.strip(), value))


def apply_overrides(entry: Entry, overrides: Sequence[Override], keys: Keys, notes: list[str]) -> None:
    entry.layers.append(COMMAND_LINE.source)
    for dotted, value in overrides:
        if dotted == "extends" or (dotted == "command" and not entry.has(dotted)):
            raise COMMAND_LINE[dotted].error("cannot be set here; write it in the file")
        key, *inner = _split(entry, dotted)
        if inner:
            value = _nested(entry, key, inner, value)
        elif keys.is_open and key not in (*entry.values, *RESERVED) and not is_section(key, value):
            near = did_you_mean(key, map(printable, entry.values))
            notes.append(f"{COMMAND_LINE[key]}: is a new key for this entry{near}")
        entry.put(key, value, COMMAND_LINE[key])


def _split(entry: Entry, dotted: str) -> list[str]:
    """A `--set` key in its parts. A dot reaches into a section or a range, and elsewhere is a letter."""
    first, *inner = dotted.split(".")
    if first in SECTIONS:
        return dotted.split(".", 2 if dotted.startswith(_SEARCH_OBJECTS) else 1)
    if dotted in entry.values:
        return [dotted]
    if first == PROGRAM and PROGRAM not in entry.values and inner and inner[0] in PROGRAM_KEYS:
        return dotted.split(".", 2)
    key, _, last = dotted.rpartition(".")
    is_range = key in entry.values and isinstance(entry.values[key].value, dict)
    return [key, last] if is_range else [dotted]


def _nested(entry: Entry, key: str, inner: list[str], value: Any) -> dict[str, Any]:
    if key in entry.values:
        return entry.values[key].value | {inner[0]: value}
    if len(inner) == 2:
        given = entry.sections[key].get(inner[0])
        value = (given.value if given and isinstance(given.value, dict) else {}) | {inner[1]: value}
    return {inner[0]: value}


def read_typed(dotted: str, text: str) -> Any:
    """The value that text stands for when it is typed for this key."""
    section, _, inner = dotted.partition(".")
    if section == "env" and inner:
        return text
    if section == PROGRAM and inner.startswith(_VERBATIM_PROGRAM):
        return None if text == "null" else text
    if dotted.endswith(".formula"):
        return text
    if dotted in _VERBATIM or (section == "resources" and inner in _VERBATIM_RESOURCES):
        if text.startswith("["):
            return _parse(dotted, text)
        return None if text == "null" else text
    if dotted == "resources.sbatch" and not text.startswith("["):
        return [text]
    if text.lstrip().startswith(("[", "{")):
        return _parse(dotted, text)
    if text.lstrip().startswith(('"', "'")):
        with suppress(BadSyntax):
            items = parse(f"[{text}]")[0]
            return items if len(items) > 1 else items[0]
    items = [_read_word(word) for word in text.split(",") if word.strip()]
    if "," in text:
        return items
    return items[0] if items else text


def _parse(dotted: str, text: str) -> Any:
    try:
        return parse(text, unquoted_text=True)[0]
    except BadSyntax as error:
        raise COMMAND_LINE[dotted].error(str(error)) from None


def _read_word(word: str) -> Any:
    with suppress(BadSyntax):
        value = parse(word, unquoted_text=True)[0]
        if not isinstance(value, str | list | dict):
            return value
    return word.strip()
