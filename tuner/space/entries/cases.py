"""Flattens `cases`, with the cases and the objects within them, into a list of alternatives."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from tuner.space.entries.values import Reader, is_range
from tuner.space.grid import MOST_POINTS
from tuner.space.schema.rules import shown
from tuner.space.sweep import Params, Range
from tuner.space.text.document import Location

Alternative = dict[str, list[Any] | Range]
Path = tuple[str, ...]

_EXAMPLE = '[{"batch_size": 64, "lr_value": 0.1}, {"batch_size": 256, "lr_value": 0.4}]'


def read_cases(
    written: Any, location: Location, reader: Reader, nested: dict[str, list[str]]
) -> list[Alternative]:
    """The alternatives that `cases` lists.

    An inner case's value wins over that of the case around it. `nested` gains the keys within objects.
    """
    if not isinstance(written, list) or not written:
        raise location.error(f"expected a list of objects, got {shown(written)}; write {_EXAMPLE}")
    found = []
    for index, case in enumerate(written):
        here = location[index]
        if not isinstance(case, dict):
            raise here.error(f"a case is an object, not {shown(case)}; write {_EXAMPLE}")
        keys = [key for key in case if key != "cases" and key not in reader.keys.ignored]
        parts = [read_key(key, case[key], here[key], reader, nested) for key in keys]
        if "cases" in case:
            parts.append(read_cases(case["cases"], here["cases"], reader, nested))
        found += crossed(parts, here)
        check_count(len(found), location)
    return found


def read_key(
    key: str, written: Any, location: Location, reader: Reader, nested: dict[str, list[str]]
) -> list[Alternative]:
    """The alternatives of one key: several where it lists objects with ranges inside.

    Each such range becomes a key, as in `layer.width`.
    """
    items = written if isinstance(written, list) else [written]
    if not reader.keys.is_open or not any(any(_ranges_in(item)) for item in items):
        return [{key: reader.read(key, written, location)}]
    found = []
    for index, item in enumerate(items):
        here = location[index] if isinstance(written, list) else location
        rest, alternative = copy.deepcopy(item), Alternative()
        for path, span in _ranges_in(item):
            name = ".".join([key, *path])
            nested[name] = [key, *path]
            alternative[name] = reader.read(name, span, _within(here, path))
            del _within(rest, path[:-1])[path[-1]]
        found.append({key: [reader.one(key, rest, here)]} | alternative)
    return found


def crossed(parts: list[list[Alternative]], location: Location) -> list[Alternative]:
    check_count(math.prod(map(len, parts)), location)
    return [dict(pair for part in chosen for pair in part.items()) for chosen in itertools.product(*parts)]


def check_count(count: int, location: Location) -> None:
    if count > MOST_POINTS:
        raise location.error(f"these make {count:,} cases, too many; shorten their lists")


def with_objects_whole(params: Params, nested: Mapping[str, list[str]]) -> Params:
    """The values as a program gets them: what was searched within an object is back in its place."""
    inner = [
        name for name, path in nested.items() if name in params and isinstance(params.get(path[0]), dict)
    ]
    whole = copy.deepcopy({key: value for key, value in params.items() if key not in inner})
    for name in inner:
        place = whole
        for step in nested[name][:-1]:
            place = place.setdefault(step, {})
        place[nested[name][-1]] = params[name]
    return whole


def _ranges_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    if is_range(value):
        if path:
            yield path, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _ranges_in(inner, (*path, name))


def _within(whole: Any, path: Path) -> Any:
    for step in path:
        whole = whole[step]
    return whole
