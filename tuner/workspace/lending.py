"""How each file of a frozen project appears in a trial's working folder.

A trial may write anywhere, and what it writes must be its own. So every folder is made anew, and a file is
shared only where a program is unlikely to write to it.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from tuner.common.files import names_in
from tuner.programs.checkpoints import ENDINGS
from tuner.store.paths import is_run_folder

C_ENDINGS = (".c", ".cc", ".cpp", ".cu", ".h")
CODE_ENDINGS = (".py", ".sh", ".ipynb", ".jl", ".R", ".lua", *C_ENDINGS)
SMALL_FILE, SMALL_FILES = 64_000, 2 * 10**6  # bytes of each, and of all, that are copied in case
OUTPUTS = 10**9  # bytes of what looks like an earlier run's output, and is copied
MOST_LOOKED_AT = 500  # entries in the folders that were linked back

_OUTPUT_FOLDER = re.compile(
    r"(?i)(.*[_-])?(checkpoints?|ckpts?|runs|outputs?|out|results?|logs?|saved?|snapshots|experiments|exps?"
    r"|multirun|work_dirs)([_-].*)?"
)
_TRACKERS = ("wandb", "mlruns")
_OUTPUT_FILE = re.compile(
    r"(?i)(best|checkpoint|ckpt|model|epoch|final|snapshot|state|result|history|metrics|log|pred).*|.*\.(log|out)"
)
_RUNNING_CHECKPOINT = re.compile(r"(?i)(.*[_-])?(last|latest)([_.-].*)")


class How(Enum):
    FOLDER = auto()
    HARD_LINK = auto()  # unlike a symbolic one, it keeps `__file__` in the working folder
    LINK = auto()
    COPY = auto()
    LEFT_OUT = auto()


@dataclass(frozen=True)
class Loan:
    name: PurePath  # relative to the working folder
    source: Path
    how: How


class Lender:
    """`outputs` are the globs that tune reads. `named` is the text of the trial's command and values."""

    def __init__(self, outputs: Collection[str], named: str) -> None:
        self._outputs = [PurePath(pattern).parts for pattern in outputs]
        self._named = named
        self._small_left, self._outputs_left, self._looks_left = SMALL_FILES, OUTPUTS, MOST_LOOKED_AT

    def loans(self, project: Path, neighbours: dict[str, str]) -> Iterator[Loan]:
        """Each folder comes before what is in it."""
        pending = [(PurePath(path.name), path, True) for path in sorted(project.iterdir())]
        pending += [(PurePath(name), Path(source), False) for name, source in neighbours.items()]
        for name, source, is_frozen in pending:
            if is_frozen and source.is_symlink():
                source, is_frozen = source.readlink(), False
            how = self._how(name, source, is_frozen)
            if how == How.FOLDER and name.name not in _TRACKERS:
                inside = sorted(source.iterdir())
                self._looks_left -= 0 if is_frozen else len(inside)
                if is_frozen or self._looks_left >= 0:
                    pending += [(name / path.name, path, is_frozen) for path in inside]
                else:
                    named = [path for path in inside if path.name in self._named]
                    pending += [(name / path.name, path, False) for path in named]
                    if len(named) < len(inside):
                        yield Loan(name / "*", source, How.LEFT_OUT)
            yield Loan(name, source, how)

    def _how(self, name: PurePath, source: Path, is_frozen: bool) -> How:
        if any(_matches(name.parts, pattern) for pattern in self._outputs):
            return How.LEFT_OUT
        if source.is_dir():
            return How.FOLDER if is_frozen or self._may_be_written_in(name, source) else How.LINK
        if not source.is_file():
            return How.LINK
        is_running_checkpoint = source.suffix in ENDINGS and _RUNNING_CHECKPOINT.fullmatch(source.name)
        if is_running_checkpoint and source.name not in self._named:
            return How.LEFT_OUT  # every trial would continue from it
        size = source.stat().st_size
        if source.suffix not in CODE_ENDINGS:
            if (
                _OUTPUT_FILE.fullmatch(source.name)
                and size <= self._outputs_left
                and name.name not in self._named
            ):
                self._outputs_left -= size
                return How.COPY
            if is_frozen and size <= min(SMALL_FILE, self._small_left):
                self._small_left -= size
                return How.COPY
        return How.HARD_LINK if is_frozen else How.LINK

    def _may_be_written_in(self, name: PurePath, source: Path) -> bool:
        if is_run_folder(source):
            return False
        is_on_the_way = any(_leads_to(name.parts, pattern) for pattern in self._outputs)
        if is_on_the_way or name.name in _TRACKERS or _OUTPUT_FOLDER.fullmatch(name.name):
            return True
        return any(map(_OUTPUT_FOLDER.fullmatch, name.parts)) and not _holds_data(source)


def _holds_data(folder: Path) -> bool:
    """As `outputs/features` does: many files, and none that is named like a training's."""
    names = names_in(folder)
    return len(names) > MOST_LOOKED_AT and not any(map(_OUTPUT_FILE.fullmatch, names))


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _leads_to(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether the pattern names this folder on its way. One that begins with * would name the data too."""
    return bool(pattern) and not pattern[0].startswith("*") and _matches(parts[:1], pattern[:1])
