"""Pausing a program that knows nothing of tune: it is killed between two saves of `program.checkpoint`."""

import math
import signal
import time
from pathlib import Path

from tuner.common.state import Reason
from tuner.programs.pausing.checkpoints import ENDINGS, is_log
from tuner.programs.pausing.continuation import Finding, Reporter
from tuner.programs.pausing.pauser import REPORTS_TO_NOTICE, Pauser
from tuner.programs.pausing.processes import files_being_written, processes_of, send, suspended
from tuner.workspace.trial_files import TrialFiles

LONGEST_SAVE = 300.0  # seconds for which a save holds off an end that is overdue
_TIME_TO_CATCH = 30.0  # seconds in which even a busy worker finds a moment between two saves
_IN_FLIGHT = 0.03  # seconds for what it had just printed or written to arrive
_FOR_GOOD = (Reason.STOP, Reason.MARKED, Reason.DIVERGED)


class WatchedCheckpoint(Pauser):
    is_watched = True

    def __init__(self, files: TrialFiles, reporter: Reporter, grace: float, pattern: str | None) -> None:
        super().__init__(files, reporter, grace, pattern)
        self._open_since: dict[Path, int] = {}  # files that it is writing, and the reports before each
        self._next_check = 2  # reports
        self._was_killed = False  # by us, between two saves
        self._most_unsaved = 0  # points that it was seen to have reported since a save

    def uses_stop_file(self, reason: Reason) -> bool:
        return False

    def prepare(self, recorded: int | None) -> int | None:
        return self.continuation.prepare(recorded, may_have_saved=bool(self.saves.find()))

    @property
    def checkpoint(self) -> Path | None:
        return next((save.path for save in reversed(self.saves.found) if not save.is_empty), None)

    @property
    def seconds_to_next_look(self) -> float:
        """How long the worker may sleep: briefly during a save or a request, lest it miss the save's end."""
        is_urgent = self.reason is not None or not self.saves.is_over
        return max(0.05, self.saves.interval / 10) if is_urgent else math.inf

    def look(self, *, closely: bool = False) -> None:
        super().look(closely=closely)
        self._most_unsaved = max(self._most_unsaved, self.saves.points - self.saves.covered)
        if self.saves.reports >= self._next_check:
            self._next_check = 2 * self.saves.reports  # ever more seldom, since it walks the folder
            self._check_pattern(has_ended=False)

    def _check_pattern(self, *, has_ended: bool) -> None:
        """Record that the program cannot be paused if `program.checkpoint` misses what it saves.

        Until its end, a program that has saved nothing at all may merely save seldom.
        """
        if self.saves.count or self._finding or self.saves.find():
            return
        files, tops = self._files, ("", "{output}/", "{checkpoints}/")
        written = (path for top in tops for path in files.written_matches(top + "**/*"))
        saved = next((path for path in written if path.suffix in ENDINGS), None)
        if (saved or has_ended) and not self.saves.find():
            fix = f"the program saved {files.as_glob(saved)}, so name that" if saved else "none was saved"
            self._finding = Finding(False, f"program.checkpoint, {self.saves.pattern}, found nothing; {fix}")

    def _end_if_due(self) -> bool:
        """Whether to end the program now. It is suspended for the last look, so no save can begin then."""
        if self._was_killed:  # its launcher may take more than one look to exit
            return True
        if self.reason == Reason.HUNG or time.monotonic() >= self._deadline + LONGEST_SAVE:
            return True
        if not self._is_ready():
            return False
        processes = processes_of(self._files)
        with suspended(processes):
            time.sleep(_IN_FLIGHT)
            if self._is_saving(set(files_being_written(processes))) or not self._is_ready():
                return False
            if self.saves.look():
                return False
            send(processes, signal.SIGKILL)  # a milder signal would let it save half an epoch
        self._was_killed = bool(processes) and self.saves.is_over and not self.saves.owes_report
        return True

    def _is_ready(self) -> bool:
        """Whether no save is under way, and ending it now loses nothing that is worth waiting for."""
        saves = self.saves
        if self.reason in _FOR_GOOD or self._is_overdue:
            return saves.is_over or (saves.is_quiet and (self.reason in _FOR_GOOD or not saves.lacks_files))
        self._reporter.read()
        self.continuation.note_reports()
        points = self._reporter.points
        is_fresh = saves.count > (self._asked.saves if self.reason == Reason.TIME_LIMIT else 0)
        is_about_to_exit = self.reason == Reason.PAUSE and points.progress == points.axis.end
        covers_all = saves.covered >= self._asked.points and not saves.owes_report
        return saves.is_over and is_fresh and covers_all and not is_about_to_exit

    def _is_saving(self, written: set[Path]) -> bool:
        """Whether an open file of the trial's may be part of a save: any but a log or one always open."""
        own = self._files.output.parent.resolve()
        saved = {file.resolve() for save in self.saves.found for file, _, _ in save.files}
        written = {
            path for path in written if path in saved or (path.is_relative_to(own) and not is_log(path))
        }
        self._open_since = {path: self._open_since.get(path, self.saves.reports) for path in written}
        return any(
            path in saved or self.saves.reports < since + 2 for path, since in self._open_since.items()
        )

    def _why_not_paused(self) -> str:
        """Why the program trained on; empty for a training too brief to be caught between two saves."""
        had_time = time.monotonic() - self._asked.time >= _TIME_TO_CATCH
        # On a busy node its lines come late, and then seem to lie far ahead of their saves.
        if self._most_unsaved > REPORTS_TO_NOTICE and (had_time or self.saves.count < 2):
            return super()._why_not_paused()
        return "tune found no moment at which its save was surely whole" if had_time else ""

    def finish(self, *, exited: bool, is_complete: bool) -> None:
        if is_complete:
            self._check_pattern(has_ended=True)
        if self._was_killed and not self.must_restart:
            self.continuation.note_pause(covers_all=False)
        else:
            super().finish(exited=exited, is_complete=is_complete)
