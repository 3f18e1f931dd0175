"""From what the user typed as OUT to folders of results, whoever wrote them. Reading never writes."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tuner.cluster.observing import observe
from tuner.common.errors import UserError, did_you_mean
from tuner.report.load import standalone
from tuner.store.paths import is_run_folder, output_root, resolve_out, run_folders
from tuner.store.records import Snapshot
from tuner.store.trials.trial import Trial

Out = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Folder:
    """A folder of results as it was at one look."""

    snapshot: Snapshot
    label: str  # tells it from the other folders that are shown with it
    standalone: Sequence[Trial] | None = None  # where no worker wrote it: the files of each of its trials

    @property
    def path(self) -> Path:
        return self.snapshot.folder

    @cached_property
    def as_typed(self) -> str:
        return as_typed(self.path)

    @property
    def is_standalone(self) -> bool:
        return self.standalone is not None

    @cached_property
    def set_apart(self) -> list["Folder"]:
        """Its results that do not count, as a folder of their own. Empty where there are none."""
        return [Folder(self.snapshot.set_apart, self.label)] if self.snapshot.set_apart else []

    def trials(self) -> Sequence[Trial]:
        """The folder's trials, in the same order as in its snapshot."""
        return self.standalone or [Trial(self.path / record.id) for record in self.snapshot.trials]


def open_folders(outs: Sequence[Out]) -> list[Folder]:
    """Read the named folders, or with none, every run folder under the output root, newest first."""
    try:
        found = [_find(out) for out in outs] if outs else run_folders()
        paths = list({path.resolve(): Path(os.path.abspath(path)) for path in found}.values())  # noqa: PTH100
        return [_open(path, label) for path, label in zip(paths, _labels(paths), strict=True)]
    except PermissionError as error:
        raise UserError(f"{error.filename}: permission denied; ask the folder's owner for access") from None


def open_for_trial(out: Out, trial: str | None) -> list[Folder]:
    """The folder, or its results that are set apart if `trial` is the id of one of them."""
    [folder] = open_folders([out])
    named = [each for each in folder.set_apart if any(t.short_id == trial for t in each.snapshot.trials)]
    return named or [folder]


def nothing_yet() -> str:
    return f"No sweeps under {output_root()} yet. Start one with `tune submit`, or try `tune demo`."


def as_typed(path: Path) -> str:
    """The shortest OUT that names this folder, quoted for a shell."""
    if resolve_out(path.name).resolve() == path.resolve() and not path.name.startswith("-"):
        return shlex.quote(path.name)
    short = short_path(path)
    return shlex.quote(short if "/" in short else f"./{short}")


def short_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _holds_results(path: Path) -> bool:
    return is_run_folder(path) or standalone.is_classic(path) or standalone.is_by_hand(path)


def _find(out: Out) -> Path:
    candidates = [resolve_out(out), Path(out)] if isinstance(out, str) else [Path(out)]
    for path in candidates:
        if _holds_results(path):
            return path
    for path in candidates:
        if path.exists():
            raise UserError(f"{path}: holds no results{_nearby(path)}")
    known = [path.name for path in run_folders()]
    hint = did_you_mean(Path(out).name, known) or "; `tune status` lists the sweeps"
    raise UserError(f"{candidates[0]}: no such folder{hint}")


def _nearby(path: Path) -> str:
    above = next((parent for parent in path.resolve().parents[:4] if _holds_results(parent)), None)
    if above:
        return f" by itself; name the folder that it is part of, {above}"
    if path.is_dir() and (below := next(filter(_holds_results, sorted(path.iterdir())), None)):
        return f" itself; name the folders in it, such as {below}"
    return "; name a folder made by `tune submit`, `tune train --out` or the classic tuner"


def _labels(paths: list[Path]) -> list[str]:
    """Each folder's name, with as many of its parents as it takes to tell them apart."""
    names = [path.name for path in paths]
    depth = 1
    while len(set(names)) < len(names):
        depth += 1
        names = [
            str(Path(*path.parts[-depth:])) if names.count(name) > 1 else name
            for path, name in zip(paths, names, strict=True)
        ]
    return names


def _open(path: Path, label: str) -> Folder:
    if is_run_folder(path):
        return Folder(observe(path), label)
    read = standalone.read_classic if standalone.is_classic(path) else standalone.read_by_hand
    snapshot, trials = read(path)
    return Folder(snapshot, label, trials)
