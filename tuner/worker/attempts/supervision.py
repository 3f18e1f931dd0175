"""Looks after one launched program and its trials, until it has ended."""

import math
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from tuner.common.files import names_in
from tuner.common.state import MEMORY_CAUSES, Cause, Reason
from tuner.store.records import Ending
from tuner.store.trials.attempt import PREFIX
from tuner.store.trials.causes import REASON_WORDS
from tuner.store.trials.claims import Claimer
from tuner.store.trials.trial import MARK
from tuner.worker.attempts.diagnosis import Diagnosis
from tuner.worker.attempts.watch import Watch
from tuner.worker.polling import Cadence
from tuner.worker.ranks.launch import Launch
from tuner.worker.ranks.processes import processes_of, send

HANG_FACTOR = 3  # times the longest silence that the program has come out of
CANCEL_PATIENCE = 30.0
SILENCE_BEFORE_HINT = 120.0
LONGEST_TICK = 10.0  # a longer gap means that we were suspended, and the program with us
LONGEST_UNTOLD = 300.0  # seconds for which the other workers may not know what a trial has spent


class Supervision:
    def __init__(self, launch: Launch, watches: Sequence[Watch], claimer: Claimer) -> None:
        self.launch = launch
        self.watches = watches
        self.started = time.monotonic()
        self._claimer = claimer
        self._version = watches[0].claim.version
        self._grace = float(self._version.request.grace_time)
        self._next_hint = self.started + SILENCE_BEFORE_HINT
        self._next_reckoning = self.started + 1
        self._unheard = 0.0  # seconds since signs of life were looked for
        # A false alarm must not repeat itself.
        hangs = sum(attempt.reason == Reason.HUNG for attempt in watches[0].earlier)
        self._hang_time = self._version.sweep.resources.hang_time * 2**hangs
        self._ticks = Cadence(1 / 12, 0.05, 2.5)
        self._beats = Cadence(1 / 2, 1.0, 30.0)
        self.controls = Cadence(1 / 3, 0.5, 6.0)  # looks for a cancel, a stop or a successor

    def stop_all(self, reason: Reason, patience: float) -> None:
        for watch in self.watches:
            watch.ask_to_stop(reason, patience=patience)

    def check_trials(self) -> bool:
        """Stops those that are marked. True: a successor has one of them."""
        is_superseded = False
        for watch in self.watches:
            names = names_in(watch.claim.trial.folder)
            is_superseded |= f"{PREFIX}{watch.attempt.number + 1}" in names
            if MARK in names:
                patience = math.inf if self.watches[1:] else min(self._grace, CANCEL_PATIENCE)
                watch.ask_to_stop(Reason.MARKED, patience=patience)
        return is_superseded

    @property
    def pause(self) -> float:
        """Seconds until the next look. The moment between a save and the next epoch's end may be short."""
        usual = min(self._ticks.pause, max(0.05, self._next_reckoning - time.monotonic()))
        saves = self.watches[0].follower.saves
        return (
            min(usual, max(0.05, saves.interval / 10)) if saves and self.watches[0].waits_for_save else usual
        )

    def tick(self, seconds: float) -> bool:
        """Whether the search was consulted, which may have made work for other workers."""
        self._listen(seconds)
        is_beat_due = self._beats.is_due()
        reviewed = [self._review(watch) for watch in self.watches if watch.look(closely=is_beat_due)]
        if is_beat_due:
            self._beat()
        if time.monotonic() >= self._next_reckoning:
            self._keep_budget(has_beaten=is_beat_due)
        ending = [watch.is_to_be_ended() for watch in self.watches]
        if any(ending) and all(
            is_due or w.reached_last_epoch for is_due, w in zip(ending, self.watches, strict=True)
        ):
            self.launch.terminate()
        return any(reviewed)

    def _listen(self, seconds: float) -> None:
        self._unheard += min(seconds, LONGEST_TICK)
        if self._unheard >= self._hang_time / 20:
            self.launch.listen(self._unheard)
            self._unheard = 0.0
            if self.launch.silence > max(self._hang_time, HANG_FACTOR * self.launch.longest_silence):
                self.stop_all(Reason.HUNG, patience=0)

    def _review(self, watch: Watch) -> bool:
        if watch.reason == Reason.PAUSE and watch.ignores_stop_file:
            watch.give_up_pausing()
        if watch.reason or watch.reached_last_epoch:
            return False
        if not self._claimer.policy.is_due(watch.view(), watch.reviewed_epoch):
            return False
        watch.reviewed_epoch = watch.epochs
        watch.beat()
        self._claimer.look()
        self._claimer.tell(watch.claim.spec.id)
        verdict = self._claimer.policy.review(self._claimer.history(), watch.claim.spec.id)
        if verdict == "pause":
            watch.ask_to_stop(Reason.PAUSE, patience=math.inf)  # until the epoch's end, however long that is
        elif verdict == "stop":
            watch.ask_to_stop(Reason.STOP, patience=self._grace)
        return True

    def _beat(self) -> None:
        now = time.monotonic()
        for watch in self.watches:
            if now > self._next_hint:
                watch.note_silence(self.launch.printed())
            watch.beat()
        if now > self._next_hint:
            self._next_hint = now + (now - self.started)

    def _keep_budget(self, *, has_beaten: bool) -> None:
        """Looks come faster near the cap, and the time to save is cut to what is left of it."""
        now = time.monotonic()
        self._next_reckoning = now + LONGEST_UNTOLD
        if self._claimer.ledger.version.sweep.search.gpu_hours is None:
            return
        self._claimer.look()
        for watch in self.watches:
            if not has_beaten:
                watch.beat()
            self._claimer.tell(watch.claim.spec.id)
        policy, history = self._claimer.policy, self._claimer.history()
        seconds = policy.seconds_left(history)
        self._next_reckoning = now + min(LONGEST_UNTOLD, max(0.1, seconds / 30))
        if policy.over_budget(history, self.watches[0].claim.spec.id):
            self.stop_all(Reason.BUDGET, patience=min(self._grace, CANCEL_PATIENCE, seconds / 3))

    def finish(self, status: int, *, was_terminated: bool) -> list[Ending]:
        failure = self.launch.diagnosis(status)
        self.launch.tidy()
        exited = failure is None and not self.launch.terminated
        for watch in self.watches:
            send(processes_of(watch.follower.files), signal.SIGKILL)  # what srun left would keep the GPU
            with suppress(OSError):
                watch.look(closely=True)
            if was_terminated and not self.launch.terminated:
                watch.note_preemption()
        shared = len(self.watches) > 1
        if shared and failure and failure.cause in (Cause.PROGRAM, *MEMORY_CAUSES):
            reason = Reason.SHARED_FAILURE
            failure = Diagnosis(None, f"{REASON_WORDS[reason]}\n{failure.detail}", reason=reason)
        printed = self.launch.printed()
        traceback = self.launch.last_traceback() if exited else None
        return [
            watch.finish(
                None if shared and watch.reached_last_epoch else failure,
                exited=exited,
                printed=printed,
                traceback=traceback,
            )
            for watch in self.watches
        ]
