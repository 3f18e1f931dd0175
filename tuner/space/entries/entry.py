"""Finds an entry and lays it over what it extends, and that over MASTER. No value is checked yet."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.space.schema.rules import shown
from tuner.space.text.document import Location

MASTER = "MASTER"
SECTIONS = ("search", "resources", "env")
RESERVED = ("extends", "command", "cases", "binds", *SECTIONS)
PROGRAM = "program"  # a section too, but it came later, so it may also be a user's hyperparameter

NOTIFY = "notify"  # likewise


@dataclass(frozen=True)
class Given:
    value: Any
    location: Location
    layer: int  # 0 for the built-in defaults, then rising towards the command line
    overridden: "Given | None" = None


@dataclass
class Entry:
    name: str
    location: Location
    values: dict[str, Given] = field(default_factory=dict)  # with `command` and `cases`
    sections: dict[str, dict[str, Given]] = field(default_factory=lambda: defaultdict(dict))
    binds: list[Given] = field(default_factory=list)
    lineage: list[str] = field(default_factory=list)  # its name, then those of what it extends
    first_word: str | None = None  # where it was asked for in two, as in `resnet50 _first`
    layers: list[str] = field(default_factory=list)  # the names of those that were laid, MASTER first

    def has(self, key: str, *, by_layer: float = math.inf) -> bool:
        """Whether it has the key, or had it once that layer was laid. A null takes a key away."""
        given = self.values.get(key)
        while given and given.layer > by_layer:
            given = given.overridden
        return given is not None and given.value is not None

    def put(self, key: str, value: Any, location: Location) -> None:
        """Add to the topmost layer."""
        layer = len(self.layers)
        if is_section(key, value):
            if not isinstance(value, dict):
                raise location.error(f'expected an object, got {shown(value)}; write {{"key": value}}')
            for name, item in value.items():
                self.sections[key][name] = Given(item, location[name], layer)
        elif key == "binds":
            items = value if isinstance(value, list) else [value]
            self.binds += [Given(item, location[index], layer) for index, item in enumerate(items)]
        else:
            self.values[key] = Given(value, location, layer, self.values.get(key))


def is_section(key: str, value: Any) -> bool:
    is_object = isinstance(value, dict) and not value.keys() & {"low", "high", "text"}
    return key in SECTIONS or (key in (PROGRAM, NOTIFY) and is_object)


def find_name(document: Mapping[str, Any], file: Location, model: str, sub_conf: str | None) -> str:
    wanted = [model + sub_conf, f"{model}_{sub_conf}"] if sub_conf else [model]
    names = [name for name in document if name != MASTER]
    for name in wanted:
        if name in names:
            return name
    if not names:
        raise file.error('there are no entries; add one such as "resnet50_first": {"lr_value": [0.1, 0.2]}')
    name = wanted[0 if (sub_conf or "_").startswith("_") else 1]
    if sub_conf and model in names:
        fix = f"; {model} is an entry by itself, and an output folder is given with --out"
    else:
        fix = did_you_mean(name, names) or f"; choose from {', '.join(names)}"
    near = fix.removeprefix("; did you mean ").removesuffix("?")
    location = Location(f"{file.source}:{file.lines.get((near,), file.lines[()])}")
    raise location.error(f"there is no entry {name}{fix}")


def gather(document: Mapping[str, Any], file: Location, name: str) -> Entry:
    entry = Entry(name, file[name], lineage=_lineage(document, file, name))
    layers = [*([MASTER] if MASTER in document else []), *reversed(entry.lineage)]
    for layer in layers:
        entry.layers.append(layer)
        for key, value in _body(document, file, layer).items():
            if key != "extends":
                entry.put(key, value, file[layer][key])
    return entry


def _body(document: Mapping[str, Any], file: Location, name: str) -> dict[str, Any]:
    if not isinstance(document[name], dict):
        raise file[name].error(f'an entry is an object, not {shown(document[name])}; write {{"key": value}}')
    return document[name]


def _lineage(document: Mapping[str, Any], file: Location, name: str) -> list[str]:
    if MASTER in document and "extends" in _body(document, file, MASTER):
        raise file[MASTER]["extends"].error(
            "every entry stands on MASTER, so it extends nothing; remove this"
        )
    lineage = [name]
    while (base := _body(document, file, lineage[-1]).get("extends")) is not None:
        location = file[lineage[-1]]["extends"]
        if not isinstance(base, str):
            raise location.error(f"expected one entry's name, got {shown(base)}; write it in quotes")
        if base not in document:
            fix = did_you_mean(base, document) or "; name one of this file"
            raise location.error(f"there is no entry {base}{fix}")
        if base in lineage:
            circle = " -> ".join([*lineage, base])
            raise location.error(f"these entries extend each other in a circle: {circle}; remove one link")
        if base == MASTER:
            break
        lineage.append(base)
    return lineage
