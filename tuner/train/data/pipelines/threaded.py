"""The feed that decodes on the CPU, in threads, a few batches ahead."""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from tuner.train.data.dataset import FileSplit
from tuner.train.data.pipelines.batch import Fed, Request, hand_over
from tuner.train.data.pipelines.cropping import crop_samples
from tuner.train.data.transforms import finish

CHUNK = 8  # images that a thread takes at a time
READERS = 16  # threads that only read: on a parallel file system, each file is a wait of milliseconds


class Threads(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        super().__init__(count, "loader", _work_alone)
        self.count = count


def _work_alone() -> None:
    """Keep this thread's torch calls from starting a team of threads each.

    torch.set_num_threads would reach the trainer too; OpenMP's own setting belongs to the calling thread.
    """
    torch.get_num_threads()  # torch sets up a thread on first use, which would undo the next line
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).omp_set_num_threads(1)


class _Recycled:
    """Memory for batches on the CPU. Touching fresh pages can cost as much as decoding into them."""

    def __init__(self) -> None:
        self.free: deque[np.ndarray] = deque(maxlen=4)

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        """A float32 array, whose memory comes back here once no view of it and no tensor on it is left."""
        count = math.prod(shape)
        block = self.free.pop() if self.free else None
        if block is None or len(block) < count:
            block = np.empty(count, np.float32)
        lent = np.frombuffer(block.data, np.float32, count)  # views keep `lent` alive, not just `block`
        weakref.finalize(lent, self.free.append, block)
        return lent.reshape(shape)


class _Started(NamedTuple):
    request: Request
    images: torch.Tensor
    chunks: list[Future[np.ndarray]]


class ThreadedFeed:
    name = "cpu"

    def __init__(self, split: FileSplit, device: torch.device, threads: Threads, readers: Threads) -> None:
        self.split, self.device, self.threads, self.readers = split, device, threads, readers
        self.stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        self.memory = _Recycled()

    def batches(self, requests: Iterable[Request]) -> Generator[Fed, None, None]:
        ahead: deque[_Started] = deque()
        try:
            for request in requests:
                ahead.append(self._start(request))
                if len(ahead) > max(2, 2 * self.threads.count // max(1, len(ahead[-1].chunks))):
                    yield self._collect(ahead.popleft())
            while ahead:
                yield self._collect(ahead.popleft())
        finally:
            for started in ahead:
                for chunk in started.chunks:
                    chunk.cancel()

    def _start(self, request: Request) -> _Started:
        shape = (len(request.samples), request.size, request.size, 3)
        if self.device.type == "cpu":
            images = torch.from_numpy(self.memory.take(shape))
        else:
            # torch recycles pinned memory, and holds it back until the copy from it has finished.
            images = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        parts = (slice(first, first + CHUNK) for first in range(0, len(images), CHUNK))
        # As an array, because a tensor made under inference_mode cannot be written to by other threads.
        array = images.numpy()
        chunks = []
        for rows in parts:
            files = self.readers.submit(self.split.read_many, request.samples[rows])
            chunks.append(self.threads.submit(self._fill, request.part(rows), files, array[rows]))
        return _Started(request, images, chunks)

    def _fill(self, request: Request, files: Future[list[bytes]], images: np.ndarray) -> np.ndarray:
        if images.dtype == np.uint8:
            return crop_samples(self.split, request, files.result(), images)
        # With no device to hand them to, images are finished here, while they are still in the core's cache.
        pixels = np.empty(images.shape, np.uint8)
        labels = crop_samples(self.split, request, files.result(), pixels)
        finish(torch.from_numpy(pixels), request, out=torch.from_numpy(images))
        return labels

    def _collect(self, started: _Started) -> Fed:
        request, images, chunks = started
        labels = np.concatenate([np.empty(0, np.int64), *(chunk.result() for chunk in chunks)])
        if self.stream is None:
            return images.permute(0, 3, 1, 2), labels
        with torch.cuda.stream(self.stream):  # so that the copy overlaps the step that is still running
            images = finish(images.to(self.device, non_blocking=True), request)
        return hand_over(images, self.stream.record_event()), labels
