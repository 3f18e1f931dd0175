"""Stops sweeps. Running trials save first, so that `tune resume` loses nothing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.cluster.backend import Backends
from tuner.common.state import SweepState
from tuner.store.records import Owner, SweepEnd
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import later_folders
from tuner.worker.attempts.supervisor import CANCEL_PATIENCE


@dataclass(frozen=True)
class Cancelled:
    sweeps: int
    saved: int  # running trials that ended in good order
    killed: int
    slurm_answered: bool = True


def cancel(folders: Sequence[SweepFolder], *, now: bool, on_wait: Callable[[], None]) -> Cancelled:
    """Cancel these sweeps. The mark alone stops every worker, so an interrupted cancel is still a cancel."""
    folders = [folder for folder in folders if folder.ending() != SweepState.FINISHED]
    sweeps = [LiveSweep(folder) for folder in folders]
    at_first = _claimed(sweeps)  # some stop within a moment of the mark
    for folder in folders:
        folder.mark(folder.latest_number(), SweepEnd(SweepState.CANCELLED))
    backends = Backends()
    for live in sweeps:
        backends[live.version.profile.backend].cancel_waiting(live.folder)
        for later in later_folders(live.folder, live.version.sweep):
            backends[live.version.profile.backend].cancel_waiting(later)
    left = _running(sweeps, backends)
    deadline = time.monotonic() + (0 if now else CANCEL_PATIENCE + 10)
    if left and not now:
        on_wait()
    while left and time.monotonic() < deadline:
        time.sleep(0.3)
        left = _running(sweeps, backends)

    saved = len(at_first.keys() - _claimed(sweeps).keys())
    answers = [backends[each.version.profile.backend].kill(each.folder, left) for each in sweeps]
    return Cancelled(len(folders), saved, len(left), all(answers))


def _claimed(sweeps: Sequence[LiveSweep]) -> dict[str, Owner]:
    for live in sweeps:
        live.refresh()
        for trial in live.running():
            live.reread(trial.id)
    trials = (trial for live in sweeps for trial in live.running())
    return {trial.id: trial.owner for trial in trials if trial.owner and trial.version}


def _running(sweeps: Sequence[LiveSweep], backends: Backends) -> list[Owner]:
    owners = list(_claimed(sweeps).values())
    dead = backends.dead_among(owners)
    return [owner for owner in owners if owner not in dead]
