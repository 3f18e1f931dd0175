"""Finds profile files, follows `extends`, and checks every value."""

from pathlib import Path
from typing import Any

from tuner.cluster.profiles.user_settings import config_folders
from tuner.common.errors import UserError, did_you_mean
from tuner.common.shipped_files import shipped
from tuner.space.schema.validation import field_types, validate_keys
from tuner.space.text.document import Location, read_with_location
from tuner.store.profile import Profile

KEYS = {name: kind for name, kind in field_types(Profile).items() if name != "name"} | {"extends": str | None}
PER_GPU_TYPE = "gpus cpus_per_gpu memory_per_gpu node_cpus node_memory partition constraint max_time".split()  # noqa: SIM905
NOT_INHERITED = ("description", "variables", "hosts")


def template_folders() -> list[Path]:
    """Where templates are looked for: the project's folder, the user's, then ours. An earlier one wins."""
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
    """A profile's values. A file changes the profile that it extends, or else the one of its own name."""
    path, *hidden = layers
    if path in seen:
        raise UserError(f"{path}: it extends itself, through {seen[-1].stem}; remove one `extends`")
    own = _checked(*read_with_location(path))
    parent = own.pop("extends", None)
    if parent in (None, path.stem):
        base = _merged(hidden, files, (*seen, path)) if hidden else {}
    elif parent in files:
        base = _merged(files[parent], files, (*seen, path))
        base = {key: value for key, value in base.items() if key not in NOT_INHERITED}
    else:
        hint = did_you_mean(parent, files) or "; `tune clusters` lists them"
        raise UserError(f"{path}: extends {parent}, but there is no such profile{hint}")
    return base | own | {"env": base.get("env", {}) | own.get("env", {})}


def _checked(written: dict[str, Any], location: Location) -> dict[str, Any]:
    values = validate_keys(written, KEYS, location, "; docs/new-site.md lists the keys")
    if values.get("gpus") == []:
        raise location["gpus"].error("list the counts that a job may ask for, such as [0, 1, 2, 4]")
    for name, changes in values.get("gpu_types", {}).items():
        of_type = location["gpu_types"][name]
        for key in changes:
            if key not in PER_GPU_TYPE:
                raise of_type[key].error(f"a GPU type can change only {', '.join(PER_GPU_TYPE)}")
        values["gpu_types"][name] = _checked(changes, of_type)
    return values
