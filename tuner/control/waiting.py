"""Waits for sweeps, without pestering the scheduler."""

import time
from collections.abc import Iterator, Sequence

from tuner.cluster.backend import backend_of
from tuner.cluster.observing import observe
from tuner.common.state import State, SweepState
from tuner.remote.pulling import refresh
from tuner.search.requirements import unmet
from tuner.store.records import Snapshot
from tuner.store.sweeps.folder import SweepFolder

LONGEST_PAUSE = 60  # seconds between looks at a long sweep in a queue


def is_at_work(snapshot: Snapshot, sweep: str | None = None) -> bool:
    """Whether a sweep is still doing something. A cancelled one is, while its trials save."""
    names = {name for name in snapshot.sweeps if sweep in (None, name)}
    trials = (trial for trial in snapshot.trials if trial.sweep in names)
    running = {trial.owner for trial in trials if trial.state == State.RUNNING}
    is_active = any(snapshot.sweeps[name].state == SweepState.ACTIVE for name in names)
    return is_active or bool(running - snapshot.out_of_reach)


def has_result(snapshot: Snapshot, name: str) -> bool:
    """Whether the sweep has finished, with a completed trial that it asked for itself and that may win."""
    # A trial that two sweeps want is listed under only one of them.
    wanted = {spec.id for spec in SweepFolder.named(snapshot.folder, name).specs()}
    search = snapshot.sweeps[name].sweep.search
    completed = (
        trial.id in wanted and not unmet(search, trial.params | (trial.numbers or {}))
        for trial in snapshot.trials
        if trial.state == State.COMPLETED
    )
    return snapshot.sweeps[name].state == SweepState.FINISHED and any(completed)


def follow(snapshots: Sequence[Snapshot], sweep: str | None = None) -> Iterator[list[Snapshot]]:
    """Yield these snapshots, and fresh ones now and then, until their sweeps, or the one named, rest."""
    snapshots, began, reading = list(snapshots), time.monotonic(), 0.0
    yield snapshots
    while busy := [each.folder for each in snapshots if is_at_work(each, sweep)]:
        sweeps = [folder for out in busy for folder in SweepFolder.all_in(out)]
        pause = 0.5
        if any(backend_of(folder.version().profile).has_queue for folder in sweeps):
            # Each look asks a scheduler that everyone shares, so looks get rarer as the wait gets longer.
            pause = min(1 + (time.monotonic() - began) / 20, LONGEST_PAUSE)
        _sleep(max(pause, 4 * reading), sweeps)
        for out in busy:
            refresh(out)
        looked = time.monotonic()
        snapshots = [observe(each.folder) if each.folder in busy else each for each in snapshots]
        reading = time.monotonic() - looked
        yield snapshots


def _sleep(seconds: float, sweeps: Sequence[SweepFolder]) -> None:
    """Sleep, but wake early when the files say that the last sweep has just ended."""
    until = time.monotonic() + seconds
    going = [folder for folder in sweeps if not folder.ending()]
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 2))
        if going and all(folder.ending() for folder in going):
            return
