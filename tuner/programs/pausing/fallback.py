"""Going back to an earlier save, and undoing that. Nothing that the program wrote is deleted."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tuner.common.files import temporary_beside
from tuner.programs.pausing.checkpoints import Checkpoint, is_log
from tuner.programs.pausing.journal import Journal, saves_folder
from tuner.programs.pausing.saves import Saves
from tuner.workspace.trial_files import TrialFiles

FAILURES_PER_SAVE = 2
MOST_SAVES_TRIED = 3  # before the start


class Fallback:
    def __init__(self, saves: Saves, files: TrialFiles, journal: Journal) -> None:
        self._saves, self._files, self._journal = saves, files, journal
        self._folder = saves_folder(files)

    def keep_copy(self, save: Checkpoint) -> None:
        """Copy a save that the program may overwrite, with the files that it wrote beside it."""
        journal = self._journal
        if journal.keeps_earlier or save.is_empty or any(when == save.time for when, _ in journal.copies):
            return
        copy = temporary_beside(self._folder / "copy")
        with suppress(OSError):  # without a copy, the fallback is the start
            copy.mkdir(parents=True)
            for path in (save.path, *self._written_with(save)):
                _copy(path, copy / path.name)
            if save in self._saves.find():
                copy.rename(self._copy_at(save.time))
                journal.copies.append((save.time, self._name(save.path)))
                self.drop_copies(but=2)
        shutil.rmtree(copy, ignore_errors=True)

    def _written_with(self, save: Checkpoint) -> list[Path]:
        """Files such as `optimizer.pt` or `last_checkpoint`, which must be of the same epoch as the save."""
        since = save.time - self._journal.interval * 1e9 / 2
        beside = () if save.path.is_dir() else save.path.parent.iterdir()
        others = (path for path in beside if path != save.path and path.is_file() and not is_log(path))
        return [path for path in others if not path.is_symlink() and path.stat().st_mtime_ns >= since]

    def drop_copies(self, *, but: int = 0) -> None:
        """Delete our own copies, but for so many of the newest."""
        copies = self._journal.copies
        while len(copies) > but:
            shutil.rmtree(self._copy_at(copies.pop(0)[0]), ignore_errors=True)
        with suppress(OSError):
            self._journal.write(self._files)

    def note_failure(self) -> None:
        """The program has failed on continuing from the newest save, before it reported anything."""
        journal, before = self._journal, len(self._journal.aside)
        journal.failures += 1
        if journal.failures >= FAILURES_PER_SAVE * MOST_SAVES_TRIED:
            self.go_to_start()
        elif journal.failures % FAILURES_PER_SAVE == 0:
            self.go_back()
        journal.suspects += len(journal.aside) - before
        journal.write(self._files)

    def go_back(self) -> None:
        """Set the newest save aside, so that the one before is the newest, from its copy if need be."""
        found = self._saves.find()
        if not found:
            return
        *others, newest = found
        self._set_aside(newest.path)
        for when, name in [copy for copy in self._journal.copies if copy[0] < newest.time][-1:]:
            newer = [save.path for save in others if save.time > when]
            # A program that was killed while overwriting its file looks for that one, and not for `best`.
            was_overwritten = (
                self._copy_at(when) / newest.path.name
            ).exists() and not self._journal.was_paused
            if was_overwritten or not any(save.time >= when for save in others):
                self._restore_copy(self._copy_at(when), self._place(name).parent, newer)

    def _restore_copy(self, copy: Path, folder: Path, newer: list[Path]) -> None:
        for path in [*newer, *(folder / each.name for each in copy.glob("*"))]:
            self._set_aside(path)
        folder.mkdir(parents=True, exist_ok=True)
        for each in copy.glob("*"):
            _copy(each, folder / each.name)

    def go_to_start(self) -> None:
        for save in self._saves.find():
            self._set_aside(save.path)

    def put_back(self) -> None:
        """The program fails from its start too, so the saves that were suspected were not the cause."""
        journal = self._journal
        last = len(journal.aside)
        for number in reversed(range(last - journal.suspects, last)):
            self._set_aside(self._place(journal.aside[number]))
            self._restore(number)
        journal.failures = journal.suspects = 0
        journal.write(self._files)

    def tidy(self) -> None:
        """Tidy a completed trial's saves. One that was set aside returns, unless another has its place."""
        for number, name in enumerate(self._journal.aside):
            if not os.path.lexists(self._place(name)):
                self._restore(number)
        if any(self._folder.glob("aside-*")):
            self.drop_copies()
        else:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _set_aside(self, path: Path) -> None:
        if os.path.lexists(path):
            self._journal.aside.append(self._name(path))
            self._journal.write(self._files)
            path.rename(self._aside_at(len(self._journal.aside) - 1))
            if path in self._files.placeholders.values():
                path.mkdir()

    def _restore(self, number: int) -> None:
        place = self._place(self._journal.aside[number])
        with suppress(FileNotFoundError):  # it has been put back already
            place.parent.mkdir(parents=True, exist_ok=True)
            self._aside_at(number).rename(place)

    def _aside_at(self, number: int) -> Path:
        return self._folder / f"aside-{number + 1}-{Path(self._journal.aside[number]).name}"

    def _copy_at(self, when: int) -> Path:
        return self._folder / f"copy-{when}"

    def _name(self, path: Path) -> str:
        """A save's name in the journal.

        It leaves out the attempt, since each has its own checkpoint folder.
        """
        is_in_attempt = path.is_relative_to(self._files.checkpoints)
        return os.path.relpath(path, (self._files.checkpoints if is_in_attempt else self._folder).parent)

    def _place(self, name: str) -> Path:
        is_in_attempt = Path(name).parts[0] == self._files.checkpoints.name
        return (self._files.checkpoints if is_in_attempt else self._folder).parent / name


def _copy(source: Path, destination: Path) -> None:
    """Copy a save with its times, by which it is known."""
    if source.is_dir():
        shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, destination)
