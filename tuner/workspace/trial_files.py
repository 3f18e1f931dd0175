"""The files through which a worker and a trial's program talk."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DATA_MARK = "\0data\0"  # stands for the data's path in an argument, until a node knows where its copy is


@dataclass(frozen=True)
class TrialFiles:
    params: Path
    metrics: Path
    checkpoints: Path
    stop: Path
    output: Path
    progress: Path
    work: Path  # its working folder, where it has one

    @property
    def received(self) -> Path:
        """Where the program's Python records what its parser got."""
        return self.params.with_name("received.jsonl")

    def variables(self) -> dict[str, str]:
        return {
            "TUNE_PARAMS": str(self.params),
            "TUNE_METRICS": str(self.metrics),
            "TUNE_CHECKPOINT_DIR": str(self.checkpoints),
            "TUNE_STOP_FILE": str(self.stop),
            "TUNE_OUTPUT_DIR": str(self.output),
            "TUNE_PROGRESS": str(self.progress),
        }

    @property
    def placeholders(self) -> dict[str, Path]:
        return {"output": self.output, "checkpoints": self.checkpoints}

    def own_matches(self, pattern: str) -> list[Path]:
        """Oldest first. What lies outside the trial's folder is every trial's, so it is left out."""
        root = self.work
        for name, folder in self.placeholders.items():
            if pattern.startswith(f"{{{name}}}"):
                root, pattern = folder, pattern.removeprefix(f"{{{name}}}").lstrip("/")
        while pattern.startswith("../"):  # between attempts, the working folder itself may not exist
            root, pattern = root.parent, pattern.removeprefix("../")
        own, found = self.output.parent, []
        for path in _matches(root, Path(pattern).parts, own):
            with suppress(OSError):  # it has just been renamed
                found.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(set(found))]

    def written_matches(self, pattern: str) -> Iterator[Path]:
        """The files that match and that the trial wrote, leaving out the project's, which are older."""
        began = self.params.stat().st_mtime_ns
        return (path for path in reversed(self.own_matches(pattern)) if path.stat().st_mtime_ns >= began)

    def as_glob(self, path: Path) -> str:
        """Numbers in its name, such as dates and versions, may differ next time."""
        tops = [(f"{{{name}}}/", top) for name, top in self.placeholders.items() if path.is_relative_to(top)]
        prefix, top = tops[0] if tops else ("", self.work)
        name = glob.escape(os.path.relpath(path, top))
        return (prefix + re.sub(r"\d(?:[\d_:.-]*\d)?", "*", name)).removesuffix("/.")


def _matches(folder: Path, parts: tuple[str, ...], own: Path) -> Iterator[Path]:
    """As `glob`, but it never follows a link out of `own`, where a dataset's million files may lie."""
    may_lead_out = folder.name == ".." or folder.is_symlink()  # resolving costs a call for each folder above
    if may_lead_out and not folder.resolve().is_relative_to(own.resolve()):
        return
    if not parts:
        yield folder
        return
    if parts[0] == "**":
        yield from _matches(folder, parts[1:], own)
        for name in glob.glob("*/", root_dir=folder):  # noqa: PTH207 - unlike Path.glob, it skips hidden names
            if not (folder / name).is_symlink():
                yield from _matches(folder / name, parts, own)
    else:
        for name in glob.glob(parts[0], root_dir=folder):  # noqa: PTH207
            yield from _matches(folder / name, parts[1:], own)
