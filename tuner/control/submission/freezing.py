"""Copies tune and the user's project into the run folder, so that edits cannot reach queued jobs."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tuner.common.files import temporary_beside
from tuner.control.submission.upgrading import freeze_tune
from tuner.programs.code import FrozenCode
from tuner.store.paths import numbered
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.workspace.copying import copy_project
from tuner.workspace.manifest import Manifest


def with_todays_project(version: Version, out: Path) -> tuple[Version, list[str]]:
    """The version for `--new-code`, with notes. A project that was moved took its run folders along."""
    here, before = Path.cwd(), Path(version.project)
    if here.resolve() == before.resolve():
        return version, []
    is_home = out.resolve().parent == (here / "runs").resolve()
    if is_home and not (before.is_dir() and out.resolve().is_relative_to(before.resolve())):
        version = replace(version, project=str(here))
    return version, [f"The new code is taken from {version.project}."]


def next_code_number(folder: SweepFolder) -> int:
    in_use = folder.version().code if folder.latest_number() else 0  # its copy may have been deleted
    return max([in_use, *numbered(folder.path, "code-")]) + 1


def freeze(
    destination: FrozenCode, version: Version, manifest: Manifest | None, attached: Mapping[str, bytes]
) -> None:
    code = FrozenCode(temporary_beside(destination.folder))
    try:
        freeze_tune(code, version.program)
        for name, content in attached.items():
            (code.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (code.folder / name).write_bytes(content)
        if manifest:
            copy_project(manifest, Path(version.project), code.project)
            manifest.write(code.manifest_file)
        code.folder.rename(destination.folder)
    finally:
        shutil.rmtree(code.folder, ignore_errors=True)
