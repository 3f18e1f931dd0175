"""The one spelling of each value, and its escaped form in a config string. Neither may ever change."""

import json
import re
from typing import Any
from urllib.parse import unquote

from tuner.space.text.syntax import read_number

_CONSTANTS = {"True": True, "False": False, "None": None}
# A leading dot would hide a folder, a leading dash would make an option, and Windows drops a last dot.
_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9._+=-]|\A[.=-]|\.\Z")
_UNSAFE_IN_KEY = re.compile(r"[^A-Za-z0-9._-]|\A[.-]")
_UNSAFE_IN_VALUE = re.compile(r"[^A-Za-z0-9._-]|\.\Z")
_CAPITAL = re.compile(r"(%..)|[A-Z]")


def spell(value: Any) -> str:
    """A value as `{key}` gets it: `4e-05`, `1`, `True`, `30,60,80`, or the text itself."""
    if isinstance(value, float):
        return str(int(value)) if _is_whole(value) else repr(float(value)).replace("e+", "e")
    if _is_flat_list(value):
        return ",".join(map(spell, value))
    if isinstance(value, list | tuple | dict):
        return json.dumps(_with_whole_numbers(value), sort_keys=True, separators=(",", ":"))
    return str(value)


def round_sampled(number: float) -> float:
    """A drawn number to three digits. Close to 1, as for 0.99937, to two digits of the distance to 1."""
    if 0.9 < number < 1:
        return round(1 - float(f"{1 - number:.2g}"), 15)
    return float(f"{number:.3g}")


def escape(text: str) -> str:
    """Text that is safe as one component of a path, in a job name and in a shell."""
    return _UNSAFE_IN_NAME.sub(_percent, text) or "%"


def unescape(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def encode_key(key: str) -> str:
    return _UNSAFE_IN_KEY.sub(_percent, key)


def encode_value(value: Any) -> str:
    """A value as it stands in a config string. Two values are equal exactly when this is equal."""
    if isinstance(value, str):
        # A leading = marks text that would otherwise be read back as something else.
        is_ambiguous = value in _CONSTANTS or value[:1] in ("[", "{") or read_number(value) is not None
        return "=" * is_ambiguous + _UNSAFE_IN_VALUE.sub(_percent, value)
    if _is_flat_list(value):
        return ",".join(map(encode_value, value)) + "," * (len(value) < 2)
    if isinstance(value, list | tuple | dict):
        return _UNSAFE_IN_VALUE.sub(_percent, spell(value))
    return spell(value)


def decode_value(text: str) -> Any:
    """The reverse of `encode_value`. Raises ValueError for what that cannot have written."""
    if "," in text:
        return [decode_value(item) for item in text.split(",") if item]
    plain = unescape(text)
    if text.startswith("="):
        return plain[1:]
    if plain[:1] in ("[", "{"):
        return json.loads(plain)
    number = read_number(plain)
    return _CONSTANTS.get(plain, plain) if number is None else number


def without_capitals(encoded: str) -> str:
    """The same value, in a form that differs from its lower-case twin on a Mac or on Windows too."""
    return _CAPITAL.sub(lambda match: match[1] or _percent(match), encoded)


def _percent(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 1e21


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not any(
        isinstance(item, list | tuple | dict) or item == "" for item in value
    )


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and _is_whole(value) else value
