"""SIGTERM and Ctrl-C: leave at once while nothing can be lost, else at the next step, after saving."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Signals:
    def __init__(self) -> None:
        self._received = 0
        self._deferring = False
        self._launcher = os.environ.get("TUNE_LAUNCHER_PID")

    def listen(self) -> None:
        signal.signal(signal.SIGTERM, self._handle)
        signal.signal(signal.SIGINT, self._handle)

    @property
    def received(self) -> int:
        """The first signal's number, or 0. Ranks whose launcher was killed must not train on as orphans."""
        if not self._received and self._launcher and self._launcher != str(os.getppid()):
            self._received = signal.SIGTERM
        return self._received

    def defer(self) -> None:
        """From now on there is work to lose."""
        self._deferring = True

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For a long call with nothing to lose, such as compiling."""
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
