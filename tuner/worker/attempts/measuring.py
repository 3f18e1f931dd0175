"""What an attempt shows about the jobs that it needs: its overhead in time, and its peak memory."""

import time
from contextlib import suppress

import psutil

from tuner.common.state import Reason
from tuner.programs.pausing.pauser import Pauser
from tuner.programs.pausing.processes import processes_of
from tuner.store.records import Timing
from tuner.workspace.trial_files import TrialFiles


def memory_in_use(files: TrialFiles) -> int:
    """The megabytes of an attempt's processes on this node. What they share is counted once."""
    total = 0
    for process in processes_of(files):
        with suppress(psutil.Error, OSError):
            total += process.memory_full_info().pss
    return total >> 20


def timing_of(
    pauser: Pauser, seconds: float, seconds_to_advance: float | None, *, has_ended: bool
) -> Timing | None:
    """What starting and saving have cost an attempt that has run for `seconds`. None until that shows."""
    saves = pauser.saves
    ran_out_of_time = has_ended and pauser.reason == Reason.TIME_LIMIT
    if seconds_to_advance is None:
        return Timing(seconds) if ran_out_of_time else None
    # The built-in trainer's saves are not followed: it saves at any step, so it loses no stretch.
    interval = min(saves.interval, seconds) if saves.reports else 0.0
    start = max(0.0, seconds_to_advance - interval)
    stretch = interval * max(1.0, saves.reports / saves.count) if saves.count else interval
    if pauser.is_watched and not saves.count:
        stretch = seconds - start
    was_asked = has_ended and pauser.reason in (Reason.TIME_LIMIT, Reason.PREEMPTED, Reason.PAUSE)
    if not was_asked:
        return Timing(start, stretch)
    waited = time.monotonic() - pauser.asked_at
    if pauser.reason == Reason.PAUSE and not saves.reports:
        return Timing(start, stretch)  # the trainer pauses at the end of an epoch, however long that takes
    return Timing(start, stretch, max(0.0, waited - stretch))
