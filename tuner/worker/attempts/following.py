"""What a running attempt has reported and saved so far."""

from contextlib import suppress
from pathlib import Path

from tuner.classic.log import format_log
from tuner.common.files import write_text
from tuner.metrics.files import append_records
from tuner.metrics.progress import Points, overrun_mark
from tuner.metrics.records import Curve
from tuner.programs.code import FrozenCode
from tuner.store.trials.claims import Claim
from tuner.worker.attempts.continuing import carry_on
from tuner.worker.attempts.isolation import Isolation
from tuner.worker.attempts.saves import Saves

SMALL_METRICS = 2 * 10**6  # bytes: a longer file is not read whole again and again


class Follower:
    def __init__(self, claim: Claim, code: FrozenCode) -> None:
        self.claim = claim
        self._attempt, program = claim.attempt, claim.version.program
        self.isolation = Isolation(claim, code)
        self.files = self._attempt.files(self.isolation.path)
        self.pattern = program.checkpoint_pattern(claim.spec.params)
        self.reports = self._attempt.reports(keeps_rows=False)
        self.saves: Saves | None = None
        self.started_over = False
        self.redid_first_point = False  # with another result, although its checkpoint covered that point
        self.last_report = 0.0  # by the file system's clock
        self._first_point: Curve = []
        self._source = program.metric_source(claim.spec.params, self.files)
        self._has_reported = False
        self._logged: int | None = None  # the size of the metrics when the classic log was written

    @property
    def points(self) -> Points:
        return self.reports.points

    def prepare(self) -> None:
        before = self.claim.hand_over()
        self.isolation.tidy(before)
        carry_on(self.claim, before, self.files, self._source)
        self.isolation.prepare()
        self.reports = self._attempt.reports(keeps_rows=False)
        self._first_point = self.points.curve()[:1]
        self.write_classic_log()

    def begin(self) -> None:
        """Once its values are written, which marks its start."""
        if self.pattern or not self.claim.version.program.obeys_stop_file:
            covered = len(self.points) if self.reports.saved is None else self.reports.saved
            self.saves = Saves(self.pattern or "{checkpoints}", self.files, covered)

    @property
    def checkpoint(self) -> Path | None:
        """The newest that the entry names."""
        return self.saves.newest.path if self.pattern and self.saves and self.saves.newest else None

    def read(self, *, is_final: bool = False) -> bool:
        """Whether there is anything new."""
        if records := self._source.read(is_final=is_final):
            append_records(self.files.metrics, records)
        before = self.points.reports
        if not self.reports.read(is_final=is_final):
            return False
        if (added := self.points.reports - before) > 0:
            self._note_points(added)
        return True

    def read_rest(self, *, has_exited: bool) -> None:
        self._source.has_exited = has_exited
        self.read(is_final=True)

    def cut_overrun(self) -> None:
        append_records(self.files.metrics, [overrun_mark()])
        self.read(is_final=True)

    def _note_points(self, added: int) -> None:
        self.last_report = self._source.written or self.files.metrics.stat().st_mtime
        if self.saves:
            self.saves.note_reports(len(self.points), added, self.last_report)
        if not self._has_reported:
            # One that repeats its old log gets back to where it was at once.
            saved = self.reports.saved or 0
            self.started_over = self.points.went_back_to_start and len(self.points) < saved
            is_other = self.points.curve()[:1] != self._first_point
            self.redid_first_point = saved == 1 and self.points.went_back_to_start and is_other
            self._has_reported = True

    def look_at_saves(self) -> bool:
        """Where its reports say how far it is, they need no help from the checkpoints."""
        is_needed = self.pattern is not None or (self.points.is_counted and len(self.points) > 0)
        return is_needed and self.saves is not None and self.saves.look()

    @property
    def saved_points(self) -> int | None:
        return self.saves.covered if self.saves and (self.pattern or self.saves.count) else None

    @property
    def is_small(self) -> bool:
        return self.reports.size < SMALL_METRICS

    def write_classic_log(self) -> None:
        if self.is_small and self.reports.size != self._logged:
            self._logged = self.reports.size
            with suppress(OSError):  # a convenience, which must not end a trial
                rows, _ = self._attempt.rows(still_written=True)
                write_text(self._attempt.classic_log, format_log(rows), durable=False)
