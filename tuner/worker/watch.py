"""One running attempt: following its metrics, asking it to stop, and recording how it ended."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from tuner.classic.log import format_log
from tuner.files import write_text
from tuner.metrics import Row, curve_of, divergence, summarise
from tuner.programs.program import declared_length
from tuner.search.history import TrialView
from tuner.space.names import job_name
from tuner.state import Cause, Outcome, Reason, State
from tuner.store.causes import REASON_WORDS, may_retry, stalled
from tuner.store.claims import Claim
from tuner.store.records import Ending, Usage
from tuner.worker.diagnosis import Diagnosis

# A program that looks only between epochs may report the one it had just ended, and one more.
EPOCHS_TO_NOTICE = 2


class Watch:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.attempt = claim.attempt
        self.earlier = claim.trial.attempts()[: claim.attempt.number - 1]
        self.rows: list[Row] = []
        self.usage = Usage()
        self.reason: Reason | None = None  # why it was asked to stop
        self.reviewed_epoch = 0
        self.seconds_to_advance: float | None = None
        self._metric = claim.version.sweep.search.metric
        self._source = claim.version.program.metric_source(self.attempt.files)
        self._was_asked = False
        self._deadline = math.inf
        self._epochs_when_asked = 0
        self._first_position = 0.0

    @property
    def job_name(self) -> str:
        spec = self.claim.spec
        return job_name(spec.run, spec.config, self.claim.trial.out.name)

    @property
    def epochs(self) -> int:
        return int(self.rows[-1]["epoch"]) if self.rows else 0

    @property
    def reached_last_epoch(self) -> bool:
        target = self.claim.spec.params.get("epoch")
        return isinstance(target, int | float) and self.epochs >= target

    def prepare(self) -> None:
        self.claim.hand_over()
        self.read_metrics()
        self.reviewed_epoch = self.epochs
        self._first_position = self.attempt.position(self.rows)
        with suppress(OSError):  # some file systems have no links
            self.claim.trial.link_classic_log(self.job_name)

    def read_metrics(self) -> bool:
        """Whether there is anything new."""
        if not self._source.poll():
            return False
        self.rows, _ = self.attempt.rows(still_written=True)
        with suppress(OSError):  # a convenience, which must not end a trial
            write_text(self.attempt.classic_log, format_log(self.rows), durable=False)
        if divergence(self.rows, self._metric):
            self.ask_to_stop(Reason.DIVERGED, patience=10)
        return True

    def view(self) -> TrialView:
        spec = self.claim.spec
        curve = curve_of(self.rows, self._metric)
        return TrialView(
            spec.id, spec.params, State.RUNNING, curve, confirms=spec.confirms, pausable=self.usage.pausable
        )

    def ask_to_stop(self, reason: Reason, *, patience: float) -> None:
        """After `patience` seconds it is terminated."""
        self._deadline = min(self._deadline, time.monotonic() + patience)
        if self.reason is None:
            with suppress(OSError):  # with a full disk, patience runs out instead
                self.attempt.stop_file.touch()
            self._epochs_when_asked = int(self.attempt.position(self.attempt.rows(still_written=True)[0]))
        if reason.overrides(self.reason):
            self.reason, self._was_asked = reason, True

    @property
    def ignores_stop_file(self) -> bool:
        if self.reason is None or self.claim.version.program.obeys_stop_file:
            return False
        return self.epochs > self._epochs_when_asked + EPOCHS_TO_NOTICE

    def give_up_pausing(self) -> None:
        """Terminating it would lose its work, so the search is asked again: go on, or stop for good."""
        self.attempt.stop_file.unlink(missing_ok=True)
        self.usage.pausable = False
        self.reason, self._deadline = None, math.inf
        self.reviewed_epoch = 0
        self.beat()

    @property
    def is_overdue(self) -> bool:
        # Until the time limit, a program that ignores the file is still doing useful work.
        no_use_waiting = self.ignores_stop_file and self.reason not in (Reason.PAUSE, Reason.TIME_LIMIT)
        return no_use_waiting or time.monotonic() >= self._deadline

    def charge(self, seconds: float, gpus: float) -> None:
        self.usage.seconds += seconds
        self.usage.gpu_hours += seconds * gpus / 3600
        self._note_advance()

    def _note_advance(self) -> None:
        if self.seconds_to_advance is None:
            reported = self.attempt.progress().get("position")
            position = max(self.epochs, reported if isinstance(reported, int | float) else 0)
            if position > self._first_position:
                self.seconds_to_advance = self.usage.seconds

    def beat(self) -> None:
        with suppress(OSError):
            self.attempt.beat(self.usage)

    def finish(self, failure: Diagnosis | None) -> Ending:
        """Record the end. `failure` is None when the program exited 0, or when we terminated it."""
        self.read_metrics()
        self.rows, _ = self.attempt.rows()
        self._note_advance()  # its first report may have come with its end
        ending = replace(self._ending(failure), position=self.attempt.position(self.rows))
        if ending.outcome == Outcome.INTERRUPTED:
            this = replace(
                self.attempt.record(is_last=True),
                outcome=ending.outcome,
                reason=ending.reason,
                detail=ending.detail,
                position=ending.position,
            )
            if why := stalled([*self.earlier, this]):
                ending = Ending(Outcome.FAILED, Cause.NO_PROGRESS, detail=why, position=ending.position)
        summary = summarise(self.claim.trial.rows(), self._metric, self.claim.trial.total_damage())
        self.attempt.end(ending, self.usage, summary)
        return ending

    def _ending(self, failure: Diagnosis | None) -> Ending:
        if where := divergence(self.rows, self._metric):
            return Ending(Outcome.DIVERGED, detail=where)
        if failure is None and self.reached_last_epoch and self.reason != Reason.HUNG:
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
        if self._was_asked and self.epochs < (declared_length(self.claim.spec.params) or 0):
            return Ending(Outcome.PAUSED)  # it saw the stop file after all, just before that was taken back
        return Ending(Outcome.COMPLETED)
