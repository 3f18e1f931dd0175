"""What a release can read of a version, so that frozen workers are never given what they do not know.

A word is a field, such as `sweep.search.method`, or one of its choices, such as `sweep.search.method=tpe`.
So are the trainer's settings, as in `trainer.seed`. Each frozen copy of tune carries its own list.
"""

from collections.abc import Collection
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from tuner.common.files import read_json
from tuner.programs.builtin.program import Builtin
from tuner.programs.code import FrozenCode
from tuner.programs.kinds import program_of
from tuner.space import grid
from tuner.space.schema.rules import Rule
from tuner.space.sweep import Sweep

SETTING = "trainer."


def vocabulary(kind: Any, path: str = "") -> set[str]:
    """This release's words for a type."""
    words = {f"{path}={choice}" for choice in _choices(kind)}
    if kind is Sweep:
        for name, key in Builtin.keys.declared.items():
            words |= {SETTING + name, *(f"{SETTING}{name}={choice}" for choice in key.choices)}
    if is_dataclass(kind):
        for each in fields(kind):
            word = _joined(path, each.name)
            words |= {word} | vocabulary(each.type, word)
    return words.union(*(vocabulary(inner, path) for inner in get_args(kind)))


@cache
def first_vocabulary() -> frozenset[str]:
    """That of the first release, which carried no list."""
    return frozenset(read_json(Path(__file__).with_name("first_vocabulary.json")))


def vocabulary_of(code: FrozenCode) -> frozenset[str]:
    return frozenset(read_json(code.vocabulary_file) or first_vocabulary())


def words_used(value: Any, path: str = "") -> set[str]:
    """Those that a reader must know to act rightly. It can do without a field that has its default."""
    words = _settings_used(value) if isinstance(value, Sweep) else set()
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            words |= words_used(item, path)
    elif is_dataclass(value):
        for each in fields(value):
            word, item = _joined(path, each.name), getattr(value, each.name)
            default = each.default if each.default_factory is MISSING else each.default_factory()
            if item != default:
                words |= {f"{word}={item}" if _choices(each.type) else word} | words_used(item, word)
    return words


def in_first_format(value: Any, path: str = "") -> Any:
    """As `asdict`, without the fields that came later."""
    if isinstance(value, dict):
        return {key: in_first_format(item, path) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    words = {each.name: _joined(path, each.name) for each in fields(value)}
    known = (name for name, word in words.items() if word in first_vocabulary())
    return {name: in_first_format(getattr(value, name), words[name]) for name in known}


def without_later_settings(sweep: Sweep, known: Collection[str]) -> Sweep:
    """A frozen trainer refuses a setting that it does not know, even at its default."""
    defaults = program_of(sweep).keys.defaults
    later = [
        key
        for key, default in defaults.items()
        if SETTING + key not in known and sweep.fixed.get(key) == default
    ]
    return replace(sweep, fixed={key: value for key, value in sweep.fixed.items() if key not in later})


def _settings_used(sweep: Sweep) -> set[str]:
    keys, words = program_of(sweep).keys, set()
    for name, default in keys.defaults.items():
        values = [value for value in grid.values_of(sweep, name) if value != default]
        if keys.declared[name].choices:
            words |= {f"{SETTING}{name}={value}" for value in values}
        elif values or grid.range_of(sweep, name):
            words.add(SETTING + name)
    return words


def _choices(kind: Any) -> tuple[str, ...]:
    return getattr(kind, "__metadata__", [Rule()])[0].choices


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
