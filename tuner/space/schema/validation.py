"""Checks what a user wrote against a declared type: sections, profiles, settings and the API's arguments.

It forgives numbers in quotes, and a list's single item written on its own.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from tuner.common.errors import did_you_mean
from tuner.space.schema.rules import Rule, shown
from tuner.space.text.document import Location

_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_LARGEST = {int: 2**53, float: sys.float_info.max}
_TRUTH = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_NO_RULE = Rule()


def field_types(declaration: Any) -> dict[str, Any]:
    """A declaration's types, by the keys that users write. A Python keyword's field ends in `_`."""
    return {field.name.removesuffix("_"): field.type for field in fields(declaration)}


def validate(value: Any, kind: Any, location: Location, rule: Rule = _NO_RULE) -> Any:
    """The value as `kind`, or a mistake that is blamed on `location`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if rule.read:
        with location.blamed():
            return rule.read(value)
    if origin is Annotated:
        return validate(value, arguments[0], location, arguments[1])
    if origin in (Union, UnionType):
        return None if value is None else validate(value, arguments[0], location)
    if origin is list:
        items = value if isinstance(value, list) else [value]
        return [validate(item, arguments[0], location) for item in items]
    if origin is dict:
        return {
            key: validate(item, arguments[1], location[key]) for key, item in _object(value, location).items()
        }
    if is_dataclass(kind):
        return _section(value, kind, location)
    if rule.choices:
        return _choice(value, rule, location)
    return value if kind is Any else _scalar(value, kind, rule, location)


def validate_keys(
    values: Mapping[str, Any], kinds: Mapping[str, Any], location: Location, fix: str = ""
) -> dict[str, Any]:
    for key in values:
        if key not in kinds:
            raise location[key].error(
                f"unknown key{did_you_mean(key, kinds) or fix or '; use ' + ', '.join(kinds)}"
            )
    return {key: validate(value, kinds[key], location[key]) for key, value in values.items()}


def _object(value: Any, location: Location) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise location.error(f'expected an object, got {shown(value)}; write {{"key": value}}')
    return value


def _section(value: Any, declaration: Any, location: Location) -> Any:
    """A section's checked value. `true` stands for its defaults, and `false` for none of it."""
    if str(value).lower() in ("true", "false"):
        return declaration() if str(value).lower() == "true" else None
    return declaration(**validate_keys(_object(value, location), field_types(declaration), location))


def _choice(value: Any, rule: Rule, location: Location) -> str:
    word = str(value).strip().lower()
    word = rule.synonyms.get(word, word)
    if word in rule.choices:
        return word
    allowed = " or ".join(rule.choices) if len(rule.choices) == 2 else f"one of {', '.join(rule.choices)}"
    raise location.error(f"must be {allowed}, got {shown(value)}{did_you_mean(word, rule.choices)}")


def _scalar(value: Any, kind: Any, rule: Rule, location: Location) -> Any:
    meant, limits = value, msgspec.Meta()
    if kind is bool:
        word = str(value).strip().lower()
        meant = _TRUTH.get(word, word)
    elif kind is str:
        meant = str(value) if type(value) in (int, float) else value
    else:
        with suppress(ValueError):
            meant = float(value) if isinstance(value, str) else value
        least = -_LARGEST[kind] if rule.at_least is None else rule.at_least
        lower: dict[str, Any] = {"ge": least} if rule.above is None else {"gt": rule.above}
        limits = msgspec.Meta(**lower, lt=rule.below or _LARGEST[kind])
    try:
        return msgspec.convert(meant, Annotated[kind, limits], strict=False)
    except msgspec.ValidationError:
        raise location.error(
            f"must be {_allowed(kind, rule)}, got {shown(value)}{_fix(value, rule)}"
        ) from None


def _allowed(kind: type, rule: Rule) -> str:
    limits = {"at least": rule.at_least, "above": rule.above, "below": rule.below}
    bounds = " and ".join(f"{word} {limit}" for word, limit in limits.items() if limit is not None)
    return f"{_NOUNS[kind]}, {bounds}" if bounds else _NOUNS[kind]


def _fix(value: Any, rule: Rule) -> str:
    if isinstance(value, str) and "," in value:
        return "; write decimals with a point"
    return "" if rule.example is None else f"; try {rule.example}"
