"""Signals as flags, and a sleep that any of them ends."""

import os
import select
import signal
from contextlib import suppress


class Signals:
    def __init__(self) -> None:
        self.warned = False  # of the time limit
        self.terminated = False
        self._wakeup, writing = os.pipe()
        os.set_blocking(self._wakeup, False)
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: object) -> None:
        self.warned |= number == signal.SIGUSR1
        self.terminated |= number in (signal.SIGTERM, signal.SIGINT)

    def sleep(self, seconds: float) -> None:
        """Sleep until a signal comes or a child exits, or at most so long."""
        select.select([self._wakeup], [], [], seconds)
        with suppress(BlockingIOError):
            os.read(self._wakeup, 4096)
