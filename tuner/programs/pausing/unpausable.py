"""Ending a program that is known not to continue. A search lets it run, or stops it for good."""

from tuner.common.state import Reason
from tuner.programs.pausing.pauser import Pauser


class Unpausable(Pauser):
    def uses_stop_file(self, reason: Reason) -> bool:
        return False

    def _end_if_due(self) -> bool:
        if self.reason in (Reason.PAUSE, Reason.TIME_LIMIT):
            return self._is_overdue  # ending it would lose its work, and it may yet finish
        return self._is_overdue or not self._was_told or self._ignores_request
