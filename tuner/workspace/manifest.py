"""The stored record of which of a project's files trials get as copies, share, or start without."""

import hashlib
import os
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from pathlib import Path

from tuner.common.files import read_json, write_json
from tuner.common.wording import count, spell_bytes


class Why(StrEnum):
    """Why a path is shared or omitted. The values are stored in run folders."""

    SHARE = auto()
    DATA = auto()
    IMAGE = auto()
    ENVIRONMENT = auto()
    DATA_FOLDER = auto()
    LINK = auto()
    LARGE = auto()

    OMIT = auto()
    OUTPUT = auto()
    LATEST = auto()
    RUN_FOLDER = auto()
    TOOLS = auto()
    UNREADABLE = auto()
    OUTSIDE = auto()


SHARED_BECAUSE = {
    Why.SHARE: "program.share names it",
    Why.DATA: "it is the data",
    Why.IMAGE: "it is the image",
    Why.ENVIRONMENT: "an environment",
    Why.DATA_FOLDER: "a data folder with no code in it",
    Why.LINK: "a link to a folder",
    Why.LARGE: "too large to copy",
}
OMITTED_BECAUSE = {
    Why.OMIT: "program.omit names it",
    Why.OUTPUT: "it matches program.checkpoint or program.metrics",
    Why.LATEST: "a checkpoint that every trial might continue from",
    Why.RUN_FOLDER: "a run folder",
    Why.TOOLS: "made by git, Python or tune",
    Why.UNREADABLE: "it cannot be read",
    Why.OUTSIDE: "outside the project",
}
CODE_ENDINGS = (".py", ".R", ".jl", ".lua")
_TEXT_ENDINGS = (*CODE_ENDINGS, ".sh", ".ipynb", ".c", ".cc", ".cpp", ".cu", ".h", ".yaml", ".yml")
MOST_SHOWN = 8  # names on one line


@dataclass(frozen=True)
class Manifest:
    """Names are relative to `root`, and may begin with `../`. A folder is shared or omitted whole."""

    root: str  # the project, where the user keeps it
    copied: dict[str, int] = field(default_factory=dict)  # files, with their sizes
    folders: list[str] = field(default_factory=list)  # each trial's own; each comes before those in it
    aliases: dict[str, str] = field(default_factory=dict)  # links to one of `folders`, with their targets
    shared: dict[str, Why] = field(default_factory=dict)
    omitted: dict[str, Why] = field(default_factory=dict)
    binds: list[str] = field(default_factory=list)  # what a container must see for the links to work
    depth: int = 1  # how many times `../` stays within a trial's `work` folder

    @classmethod
    def read(cls, file: Path) -> "Manifest | None":
        if (stored := read_json(file)) is None:
            return None
        for key in ("shared", "omitted"):
            stored[key] = {name: Why(why) for name, why in stored[key].items()}
        return cls(**stored)

    def write(self, file: Path) -> None:
        write_json(file, asdict(self))

    @property
    def working_name(self) -> str:
        """The project's path within a trial's `work` folder: its last `depth` folders."""
        return "/".join((["_"] * self.depth + list(Path(self.root).parts[1:]))[-self.depth :])

    @property
    def links(self) -> dict[str, str]:
        """The symbolic links in a copy of the project, with their targets."""
        return {name: self.original(name) for name in self.shared} | self.aliases

    def original(self, name: str) -> str:
        return os.path.normpath(f"{self.root}/{name}")

    def source(self, name: str, project: Path) -> str:
        """Where to copy `name` from. `project` is `root` or a frozen copy, which has nothing beside it."""
        return self.original(name) if name.startswith("../") else f"{project}/{name}"

    def digests(self, project: Path) -> dict[str, str]:
        """The SHA-256 of each copied file, as it is in `project`, which is `root` or a frozen copy."""
        digests = {}
        for name in self.copied:
            if (source := Path(self.source(name, project))).exists():
                with source.open("rb") as file:
                    digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests

    def code_text(self, project: Path) -> str:
        """The text of the copied code and settings, to look for names in."""
        names = (name for name, size in self.copied.items() if name.endswith(_TEXT_ENDINGS) and size < 10**6)
        files = (Path(self.source(name, project)) for name in names)
        return "\n".join(file.read_text(errors="replace") for file in files if file.exists())

    def describe(self) -> list[str]:
        """Lines that say what is copied, shared and omitted, and why."""
        tops: dict[str, list[int]] = {}
        for name, size in sorted(self.copied.items()):
            top, slash, _ = name.partition("/")
            tops.setdefault(top + slash, []).append(size)
        lines = [f"Copied for each trial, being part of the project: {_amount(list(self.copied.values()))}"]
        folders = [f"{top} ({_amount(sizes)})" for top, sizes in tops.items() if top.endswith("/")]
        files = [top for top in tops if not top.endswith("/")]
        lines += [f"  {some_of(names, 5 * MOST_SHOWN)}" for names in (files, folders) if names]
        for title, paths in (("Shared by all trials:", self.shared), ("Omitted:", self.omitted)):
            lines += [title] if paths else []
            for why, words in (SHARED_BECAUSE | OMITTED_BECAUSE).items():
                if names := [name for name in paths if paths[name] == why]:
                    lines.append(f"  {some_of(names, 5 * MOST_SHOWN)} ({words})")
        return lines

    def notes(self) -> list[str]:
        """The choices that the entry did not ask for, and that could surprise its author."""
        unasked = (Why.DATA_FOLDER, Why.LINK, Why.LARGE)
        notes = []
        if shared := [name for name, why in self.shared.items() if why in unasked]:
            notes.append(f"Not frozen, but shared by all trials: {some_of(shared)}.")
        if old := [name for name, why in self.omitted.items() if why in (Why.OUTPUT, Why.LATEST)]:
            notes.append(
                f"Trials start without {some_of(old)}, as left by an earlier run. "
                "Add what they should read to program.share."
            )
        return notes


def some_of(names: list[str], most: int = MOST_SHOWN) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def _amount(sizes: list[int]) -> str:
    return f"{count(len(sizes), 'file')}, {spell_bytes(sum(sizes))}"
