"""Which files of the project go to a host: what a sweep would freeze, less what is ignored or not code."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tuner.cluster.profiles.user_settings import PROJECT_FILE, load_settings
from tuner.common.errors import UserError
from tuner.control.submission.freezing import plan_project
from tuner.store.paths import output_root

NOT_CODE = (
    *("*.pt", "*.pth", "*.pth.tar", "*.ckpt", "*.safetensors", "*.onnx"),
    *("*.npy", "*.npz", "*.h5", "*.hdf5", "*.parquet", "*.arrow", "*.tfrecord", "*.tar", "*.tar.gz", "*.tgz"),
    *("report.html", "report-figures/*", "events.out.tfevents.*", "mlflow.db", ".git"),
)


@dataclass(frozen=True)
class Shipment:
    files: list[Path]  # relative to the project
    left: list[Path]  # what the user may have expected to be sent


def plan_shipment() -> Shipment:
    root = Path.cwd()
    if Path.home().resolve().is_relative_to(root):
        raise UserError(f"{root}: this would send all that you have; run it in the project's own folder")
    settings = load_settings()  # they name this machine's paths, so the host has its own
    unsaid = {*_ignored(root), root / PROJECT_FILE, root / output_root()}
    # The plan follows links, and an ignored link must not take the file that it leads to with it.
    never = [path for path in unsaid if not path.is_symlink()]
    plan = plan_project(root, [*never, *(Path(path) for path in (settings.data, settings.image) if path)])
    files = [path for path in plan.files if path not in unsaid and not any(map(path.match, NOT_CODE))]
    left = {*plan.linked, *plan.files} - {*files, *unsaid}
    return Shipment(
        [path.relative_to(root) for path in files],
        sorted(path.relative_to(root) for path in left if not path.name.startswith(".")),
    )


def _ignored(root: Path) -> list[Path]:
    """Git says which, also where there is a .gitignore but no repository."""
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
