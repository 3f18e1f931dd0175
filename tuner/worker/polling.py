"""How often a worker looks at things. A short trial needs quick answers; a shared file system needs few."""

import time


class Cadence:
    """How often to do something. The pause is a share of the time since it began, within bounds."""

    def __init__(self, share: float, shortest: float, longest: float) -> None:
        self._share, self._shortest, self._longest = share, shortest, longest
        self._began = time.monotonic()
        self._next = self._began + shortest

    @property
    def pause(self) -> float:
        return min(self._longest, max(self._shortest, self._share * (time.monotonic() - self._began)))

    def is_due(self) -> bool:
        """True once for each pause."""
        if time.monotonic() < self._next:
            return False
        self._next = time.monotonic() + self.pause
        return True
