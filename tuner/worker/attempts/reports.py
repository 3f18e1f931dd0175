"""Reads what a running attempt's program reports, and carries that over from the attempts before."""

from contextlib import suppress

from tuner.classic.log import format_log
from tuner.common.files import write_text
from tuner.metrics.files import append_records, records_of
from tuner.metrics.progress import Points, overrun_mark, restart_mark
from tuner.store.trials.attempt import Attempt, read_facts
from tuner.store.trials.claims import Claim
from tuner.workspace.trial_files import TrialFiles

SMALL_METRICS = 2 * 10**6  # bytes: a longer file is not read whole again and again


class ReportReader:
    def __init__(self, claim: Claim, files: TrialFiles) -> None:
        self._attempt, self._files = claim.attempt, files
        self._source = claim.version.program.metric_source(claim.spec.params, files)
        self.reports = self._attempt.reports(keeps_rows=False)
        self.last_report = 0.0  # by the file system's clock
        self._logged: int | None = None  # the size of the metrics when the classic log was written

    @property
    def points(self) -> Points:
        return self.reports.points

    def take_over(self, before: Attempt) -> int | None:
        """Add what the last attempt left unread. Returns the points in its save, where it recorded that."""
        earlier = self._attempt.earlier_metrics_file
        self._source.continue_after(records_of(earlier))
        append_records(earlier, self._source.read(is_final=True))
        self.reports = self._attempt.reports(keeps_rows=False)
        self.last_report = self._source.written or before.metrics_file.stat().st_mtime
        return self.reports.saved if self.points.is_restarting else read_facts(before.folder).saved_points

    def mark_restart(self, saved: int | None) -> None:
        """Note in the records that what follows may repeat all but the first `saved` points."""
        append_records(self._attempt.earlier_metrics_file, [restart_mark(saved)])
        self.reports = self._attempt.reports(keeps_rows=False)

    def read(self, *, is_final: bool = False, has_exited: bool = False) -> bool:
        """Read the program's new records, and return whether there were any."""
        self._source.has_exited = has_exited
        if records := self._source.read(is_final=is_final):
            append_records(self._files.metrics, records)
        before = self.points.reports
        has_news = self.reports.read(is_final=is_final)
        if self.points.reports > before:
            self.last_report = self._source.written or self._files.metrics.stat().st_mtime
        return has_news

    def cut_overrun(self) -> None:
        append_records(self._files.metrics, [overrun_mark()])
        self.read(is_final=True)

    @property
    def is_small(self) -> bool:
        return self.reports.size < SMALL_METRICS

    def write_classic_log(self) -> None:
        if self.is_small and self.reports.size != self._logged:
            self._logged = self.reports.size
            with suppress(OSError):  # a convenience, which must not end a trial
                rows, _ = self._attempt.rows(still_written=True)
                write_text(self._attempt.classic_log, format_log(rows), durable=False)
