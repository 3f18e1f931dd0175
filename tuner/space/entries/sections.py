"""Reads the keys of `search`, `resources` and `env`, and the list of `binds`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.space.entries.entry import NOTIFY, PROGRAM, Entry, Given
from tuner.space.program import ProgramSpec
from tuner.space.schema.quantities import format_time
from tuner.space.schema.rules import shown
from tuner.space.schema.validation import field_types, validate
from tuner.space.spelling import spell
from tuner.space.sweep import Resources, SearchSpec
from tuner.space.text.document import Location

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_FOR_EACH_TRIAL = (
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("TUNE_PARAMS", "TUNE_METRICS", "TUNE_CHECKPOINT_DIR", "TUNE_STOP_FILE", "TUNE_OUTPUT_DIR"),
)


SEARCH_KEYS, RESOURCE_KEYS = field_types(SearchSpec), field_types(Resources)
PROGRAM_KEYS = field_types(ProgramSpec)
_KEYS = {"search": SEARCH_KEYS, "resources": RESOURCE_KEYS, PROGRAM: PROGRAM_KEYS}
_SLURM_WORDS = {"mem": "memory", "gres": "gpus", "cpus_per_task": "cpus", "walltime": "time"}


def section_of(key: str) -> str | None:
    return next((section for section in ("search", "resources") if key in _KEYS[section]), None)


def read_section(entry: Entry, section: str) -> dict[str, Given]:
    """The checked values of one section of an entry. A null takes a key back to its default."""
    read = {}
    for key, given in entry.sections[section].items():
        if key not in _KEYS[section]:
            raise given.location.error(f"unknown key{_fix_for(key, section)}")
        # Classic files put even single values into lists.
        is_wrapped = isinstance(given.value, list) and len(given.value) == 1 and key != "start"
        value = given.value[0] if is_wrapped else given.value
        if value is not None:
            read[key] = replace(given, value=validate(value, _KEYS[section][key], given.location))
    return read


def read_resources(entry: Entry, notes: list[str]) -> Resources:
    written = entry.sections["resources"]
    asked = Resources(**{key: given.value for key, given in read_section(entry, "resources").items()})
    # Slurm's units for these spellings are seldom the ones that were meant.
    if asked.time and re.fullmatch(r"\d+:\d+", str(written["time"].value)):
        notes.append(
            f"{written['time'].location}: to Slurm this is minutes:seconds, so {format_time(asked.time)}"
        )
    if asked.memory and asked.memory <= 512 and str(written["memory"].value).isdigit():
        location = written["memory"].location
        notes.append(f"{location}: a bare number is megabytes; for gigabytes, write {asked.memory}G")
    return asked


def _fix_for(key: str, section: str) -> str:
    if other := section_of(key):
        return f'; it belongs in "{other}"'
    if key in ("account", "image"):
        return f"; give it as `tune submit --{key}`, or save it with `tune init`"
    near = did_you_mean(_SLURM_WORDS.get(key, key), _KEYS[section])
    return near or f"; {section} has {', '.join(_KEYS[section])}"


def read_env(variables: Mapping[str, Given]) -> dict[str, str]:
    for name, given in variables.items():
        if not _VARIABLE.fullmatch(name):
            raise given.location.error("is not a variable's name; use letters, digits and _")
        if name in _SET_FOR_EACH_TRIAL:
            raise given.location.error("is set for each trial by the worker; remove it")
        if isinstance(given.value, list | dict):
            raise given.location.error(
                f"a variable has one value, not {shown(given.value)}; write it as text"
            )
    return {name: spell(given.value) for name, given in variables.items() if given.value is not None}


def read_notify(entry: Entry) -> list[str]:
    for key, other in entry.sections[NOTIFY].items():
        if key != "command":
            raise other.location.error('unknown key; write "notify": {"command": ["sh", "tell.sh"]}')
    if given := entry.sections[NOTIFY].get("command"):
        if isinstance(given.value, str):
            raise given.location.error(
                f'is a list of words; for a line of shell, write ["sh", "-c", {shown(given.value)}]'
            )
        return validate(given.value or [], list[str], given.location)
    return []


def read_binds(binds: list[Given]) -> list[str]:
    return list(dict.fromkeys(_bind(given.value, given.location) for given in binds))


def _bind(value: Any, location: Location) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise location.error(
            f'expected a path, got {shown(value)}; write ["/project", "/scratch/me:/data:ro"]'
        )
    return value
