"""Follows a program's checkpoints from outside: which of its reports the newest one covers."""

import math
import time

from tuner.programs.checkpoints import Checkpoint, find_checkpoints, is_newest_torn
from tuner.workspace.trial_files import TrialFiles


class Saves:
    """A save belongs to the report that is nearest in time, since programs do the two in either order.

    All times but the quiet one are the file system's, so clocks need not agree.
    """

    def __init__(self, pattern: str, files: TrialFiles, points: int) -> None:
        """`points`: how many the checkpoint that it starts from covers."""
        self._pattern, self._files = pattern, files
        self.found = find_checkpoints(pattern, files)
        self.count = 0  # of the changes seen in this attempt
        self._covered = self._points = points
        self._reports = 0
        self._began = self._first_report = self._last_report = files.params.stat().st_mtime
        self._first_reports = 0
        self._saves_first = False
        self._save_began = -math.inf
        self._changed = time.monotonic()

    @property
    def newest(self) -> Checkpoint | None:
        return self.found[-1] if self.found else None

    @property
    def interval(self) -> float:
        """Seconds from one report to the next. Until there are two, the program's start counts too."""
        if self._reports > self._first_reports:
            return max(1e-6, (self._last_report - self._first_report) / (self._reports - self._first_reports))
        return max(1e-6, (self._last_report - self._began) / self._reports) if self._reports else math.inf

    @property
    def covered(self) -> int:
        """How many points will not be reported again, if the program continues from the newest."""
        return min(self._covered, self._points)

    @property
    def owes_report(self) -> bool:
        """Whether it has saved an epoch that it has not reported yet."""
        return self._covered > self._points

    def note_reports(self, points: int, added: int, when: float) -> None:
        self._covered = min(self._covered, points - added + self.owes_report)  # it may have gone back
        self._points, self._last_report = points, when
        if not self._reports:
            self._first_report, self._first_reports = when, added
        self._reports += added

    def look(self) -> bool:
        """Whether anything has changed."""
        found, before = find_checkpoints(self._pattern, self._files), self.newest
        if found == self.found:
            return False
        was_settled = self.is_settled
        self.found, self._changed = found, time.monotonic()
        if self.newest and self.newest != before:
            self.count += 1
            if was_settled or self.count == 1:
                self._save_began = self.newest.time / 1e9
            self._attribute()
        return True

    def _attribute(self) -> None:
        if not self._reports:
            self._saves_first, self._covered = True, self._points + 1
            return
        # One that saves before it reports may take most of an epoch to validate in between.
        lead = 0.9 if self._saves_first else 0.5
        ahead = math.floor((self._save_began - self._last_report) / self.interval + lead)
        self._covered = max(0, self._points + min(ahead, 1))

    @property
    def is_settled(self) -> bool:
        """Whether the last save seems over. One of several files has gaps, when nothing is being written."""
        newest = self.newest
        if newest is None:
            return True
        if is_newest_torn(self.found):
            return False
        has_gone_on = self._last_report > newest.time / 1e9 and self._reports > 0
        longest = 5.0 if newest.path.is_dir() else 2.0
        quiet = min(longest, max(0.2, self.interval / 3))
        return has_gone_on or time.monotonic() - self._changed >= quiet
