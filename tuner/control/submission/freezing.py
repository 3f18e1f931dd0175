"""Copies tune and the user's project into the run folder, so that edits cannot reach queued jobs."""

import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.files import temporary_beside, write_json
from tuner.common.wording import spell_bytes
from tuner.control.submission.upgrading import freeze_tune
from tuner.programs.code import FrozenCode
from tuner.programs.program import Program
from tuner.store.paths import is_run_folder, numbered
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.workspace.lending import CODE_ENDINGS

SOURCE_ENDINGS = (".yaml", ".yml", *CODE_ENDINGS)
SETTINGS_ENDINGS = (".json", ".toml", ".ini", ".cfg", ".gin", ".env")
DATA_FOLDERS = ("data", "dataset", "datasets", "checkpoints", "wandb", "mlruns", "node_modules")
DROPPED = ("__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".ipynb_checkpoints")
MANY_FILES = 200  # a folder with this many files and no source among them is data
LARGE_FILE = 10 * 10**6
LARGE_PROJECT = 50 * 10**6, 2_000  # bytes, files
TOO_LARGE_PROJECT = 10**9, 20_000


@dataclass
class ProjectPlan:
    root: Path
    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    linked: list[Path] = field(default_factory=list)
    size: int = 0
    neighbours: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sources(self) -> str:
        """The text of its code and settings, to look for names in."""
        files = (file for file in self.files if file.name.endswith(SOURCE_ENDINGS + SETTINGS_ENDINGS))
        return "\n".join(file.read_text(errors="replace") for file in files if file.stat().st_size < 10**6)

    @property
    def binds(self) -> list[str]:
        """What a container needs to see for the links to lead somewhere."""
        targets = {path.resolve() for path in self.linked if path.is_symlink() and path.exists()}
        own = [str(path) for path in [self.root, *sorted(targets)]] if self.linked else []
        return [*own, *self.neighbours.values()]

    def notes(self) -> list[str]:
        notes = []
        names = (str(path.relative_to(self.root)) for path in self.linked if path.name[0] != ".")
        if shown := [name for name in names if name != "runs"]:
            more = f" and {len(shown) - 6} more" if len(shown) > 6 else ""
            notes.append(f"Not frozen, but linked back: {', '.join(shown[:6])}{more}.")
        if self.size > LARGE_PROJECT[0] or len(self.files) > LARGE_PROJECT[1]:
            notes.append(
                f"The frozen project is large: {spell_bytes(self.size)} in {len(self.files):,} files. "
                "Move what is not code into data/, or link to it."
            )
        return notes


def plan_project(root: Path, never: Collection[Path]) -> ProjectPlan:
    """Decide what to copy, touching nothing. `never` holds the data, the image and the output."""
    plan, left_out = ProjectPlan(root), {path.resolve() for path in never}
    pending = [root]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if path.name in DROPPED:
                continue
            if _stays_behind(path, left_out):
                plan.linked.append(path)
            elif path.is_dir():
                plan.folders.append(path)
                pending.append(path)
            else:
                plan.files.append(path)
                plan.size += path.stat().st_size
            if plan.size > TOO_LARGE_PROJECT[0] or len(plan.files) > TOO_LARGE_PROJECT[1]:
                raise UserError(
                    f"{root}: too large to freeze ({spell_bytes(plan.size)}, {len(plan.files):,} files); "
                    "submit from a folder that holds only the project, with its data in data/ or linked"
                )
    return plan


def _stays_behind(path: Path, left_out: Collection[Path]) -> bool:
    if path.resolve() in left_out or not os.access(path, os.R_OK):
        return True
    if path.is_file():
        return path.suffix in (".sif", ".simg") or path.stat().st_size > LARGE_FILE
    if path.is_symlink() or not path.is_dir() or path.name.startswith(".") or is_run_folder(path):
        return True
    if any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta", ".singularity.d")):
        return True
    if path.name in DATA_FOLDERS:
        return not any(path.glob("*.py"))  # `data` is also a common name for a package
    names = list(islice((name for _, _, names in os.walk(path) for name in names), MANY_FILES))
    return len(names) == MANY_FILES and not any(name.endswith(SOURCE_ENDINGS) for name in names)


def with_todays_project(version: Version, out: Path) -> tuple[Version, list[str]]:
    """For `--new-code`, with notes. A project that was moved or copied took its run folders along."""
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
    destination: FrozenCode, program: Program, project: ProjectPlan | None, attached: Mapping[str, bytes]
) -> None:
    code = FrozenCode(temporary_beside(destination.folder))
    try:
        freeze_tune(code, program)
        for name, content in attached.items():
            (code.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (code.folder / name).write_bytes(content)
        if project:
            write_json(code.neighbours_file, project.neighbours)
            _copy_project(project, code.project)
        code.folder.rename(destination.folder)
    finally:
        shutil.rmtree(code.folder, ignore_errors=True)


def _copy_project(plan: ProjectPlan, destination: Path) -> None:
    destination.mkdir()
    for folder in plan.folders:
        (destination / folder.relative_to(plan.root)).mkdir()
    for file in plan.files:
        shutil.copy(file, destination / file.relative_to(plan.root))
    for path in plan.linked:
        (destination / path.relative_to(plan.root)).symlink_to(path)
