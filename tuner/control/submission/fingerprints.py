"""The fingerprint of a version, and whether the project has changed since it was frozen.

A fingerprint is `FILES-SETTINGS`: a digest of the user's frozen files, and one of the entry's command, `env`
and `program`. Tune's own code is no part of it.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from tuner.control.submission.freezing import next_code_number
from tuner.control.submission.manifests import manifest_for
from tuner.programs.program import Program
from tuner.space.entries.entry import PROGRAM
from tuner.store.paths import FORMAT
from tuner.store.sweeps.comparable import with_set_apart
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.workspace.manifest import some_of

# The keys of `program` that tell tune what to look at, and change nothing that the script receives.
READING_KEYS = ("metrics", "progress", "checkpoint", "pauses", "unproven")


def with_code_and_results(
    folder: SweepFolder, version: Version, *, project: str | None, new_code: bool, keep_results: bool
) -> tuple[Version, list[str]]:
    """The version with its code, its fingerprint and the trials that count for it, and notes on the code.

    It comes with the code of the version before it. `project` is where the user's files are now, if they are
    to be compared with that code. They are frozen if `new_code` says so.
    """
    previous = folder.version() if folder.latest_number() else None
    files, notes = _files_part(folder, previous) if previous else "", []
    if project:
        fresh = replace(version, code=next_code_number(folder), project=project, links=[])
        frozen = folder.code(version.code)
        if not previous or not (frozen.project if version.program.needs_project else frozen.folder).exists():
            version, files = fresh, _digest(_todays_files(fresh, folder.out))
        elif new_code:
            version, today = fresh, _todays_files(fresh, folder.out)
            if changed := _differences(frozen.project, previous, fresh, today):
                files, notes = _digest(today), [f"Frozen again, with changes to {some_of(changed)}."]
        elif changed := _differences(frozen.project, previous, fresh, {}):
            notes = [
                f"You have edited {some_of(changed)}, but all trials still run the code as it was frozen. "
                "To use the edits, submit again with --new-code."
            ]
    version = replace(version, fingerprint=f"{files}-{_settings_part(version)}")
    version = replace(version, kept=_kept(folder, version, keep_results))
    earlier = map(folder.version, range(1, version.number))
    formats = (each.results_format for each in earlier if each.fingerprint in version.fingerprints)
    return with_set_apart(folder, replace(version, results_format=min(formats, default=FORMAT))), notes


def _kept(folder: SweepFolder, version: Version, keep_results: bool) -> list[str]:
    """The other fingerprints that count.

    They are those that did when this one last did, and with `keep_results` those before the last change.
    """
    ours, earlier = version.fingerprint, list(_earlier_fingerprints(folder))
    kept = next((counted for _, counted in earlier if ours in counted), set())
    if keep_results:
        kept = kept | next((counted for own, counted in earlier if own != ours), set())
    for other in set(SweepFolder.all_in(folder.out)) - {folder}:
        theirs = other.version()
        if not theirs.sweep.stage and _fingerprint(other, theirs) == ours:
            kept = kept | theirs.fingerprints  # the two sweeps may share trials
    return sorted(kept - {ours})


def _earlier_fingerprints(folder: SweepFolder) -> Iterator[tuple[str, set[str]]]:
    """For each version, newest first: its own fingerprint, and all that counted for it."""
    for number in range(folder.latest_number(), 0, -1):
        version = folder.version(number)
        own = _fingerprint(folder, version)
        yield own, {own, *version.fingerprints}
        if not version.fingerprint:
            break  # all trials of format 1 go with its last version


def _fingerprint(folder: SweepFolder, version: Version) -> str:
    return version.fingerprint or f"{_files_part(folder, version)}-{_settings_part(version)}"


def _files_part(folder: SweepFolder, version: Version) -> str:
    stored = version.fingerprint.partition("-")[0]
    return stored or _digest(_frozen_files(folder.code(version.code).project, version))


def how_it_runs(program: Program) -> dict[str, Any]:
    """The keys of the entry that decide what is started, and what it receives."""
    entry = program.as_entry()  # which leaves out defaults, so a new key changes no fingerprint
    section = {key: value for key, value in entry.get(PROGRAM, {}).items() if key not in READING_KEYS}
    return entry | {PROGRAM: section}


def _settings_part(version: Version) -> str:
    return _digest(how_it_runs(version.program) | {"env": version.sweep.env})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _todays_files(version: Version, out: Path) -> dict[str, str]:
    manifest = manifest_for(version, out)
    digests = manifest.digests(Path(version.project)) if manifest else {}
    frozen = (name for name in digests if not name.startswith("../"))
    return {name: digests[name] for name in frozen if not _holds_entries(name, version)}


def _frozen_files(frozen: Path, version: Version) -> dict[str, str]:
    paths = (Path(top, name) for top, _, names in os.walk(frozen) for name in names)
    files = {str(path.relative_to(frozen)): path for path in paths if not path.is_symlink()}
    wanted = (name for name in files if not _holds_entries(name, version) and "__pycache__" not in name)
    return {name: _file_digest(files[name]) for name in wanted}


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _holds_entries(name: str, version: Version) -> bool:
    return name == version.entry_file or PurePath(name).name == "parameters.json"


def _differences(frozen: Path, previous: Version, version: Version, today: Mapping[str, str]) -> list[str]:
    """The frozen files that differ from their originals, and those of `today` that are new.

    Another release may choose other files to freeze. That alone is no difference.
    """
    before = _frozen_files(frozen, previous)
    before.pop(version.entry_file, None)
    now = {name: today.get(name) or _file_digest(Path(version.project, name)) for name in before}
    changed = [name for name in before if before[name] != now[name]]
    return sorted(changed + [name for name in today if not os.path.lexists(frozen / name)])
