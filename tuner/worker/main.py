"""What a job script runs: one worker, for the version folder that it names."""

import os
import sys
import time
import traceback
from pathlib import Path

from tuner.cluster.backend import Backends
from tuner.common.files import is_out_of_room, write_text
from tuner.common.state import SweepState
from tuner.store.records import SweepEnd
from tuner.store.sweeps.folder import DISK_FULL, SweepFolder
from tuner.worker.signals import Signals

MOST_CRASHES = 3
SHORT_LIFE = 600  # seconds; a worker that lived longer did some work before it crashed


def main() -> None:
    signals = Signals()
    from tuner.worker.loop import Worker, say  # after the handlers: imports are slow on shared storage
    from tuner.worker.notifying import notify

    folder = SweepFolder(Path(sys.argv[1]))
    version = folder.version(int(sys.argv[2]))
    backends = Backends(version.profile.poll_seconds)
    allocation = backends[version.profile.backend].allocation(folder, version, *map(int, sys.argv[3:]))
    say(f"worker {allocation.me.job} on {allocation.me.host}")
    try:
        Worker(allocation, backends.dead_among, signals).run()
    except Exception as error:
        if is_out_of_room(error):
            folder.mark(folder.latest_number(), DISK_FULL)
        elif time.monotonic() - allocation.started < SHORT_LIFE:
            _note_crash(folder, error)
        raise
    finally:
        allocation.clear_own_cache()
        notify(folder)


def _note_crash(folder: SweepFolder, error: Exception) -> None:
    """Record this worker's crash, so that workers which keep crashing do not keep calling up new ones."""
    number = folder.latest_number()
    version_folder = folder.version_folder(number)
    write_text(version_folder / f"crash-{os.urandom(4).hex()}.txt", traceback.format_exc())
    if len(list(version_folder.glob("crash-*.txt"))) >= MOST_CRASHES:
        why = f"workers keep crashing ({error!r}); see {folder.logs}"
        folder.mark(number, SweepEnd(SweepState.HALTED, why))
