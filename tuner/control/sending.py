"""Which files of the project go to a host: those that trials get as copies, less what git ignores."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from tuner.cluster.profiles.user_settings import PROJECT_FILE, load_settings
from tuner.common.errors import UserError
from tuner.control.importing import add_entry
from tuner.control.submission.manifests import rules_for
from tuner.programs.kinds import load_sweep
from tuner.remote.session import Session
from tuner.remote.wire import file_digest
from tuner.space.entries.load import entry_names
from tuner.space.text.document import read_document
from tuner.store.paths import output_root
from tuner.workspace.manifest import Why
from tuner.workspace.planning import Rules, plan_manifest


@dataclass(frozen=True)
class Shipment:
    files: list[Path]  # relative to the project
    left: list[str]  # what the user may have expected to be sent


def plan_shipment(arguments: Sequence[str] = ()) -> Shipment:
    """What to send to the host before it runs the command with these arguments."""
    root = Path.cwd()
    if Path.home().resolve().is_relative_to(root):
        raise UserError(f"{root}: this would send all that you have; run it in the project's own folder")
    settings, rules = load_settings(), _rules(arguments, root)
    # The settings name this machine's paths, so the host has its own.
    private = [*_ignored(root), root / PROJECT_FILE, root / output_root()]
    places = {str(Path(path).absolute()): Why.DATA for path in (settings.data, settings.image) if path}
    withheld = {os.path.relpath(path, root) for path in private}
    manifest = plan_manifest(root, replace(rules, places=places, withheld=withheld, has_hidden_folders=False))
    left = (name for name, why in (manifest.shared | manifest.omitted).items() if why != Why.TOOLS)
    # A link is sent as the file that it leads to, so it must not lead to one that is withheld.
    never = {path.resolve() for path in private if not path.is_symlink()}
    files = [Path(name) for name in manifest.copied]
    files = [file for file in files if never.isdisjoint([file.resolve(), *file.resolve().parents])]
    return Shipment(files, sorted(name for name in left if name[0] != "."))


@contextmanager
def entries_brought_back(session: Session, arguments: Sequence[str]) -> Iterator[None]:
    """Add to the laptop's file the entries that the host writes meanwhile."""
    file = _entry_file(arguments)

    def on_host() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            session.download([str(file)], session.folder, Path(folder))
            return read_document(Path(folder, file)) if Path(folder, file).exists() else {}

    if file.is_absolute() or ".." in file.parts:  # it is no part of the project
        yield
        return
    before = on_host()
    yield
    for name, entry in on_host().items():
        if entry != before.get(name):
            add_entry(file, name, entry)
            session.ask("adopt", name=str(file), digest=file_digest(file))


def _entry_file(arguments: Sequence[str]) -> Path:
    words = (part for word in takewhile("--".__ne__, arguments) for part in word.split("=", 1))
    return Path(dict(pairwise(words)).get("--params", "models/parameters.json"))


def _rules(arguments: Sequence[str], root: Path) -> Rules:
    """The share and omit rules of the entry that the command names, or if it names none, of all entries."""
    words = [part for word in arguments for part in word.split("=", 1)]
    file = _entry_file(arguments)
    names: list[str] = []
    with suppress(UserError):  # the host says what is wrong with the file, if the command needs it
        names = entry_names(file)
    spelled = [
        *(first + glue + second for first, second in pairwise(words) for glue in ("", "_")),
        *words[1:],
    ]
    named = [word for word in spelled if word in names][:1]
    found = []
    for name in named or names:
        with suppress(UserError):
            found.append(rules_for(load_sweep(file, name)[0], root))
    if named and found:
        return found[0]
    keys = ("share", "omit", "outputs", "config", "named")
    merged = {key: [each for rules in found for each in getattr(rules, key)] for key in keys}
    return replace(Rules(shares_large=True), **merged)  # type: ignore[arg-type]


def _ignored(root: Path) -> list[Path]:
    """The paths that git ignores, also where there is a .gitignore but no repository."""
    if not shutil.which("git"):
        if (root / ".gitignore").exists():
            raise UserError(f"{root}/.gitignore: it takes git to tell what is ignored; install git")
        return []
    # Status 1: it is in a repository, and not one that ignores all of it, as one of dotfiles would.
    if subprocess.run(["git", "check-ignore", "--quiet", "."], cwd=root, capture_output=True).returncode == 1:
        return _ignored_in(root)
    with tempfile.TemporaryDirectory() as empty:
        _git(root, "init", "--quiet", "--bare", empty)
        return _ignored_in(root, f"--git-dir={empty}", "--work-tree=.")


def _ignored_in(root: Path, *repository: str) -> list[Path]:
    def listed(*which: str) -> list[Path]:
        return [
            root / name for name in _git(root, *repository, "ls-files", "-z", "--exclude-standard", *which)
        ]

    ignored = listed("--others", "--ignored", "--directory")
    for path in listed("--cached", "--others"):
        if not path.is_symlink() and (path / ".git").exists():  # a submodule or a clone, with its own rules
            ignored += _ignored(path)
    return ignored


def _git(root: Path, *arguments: str) -> list[str]:
    result = subprocess.run(["git", *arguments], cwd=root, capture_output=True)
    if result.returncode:
        raise UserError(f"{root}: git cannot tell what is ignored: {os.fsdecode(result.stderr).strip()}")
    return [name for name in os.fsdecode(result.stdout).split("\0") if name]
