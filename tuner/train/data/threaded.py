"""The feed that decodes on the CPU, in threads, a few batches ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np
import torch

from tuner.train.data.batch import Batch, Request, upload
from tuner.train.data.cropping import crop_sample
from tuner.train.data.dataset import IGNORED, FileSplit
from tuner.train.data.errors import BrokenImage
from tuner.train.data.transforms import finish

_CHUNK = 8


class _Started(NamedTuple):
    request: Request
    images: torch.Tensor
    labels: np.ndarray
    chunks: list[Future[None]]


class ThreadedFeed:
    name = "cpu"

    def __init__(
        self,
        split: FileSplit,
        device: torch.device,
        pool: Executor,
        threads: int,
        on_broken: Callable[[str], None],
    ) -> None:
        self.split, self.device, self.pool, self.threads, self.on_broken = (
            split,
            device,
            pool,
            threads,
            on_broken,
        )

    def batches(self, requests: Iterable[Request]) -> Iterator[Batch]:
        ahead: deque[_Started] = deque()
        try:
            for request in requests:
                ahead.append(self._start(request))
                if len(ahead) > max(2, 2 * self.threads // max(1, len(ahead[-1].chunks))):
                    yield self._collect(ahead.popleft())
            while ahead:
                yield self._collect(ahead.popleft())
        finally:
            for started in ahead:
                for chunk in started.chunks:
                    chunk.cancel()

    def _start(self, request: Request) -> _Started:
        count, size = len(request.samples), request.size
        images = torch.empty((count, size, size, 3), dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        labels = self.split.labels[request.samples]
        chunks = [
            self.pool.submit(
                self._fill, request, range(first, min(first + _CHUNK, count)), images.numpy(), labels
            )
            for first in range(0, count, _CHUNK)
        ]
        return _Started(request, images, labels, chunks)

    def _fill(self, request: Request, rows: range, images: np.ndarray, labels: np.ndarray) -> None:
        flips = request.flips
        for row in rows:
            sample = request.samples[row]
            try:
                images[row] = crop_sample(self.split.read(sample), request, row, flips[row])
            except BrokenImage:
                images[row], labels[row] = 0, IGNORED
                self.on_broken(self.split.name(sample))

    def _collect(self, started: _Started) -> Batch:
        for chunk in started.chunks:
            chunk.result()
        images = started.images.to(self.device, non_blocking=True)
        return finish(images, started.request), upload(started.labels, self.device)
