"""Finds profile files, follows `extends`, and checks every value."""

import re
import types
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_origin

from tuner.cluster.profiles.user_settings import config_folders
from tuner.errors import UserError, did_you_mean
from tuner.shipped_files import shipped
from tuner.store.profile import Profile

TYPES: dict[str, Any] = {field.name: field.type for field in fields(Profile) if field.name != "name"}
TIMES = ("min_time", "default_time", "max_time")
MEMORIES = ("memory_per_gpu", "memory_without_gpu", "node_memory")
CHOICES = {"backend": ("slurm", "workstation"), "container": ("apptainer", "srun")}
MAY_BE_ZERO = ("submit_spacing", "poll_seconds", "min_time")
PER_GPU_TYPE = "gpus cpus_per_gpu memory_per_gpu node_cpus node_memory partition constraint max_time".split()  # noqa: SIM905
NOT_INHERITED = ("description", "variables", "hosts")
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def template_folders() -> list[Path]:
    """The project's, the user's, then ours. An earlier one wins."""
    ours = shipped("templates")
    theirs = [Path("templates"), *config_folders()]
    return [*(folder for folder in theirs if folder.resolve() != ours), ours]


def profile_files() -> dict[str, list[Path]]:
    """For each name, its files, the one that wins first. Users' own names come first."""
    found: dict[str, list[Path]] = {}
    for folder in template_folders():
        for path in sorted(folder.glob("profiles/[!.]*.json")):
            found.setdefault(path.stem, []).append(path)
    return found


def load_profile(name: str) -> Profile:
    files = profile_files()
    if name not in files:
        name = next((known for known in files if known.lower() == name.lower()), name)
    if name not in files:
        hint = did_you_mean(name, files) or "; `tune clusters` lists them"
        raise UserError(f"There is no cluster profile named {name}{hint}")
    profile = Profile(name=name, **_merged(files[name], files, ()))
    if profile.gpu_types and profile.gpu_type not in (None, *profile.gpu_types):
        known = ", ".join(profile.gpu_types)
        raise UserError(f"{files[name][0]}: gpu_type {profile.gpu_type} is not among its gpu_types ({known})")
    return profile


def _merged(layers: list[Path], files: dict[str, list[Path]], seen: tuple[Path, ...]) -> dict[str, Any]:
    """A file changes the profile that it extends, or else the one of its own name that it hides."""
    from tuner.space.document import read_document

    path, *hidden = layers
    if path in seen:
        raise UserError(f"{path}: it extends itself, through {seen[-1].stem}; remove one `extends`")
    document = read_document(path)
    parent = document.pop("extends", None)
    own = {key: _checked(key, value, f"{path}: {key}") for key, value in document.items()}
    if parent in (None, path.stem):
        base = _merged(hidden, files, (*seen, path)) if hidden else {}
    elif isinstance(parent, str) and parent in files:
        base = _merged(files[parent], files, (*seen, path))
        base = {key: value for key, value in base.items() if key not in NOT_INHERITED}
    else:
        hint = did_you_mean(str(parent), files) or "; `tune clusters` lists them"
        raise UserError(f"{path}: extends {parent}, but there is no such profile{hint}")
    return base | own | {"env": base.get("env", {}) | own.get("env", {})}


def _checked(key: str, value: Any, where: str) -> Any:
    from tuner.space.quantities import parse_memory, parse_time

    if key not in TYPES:
        hint = did_you_mean(key, [*TYPES, "extends"]) or "; docs/new-site.md lists the keys"
        raise UserError(f"{where}: unknown key{hint}")
    if value is not None and key in TIMES + MEMORIES:
        try:
            value = (parse_time if key in TIMES else parse_memory)(str(value))
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
    value = _as_type(value, TYPES[key], where)
    if key in CHOICES and value not in CHOICES[key]:
        raise UserError(f"{where}: must be {' or '.join(CHOICES[key])}, got {value}")
    if type(value) in (int, float) and (value < 0 or (value == 0 and key not in MAY_BE_ZERO)):
        raise UserError(f"{where}: must be above 0, got {value}")
    if key == "gpus" and (not value or min(value) < 0):
        raise UserError(f"{where}: list the counts that a job may ask for, such as [0, 1, 2, 4]")
    if key == "hosts":
        for pattern in value:
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(f"{where}: {pattern} is not a regular expression: {error}") from None
    if key == "gpu_types":
        return {name: _gpu_type(changes, f"{where}.{name}") for name, changes in value.items()}
    return value


def _gpu_type(changes: dict[str, Any], where: str) -> dict[str, Any]:
    for key in changes:
        if key not in PER_GPU_TYPE:
            raise UserError(f"{where}.{key}: a GPU type can change only {', '.join(PER_GPU_TYPE)}")
    return {key: _checked(key, value, f"{where}.{key}") for key, value in changes.items()}


def _as_type(value: Any, kind: Any, where: str) -> Any:
    """The value as `kind`, forgiving numbers in quotes and a list's single item on its own."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is types.UnionType:
        return None if value is None else _as_type(value, arguments[0], where)
    if origin is list:
        items = value if isinstance(value, list) else [value]
        return [_as_type(item, arguments[0], where) for item in items]
    if origin is dict:
        if not isinstance(value, dict):
            raise UserError(f"{where}: must be an object in braces, got {value!r}")
        return {key: _as_type(item, arguments[1], f"{where}.{key}") for key, item in value.items()}
    if kind is bool:
        if str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
    elif type(value) in (str, int, float):
        try:
            return kind(str(value))
        except ValueError:
            pass
    raise UserError(f"{where}: must be {KINDS[kind]}, got {value!r}")
