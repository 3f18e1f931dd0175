"""The files and folders that match a checkpoint pattern. What they hold is never read."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.workspace.trial_files import TrialFiles

ENDINGS = (".ckpt", ".pt", ".pth", ".tar", ".safetensors", ".h5", ".keras", ".pkl", ".npz", ".bin")
_LOG = re.compile(r".*(tfevents.*|log.*\.txt|\.(log|csv|tsv|jsonl|out|wandb|pyc))")


@dataclass(frozen=True)
class Checkpoint:
    """A file or a folder, as it was at one moment."""

    path: Path
    time: int  # of its last change, in nanoseconds by the file system's clock
    files: frozenset[tuple[Path, int, int]]  # each with its size and time

    @property
    def is_empty(self) -> bool:
        return not any(size for _, size, _ in self.files)


def find_checkpoints(pattern: str, files: TrialFiles) -> list[Checkpoint]:
    """The checkpoints that match the pattern, oldest first."""
    found = []
    for path in files.own_matches(pattern):
        with suppress(OSError):  # it has just been renamed
            found.append(_checkpoint_at(path))
    return sorted(found, key=lambda checkpoint: checkpoint.time)


def _checkpoint_at(path: Path) -> Checkpoint:
    inside = [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]
    files = set()
    for file in [each for each in inside if not is_log(each)] or inside:
        with suppress(FileNotFoundError):
            status = file.stat()
            files.add((file, status.st_size, status.st_mtime_ns))
    time = max(time for _, _, time in files) if files else path.stat().st_mtime_ns
    return Checkpoint(path, time, frozenset(files))


def is_log(path: Path) -> bool:
    """True if it is named like a file that never stops changing, so that a pause does not wait for it."""
    return _LOG.fullmatch(path.name) is not None
