"""One attempt's start from what the attempts before it saved, and what that shows about the program."""

from dataclasses import dataclass
from typing import Protocol

from tuner.metrics.progress import Points
from tuner.metrics.records import Curve
from tuner.programs.pausing.fallback import Fallback
from tuner.programs.pausing.journal import Journal
from tuner.programs.pausing.saves import Saves
from tuner.workspace.trial_files import TrialFiles

_ADVICE = "check program.resume, or how it loads its checkpoint"


class Reporter(Protocol):
    """What a running program has reported."""

    last_report: float  # by the file system's clock

    @property
    def points(self) -> Points: ...

    def read(self) -> bool: ...


@dataclass(frozen=True)
class Finding:
    """Whether a sweep's program continues after a pause."""

    continues: bool
    why_not: str = ""


class Continuation:
    """Which save an attempt continues from. One is proven once the program has continued and reported."""

    def __init__(self, pattern: str, files: TrialFiles, reporter: Reporter) -> None:
        self._files, self._reporter = files, reporter
        self._journal = Journal.read(files)
        self.saves = Saves(pattern, files, self._journal)
        self._fallback = Fallback(self.saves, files, self._journal)
        self.finding: Finding | None = None
        self.must_restart = False  # it counts from the start, but may have loaded the weights of its save
        self.covered: int | None = 0  # the points in the save that it starts from, where that is known
        self._has_save = self._has_reported = False
        self._reports = 0
        self._first_point: Curve = []
        self._failed_after: int | None = None  # the points in a pause's save that it could not continue from

    def prepare(self, recorded: int | None, *, may_have_saved: bool) -> int | None:
        """Choose the save to start from, and return the points in it. `recorded`: if the journal has none."""
        journal, points = self._journal, self._reporter.points
        self._first_point = points.curve()[:1]
        if self._points_in_newest() == len(points) + 1 and self._saves_once_per_report:
            self._fallback.go_back()  # from this save, the report of its last epoch would never come
        found = self.saves.find()
        self._has_save = bool(found)
        if found:
            self._fallback.keep_copy(found[-1])
            covered = self._points_in_newest()
            self.covered = recorded if covered is None else min(covered, len(points))
        elif journal.suspects and journal.was_paused:
            self._failed_after = len(points)
        elif may_have_saved and not journal.aside:
            self.covered = recorded
        return self.covered

    def _points_in_newest(self) -> int | None:
        found, reporter = self.saves.find(), self._reporter
        return self.saves.points_in(found[-1], len(reporter.points), reporter.last_report) if found else None

    @property
    def _saves_once_per_report(self) -> bool:
        """False for a program that also saves within an epoch: such a save has no report of its own."""
        latest = [covered for _, covered in self._journal.covered[-3:]]
        return len(set(latest)) == len(latest)

    def begin(self) -> None:
        points = self._reporter.points
        self._reports = points.reports
        self.saves.begin(len(points) if self.covered is None else self.covered)

    def note_reports(self) -> bool:
        """Whether there are new points."""
        points = self._reporter.points
        added, self._reports = points.reports - self._reports, points.reports
        if added <= 0:
            return False
        self.saves.note_reports(len(points), added, self._reporter.last_report)
        if not self._has_reported:
            self._has_reported = True
            self._judge_first_report()
        if self._failed_after is not None and len(points) > self._failed_after:
            why = "the program failed whenever it was told to continue, but not from its start"
            self.finding = Finding(False, f"{why}; `tune logs` shows how; {_ADVICE}")
        return True

    def _judge_first_report(self) -> None:
        journal, points = self._journal, self._reporter.points
        covered = len(points) if self.covered is None else self.covered
        went_back = covered > 0 and points.went_back_to_start
        self.must_restart = went_back and self._has_save and points.curve()[:1] not in ([], self._first_point)
        # One that prints its old log again gets back to where it was at once.
        started_over = self.must_restart or (went_back and len(points) < covered)
        if journal.was_paused and started_over and covered > 1 and not journal.suspects:
            self.finding = Finding(False, f"the program was told to continue and started over; {_ADVICE}")
        elif journal.was_paused and not started_over and covered > went_back:
            self.finding = Finding(True)
        if journal != Journal():
            journal.was_paused, journal.failures, journal.suspects = False, 0, 0
            self._fallback.drop_copies(but=2 if started_over else 1)

    def look(self) -> None:
        self.saves.look()
        if self.saves.newest and self.saves.came_before_its_report:
            self._fallback.keep_copy(self.saves.newest)  # to go back to, if a kill comes between the next two

    def note_pause(self, *, covers_all: bool) -> None:
        """The program was ended in good order. `covers_all`: it ended itself, after its last save."""
        self._journal.was_paused = True
        self.saves.cover(self.saves.points if covers_all else self.saves.covered)

    def note_failure(self) -> bool:
        """Whether the save may be the cause of the program's failure, so that another attempt is due."""
        if self._has_reported:
            return False
        if self._has_save:
            self._fallback.note_failure()
        elif self._journal.suspects:
            self._fallback.put_back()
        return self._has_save

    def restart(self) -> None:
        self._fallback.go_to_start()

    def tidy(self) -> None:
        self._fallback.tidy()
