"""Looks after one launched program and its trials, until it has ended."""

import math
import time
from collections.abc import Sequence
from typing import Any

from tuner.worker.claims import Claimer
from tuner.worker.diagnosis import Diagnosis
from tuner.worker.launch import Launch
from tuner.worker.watch import Watch

HANG_FACTOR = 3  # times the longest silence that the program has come out of
CANCEL_PATIENCE = 30.0
SHARED_FAILURE = "the process that it shared failed, so it goes on alone"


class Supervision:
    def __init__(self, launch: Launch, watches: Sequence[Watch], claimer: Claimer) -> None:
        self.launch = launch
        self.watches = watches
        self.started = time.monotonic()
        self._claimer = claimer
        self._version = watches[0].claim.version
        self._grace = float(self._version.request["grace_time"])
        self._next_beat = self.started + 1
        # A false alarm must not repeat itself.
        hangs = sum(attempt.detail.startswith("hung") for attempt in watches[0].earlier)
        self._hang_time = self._version.sweep.resources.hang_time * 2**hangs

    def stop_all(self, reason: str, patience: float) -> None:
        for watch in self.watches:
            watch.ask_to_stop(reason, patience=patience)

    def is_superseded(self) -> bool:
        return any(watch.attempt.is_superseded() for watch in self.watches)

    def tick(self, seconds: float) -> bool:
        """Whether the search was consulted, which may have made work for other workers."""
        self.launch.listen(seconds)
        if self.launch.silence > max(self._hang_time, HANG_FACTOR * self.launch.longest_silence):
            self.stop_all("hung", patience=0)
        reviewed = [self._review(watch) for watch in self.watches if watch.read_metrics()]
        if time.monotonic() >= self._next_beat:
            self._beat()
        overdue = [watch.is_overdue for watch in self.watches]
        if any(overdue) and all(w.is_overdue or w.reached_last_epoch for w in self.watches):
            self.launch.terminate()
        return any(reviewed)

    def _review(self, watch: Watch) -> bool:
        if watch.reason == "pause" and watch.ignores_stop_file:
            watch.give_up_pausing()
        if watch.reason or watch.reached_last_epoch:
            return False
        if not self._claimer.policy.is_due(watch.view(), watch.reviewed_epoch):
            return False
        watch.reviewed_epoch = watch.epochs
        watch.beat()
        self._claimer.look()
        verdict = self._claimer.policy.review(self._claimer.history(), watch.claim.spec.id)
        if verdict != "go":
            # A pause waits for the end of the epoch, however long that is.
            watch.ask_to_stop(verdict, patience=math.inf if verdict == "pause" else self._grace)
        return True

    def _beat(self) -> None:
        now = time.monotonic()
        self._next_beat = now + min(30.0, max(1.0, (now - self.started) / 20))
        for watch in self.watches:
            watch.beat()
        if self._claimer.ledger.version.sweep.search.gpu_hours is not None:
            self._claimer.look()
            if self._claimer.policy.over_budget(self._claimer.history()):
                self.stop_all("budget", patience=min(self._grace, CANCEL_PATIENCE))

    def finish(self, status: int, *, was_terminated: bool) -> list[dict[str, Any]]:
        for watch in self.watches:
            watch.read_metrics()
        failure = self.launch.diagnosis(status)
        if was_terminated and not self.launch.terminated:
            self.stop_all("preempted", patience=0)
        shared = len(self.watches) > 1
        if shared and failure and failure.cause in ("program", "gpu_memory", "host_memory"):
            failure = Diagnosis(None, f"{SHARED_FAILURE}\n{failure.detail}")
        return [
            watch.finish(None if shared and watch.reached_last_epoch else failure) for watch in self.watches
        ]
