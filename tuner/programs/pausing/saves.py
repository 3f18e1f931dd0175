"""Follows a program's saves from outside: whether the last one is over, and which reports it covers."""

import math
import time
from contextlib import suppress

from tuner.programs.pausing.checkpoints import Checkpoint, find_checkpoints
from tuner.programs.pausing.journal import Journal
from tuner.workspace.trial_files import TrialFiles

_REMEMBERED = 200  # saves


class Saves:
    """A save belongs to the report that is nearest in time, since programs do the two in either order.

    All times but the quiet one are the file system's, so clocks need not agree.
    """

    def __init__(self, pattern: str, files: TrialFiles, journal: Journal) -> None:
        self.pattern, self._files, self._journal = pattern, files, journal
        self.found: list[Checkpoint] = []
        self.count = 0  # of the saves made in this attempt
        self.reports = 0  # made in this attempt
        self._covered = self.points = self._first_batch = 0
        self._began = self._first_report = self._last_report = 0.0
        self._first_save = self._save_began = math.inf
        self._written: set[str] = set()  # the files of the last save
        self._changed = -math.inf

    def find(self) -> list[Checkpoint]:
        return find_checkpoints(self.pattern, self._files)

    @property
    def newest(self) -> Checkpoint | None:
        return self.found[-1] if self.found else None

    def points_in(self, save: Checkpoint, points: int, last_report: float) -> int | None:
        """How many points an earlier attempt's save covers; None if no attempt followed its saves."""
        journal = self._journal
        if journal.covered and save.time > journal.covered[-1][0]:  # its worker died before seeing it
            ahead = _reports_ahead(save.time / 1e9 - last_report, journal.interval or math.inf, journal)
            journal.covered.append((save.time, max(0, points + ahead)))
        return next((covered for when, covered in journal.covered if when >= save.time), None)

    def begin(self, covered: int) -> None:
        """Call it as the program starts from a save that covers so many points."""
        self.found = self.find()
        self._covered = self.points = covered
        self._began = self._first_report = self._last_report = self._files.params.stat().st_mtime

    @property
    def interval(self) -> float:
        """Seconds from one report to the next. Until there are two, the program's start counts too."""
        if self.reports > self._first_batch:
            return max(1e-6, (self._last_report - self._first_report) / (self.reports - self._first_batch))
        return max(1e-6, (self._last_report - self._began) / self.reports) if self.reports else math.inf

    @property
    def covered(self) -> int:
        """How many points will not be reported again, if the program continues from the newest save."""
        return min(self._covered, self.points)

    @property
    def owes_report(self) -> bool:
        """Whether the program has saved an epoch that it has not reported yet."""
        return self._covered > self.points

    @property
    def came_before_its_report(self) -> bool:
        """Whether the newest save belongs to the last report, and was made noticeably earlier."""
        return self.count > 0 and self._covered == self.points and self._age > 0.01

    @property
    def _age(self) -> float:
        """By how many intervals the last report followed the newest save."""
        return (self._last_report - self.newest.time / 1e9) / self.interval if self.newest else 0.0

    def note_reports(self, points: int, added: int, when: float) -> None:
        self._covered = min(self._covered, points - added + self.owes_report)  # it may have gone back
        self.points, self._last_report = points, when
        if not self.reports:
            self._first_report, self._first_batch = when, added
        self.reports += added
        if self.count and self._has_gone_on:
            self._journal.whole_files = len(self._written)

    def look(self) -> bool:
        """Whether anything has changed."""
        found, before = self.find(), self.found
        if found == before:
            return False
        is_new_save = self.is_over or not self.count
        self.found, self._changed = found, time.monotonic()
        if not found or found[-1] in before:
            return True
        newest, journal = found[-1], self._journal
        if is_new_save:
            self.count += 1
            self._save_began, self._written = newest.time / 1e9, set()
            self._first_save = min(self._first_save, self._save_began)
            journal.keeps_earlier = bool(before) and all(each in found for each in before)
        else:
            del journal.covered[-1:]
        unchanged = next((each.files for each in before if each.path == newest.path), frozenset())
        self._written |= {str(file.relative_to(newest.path)) for file, _, _ in newest.files - unchanged}
        ahead = 1
        if self.reports:
            journal.interval = self.interval
            journal.saves_first = self._first_save < self._first_report - self.interval / 10
            ahead = _reports_ahead(self._save_began - self._last_report, self.interval, journal)
        self.cover(max(0, self.points + ahead))
        return True

    def cover(self, points: int) -> None:
        """Record that the newest save covers so many points."""
        self._covered, journal = points, self._journal
        when = self.newest.time if self.newest else 0
        journal.covered = [
            *(each for each in journal.covered[-_REMEMBERED:] if each[0] < when),
            (when, points),
        ]
        with suppress(OSError):  # a full disk is for the program to report
            journal.write(self._files)

    @property
    def _has_gone_on(self) -> bool:
        # A line that was printed just before a save may reach us just after it, hence the margin.
        return (
            self.reports > 0
            and (self._last_report - self._save_began) / self.interval > 0.5
            and self._age > 0
        )

    @property
    def is_quiet(self) -> bool:
        """Whether nothing has been written for longer than the gaps within a save usually are."""
        quiet = min(max(0.2, self.interval / 3), max(2.0, self.interval / 20), 10.0)
        return self._has_gone_on or time.monotonic() - self._changed >= quiet

    @property
    def lacks_files(self) -> bool:
        """Whether the last save has written fewer files than the one before."""
        return len(self._written) < self._journal.whole_files

    @property
    def is_over(self) -> bool:
        """Whether the last save has ended. A folder may rest between its files for any time.

        So a folder is over once it has as many new files as the save before had, and a trial's first one only
        when the program has gone on to another report.
        """
        if not self.newest or not self.count or self._has_gone_on:
            return True
        has_its_files = self._journal.whole_files > 0 and not self.lacks_files
        return self.is_quiet and not self.newest.is_empty and (has_its_files or not self.newest.path.is_dir())


def _reports_ahead(seconds_after_report: float, interval: float, journal: Journal) -> int:
    # One that saves before it reports may take most of an epoch to validate in between.
    return min(1, math.floor(seconds_after_report / interval + (0.9 if journal.saves_first else 0.5)))
