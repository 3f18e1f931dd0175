"""A trial's own working folder. The project is lent to it for each attempt, and taken back afterwards."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.common.files import read_json, temporary_beside, write_json
from tuner.programs.checkpoints import is_log
from tuner.workspace.lending import How, Loan

WORK = "work"


@dataclass(frozen=True)
class WorkingFolder:
    trial_folder: Path
    inner: str  # as deep as the project's own `../` reach

    @property
    def top(self) -> Path:
        return self.trial_folder / WORK

    @property
    def path(self) -> Path:
        return self.top / self.inner

    @property
    def _list_of_loans(self) -> Path:
        return self.top / ".lent.json"

    def borrow(self, loans: Iterable[Loan]) -> None:
        """What the trial has written keeps its place."""
        self.give_back()  # after an attempt that was killed
        self.path.mkdir(parents=True, exist_ok=True)
        wanted = [loan for loan in loans if loan.how != How.LEFT_OUT]
        wanted = [loan for loan in wanted if not os.path.lexists(self._place(loan.name))]
        listed = [[str(loan.name), loan.how.name, _state(loan.source)] for loan in wanted]
        write_json(self._list_of_loans, listed)
        for loan in wanted:
            place = self._place(loan.name)
            with suppress(NotADirectoryError, PermissionError):  # the program has better words for these
                _lend(loan, place)

    def give_back(self) -> list[str]:
        """Leaves only what the trial wrote. Returns the shared files that have changed meanwhile."""
        changed = []
        for name, how, state in reversed(read_json(self._list_of_loans) or []):
            place = self._place(name)
            with suppress(OSError):  # it is gone, or a folder that the trial has written in
                if How[how] == How.FOLDER:
                    place.rmdir()
                elif How[how] == How.LINK and not place.is_symlink():
                    continue
                elif _state(place) == state:
                    place.unlink()
                elif How[how] == How.LINK or (How[how] == How.HARD_LINK and place.stat().st_nlink > 1):
                    changed += [] if is_log(place) else [name]  # all runs may add to one table of results
                    place.unlink()
        self._list_of_loans.unlink(missing_ok=True)
        for folder in [self.path, *self.path.parents][: len(Path(self.inner).parts) + 1]:
            with suppress(OSError):
                folder.rmdir()
        return changed

    def inherit(self, other: "WorkingFolder") -> None:
        """Begin with copies of what another trial wrote."""
        if other.top.is_dir() and not self.top.exists():
            copy = temporary_beside(self.top)
            shutil.copytree(other.top, copy, symlinks=True)
            copy.rename(self.top)

    def take_over(self, earlier: "WorkingFolder") -> None:
        """What the trial wrote while its project had another name."""
        if earlier != self and earlier.path.is_dir():
            earlier.give_back()
            with suppress(FileNotFoundError):  # it had written nothing
                moved = earlier.path.rename(temporary_beside(self.top))
                self.path.parent.mkdir(parents=True, exist_ok=True)
                moved.rename(self.path)

    def _place(self, name: os.PathLike[str] | str) -> Path:
        return Path(os.path.normpath(self.path / name))


def _lend(loan: Loan, place: Path) -> None:
    if loan.how == How.FOLDER:
        place.mkdir()
    elif loan.how == How.LINK:
        place.symlink_to(loan.source)
    elif loan.how == How.COPY:
        _copy(loan.source, place)
    else:
        try:
            place.hardlink_to(loan.source)
        except OSError:  # some file systems link only within a folder
            _copy(loan.source, place)


def _copy(source: Path, place: Path) -> None:
    """Half a copy would pass for the trial's own."""
    temporary = temporary_beside(place)
    shutil.copy2(source, temporary)
    temporary.rename(place)


def _state(path: Path) -> list[int] | None:
    """Of a file. Folders change whenever anything is written in them."""
    if not path.is_file():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
