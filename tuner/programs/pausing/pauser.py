"""The interface through which a worker ends a running program, and the rules that all ways share."""

import math
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tuner.common.state import Reason
from tuner.programs.pausing.checkpoints import is_log
from tuner.programs.pausing.continuation import Continuation, Finding, Reporter
from tuner.workspace.trial_files import TrialFiles

# A program that looks only between epochs may report the one it had just ended, and one more.
REPORTS_TO_NOTICE = 2
NEARLY_ALL = 0.9  # of its length
FROM_OUTSIDE = (Reason.TIME_LIMIT, Reason.PREEMPTED, Reason.CANCEL, Reason.BUDGET)
HOW_TO_PAUSE = "to have trials paused, name what it saves in program.checkpoint"


@dataclass(frozen=True)
class Request:
    """How far an attempt was when it was asked to stop."""

    time: float = 0.0
    progress: float = 0.0
    points: int = 0
    reports: int = 0
    saves: int = 0


class Pauser(ABC):
    """Serves one attempt: `prepare`, `begin`, then looks and requests while it runs, and `finish`."""

    is_watched: ClassVar[bool] = False  # it knows nothing of tune, and SIGTERM could cut its save short

    def __init__(
        self, files: TrialFiles, reporter: Reporter, grace: float, pattern: str | None = None
    ) -> None:
        """`grace`: the seconds that a save may take. `pattern`: the entry's `program.checkpoint`."""
        self._files, self._reporter, self._grace = files, reporter, grace
        self.continuation = Continuation(pattern or "{checkpoints}/*", files, reporter)
        self.saves = self.continuation.saves
        self.reason: Reason | None = None  # why the program was asked to stop
        self._asked = Request()
        self._deadline = math.inf
        self._was_told = False  # by the stop file, so its exit status 0 may not mean that it is complete
        self._was_signalled = False
        self._finding: Finding | None = None

    # What each way of pausing decides

    @abstractmethod
    def uses_stop_file(self, reason: Reason) -> bool:
        """Whether a request for this reason, which is not one of `FROM_OUTSIDE`, creates the stop file."""

    @abstractmethod
    def _end_if_due(self) -> bool:
        """For a program that was asked to stop: whether it is to be terminated now."""

    @property
    def checkpoint(self) -> Path | None:
        """The save whose path the program is given to continue from."""
        return None

    @property
    def seconds_to_next_look(self) -> float:
        return math.inf

    # Starting and following

    def prepare(self, recorded: int | None) -> int | None:
        """Before a later attempt, while the trial's folders hold only what it wrote.

        Returns how many points the program will not report again; None if only its reports can tell.
        """
        files = self._files
        written = (path for top in (files.output, files.work) for path in top.rglob("*") if path.is_file())
        may_have_saved = self.saves.find() or not all(map(is_log, written))
        return self.continuation.prepare(recorded, may_have_saved=bool(may_have_saved))

    def begin(self) -> None:
        """Once the trial's values are written, which marks the program's start."""
        self.continuation.begin()

    def look(self, *, closely: bool = False) -> None:
        """Take in the reports that were read. The saves are looked at only where that can matter."""
        if self.continuation.note_reports() or closely or self.reason or not self.saves.is_over:
            self.continuation.look()

    @property
    def must_restart(self) -> bool:
        """Whether its reports cannot be trusted, so that it must begin again without its saves."""
        return self.continuation.must_restart

    @property
    def finding(self) -> Finding | None:
        """What this attempt has shown about whether the program continues after a pause."""
        return self._finding or self.continuation.finding

    # Stopping

    def ask(self, reason: Reason, patience: float) -> None:
        """After `patience` seconds the program is terminated, but not within a save."""
        self._deadline = min(self._deadline, time.monotonic() + patience)
        if self.reason is None:
            self._asked = self._now()
        if reason in FROM_OUTSIDE or self.uses_stop_file(reason):
            self._was_told = True
            with suppress(OSError):  # with a full disk, patience runs out instead
                self._files.stop.touch()
        if reason.overrides(self.reason):
            self.reason = reason

    @property
    def asked_at(self) -> float:
        """When the program was first asked to stop, by the monotonic clock."""
        return self._asked.time

    def _now(self) -> Request:
        points = self._reporter.points
        return Request(time.monotonic(), points.progress, len(points), points.reports, self.saves.count)

    def withdraw_pause(self) -> None:
        if self.reason == Reason.PAUSE:
            self._files.stop.unlink(missing_ok=True)
            self.reason, self._deadline, self._asked = None, math.inf, self._now()

    def note_preemption(self) -> None:
        """Slurm signals the program too, which may then exit 0 before its end."""
        self.ask(Reason.PREEMPTED, 0)
        self._was_told = self._was_signalled = True

    def is_to_be_ended(self) -> bool:
        points = self._reporter.points
        if self.must_restart:
            return True
        if self.reason == Reason.STOP and not points.is_counted and points.progress == points.axis.end:
            return self._is_overdue  # nothing is left to save by ending it, and it may have won
        return self.reason is not None and self._end_if_due()

    @property
    def _is_overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    @property
    def _has_reported_on(self) -> bool:
        """Whether it has reported more since the request than a program that obeys it would."""
        return self._reporter.points.reports > self._asked.reports + REPORTS_TO_NOTICE

    @property
    def _ignores_request(self) -> bool:
        """Whether the program has trained on after it was asked to stop.

        Where its reports are not epochs, it also gets the time that a save may take.
        """
        points = self._reporter.points
        if points.counts_epochs:
            is_late = points.progress > math.ceil(self._asked.progress) + REPORTS_TO_NOTICE
        else:
            is_late = time.monotonic() - self._asked.time > self._grace
        return self._has_reported_on and is_late

    # Ending

    @property
    def is_at_end(self) -> bool:
        """True only if the program has certainly reported its last epoch."""
        return self._reporter.points.is_surely_at_end

    @property
    def has_its_length(self) -> bool:
        points = self._reporter.points
        return points.progress >= (points.axis.end or math.inf)

    def is_complete(self, *, exited: bool) -> bool:
        """Whether a program that has not failed has finished its training.

        `exited` means by itself, with status 0. One that saved is in doubt not complete: if it had ended, it
        merely exits when it is continued.
        """
        points = self._reporter.points
        if not exited or not self._was_told or self.is_at_end:
            return exited
        if self._was_signalled or not points:
            return False
        if points.counts_epochs and self.has_its_length and (self.reason is None or self._ignores_request):
            return True
        if self._ran_to_its_end or (self._has_reported_on and self.reason is None):
            return True
        left_at_once = not (self._has_reported_on or points.is_counted or self._is_near_end)
        return not (self._has_saved or (left_at_once and points.axis.end is not None))

    @property
    def _is_near_end(self) -> bool:
        points = self._reporter.points
        return not points.is_counted and points.progress >= NEARLY_ALL * (points.axis.end or math.inf)

    @property
    def _ran_to_its_end(self) -> bool:
        """Whether it did most of its training after the request, though it ended just short of its length."""
        was_asked_early = self._asked.progress <= self._reporter.points.progress / 2
        return was_asked_early and self._has_reported_on and self._is_near_end and not self.has_its_length

    @property
    def _has_saved(self) -> bool:
        """Whether the program has saved, also in a place that the entry does not name."""
        if not all(save.is_empty for save in self.saves.found):
            return True
        since = self._reporter.last_report - self.saves.interval
        written = (path for top in ("", "{output}/") for path in self._files.written_matches(top + "**/*"))
        is_recent = (path.stat().st_mtime >= since for path in written if path.is_file() and not is_log(path))
        return not self._ignores_request and any(is_recent)

    def finish(self, *, exited: bool, is_complete: bool) -> None:
        """For a program that has not failed: leave its saves ready for the next attempt, if there is one."""
        if exited and self.reason == Reason.PAUSE and not self._finding:
            was_asked_early = self._asked.progress <= self._reporter.points.progress / 2
            if not (self.saves.count or self._has_saved):
                self._finding = Finding(False, f"the program saves nothing; {HOW_TO_PAUSE}")
            elif (
                is_complete and was_asked_early and self._has_reported_on and (why := self._why_not_paused())
            ):
                self._finding = Finding(
                    False, f"the program ran to its end when it was asked to pause; {why}"
                )
        if self.must_restart:
            self.continuation.restart()
        elif is_complete:
            self.continuation.tidy()
        elif exited and not self._was_signalled:
            self.continuation.note_pause(covers_all=not (self.is_watched or self._ignores_request))

    def _why_not_paused(self) -> str:
        """For a program that trained on after a request. Empty if that shows nothing about the program."""
        return "it must save as it goes"

    def note_failure(self) -> bool:
        """The program has failed. Returns whether its save may be the cause, so that it is tried again."""
        return self.continuation.note_failure()
