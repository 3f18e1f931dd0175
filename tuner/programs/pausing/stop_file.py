"""Pausing a program that saves and exits by itself once the stop file exists."""

from tuner.common.state import Reason
from tuner.programs.pausing.continuation import Finding
from tuner.programs.pausing.pauser import HOW_TO_PAUSE, Pauser


class StopFile(Pauser):
    def uses_stop_file(self, reason: Reason) -> bool:
        return True

    def look(self, *, closely: bool = False) -> None:
        super().look(closely=closely)
        if self.reason == Reason.PAUSE and self._ignores_request:
            self._finding = Finding(False, f"the program does not look for the stop file; {HOW_TO_PAUSE}")

    def _end_if_due(self) -> bool:
        # Until the time limit, a program that ignores the file is still doing useful work.
        is_waited_for = self.reason in (Reason.PAUSE, Reason.TIME_LIMIT) or not self._ignores_request
        return self._is_overdue or not is_waited_for


class TrainerStopFile(StopFile):
    """The built-in trainer surely obeys, saves atomically and reports an epoch only at its end.

    So its saves need no watching, and a failure is never their fault.
    """

    _ignores_request = False

    def prepare(self, recorded: int | None) -> int | None:
        return None if any(self._files.checkpoints.glob("*")) else 0

    def look(self, *, closely: bool = False) -> None:
        return

    @property
    def is_at_end(self) -> bool:
        return self.has_its_length

    def is_complete(self, *, exited: bool) -> bool:
        return self.reason != Reason.HUNG if self.is_at_end else exited and not self._was_told

    def finish(self, *, exited: bool, is_complete: bool) -> None:
        return
