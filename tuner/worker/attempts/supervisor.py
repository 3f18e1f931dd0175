"""Follows one launched program to its end: hangs, the budget, and the search's verdict on its trials."""

import math
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from tuner.common.files import names_in
from tuner.common.state import MEMORY_CAUSES, Cause, Reason
from tuner.programs.pausing.processes import processes_of, send
from tuner.store.records import Ending
from tuner.store.trials.attempt import PREFIX
from tuner.store.trials.causes import REASON_WORDS
from tuner.store.trials.claims import Claimer
from tuner.store.trials.trial import MARK
from tuner.worker.attempts.diagnosis import Diagnosis
from tuner.worker.attempts.ending import finish
from tuner.worker.attempts.running import RunningAttempt
from tuner.worker.polling import Cadence
from tuner.worker.ranks.launch import Launch

HANG_FACTOR = 3  # times the longest silence that the program has come out of
CANCEL_PATIENCE = 30.0
SILENCE_BEFORE_HINT = 120.0
LONGEST_TICK = 10.0  # a longer gap means that we were suspended, and the program with us
LONGEST_UNTOLD = 300.0  # seconds for which the other workers may not know what a trial has spent


class Supervisor:
    def __init__(self, launch: Launch, runs: Sequence[RunningAttempt], claimer: Claimer) -> None:
        self.launch = launch
        self.runs = runs
        self.started = time.monotonic()
        self._claimer = claimer
        self._version = runs[0].claim.version
        self._grace = float(self._version.request.grace_time)
        self._next_hint = self.started + SILENCE_BEFORE_HINT
        self._next_budget_check = self.started + 1
        self._since_hang_check = 0.0  # seconds since signs of life were looked for
        # A false alarm must not repeat itself.
        hangs = sum(attempt.reason == Reason.HUNG for attempt in runs[0].earlier)
        self._hang_time = self._version.sweep.resources.hang_time * 2**hangs
        self._ticks = Cadence(1 / 12, 0.05, 5.0)
        self._beats = Cadence(1 / 2, 1.0, 30.0)
        self.controls = Cadence(1 / 3, 0.5, 9.0)  # looks for a cancel, a stop or a successor

    def stop_all(self, reason: Reason, patience: float) -> None:
        for run in self.runs:
            run.pauser.ask(reason, patience)

    def check_trials(self) -> bool:
        """Stop the trials that are marked to stop, and return whether a successor has one of them."""
        is_superseded = False
        for run in self.runs:
            names = names_in(run.claim.trial.folder)
            is_superseded |= f"{PREFIX}{run.attempt.number + 1}" in names
            if MARK in names:
                patience = math.inf if self.runs[1:] else min(self._grace, CANCEL_PATIENCE)
                run.pauser.ask(Reason.MARKED, patience)
        return is_superseded

    @property
    def seconds_to_next_look(self) -> float:
        """How long the worker may sleep before it looks at this program again."""
        usual = min(self._ticks.pause, max(0.05, self._next_budget_check - time.monotonic()))
        return min(usual, self.runs[0].pauser.seconds_to_next_look)

    def tick(self, seconds: float) -> bool:
        """Look at the program once.

        Returns whether the search was consulted, which may have made new work.
        """
        self._listen(seconds)
        is_beat_due = self._beats.is_due()
        reviewed = [self._review(run) for run in self.runs if run.look(closely=is_beat_due)]
        for run in self.runs:
            if run.check_entry(self.launch.printed) and self._version.sweep.program.unproven:
                self._claimer.tell(run.claim.spec.id)  # the other trials have waited for this
                reviewed.append(True)
        if is_beat_due:
            self._beat()
        if time.monotonic() >= self._next_budget_check:
            self._keep_budget(has_beaten=is_beat_due)
        ending = [run.pauser.is_to_be_ended() for run in self.runs]
        if any(ending) and all(
            is_due or run.pauser.is_at_end for is_due, run in zip(ending, self.runs, strict=True)
        ):
            self.launch.terminate()
        return any(reviewed)

    def _listen(self, seconds: float) -> None:
        self._since_hang_check += min(seconds, LONGEST_TICK)
        if self._since_hang_check >= self._hang_time / 20:
            self.launch.listen(self._since_hang_check)
            self._since_hang_check = 0.0
            if self.launch.silence > max(self._hang_time, HANG_FACTOR * self.launch.longest_silence):
                self.stop_all(Reason.HUNG, patience=0)

    def _review(self, run: RunningAttempt) -> bool:
        if run.pauser.reason or run.pauser.is_at_end:
            return False
        rehearsal = self._version.rehearsal
        if rehearsal and run.attempt.number == 1 and 0 < rehearsal.pause_after <= len(run.points):
            run.ask_to_pause(is_probe=True)
        if not self._claimer.policy.is_due(run.view(), run.reviewed_epoch):
            return False
        run.beat()
        self._claimer.look()
        self._claimer.tell(run.claim.spec.id)
        known, history = run.continuing.known(), self._claimer.history()
        verdict = self._claimer.policy.review(
            history, run.claim.spec.id, pausable=not known or known.continues
        )
        if verdict == "pause" and not known and not self._may_probe(run):
            return True  # it goes on, and is reviewed again at its next report
        run.reviewed_epoch = run.epochs
        if verdict == "pause":
            run.ask_to_pause(is_probe=not known)
        elif verdict == "stop":
            run.pauser.ask(Reason.STOP, self._grace)
        return True

    def _may_probe(self, run: RunningAttempt) -> bool:
        """Whether to pause this trial to see if it continues. After one point that could not be told."""
        running = [trial.id for trial in self._claimer.running()]
        return len(run.points) > 1 and run.continuing.elect(run.claim.spec.id, running)

    def _beat(self) -> None:
        now = time.monotonic()
        for run in self.runs:
            if now > self._next_hint:
                run.note_silence(self.launch.printed())
            run.note_memory()
            run.beat()
        if now > self._next_hint:
            self._next_hint = now + (now - self.started)

    def _keep_budget(self, *, has_beaten: bool) -> None:
        """Stop the trials at the budget's cap. Near it, looks come faster and the time to save is shorter."""
        now = time.monotonic()
        self._next_budget_check = now + LONGEST_UNTOLD
        if self._claimer.live.version.sweep.search.gpu_hours is None:
            return
        self._claimer.look()
        for run in self.runs:
            if not has_beaten:
                run.beat()
            self._claimer.tell(run.claim.spec.id)
        policy, history = self._claimer.policy, self._claimer.history()
        seconds = policy.seconds_left(history)
        self._next_budget_check = now + min(LONGEST_UNTOLD, max(0.1, seconds / 30))
        if policy.over_budget(history, self.runs[0].claim.spec.id):
            self.stop_all(Reason.BUDGET, patience=min(self._grace, CANCEL_PATIENCE, seconds / 3))

    def finish(self, status: int, *, was_terminated: bool) -> list[Ending]:
        failure = self.launch.diagnosis(status)
        self.launch.tidy()
        exited = failure is None and not self.launch.terminated
        for run in self.runs:
            send(processes_of(run.files), signal.SIGKILL)  # what srun left would keep the GPU
            with suppress(OSError):
                run.look(closely=True)
            if was_terminated and not self.launch.terminated:
                run.pauser.note_preemption()
        shared = len(self.runs) > 1
        if shared and failure and failure.cause in (Cause.PROGRAM, *MEMORY_CAUSES):
            reason = Reason.SHARED_FAILURE
            failure = Diagnosis(None, f"{REASON_WORDS[reason]}\n{failure.detail}", reason=reason)
        printed = self.launch.printed()
        traceback = self.launch.last_traceback() if exited else None
        return [
            finish(
                run,
                None if shared and run.pauser.is_at_end else failure,
                exited=exited,
                printed=printed,
                traceback=traceback,
            )
            for run in self.runs
        ]
