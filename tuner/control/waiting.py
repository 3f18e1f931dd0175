"""Waits for a run folder's sweeps, without pestering the scheduler."""

import time
from pathlib import Path

from tuner.cluster.observing import observe
from tuner.store.records import Snapshot
from tuner.store.sweeps import SweepFolder


def wait(folder: Path) -> Snapshot:
    """Return once no sweep is active. Files tell of an ending at once; only idleness needs Slurm."""
    began = next_look = time.monotonic()
    while True:
        has_ended = all(each.ending(each.latest_number())[0] for each in SweepFolder.all_in(folder))
        if has_ended or time.monotonic() >= next_look:
            snapshot = observe(folder)
            is_busy = any(trial.state == "running" for trial in snapshot.trials)
            if not is_busy and all(sweep.state != "active" for sweep in snapshot.sweeps.values()):
                return snapshot
            next_look = time.monotonic() + min(60.0, 5 + (time.monotonic() - began) / 4)
        time.sleep(5.0 if has_ended else min(5.0, 0.2 + (time.monotonic() - began) / 200))
