"""One running attempt: following its metrics, asking it to stop, and recording how it ended."""

import math
import os
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tuner.classic.log import format_log
from tuner.files import write_text
from tuner.metrics import Row, curve_of, divergence, summarise
from tuner.search.history import TrialView
from tuner.search.lengths import declared_length
from tuner.space.names import job_name
from tuner.store.causes import may_retry, stalled
from tuner.worker.claims import Claim
from tuner.worker.diagnosis import Diagnosis

# Why a program is asked to stop, and the outcome when it has. A later reason overrides an earlier one.
OUTCOMES = {
    "pause": "paused",
    "budget": "paused",
    "time limit": "interrupted",
    "preempted": "interrupted",
    "hung": "interrupted",
    "cancel": "cancelled",
    "stop": "stopped",
    "diverged": "diverged",
}
DETAILS = {
    "budget": "the gpu_hours budget is spent",
    "time limit": "time limit",
    "preempted": "preempted, or its job was cancelled",
    "hung": "hung: no sign of life for longer than resources.hang_time",
}
# A program that looks only between epochs may report the one it had just ended, and one more.
EPOCHS_TO_NOTICE = 2


class Watch:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.attempt = claim.attempt
        self.earlier = claim.trial.attempts()[: claim.attempt.number - 1]
        self.rows: list[Row] = []
        self.seconds = self.gpu_hours = 0.0
        self.pausable = True
        self.reason: str | None = None
        self.reviewed_epoch = 0
        self.seconds_to_advance: float | None = None
        self._metric = claim.version.sweep.search.metric
        self._metrics_size = -1
        self._was_asked = False
        self._deadline = math.inf
        self._epochs_when_asked = 0
        self._first_position = 0.0

    @property
    def job_name(self) -> str:
        spec = self.claim.spec
        return job_name(spec.run, spec.config, self.claim.trial.folder.parent.parent.name)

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
        try:
            # Opening, unlike stat, makes NFS look for what another node wrote.
            with self.attempt.metrics_file.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
        except OSError:
            return False
        if size == self._metrics_size:
            return False
        self._metrics_size = size
        self.rows, _ = self.attempt.rows(still_written=True)
        with suppress(OSError):  # a convenience, which must not end a trial
            write_text(self.attempt.classic_log, format_log(self.rows), durable=False)
        if divergence(self.rows, self._metric):
            self.ask_to_stop("diverged", patience=10)
        return True

    def view(self) -> TrialView:
        spec = self.claim.spec
        curve = curve_of(self.rows, self._metric)
        return TrialView(
            spec.id, spec.params, "running", curve, confirms=spec.confirms, pausable=self.pausable
        )

    def ask_to_stop(self, reason: str, *, patience: float) -> None:
        """After `patience` seconds it is terminated."""
        self._deadline = min(self._deadline, time.monotonic() + patience)
        if self.reason is None:
            with suppress(OSError):  # with a full disk, patience runs out instead
                self.attempt.stop_file.touch()
            self._epochs_when_asked = int(self.attempt.position(self.attempt.rows(still_written=True)[0]))
        order = list(OUTCOMES)
        if self.reason is None or order.index(reason) > order.index(self.reason):
            self.reason, self._was_asked = reason, True

    @property
    def ignores_stop_file(self) -> bool:
        is_own = self.claim.version.sweep.command is not None
        return is_own and self.reason is not None and self.epochs > self._epochs_when_asked + EPOCHS_TO_NOTICE

    def give_up_pausing(self) -> None:
        """Terminating it would lose its work, so the search is asked again: go on, or stop for good."""
        self.attempt.stop_file.unlink(missing_ok=True)
        self.pausable, self.reason, self._deadline, self.reviewed_epoch = False, None, math.inf, 0
        self.beat()

    @property
    def is_overdue(self) -> bool:
        # Until the time limit, a program that ignores the file is still doing useful work.
        no_use_waiting = self.ignores_stop_file and self.reason not in ("pause", "time limit")
        return no_use_waiting or time.monotonic() >= self._deadline

    def charge(self, seconds: float, gpus: float) -> None:
        self.seconds += seconds
        self.gpu_hours += seconds * gpus / 3600
        self._note_advance()

    def _note_advance(self) -> None:
        if self.seconds_to_advance is None:
            reported = self.attempt.progress().get("position")
            position = max(self.epochs, reported if isinstance(reported, int | float) else 0)
            if position > self._first_position:
                self.seconds_to_advance = self.seconds

    def beat(self) -> None:
        with suppress(OSError):
            self.attempt.beat(self._usage())

    def _usage(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "gpu_hours": self.gpu_hours, "pausable": self.pausable}

    def finish(self, failure: Diagnosis | None) -> dict[str, Any]:
        """Record the end. `failure` is None when the program exited 0, or when we terminated it."""
        self.read_metrics()
        self.rows, _ = self.attempt.rows()
        self._note_advance()  # its first report may have come with its end
        outcome, cause, detail = self._outcome(failure)
        position = self.attempt.position(self.rows)
        retry = cause is not None and may_retry(cause, self.earlier)
        if outcome == "interrupted":
            this = replace(
                self.attempt.record(is_last=True), outcome=outcome, detail=detail, position=position
            )
            if why := stalled([*self.earlier, this]):
                outcome, cause, detail = "failed", "no_progress", why
        ending = {"outcome": outcome, "cause": cause, "detail": detail, "retry": retry, "position": position}
        ending["node"] = failure.node if failure else None
        summary = summarise(self.claim.trial.rows(), self._metric, self.claim.trial.total_damage())
        self.attempt.end(ending | self._usage() | {"summary": summary})
        return ending

    def _outcome(self, failure: Diagnosis | None) -> tuple[str, str | None, str]:
        if where := divergence(self.rows, self._metric):
            return "diverged", None, where
        if failure is None and self.reached_last_epoch and self.reason != "hung":
            return "completed", None, ""
        if self.reason and (failure is None or failure.cause != "disk"):
            return OUTCOMES[self.reason], None, DETAILS.get(self.reason, "")
        if failure:
            return "failed" if failure.cause else "interrupted", failure.cause, failure.detail
        if self._was_asked and self.epochs < (declared_length(self.claim.spec.params) or 0):
            return "paused", None, ""  # it saw the stop file after all, just before that was taken back
        return "completed", None, ""
