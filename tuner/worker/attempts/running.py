"""One attempt while its program runs: what it has reported and used, and what that shows about pausing."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.cluster.allocation import Allocation
from tuner.common.state import Reason, State
from tuner.metrics.discovery.choice import candidates, find_numbers, mistaken_for, suggestion
from tuner.metrics.progress import Points
from tuner.metrics.records import last_numbers, missing_metric, number_in
from tuner.metrics.sources.printed import Printed
from tuner.programs.code import FrozenCode
from tuner.programs.command.received import Received
from tuner.programs.pausing.continuation import Finding
from tuner.programs.pausing.kinds import pauser_for
from tuner.search.history import TrialView
from tuner.space.names import job_name
from tuner.space.program import MetricsSpec
from tuner.space.schema.rules import shown
from tuner.store.records import Usage
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.claims import Claim
from tuner.worker.attempts.isolation import Isolation
from tuner.worker.attempts.measuring import memory_in_use, timing_of
from tuner.worker.attempts.reports import ReportReader

LINES_CHECKED = 200
SO_FAR = "so far "  # begins a note that the attempt's end may prove wrong


class RunningAttempt:
    def __init__(self, claim: Claim, code: FrozenCode, allocation: Allocation | None = None) -> None:
        self.allocation = allocation
        self.claim, self.attempt, version = claim, claim.attempt, claim.version
        self.earlier = claim.trial.attempts()[: claim.attempt.number - 1]
        self.isolation = Isolation(claim, code)
        self.files = self.attempt.files(self.isolation.path)
        self.reader = ReportReader(claim, self.files)
        self.continuing = Continuing(SweepFolder(code.folder.parent), version)
        self._known = self.continuing.known()
        kind = pauser_for(version.program, self._known.continues if self._known else None)
        pattern = version.program.checkpoint_pattern(claim.spec.params)
        self.pauser = kind(self.files, self.reader, version.request.grace_time, pattern)
        self.usage = Usage(gpu=allocation.gpu if allocation else "")
        self.misfit = ""  # why the entry does not fit the program
        self._project, self._points_checked = code.project, 0
        self.reviewed_epoch = 0.0
        self.is_probe = False  # it is paused only to see whether the program continues
        self.seconds_to_advance: float | None = None
        self._first_position = 0.0
        self._next_check = 2  # reports; ever more seldom, since it walks folders
        self._points_before = self._reports_before = 0  # of earlier attempts, until this one reports

    @property
    def job_name(self) -> str:
        spec = self.claim.spec
        return job_name(spec.run, spec.config, self.claim.trial.out.name)

    @property
    def points(self) -> Points:
        return self.reader.points

    @property
    def epochs(self) -> float:
        return self.points.progress

    def prepare(self) -> None:
        before = self.claim.hand_over()
        self.isolation.tidy(before)
        if before:
            self.reader.mark_restart(self.pauser.prepare(self.reader.take_over(before)))
        if before and not self.claim.version.program.trainer:
            with suppress(OSError):
                self.claim.trial.link_earlier_checkpoints(self.attempt, even_if_alive=self.pauser.is_watched)
        self.isolation.prepare()
        self.reader.write_classic_log()
        self.reviewed_epoch = self.epochs
        self._first_position = self.attempt.position(self.epochs)
        self._points_before, self._reports_before = len(self.points), self.points.reports
        with suppress(OSError):  # some file systems have no links
            self.claim.trial.link_classic_log(self.job_name)

    def look(self, *, closely: bool = False) -> bool:
        """Whether the program has reported anything new."""
        has_news = self.reader.read()
        self.pauser.look(closely=closely)
        if closely:
            self.reader.write_classic_log()
        if closely or has_news:
            self._note_advance()
        if has_news and self.points.where_diverged():
            self.pauser.ask(Reason.DIVERGED, patience=10)
        if self.pauser.finding:
            self.record_finding(self.pauser.finding)
        if self.pauser.saves.reports >= self._next_check:
            self._next_check = 2 * self.pauser.saves.reports
            if self.breach():
                self.pauser.ask(Reason.MARKED, patience=0)
        return has_news

    def breach(self) -> str:
        """Why the attempt's results may be another run's; empty if there is no sign of that."""
        return self.isolation.breach(self.points.first_labels)

    def check_entry(self, printed: Callable[[], Sequence[str]], *, has_ended: bool = False) -> bool:
        """Look for a lost value or a misread number, at the first two points. Whether it has just passed."""
        reports = min(2, self.points.reports - self._reports_before)
        if (
            self.misfit
            or self.claim.version.program.trainer
            or not (has_ended or reports > self._points_checked)
        ):
            return False
        version, received = self.claim.version, Received(self.files.received)
        self._points_checked = reports
        self.misfit = version.program.why_lost(self.claim.spec.params, received, self._project)
        if version.sweep.search.confirm and self.attempt.number == 1:
            self.continuing.record_seed_spelling(received.seed_spelling())
        if version.sweep.program.metrics.printed and self.points and (has_ended or reports > 1):
            self.misfit = self.misfit or self._why_misread(printed())
        if self.misfit:
            self.pauser.ask(Reason.MARKED, patience=0)
        return not self.misfit

    def _why_misread(self, printed: Sequence[str]) -> str:
        metric, spec = self.points.axis.metric or "", self.claim.version.sweep.program
        printed = printed if spec.unproven else printed[-LINES_CHECKED:]
        rows = Printed(spec.metrics.regex, self.points.axis.key).feed("\n".join([*printed, ""]).encode())
        read = {number_in(row, metric) for row in rows} - {None}
        if "metric" in spec.unproven:  # its pattern was made before the program had printed the metric
            meant = candidates(find_numbers(self.files, printed), metric)
            is_right = len(meant) < 2 and all(read <= {*each.values} for each in meant)
            what = "" if is_right else "more than one number"
        else:
            what = mistaken_for(metric, read, printed)
        return what and f"program.metrics reads {what} as {metric}: {suggestion(self.files, printed, metric)}"

    def record_finding(self, finding: Finding) -> None:
        """Tell the sweep whether its program continues. If that is news, the search is asked again."""
        if self._known is None or self._known.continues > finding.continues:
            self.continuing.record(finding)
            self._known, self.reviewed_epoch = finding, 0
        if not finding.continues:
            self.pauser.withdraw_pause()

    def ask_to_pause(self, *, is_probe: bool) -> None:
        self.look()  # what it reported while the search decided is not a sign that it ignores the request
        self.is_probe = is_probe
        self.pauser.ask(Reason.PAUSE, patience=math.inf)  # until the epoch's end, however long that is

    def view(self) -> TrialView:
        spec = self.claim.spec
        return TrialView(spec.id, spec.params, State.RUNNING, self.points.curve(), confirms=spec.confirms)

    def charge(self, seconds: float, gpus: float) -> None:
        self.usage.seconds += seconds
        self.usage.gpu_hours += seconds * gpus / 3600

    def _note_advance(self) -> None:
        added = self.points.reports - self._reports_before
        self.usage.has_reported |= added > 0
        if added > 0 and self._points_before:
            kept = max(0, len(self.points) - added)
            self.usage.redone, self._points_before = max(0.0, 1 - kept / self._points_before), 0
        if self.seconds_to_advance is None:
            reported = self.attempt.progress().get("position")
            position = max(self.epochs, reported if isinstance(reported, int | float) else 0)
            if position > self._first_position:
                self.seconds_to_advance = self.usage.seconds

    def beat(self) -> None:
        """Record the time used. For a long metrics file it adds a summary, which spares readers the whole."""
        self.note_numbers()
        self.note_timing()
        with suppress(OSError):
            self.attempt.beat(self.usage, None if self.reader.is_small else self.points.summary(0))

    def note_timing(self, *, has_ended: bool = False) -> None:
        timing = timing_of(self.pauser, self.usage.seconds, self.seconds_to_advance, has_ended=has_ended)
        wait_ratio = self.allocation.wait_ratio if self.allocation else 0.0
        self.usage.timing = timing and replace(timing, wait_ratio=wait_ratio)

    def note_memory(self) -> None:
        if self.allocation and self.allocation.has_queue:
            self.usage.peak_memory = max(self.usage.peak_memory, memory_in_use(self.files))

    def note_numbers(self) -> None:
        if wanted := self.claim.version.sweep.search.numbers:
            self.usage.numbers = last_numbers([self.points.latest], wanted)

    def note_silence(self, printed: Sequence[str]) -> None:
        if not self.claim.version.program.trainer and not self.points:
            self.usage.note = SO_FAR + self.why_silent(printed)

    def why_silent(self, printed: Sequence[str]) -> str:
        """Why the program has no value of the metric. `printed`: its last lines."""
        points, spec = self.points, self.claim.version.sweep.program.metrics
        metric = points.axis.metric or ""
        if points.unreadable is not None:
            return f"the program reported {metric} as {shown(points.unreadable)}, which is not one number"
        if spec.regex:
            where = f"of {spec.log}" if spec.log else "that the program printed"
            why = f"no line {where} gave {metric} by program.metrics.regex"
        elif points.keys - {"epoch"}:
            return missing_metric(metric, points.keys)
        else:
            why = (
                "the program reported no metric" if spec == MetricsSpec() else "program.metrics found nothing"
            )
        hint = suggestion(self.files, printed, metric)
        return f"{why}, but {hint}" if hint else why
