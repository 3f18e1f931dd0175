"""Finds an entry and lays it over what it extends, and that over MASTER. No value is checked yet."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuner.classic import fields as classic
from tuner.errors import UserError, did_you_mean
from tuner.space.document import Place
from tuner.train.models.catalogue import check_model
from tuner.train.settings import SETTINGS

MASTER = "MASTER"
SECTIONS = ("search", "resources", "env")
RESERVED = ("extends", "command", "cases", "binds", *SECTIONS)
TRAINER_KEYS = (*SETTINGS, *classic.COUNTS, *classic.IGNORED)


@dataclass(frozen=True)
class Given:
    value: Any
    place: Place
    layer: int  # 0 for the built-in defaults, then rising towards the command line
    overridden: "Given | None" = None


@dataclass
class Entry:
    name: str
    place: Place
    values: dict[str, Given] = field(default_factory=dict)  # with `command` and `cases`
    sections: dict[str, dict[str, Given]] = field(default_factory=lambda: {name: {} for name in SECTIONS})
    binds: list[Given] = field(default_factory=list)
    lineage: list[str] = field(default_factory=list)  # its name, then those of what it extends
    layers: int = 0

    @property
    def is_own_program(self) -> bool:
        return "command" in self.values and self.values["command"].value is not None

    def put(self, key: str, value: Any, place: Place) -> None:
        """Add to the topmost layer."""
        if key in SECTIONS:
            if not isinstance(value, dict):
                raise place.error(f'expected an object, got {shown(value)}; write {{"key": value}}')
            for name, item in value.items():
                self.sections[key][name] = Given(item, place[name], self.layers)
        elif key == "binds":
            items = value if isinstance(value, list) else [value]
            self.binds += [Given(item, place[index], self.layers) for index, item in enumerate(items)]
        else:
            self.values[key] = Given(value, place, self.layers, self.values.get(key))

    def forget_trainer_keys(self, last_layer: int) -> None:
        for key, given in list(self.values.items()):
            cases = given.value if key == "cases" and isinstance(given.value, list) else []
            keys = [key, *(name for case in cases if isinstance(case, dict) for name in case)]
            if given.layer <= last_layer and any(name in TRAINER_KEYS for name in keys):
                del self.values[key]


def shown(value: Any) -> str:
    """A user's value, for a message."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def find_name(document: Mapping[str, Any], file: Place, model: str, sub_conf: str | None) -> str:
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
    place = Place(f"{file.source}:{file.lines.get((near,), file.lines[()])}")
    raise place.error(f"there is no entry {name}{fix}")


def gather(document: Mapping[str, Any], file: Place, name: str) -> Entry:
    entry = Entry(name, file[name], lineage=_lineage(document, file, name))
    layers = [*([MASTER] if MASTER in document else []), *reversed(entry.lineage)]
    last_for_trainer = 0
    for layer in layers:
        entry.layers += 1
        for key, value in _body(document, file, layer).items():
            if key != "extends":
                entry.put(key, value, file[layer][key])
        if not entry.is_own_program and (layer == MASTER or model_in(layer)):
            last_for_trainer = entry.layers
    if entry.is_own_program:
        entry.forget_trainer_keys(last_for_trainer)
    return entry


def model_in(name: str) -> str | None:
    """The longest model name that an entry's name begins with: `vgg11_bn` for `vgg11_bn_first`."""
    words = name.split("_")
    for length in range(len(words), 0, -1):
        start = "_".join(words[:length])
        for model in (start, start.lower()):
            try:
                check_model(model)
            except UserError:
                continue
            return model
    return None


def _body(document: Mapping[str, Any], file: Place, name: str) -> dict[str, Any]:
    if not isinstance(document[name], dict):
        raise file[name].error(f'an entry is an object, not {shown(document[name])}; write {{"key": value}}')
    return document[name]


def _lineage(document: Mapping[str, Any], file: Place, name: str) -> list[str]:
    if MASTER in document and "extends" in _body(document, file, MASTER):
        raise file[MASTER]["extends"].error(
            "every entry stands on MASTER, so it extends nothing; remove this"
        )
    lineage = [name]
    while (base := _body(document, file, lineage[-1]).get("extends")) is not None:
        place = file[lineage[-1]]["extends"]
        if not isinstance(base, str):
            raise place.error(f"expected one entry's name, got {shown(base)}; write it in quotes")
        if base not in document:
            fix = did_you_mean(base, document) or "; name one of this file"
            raise place.error(f"there is no entry {base}{fix}")
        if base in lineage:
            circle = " -> ".join([*lineage, base])
            raise place.error(f"these entries extend each other in a circle: {circle}; remove one link")
        if base == MASTER:
            break
        lineage.append(base)
    return lineage
