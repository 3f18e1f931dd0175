"""What a trial says while it runs: lines for people, and a file that tells the worker it is alive."""

import math
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from tuner.common.files import write_json
from tuner.metrics.records import Row
from tuner.train import devices

HEARTBEAT_SECONDS = 2.0
REDRAW_SECONDS = 0.25
LEAST_CPU_SECONDS = 0.02  # per beat, to count as working rather than hanging


def duration(seconds: float) -> str:
    if 0 < seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02d}m" if hours else f"{minutes}m{seconds:02d}s" if minutes else f"{seconds}s"


def scores(row: Row, split: str = "val") -> str:
    loss, top1, top5 = (row[f"{split}_{key}"] for key in ("loss", "top1", "top5"))
    return f"{split} loss {loss:.3f} top1 {top1:.2f}% top5 {top5:.2f}%"


class Progress:
    """Prints how a training goes. It is silent on all ranks but 0."""

    def __init__(self, path: Path | None, device: torch.device, *, enabled: bool, prefix: str = "") -> None:
        self._path, self._device, self._enabled, self._prefix = path, device, enabled, prefix
        self._live = enabled and not prefix and sys.stdout.isatty()
        self._last_heartbeat = self._drawn = 0.0
        self.position = self.saved = 0.0  # in epochs
        self.start_epoch()

    def start_epoch(self) -> None:
        self._started = self._counted = time.monotonic()
        self._images, self._waited = 0, 0.0

    def count(self, images: int, waited: float) -> None:
        self._images, self._waited = self._images + images, self._waited + waited
        self._counted = time.monotonic()

    @property
    def images_per_second(self) -> float:
        return self._images / max(self._counted - self._started, 1e-9)

    @property
    def data_wait(self) -> float:
        """The percentage of the time that was spent waiting for data."""
        return min(100.0, 100 * self._waited / max(self._counted - self._started, 1e-9))

    def say(self, text: str) -> None:
        if self._enabled:
            with suppress(OSError):  # a closed terminal or a full log must not cost the checkpoint
                print(("\r\x1b[K" if self._live else "") + self._prefix + text, flush=True)

    def redraw(self, text: Callable[[], str]) -> None:
        """Show a line on a terminal until the next one, but only a few times a second."""
        if self._live and time.monotonic() - self._drawn >= REDRAW_SECONDS:
            self._drawn = time.monotonic()
            with suppress(OSError):
                print("\r\x1b[K" + text()[: shutil.get_terminal_size().columns - 1], end="", flush=True)

    def pace(self, images_left: int, other_seconds: float) -> str:
        left = duration(images_left / (self.images_per_second or math.inf) + other_seconds)
        return f"{self.images_per_second:,.0f} img/s, {self.data_wait:.0f}% data wait, {left} left"

    def heartbeat(self, *, now: bool = False) -> None:
        is_due = now or time.monotonic() - self._last_heartbeat >= HEARTBEAT_SECONDS
        if self._path is None or not self._enabled or not is_due:
            return
        self._last_heartbeat = time.monotonic()
        is_gpu = self._device.type == "cuda"
        report = {
            "position": self.position,
            "saved": self.saved,
            "images_per_second": round(self.images_per_second, 1),
            "gpu_memory_mb": torch.cuda.max_memory_reserved(self._device) >> 20 if is_gpu else None,
            "device": devices.device_name(self._device),
        }
        with suppress(OSError):  # a full disk is reported by the next checkpoint, which matters more
            write_json(self._path, report, durable=False)


@contextmanager
def heartbeat_while_busy(progresses: Sequence[Progress]) -> Iterator[None]:
    """Beat through one long call, such as indexing or compiling, for as long as it uses the CPU."""
    finished = threading.Event()

    def watch() -> None:
        used = time.process_time()
        while not finished.wait(HEARTBEAT_SECONDS):
            if time.process_time() - used >= LEAST_CPU_SECONDS:
                for progress in progresses:
                    progress.heartbeat(now=True)
            used = time.process_time()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
