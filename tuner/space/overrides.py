"""`--set KEY=VALUE`: one more layer over an entry."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tuner.errors import did_you_mean
from tuner.space.document import Place, printable
from tuner.space.entry import RESERVED, SECTIONS, Entry
from tuner.space.syntax import BadSyntax, parse

COMMAND_LINE = Place("command line")

# Their text is taken as typed, commas and brackets included.
_VERBATIM = ("data", "weights", "search.metric")
_VERBATIM_RESOURCES = ("time", "gpu_type", "partition", "qos", "constraint", "mail")


def apply_overrides(entry: Entry, overrides: Sequence[str], notes: list[str]) -> None:
    entry.layers += 1
    for override in overrides:
        dotted, equals, text = override.partition("=")
        dotted = dotted.strip()
        if not dotted or not equals:
            raise COMMAND_LINE.error(f"--set takes KEY=VALUE, got {override!r}; write --set lr_value=0.1,0.2")
        if dotted == "extends" or (dotted == "command" and not entry.is_own_program):
            raise COMMAND_LINE[dotted].error("cannot be set here; write it in the file")
        key, *inner = _split(entry, dotted)
        value = _read_value(dotted, text)
        if inner:
            value = _placed(entry, key, inner, value)
        elif entry.is_own_program and key not in (*entry.values, *RESERVED):
            near = did_you_mean(key, map(printable, entry.values))
            notes.append(f"{COMMAND_LINE[key]}: is a new key for this entry{near}")
        entry.put(key, value, COMMAND_LINE[key])


def _split(entry: Entry, dotted: str) -> list[str]:
    """A dot reaches into a section or a range. In any other key it is just a character."""
    first = dotted.partition(".")[0]
    is_range = first in entry.values and isinstance(entry.values[first].value, dict)
    if first in SECTIONS:
        return dotted.split(".", 2 if dotted.startswith("search.confirm.") else 1)
    return dotted.split(".", 1) if is_range and dotted not in entry.values else [dotted]


def _placed(entry: Entry, key: str, inner: list[str], value: Any) -> dict[str, Any]:
    if key not in SECTIONS:
        return entry.values[key].value | {inner[0]: value}
    if len(inner) == 2:
        given = entry.sections[key].get(inner[0])
        value = (given.value if given and isinstance(given.value, dict) else {}) | {inner[1]: value}
    return {inner[0]: value}


def _read_value(dotted: str, text: str) -> Any:
    section, _, inner = dotted.partition(".")
    if section == "env" and inner:
        return text
    if dotted in _VERBATIM or (section == "resources" and inner in _VERBATIM_RESOURCES):
        return None if text == "null" else text if not text.startswith("[") else _parse(dotted, text)
    if dotted == "resources.sbatch" and not text.startswith("["):
        return [text]
    if text.lstrip().startswith(("[", "{")):
        return _parse(dotted, text)
    if text.lstrip().startswith(('"', "'")):
        with suppress(BadSyntax):
            items = parse(f"[{text}]")[0]
            return items if len(items) > 1 else items[0]
    items = [_read_word(word) for word in text.split(",") if word.strip()]
    return items if "," in text else items[0] if items else text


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
