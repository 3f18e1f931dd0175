"""Why a rank wants all ranks to break off training, as bits that can be combined across ranks."""

import signal
import time
from pathlib import Path

from tuner.train.signals import Signals

SAVE, STOP, TERMINATED, INTERRUPTED, DIVERGED, MID_EPOCH = (1 << bit for bit in range(6))
LEAVE = STOP | TERMINATED | INTERRUPTED
BY_SIGNAL: dict[int, int] = {signal.SIGTERM: TERMINATED, signal.SIGINT: INTERRUPTED}
STOP_FILE_SECONDS = 0.2  # between looks: it lies on shared storage
VALIDATION_GRACE_SECONDS = 3.0  # a validation that ends this soon after a stop is worth finishing


def status_for(calls: int) -> int:
    if calls & INTERRUPTED:
        return 128 + signal.SIGINT
    return 128 + signal.SIGTERM if calls & TERMINATED else 0


class Interrupts:
    def __init__(self, signals: Signals, stop_file: Path, save_seconds: float, is_leader: bool) -> None:
        self._signals, self._stop_file = signals, stop_file
        self._save_seconds, self._is_leader = save_seconds, is_leader
        self._looked = self._saved = time.monotonic()
        self._stop_seen = False
        self._leaving_since: float | None = None

    def calls(self, *, fresh: bool = False) -> int:
        """Only rank 0 keeps the timer and reads the stop file."""
        calls = BY_SIGNAL.get(self._signals.received, 0)
        if self._is_leader:
            calls |= STOP * self._stop_asked(fresh) | SAVE * (
                time.monotonic() - self._saved >= self._save_seconds
            )
        return calls

    def note_saved(self) -> None:
        self._saved = time.monotonic()

    def ends_validation(self, already_agreed: int) -> bool:
        """Ranks validate without a word between them, so here each looks for itself."""
        if self._leaving_since is None and (
            already_agreed & LEAVE or self._signals.received or self._stop_asked(False)
        ):
            self._leaving_since = time.monotonic()
        return (
            self._leaving_since is not None
            and time.monotonic() - self._leaving_since > VALIDATION_GRACE_SECONDS
        )

    def _stop_asked(self, fresh: bool) -> bool:
        if not self._stop_seen and (fresh or time.monotonic() - self._looked >= STOP_FILE_SECONDS):
            self._looked, self._stop_seen = time.monotonic(), self._stop_file.exists()
        return self._stop_seen
