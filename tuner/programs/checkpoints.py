"""What a program that knows nothing of tune has saved, as far as that can be told from outside."""

import json
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.workspace.trial_files import TrialFiles

ENDINGS = (".ckpt", ".pt", ".pth", ".tar", ".safetensors", ".h5", ".keras", ".pkl", ".npz", ".bin")
_LOG = re.compile(r".*(tfevents.*|\.(log|csv|tsv|jsonl|txt|out|wandb))")
_TEMPORARY = re.compile(r"(?i)te?mp[-_.].*|.*[-_.](te?mp|part|partial)([-_.]\w+)?")
_LARGEST_JSON = 10**7


@dataclass(frozen=True)
class Checkpoint:
    """A file or a folder, as it was at one moment."""

    path: Path
    files: frozenset[tuple[Path, int, int]]  # each with its size and time

    @classmethod
    def at(cls, path: Path) -> "Checkpoint":
        files = set()
        inside = (each for each in path.rglob("*") if not is_log(each)) if path.is_dir() else [path]
        for file in inside:
            with suppress(OSError):  # it has just been renamed
                if file.is_file():
                    status = file.stat()
                    files.add((file, status.st_size, status.st_mtime_ns))
        return cls(path, frozenset(files))

    @property
    def time(self) -> int:
        return max(time for _, _, time in self.files)

    @property
    def names(self) -> set[Path]:
        return {file.relative_to(self.path) for file, _, _ in self.files}

    @property
    def series(self) -> str:
        """The same for `checkpoint-500` and `checkpoint-1000`, but not for `last` and `best`."""
        return re.sub(r"[\d.]+", "", self.path.name)

    def is_torn(self, before: "Checkpoint | None") -> bool:
        """False may also mean that its format does not tell."""
        lacks_files = before is not None and self.names < before.names
        is_empty = not any(size for _, size, _ in self.files)
        return lacks_files or is_empty or any(_is_cut(file, size) for file, size, _ in self.files)


def find_checkpoints(pattern: str, files: TrialFiles) -> list[Checkpoint]:
    """Oldest first."""
    paths = (path for path in files.own_matches(pattern) if not is_temporary(path))
    found = [checkpoint for checkpoint in map(Checkpoint.at, paths) if checkpoint.files]
    return sorted(found, key=lambda checkpoint: checkpoint.time)


def is_newest_torn(found: list[Checkpoint]) -> bool:
    if not found:
        return False
    alike = [checkpoint for checkpoint in found[:-1] if checkpoint.series == found[-1].series]
    return found[-1].is_torn(alike[-1] if alike else None)


def is_log(path: Path) -> bool:
    return _LOG.fullmatch(path.name) is not None


def is_temporary(path: Path) -> bool:
    return _TEMPORARY.fullmatch(path.name) is not None


def _is_cut(file: Path, size: int) -> bool:
    """PyTorch, Keras and NumPy save zip archives, whose index comes last."""
    try:
        if file.suffix == ".json" and size < _LARGEST_JSON:
            json.loads(file.read_bytes())
        with file.open("rb") as opened:
            return opened.read(4) == b"PK\x03\x04" and not zipfile.is_zipfile(opened)
    except (OSError, ValueError):
        return True
