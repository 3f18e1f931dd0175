"""What breaks off training: signals, the stop file, the checkpoint timer and divergence."""

import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SAVE, STOP, TERMINATED, INTERRUPTED, DIVERGED, MID_EPOCH = (1 << bit for bit in range(6))
LEAVE = STOP | TERMINATED | INTERRUPTED
BY_SIGNAL: dict[int, int] = {signal.SIGTERM: TERMINATED, signal.SIGINT: INTERRUPTED}
STOP_FILE_SECONDS = 0.2  # between looks: it lies on shared storage
VALIDATION_GRACE_SECONDS = 3.0  # a validation that ends this soon after a stop is worth finishing


def status_for(events: int) -> int:
    if events & INTERRUPTED:
        return 128 + signal.SIGINT
    return 128 + signal.SIGTERM if events & TERMINATED else 0


class Signals:
    """Handles SIGTERM and SIGINT from its creation on. They end the process at once until `defer`."""

    def __init__(self) -> None:
        self._received = 0
        self._deferring = False
        self._launcher = os.environ.get("TUNE_LAUNCHER_PID")
        signal.signal(signal.SIGTERM, self._handle)
        signal.signal(signal.SIGINT, self._handle)

    @property
    def received(self) -> int:
        """The first signal's number, or 0. Ranks whose launcher was killed must not train on as orphans."""
        if not self._received and self._launcher and self._launcher != str(os.getppid()):
            self._received = signal.SIGTERM
        return self._received

    def defer(self) -> None:
        """From now on, only note a signal and do not exit, since there is work to lose."""
        self._deferring = True

    @contextmanager
    def undeferred(self) -> Iterator[None]:
        """A context in which a signal ends the process at once, for a long call such as compiling."""
        deferring, self._deferring = self._deferring, False
        try:
            yield
        finally:
            self._deferring = deferring

    def _handle(self, number: int, frame: object) -> None:
        insisting = number == signal.SIGINT and self._received
        if insisting or not self._deferring:
            os._exit(128 + number)
        self._received = self._received or number


class Interrupts:
    def __init__(self, signals: Signals, stop_file: Path, save_seconds: float, is_main: bool) -> None:
        self._signals, self._stop_file = signals, stop_file
        self._save_seconds, self._is_main = save_seconds, is_main
        self._looked = self._saved = time.monotonic()
        self._stop_seen = False
        self._deadline = math.inf  # for a validation that is under way

    def events(self, *, fresh: bool = False) -> int:
        """The bits of what calls for a break. Only rank 0 keeps the timer and reads the stop file."""
        events = BY_SIGNAL.get(self._signals.received, 0)
        if self._is_main and self._stop_asked(fresh):
            events |= STOP
        if self._is_main and time.monotonic() - self._saved >= self._save_seconds:
            events |= SAVE
        return events

    def note_saved(self) -> None:
        self._saved = time.monotonic()

    def ends_validation(self, already_agreed: int) -> bool:
        """Whether to break off validating. Ranks do not communicate then, so each looks for itself."""
        if already_agreed & LEAVE or self._signals.received or self._stop_asked(False):
            self._deadline = min(self._deadline, time.monotonic() + VALIDATION_GRACE_SECONDS)
        return time.monotonic() > self._deadline

    def _stop_asked(self, fresh: bool) -> bool:
        if not self._stop_seen and (fresh or time.monotonic() - self._looked >= STOP_FILE_SECONDS):
            self._looked, self._stop_seen = time.monotonic(), self._stop_file.exists()
        return self._stop_seen
