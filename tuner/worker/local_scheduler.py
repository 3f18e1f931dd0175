"""Stands in for the scheduler where there is none: keeps workers running, through submitit."""

import fcntl
import hashlib
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import submitit

from tuner.cluster.backend import Backends
from tuner.cluster.devices import visible_gpus
from tuner.cluster.workstation.backend import Workstation
from tuner.common.state import SweepState
from tuner.store.records import SweepEnd
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import was_handed_on
from tuner.store.trials.claims import Claimer
from tuner.worker.halting import reason_to_halt
from tuner.worker.notifying import notify
from tuner.worker.signals import Signals

NO_TIME_LIMIT = 10**7  # minutes
MOST_BARREN = 8  # workers in a row that come and go without an attempt being made


def main() -> None:
    folder, number = SweepFolder(Path(sys.argv[1])), int(sys.argv[2])
    if sys.argv[3:]:
        if not _wait_for(SweepFolder(Path(sys.argv[3])), int(sys.argv[4])) or folder.is_awaiting():
            return
        number = folder.latest_number()
    # submitit's own files are pickles, and it reads `%j` in paths; neither belongs in the run folder.
    with tempfile.TemporaryDirectory(prefix="tune-scheduler-") as scratch:
        LocalScheduler(folder, folder.version(number), Path(scratch)).run()


def _wait_for(earlier: SweepFolder, number: int) -> bool:
    """Wait behind the scheduler of the earlier stage. True once that stage has ended.

    A later submission has a scheduler of its own, but the version that is handed on to a stage has not.
    """
    backend, began = Workstation(), time.monotonic()
    while True:
        workers = backend.workers(earlier)
        is_last_look = workers is not None and not workers.has_jobs
        if (latest := earlier.latest_number()) != number:
            if not was_handed_on(earlier.version(latest)):
                return False
            number = latest
        # A stage that has ended once may be opened again by the one before it, for as long as its job waits.
        if is_last_look or (earlier.ending(number) and not earlier.version(number).sweep.stage):
            return earlier.ending(number) is not None
        time.sleep(min(5.0, max(0.5, (time.monotonic() - began) / 100)))


class LocalScheduler:
    def __init__(self, folder: SweepFolder, version: Version, scratch: Path) -> None:
        self.folder, self.version = folder, version
        self.executor = submitit.LocalExecutor(scratch)
        self.executor.update_parameters(timeout_min=NO_TIME_LIMIT)
        self.claimer = Claimer(LiveSweep(folder), Backends(poll_seconds=0).dead_among)
        self.slots: dict[submitit.Job[Any], ExitStack] = {}  # each with the locks on its GPUs
        self.started = 0

    def run(self) -> None:
        signals, began = Signals(), time.monotonic()
        attempts, started_then = -1, 0
        while True:
            for job in [job for job in self.slots if job.done()]:
                self.slots.pop(job).close()
            is_full = len(self.slots) >= self.version.parallel
            missing = 0 if is_full or signals.terminated else self._missing()
            if self.claimer.live.attempts != attempts:
                attempts, started_then = self.claimer.live.attempts, self.started
            if self.started - started_then > MOST_BARREN + self.version.parallel:
                why = f"workers do not start; see {self.folder.logs}"
                self.folder.mark(self.version.number, SweepEnd(SweepState.HALTED, why))
                notify(self.folder)
            for _ in range(missing):
                self._start_worker()
            if not self.slots and (signals.terminated or self._is_relieved()):
                return
            signals.sleep(min(5.0, max(0.5, (time.monotonic() - began) / 100)))

    def _is_relieved(self) -> bool:
        """Whether a later submission has taken over, with a local scheduler of its own."""
        number = self.version.number
        return self.folder.latest_number() != number or self.folder.ending(number) is not None

    def _missing(self) -> int:
        if self._is_relieved():
            return 0
        self.claimer.look()
        running = self.claimer.running()
        if not self.slots and not running:
            return max(1, self._wanted(0))  # with nothing left, a worker records the ending
        return self._wanted(len({trial.owner for trial in running if trial.version}))

    def _wanted(self, busy: int) -> int:
        demand = 0 if reason_to_halt(self.claimer.live) else self.claimer.demand()
        wanted = math.ceil(demand / self.version.sweep.resources.trials_per_gpu)
        return max(0, min(self.version.parallel, wanted + busy) - max(len(self.slots), busy))

    def _start_worker(self) -> None:
        wanted = 0 if self.version.profile.fake_gpus else self.version.gpus
        locks = ExitStack()
        devices = list(islice(_lock_free_gpus(locks), wanted))
        if len(devices) < wanted:  # another sweep has them
            locks.close()
            return
        environment = dict(os.environ)
        if devices:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        log = self.folder.logs / f"{os.getpid()}_{self.started}.log"
        script = self.folder.script(self.version.number)
        argv = ["bash", "-c", 'exec bash "$0" >>"$1" 2>&1', str(script), str(log)]
        job = self.executor.submit(submitit.helpers.CommandFunction(argv, verbose=False, env=environment))
        self.slots[job] = locks
        self.started += 1


def _lock_free_gpus(locks: ExitStack) -> Iterator[str]:
    """Lock GPUs that are free, on this machine's own disk, so that the user's sweeps take turns on them."""
    folder = Path(tempfile.gettempdir()) / f"tune-{os.getuid()}-gpus"
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in visible_gpus():
        lock = locks.enter_context((folder / hashlib.sha256(name.encode()).hexdigest()[:16]).open("wb"))
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield name
