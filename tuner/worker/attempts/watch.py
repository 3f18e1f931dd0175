"""One running attempt: asking it to stop, and recording how it ended."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.common.files import size_of
from tuner.common.state import Cause, Outcome, Reason, State
from tuner.metrics.records import last_numbers
from tuner.programs.code import FrozenCode
from tuner.search.history import TrialView
from tuner.space.names import job_name
from tuner.space.program import MetricsSpec
from tuner.store.records import Ending, Usage
from tuner.store.trials.causes import REASON_WORDS, may_retry, stalled
from tuner.store.trials.claims import Claim
from tuner.worker.attempts import notes as findings
from tuner.worker.attempts.diagnosis import Diagnosis, Traceback
from tuner.worker.attempts.following import Follower
from tuner.worker.attempts.guard import end_between_saves

# A program that looks only between epochs may report the one it had just ended, and one more.
REPORTS_TO_NOTICE = 2
LONGEST_SAVE = 300.0  # seconds for which a save holds off an end that is overdue
FLUSH_SECONDS = 1.0  # by which a crashed program's last reports may follow its traceback
FOR_GOOD = (Reason.STOP, Reason.MARKED, Reason.DIVERGED)


class Watch:
    def __init__(self, claim: Claim, code: FrozenCode) -> None:
        self.claim = claim
        self.attempt = claim.attempt
        self.earlier = claim.trial.attempts()[: claim.attempt.number - 1]
        self.follower = Follower(claim, code)
        self.usage = Usage()
        self.reason: Reason | None = None  # why it was asked to stop
        self.reviewed_epoch = 0.0
        self.seconds_to_advance: float | None = None
        self._program, self._spec = claim.version.program, claim.version.sweep.program
        self._may_be_cut_short = False  # so its exit status 0 does not say that it is complete
        self._deadline = math.inf
        self._asked = _Moment(self.follower)
        self._first_position = 0.0
        self._reports_at_start = 0

    @property
    def job_name(self) -> str:
        spec = self.claim.spec
        return job_name(spec.run, spec.config, self.claim.trial.out.name)

    @property
    def epochs(self) -> float:
        return self.follower.points.progress

    @property
    def reached_last_epoch(self) -> bool:
        """For certain."""
        points = self.follower.points
        return self._has_its_length if self._program.obeys_stop_file else points.is_surely_at_end

    @property
    def _has_its_length(self) -> bool:
        return self.epochs >= (self.follower.points.axis.end or math.inf)

    def prepare(self) -> None:
        self.follower.prepare()
        self.reviewed_epoch = self.epochs
        self._first_position = self.attempt.position(self.epochs)
        self._reports_at_start = self.follower.points.reports
        with suppress(OSError):  # some file systems have no links
            self.claim.trial.link_classic_log(self.job_name)

    def look(self, *, closely: bool = False) -> bool:
        """Whether it has reported anything new. Its checkpoints are looked at only where that can matter."""
        follower = self.follower
        has_news = follower.read()
        if has_news or closely or self.reason:
            follower.look_at_saves()
            if follower.saved_points != self.usage.saved_points:
                self.beat()
        if closely:
            follower.write_classic_log()
        if closely or has_news:
            self._note_advance()
        if has_news and follower.points.where_diverged():
            self.ask_to_stop(Reason.DIVERGED, patience=10)
        if follower.started_over and not self.usage.started_over:
            self.usage.started_over, self.reviewed_epoch = True, 0
            self._never_pause(findings.STARTED_OVER)
        is_due = has_news and self.usage.pausable and self._is_time_to_check()
        if is_due and (why := findings.about_checkpoint(follower, has_ended=False)):
            self._never_pause(why)
        return has_news

    def _is_time_to_check(self) -> bool:
        reports = self.follower.points.reports - self._reports_at_start
        return reports > 1 and reports.bit_count() == 1  # ever more seldom, since it walks the folder

    def view(self) -> TrialView:
        spec, curve = self.claim.spec, self.follower.points.curve()
        return TrialView(
            spec.id, spec.params, State.RUNNING, curve, confirms=spec.confirms, pausable=self.usage.pausable
        )

    def ask_to_stop(self, reason: Reason, *, patience: float) -> None:
        """After `patience` seconds it is terminated."""
        self._deadline = min(self._deadline, time.monotonic() + patience)
        if self.reason is None:
            if not self.follower.pattern:
                self._may_be_cut_short = True
                with suppress(OSError):  # with a full disk, patience runs out instead
                    self.attempt.stop_file.touch()
            self._asked = _Moment(self.follower)
        if reason.overrides(self.reason):
            self.reason = reason

    def note_preemption(self) -> None:
        """Slurm signals the program too, which may then exit 0 before its end."""
        self.ask_to_stop(Reason.PREEMPTED, patience=0)
        self._may_be_cut_short = True

    @property
    def ignores_stop_file(self) -> bool:
        if self.reason is None or self._program.obeys_stop_file or self.follower.pattern:
            return False
        return self._has_gone_on

    @property
    def _has_gone_on(self) -> bool:
        """Since it was asked. Where its reports are not epochs, it gets the time that a save may take."""
        points = self.follower.points
        if points.reports <= self._asked.reports + REPORTS_TO_NOTICE:
            return False
        if points.counts_epochs:
            return self.epochs > math.ceil(self._asked.progress) + REPORTS_TO_NOTICE
        return time.monotonic() - self._asked.time > self.claim.version.request.grace_time

    def give_up_pausing(self) -> None:
        """Terminating it would lose its work, so the search is asked again: go on, or stop for good."""
        self.attempt.stop_file.unlink(missing_ok=True)
        self._asked = _Moment(self.follower)
        self._never_pause("")

    def _never_pause(self, note: str) -> None:
        self.usage.pausable, self.usage.note = False, note or self.usage.note
        if self.reason == Reason.PAUSE:
            self.reason, self._deadline, self.reviewed_epoch = None, math.inf, 0
        self.beat()

    @property
    def waits_for_save(self) -> bool:
        return self.reason is not None and self.follower.pattern is not None

    def is_to_be_ended(self) -> bool:
        saves, points = self.follower.saves, self.follower.points
        if self.reason == Reason.STOP and not points.is_counted and self.epochs == points.axis.end:
            return time.monotonic() >= self._deadline  # nothing is left to save by it, and it may have won
        if self.waits_for_save and saves:
            is_hopeless = self.reason == Reason.HUNG or time.monotonic() >= self._deadline + LONGEST_SAVE
            return is_hopeless or end_between_saves(self.follower.files, saves, self._loses_nothing)
        # Until the time limit, a program that ignores the file is still doing useful work.
        no_use_waiting = self.ignores_stop_file and self.reason not in (Reason.PAUSE, Reason.TIME_LIMIT)
        return no_use_waiting or time.monotonic() >= self._deadline

    def _loses_nothing(self) -> bool:
        if self.reason in FOR_GOOD or time.monotonic() >= self._deadline:
            return True
        self.follower.read()
        saves = self.follower.saves
        assert saves
        is_fresh = saves.count > (self._asked.saves if self.reason == Reason.TIME_LIMIT else 0)
        is_about_to_exit = self.reason == Reason.PAUSE and self.epochs == self.follower.points.axis.end
        return (
            is_fresh and saves.covered >= self._asked.points and not (saves.owes_report or is_about_to_exit)
        )

    def charge(self, seconds: float, gpus: float) -> None:
        self.usage.seconds += seconds
        self.usage.gpu_hours += seconds * gpus / 3600

    def _note_advance(self) -> None:
        if self.seconds_to_advance is None:
            reported = self.attempt.progress().get("position")
            position = max(self.epochs, reported if isinstance(reported, int | float) else 0)
            if position > self._first_position:
                self.seconds_to_advance = self.usage.seconds

    def beat(self) -> None:
        """Of a long metrics file it holds a summary, which spares every reader the whole."""
        follower = self.follower
        self.usage.saved_points = follower.saved_points
        self._note_numbers()
        with suppress(OSError):
            self.attempt.beat(self.usage, None if follower.is_small else follower.points.summary(0))

    def _note_numbers(self) -> None:
        if wanted := self.claim.version.sweep.search.numbers:
            self.usage.numbers = last_numbers([self.follower.points.latest], wanted)

    def note_silence(self, printed: Sequence[str]) -> None:
        if not self._program.obeys_stop_file and not self.follower.points and not self.usage.started_over:
            self.usage.note = f"so far {findings.why_silent(self.follower, self._spec, printed)}"

    def finish(
        self,
        failure: Diagnosis | None,
        *,
        exited: bool = False,
        printed: Sequence[str] = (),
        traceback: Traceback | None = None,
    ) -> Ending:
        """Record the end. `exited`: with status 0, and not at our hand. `printed`: its last lines."""
        follower = self.follower
        with suppress(OSError):
            follower.read_rest(has_exited=exited)
            self.look(closely=True)
        if traceback and (crash := self._hidden_crash(traceback)):
            failure, exited = crash, False
        ending = self._ending(failure, exited)
        self.usage.saved_points = follower.saved_points
        if exited and not follower.pattern:
            self.usage.saved_points = len(follower.points)
        if self.usage.note.startswith("so far "):
            self.usage.note = ""
        if ending.outcome == Outcome.COMPLETED and not self._program.obeys_stop_file:
            ending = self._checked(printed)
        if breach := follower.isolation.breach(None):
            ending = Ending(Outcome.FAILED, Cause.ISOLATION, detail=breach)
        follower.isolation.clear()
        ending = self._unless_stalled(replace(ending, position=self.attempt.position(self.epochs)))
        damaged = self.claim.trial.damage_before(self.attempt) + follower.reports.damaged
        self._note_numbers()
        with suppress(OSError):
            self.usage.checkpoint_bytes = self.claim.trial.checkpoint_bytes()
            whole = sum(map(size_of, [self.claim.trial.folder, *self.claim.trial.log_files()]))
            self.usage.other_bytes = max(0, whole - self.usage.checkpoint_bytes)
        self.attempt.end(ending, self.usage, follower.points.summary(damaged))
        return ending

    def _hidden_crash(self, traceback: Traceback) -> Diagnosis | None:
        """A pipe or a catch-all hides a crash's exit status. One after the last epoch does no harm."""
        has_gone_on = self.follower.last_report > traceback.time + FLUSH_SECONDS
        if self._program.obeys_stop_file or self._has_its_length or has_gone_on:
            return None
        if self.follower.points.axis.end is None:
            self.usage.note = findings.HIDDEN_CRASH
            return None
        return replace(traceback.diagnosis, detail=f"{traceback.diagnosis.detail}\n{findings.HIDDEN_CRASH}")

    def _ending(self, failure: Diagnosis | None, exited: bool) -> Ending:
        is_complete = failure is None and self._is_complete(exited)
        if is_complete:
            self.follower.points.complete()
        if failure and failure.diverged:
            return Ending(Outcome.DIVERGED, detail=failure.detail)
        has_ended = is_complete or (failure is not None and failure.cause == Cause.PROGRAM)
        if where := self.follower.points.where_diverged(has_ended=has_ended):
            return Ending(Outcome.DIVERGED, detail=where)
        if is_complete:
            return Ending(Outcome.COMPLETED)
        if self.reason and (failure is None or failure.cause != Cause.DISK):
            return Ending(self.reason.outcome, reason=self.reason, detail=REASON_WORDS.get(self.reason, ""))
        if failure and failure.cause:
            retry = may_retry(failure.cause, self.earlier)
            return Ending(
                Outcome.FAILED, failure.cause, detail=failure.detail, retry=retry, node=failure.node
            )
        if failure:
            return Ending(Outcome.INTERRUPTED, reason=failure.reason, detail=failure.detail)
        return Ending(Outcome.PAUSED)  # it saw the stop file after all, just before that was taken back

    def _is_complete(self, exited: bool) -> bool:
        """When in doubt it is not: started again, a program that has ended merely exits."""
        if self._program.obeys_stop_file and self.reached_last_epoch:
            return self.reason != Reason.HUNG
        if not exited:
            return False
        if not self._may_be_cut_short or self.reached_last_epoch:
            return True
        points = self.follower.points
        if self.reason is None:  # the stop file was taken back
            has_ended = points.counts_epochs and self._has_its_length
            return has_ended or points.reports > self._asked.reports + REPORTS_TO_NOTICE
        return points.counts_epochs and self.ignores_stop_file and self._has_its_length

    def _checked(self, printed: Sequence[str]) -> Ending:
        """The ending of one that ran to its end, which shows whether the entry describes it rightly."""
        follower = self.follower
        if not follower.points:
            why = findings.why_silent(follower, self._spec, printed)
            if self._spec.metrics != MetricsSpec():
                return Ending(Outcome.FAILED, Cause.NO_METRIC, detail=why)
            self.usage.note = why
        elif why := findings.about_checkpoint(follower, has_ended=True):
            self.usage.pausable, self.usage.note = False, why
        elif follower.points.has_overrun:
            self.usage.pausable, self.usage.note = False, findings.overran(follower)
            follower.cut_overrun()
        else:
            self.usage.note = findings.about_progress(follower) or self.usage.note
        return Ending(Outcome.COMPLETED)

    def _unless_stalled(self, ending: Ending) -> Ending:
        if ending.outcome != Outcome.INTERRUPTED:
            return ending
        this = replace(
            self.attempt.record(is_last=True),
            outcome=ending.outcome,
            reason=ending.reason,
            detail=ending.detail,
            position=ending.position,
        )
        why = stalled([*self.earlier, this])
        return (
            Ending(Outcome.FAILED, Cause.NO_PROGRESS, detail=why, position=ending.position) if why else ending
        )


class _Moment:
    """How far an attempt was when it was asked to stop."""

    def __init__(self, follower: Follower) -> None:
        self.time = time.monotonic()
        self.progress = follower.points.progress
        self.points, self.reports = len(follower.points), follower.points.reports
        self.saves = follower.saves.count if follower.saves else 0
