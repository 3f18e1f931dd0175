"""Reads the keys of `search`, `resources` and `env`, and the list of `binds`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tuner.errors import UserError, did_you_mean
from tuner.space.document import Place
from tuner.space.entry import Entry, Given, shown
from tuner.space.quantities import parse_memory, parse_time
from tuner.space.spelling import spell
from tuner.space.sweep import METHODS, STOPPINGS, Confirm
from tuner.space.syntax import read_number
from tuner.train.setting import Setting

Parse = Callable[[Any], Any]

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_FOR_EACH_TRIAL = (
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("TUNE_PARAMS", "TUNE_METRICS", "TUNE_CHECKPOINT_DIR", "TUNE_STOP_FILE", "TUNE_OUTPUT_DIR"),
)


def _a(kind: type, example: Any, **rules: Any) -> Parse:
    return Setting("", kind, example, "", **rules).parse


def _one_of(*choices: str, **synonyms: str) -> Parse:
    parse = _a(str, choices[0], choices=choices)
    return lambda value: parse(synonyms.get(str(value).lower(), value))


def _line(value: Any) -> str:
    if type(value) not in (str, int) or not str(value).strip() or not str(value).isprintable():
        raise UserError(f"expected one line of text, got {shown(value)}; write it in quotes")
    return str(value).strip()


def _seconds(value: Any) -> int:
    """Unlike Slurm's time limit, a bare number is seconds here."""
    number = read_number(str(value))
    return parse_time(value) if number is None else _a(int, 120, at_least=1)(number)


def _confirm(value: Any) -> Confirm | None:
    if not isinstance(value, dict):
        if str(value).lower() not in ("true", "false"):
            raise UserError(f'expected an object, got {shown(value)}; write {{"top": 3, "seeds": 3}}')
        return Confirm() if str(value).lower() == "true" else None
    counts = {}
    for key, count in value.items():
        if key not in ("top", "seeds"):
            raise UserError(
                f"unknown key {shown(key)}{did_you_mean(key, ['top', 'seeds']) or '; use top, seeds'}"
            )
        try:
            counts[key] = _a(int, 3, at_least=1)(count)
        except UserError as error:
            raise UserError(f"{key} {error}") from None
    return Confirm(**counts)


def _starting_points(value: Any) -> list[dict[str, Any]]:
    points = value if isinstance(value, list) else [value]
    if not all(isinstance(point, dict) for point in points):
        raise UserError(f'expected a list of objects, got {shown(value)}; write [{{"lr_value": 0.1}}]')
    return points


def _sbatch_options(value: Any) -> list[str]:
    lines = map(_line, value if isinstance(value, list) else [value])
    options = [line.removeprefix("#SBATCH").strip() for line in lines]
    for option in options:
        if not option.startswith("-"):
            raise UserError(f'{shown(option)} is not an option; write each whole, as in "--exclude=node7"')
    return options


SEARCH_KEYS: dict[str, Parse] = {
    "method": _one_of(*METHODS),
    "stopping": _one_of(*STOPPINGS, false="none"),
    "metric": _line,
    "goal": _one_of("max", "min", maximize="max", maximise="max", minimize="min", minimise="min"),
    "trials": _a(int, 30, at_least=1),
    "gpu_hours": _a(float, 100, above=0),
    "confirm": _confirm,
    "seed": _a(int, 0, at_least=0, below=2**32),
    "start": _starting_points,
    "grace": _a(int, 3, at_least=0),
    "margin": _a(float, 1, at_least=0),
    "reduction": _a(int, 3, at_least=2),
    "extend": _a(bool, True),
}
RESOURCE_KEYS: dict[str, Parse] = {
    "gpus": _a(int, 1, at_least=0),
    "nodes": _a(int, 1, at_least=1),
    "time": parse_time,
    "parallel": _a(int, 8, at_least=1),
    "launch": _one_of("per_gpu", "per_node"),
    "cpus": _a(int, 8, at_least=1),
    "memory": parse_memory,
    "gpu_type": _line,
    "partition": _line,
    "qos": _line,
    "constraint": _line,
    "mail": _line,
    "sbatch": _sbatch_options,
    "trials_per_gpu": _a(int, 1, at_least=1),
    "chain": _a(int, 3, at_least=1),
    "grace_time": _seconds,
    "hang_time": _seconds,
    "stage": _a(bool, True),
}
_KEYS = {"search": SEARCH_KEYS, "resources": RESOURCE_KEYS}
_SLURM_WORDS = {"mem": "memory", "gres": "gpus", "cpus_per_task": "cpus", "walltime": "time"}


def section_of(key: str) -> str | None:
    return next((section for section, keys in _KEYS.items() if key in keys), None)


def read_section(entry: Entry, section: str) -> dict[str, Given]:
    """Its checked values. A null takes a key back to its default."""
    read = {}
    for key, given in entry.sections[section].items():
        if key not in _KEYS[section]:
            raise given.place.error(f"unknown key{_fix_for(key, section)}")
        # Classic files put even single values into lists.
        is_wrapped = isinstance(given.value, list) and len(given.value) == 1 and key != "start"
        value = given.value[0] if is_wrapped else given.value
        if value is not None:
            with given.place.blamed():
                read[key] = replace(given, value=_KEYS[section][key](value))
    return read


def _fix_for(key: str, section: str) -> str:
    if other := section_of(key):
        return f'; it belongs in "{other}"'
    if key in ("account", "image", "cluster"):
        return f"; give it as `tune submit --{key}`, or save it with `tune init`"
    near = did_you_mean(_SLURM_WORDS.get(key, key), _KEYS[section])
    return near or f"; {section} has {', '.join(_KEYS[section])}"


def read_env(variables: Mapping[str, Given]) -> dict[str, str]:
    for name, given in variables.items():
        if not _VARIABLE.fullmatch(name):
            raise given.place.error("is not a variable's name; use letters, digits and _")
        if name in _SET_FOR_EACH_TRIAL:
            raise given.place.error("is set for each trial by the worker; remove it")
        if isinstance(given.value, list | dict):
            raise given.place.error(f"a variable has one value, not {shown(given.value)}; write it as text")
    return {name: spell(given.value) for name, given in variables.items() if given.value is not None}


def read_binds(binds: list[Given]) -> list[str]:
    return list(dict.fromkeys(_bind(given.value, given.place) for given in binds))


def _bind(value: Any, place: Place) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise place.error(f'expected a path, got {shown(value)}; write ["/project", "/scratch/me:/data:ro"]')
    return value
