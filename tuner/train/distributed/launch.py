"""`--gpus N`: start N ranks on this machine and see them to their end."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

GRACE_SECONDS = 30  # for the others, once a rank has failed
INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGTERM)


def start_ranks(count: int, arguments: Sequence[str]) -> int:
    """The exit status of the first rank to fail, or 0."""
    package_parent = str(Path(__file__).parents[3])
    shared = dict(os.environ) | {
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "TUNE_LAUNCH_ID": os.urandom(8).hex(),
        "TUNE_LAUNCHER_PID": str(os.getpid()),
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_parent])),
    }
    for name in ("MASTER_ADDR", "MASTER_PORT"):  # an outer job's
        shared.pop(name, None)
    ranks: list[subprocess.Popen[bytes]] = []
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        for rank in ranks:
            # Ctrl-C has reached the ranks already, and a second SIGINT would end them unsaved.
            rank.send_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGINT, pass_on)
    for index in range(count):
        env = shared | {"RANK": str(index), "LOCAL_RANK": str(index)}
        ranks.append(subprocess.Popen([sys.executable, "-m", "tuner.train", *arguments], env=env))
    status = _wait(ranks)
    return 128 + received[0] if received and status in INTERRUPTED else status


def _wait(ranks: list[subprocess.Popen[bytes]]) -> int:
    status, deadline = 0, None
    while True:
        codes = [rank.poll() for rank in ranks]
        if not status and (status := next((code for code in codes if code), 0)):
            deadline = time.monotonic() + GRACE_SECONDS
            for rank in ranks:
                rank.terminate()
        if None not in codes:
            return status if status >= 0 else 128 - status
        if deadline is not None and time.monotonic() > deadline:
            for rank in ranks:
                rank.kill()
        time.sleep(0.02)
