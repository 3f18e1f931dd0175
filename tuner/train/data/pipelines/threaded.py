"""The pipeline that decodes on the CPU, a few batches ahead, in threads whose calls release the GIL."""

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
import torch.nn.functional as F
from PIL import Image

from tuner.train.data.dataset import IGNORED, FileSplit
from tuner.train.data.decode import decode, decode_part, plain_jpeg
from tuner.train.data.pipelines.auto_augment import auto_augment
from tuner.train.data.pipelines.batch import Batch, BatchSpec, hand_over
from tuner.train.data.pipelines.transforms import finish
from tuner.train.errors import BrokenImage

CHUNK = 8  # images that a thread takes at a time
READERS = 16  # threads that only read: on a parallel file system, each file is a wait of milliseconds
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


class Threads(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        super().__init__(count, "loader", _disable_openmp)
        self.count = count


def _disable_openmp() -> None:
    """Keep this thread's torch calls from starting threads of their own.

    torch.set_num_threads would reach the trainer too; OpenMP's own setting belongs to the calling thread.
    """
    torch.get_num_threads()  # torch sets up a thread on first use, which would undo the next line
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).omp_set_num_threads(1)


class _BufferPool:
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


class _Pending(NamedTuple):
    spec: BatchSpec
    images: torch.Tensor
    chunks: list[Future[np.ndarray]]


class ThreadedPipeline:
    name = "cpu"

    def __init__(self, split: FileSplit, device: torch.device, threads: Threads, readers: Threads) -> None:
        self.split, self.device, self.threads, self.readers = split, device, threads, readers
        self.stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        self.memory = _BufferPool()

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        ahead: deque[_Pending] = deque()
        try:
            for spec in specs:
                ahead.append(self._start(spec))
                if len(ahead) > max(2, 2 * self.threads.count // max(1, len(ahead[-1].chunks))):
                    yield self._collect(ahead.popleft())
            while ahead:
                yield self._collect(ahead.popleft())
        finally:
            for started in ahead:
                for chunk in started.chunks:
                    chunk.cancel()

    def _start(self, spec: BatchSpec) -> _Pending:
        shape = (len(spec.samples), spec.size, spec.size, 3)
        if self.device.type == "cpu":
            images = torch.from_numpy(self.memory.take(shape))
        else:
            # torch recycles pinned memory, and holds it back until the copy from it has finished.
            images = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        # As an array, because a tensor made under inference_mode cannot be written to by other threads.
        array = images.numpy()
        chunks = []
        for rows in spec.chunks(CHUNK):
            files = self.readers.submit(self.split.read_many, spec.samples[rows])
            chunks.append(self.threads.submit(self._fill, spec.part(rows), files, array[rows]))
        return _Pending(spec, images, chunks)

    def _fill(self, spec: BatchSpec, files: Future[list[bytes]], images: np.ndarray) -> np.ndarray:
        if images.dtype == np.uint8:
            return crop_samples(self.split, spec, files.result(), images)
        # With no device to hand them to, images are finished here, while they are still in the core's cache.
        pixels = np.empty(images.shape, np.uint8)
        labels = crop_samples(self.split, spec, files.result(), pixels)
        finish(torch.from_numpy(pixels), spec, out=torch.from_numpy(images))
        return labels

    def _collect(self, started: _Pending) -> Batch:
        spec, images, chunks = started
        labels = np.concatenate([np.empty(0, np.int64), *(chunk.result() for chunk in chunks)])
        if self.stream is None:
            return images.permute(0, 3, 1, 2), labels
        with torch.cuda.stream(self.stream):  # so that the copy overlaps the step that is still running
            images = finish(images.to(self.device, non_blocking=True), spec)
        return hand_over(images, self.stream.record_event()), labels


def crop_samples(split: FileSplit, spec: BatchSpec, files: list[bytes], images: np.ndarray) -> np.ndarray:
    """Fill uint8 `images`, (count, size, size, 3), with cropped, flipped samples. Returns their labels."""
    labels = split.labels[spec.samples]
    crop = _random_crop if spec.crops_at_random else _central_crop
    for row, (data, flip) in enumerate(zip(files, spec.flips.tolist(), strict=True)):
        try:
            pixels = crop(data, spec, row)
            # torch flips in a thirtieth of NumPy's time.
            images[row] = torch.from_numpy(pixels).flip(1).numpy() if flip else pixels
        except BrokenImage:
            images[row], labels[row] = 0, IGNORED
    if spec.augment.augment != "none":
        auto_augment(images, spec)
    return labels


def _random_crop(data: bytes, spec: BatchSpec, row: int) -> np.ndarray:
    size = spec.size
    if header := plain_jpeg(data):
        top, left, height, width = map(int, spec.window(row, header.height, header.width))
        shrink = next((factor for factor in (8, 4, 2) if min(height, width) >= factor * size), 1)
        pixels = decode_part(data, header, (top, left, top + height, left + width), shrink)
    else:
        pixels = decode(data)
        top, left, height, width = map(int, spec.window(row, *pixels.shape[:2]))
        pixels = np.ascontiguousarray(pixels[top : top + height, left : left + width])
    # For uint8 with channels last, torch has Pillow's filters in SIMD. The batch needs a true stride.
    batch = torch.from_numpy(pixels.reshape(1, *pixels.shape).transpose(0, 3, 1, 2))
    resized = F.interpolate(batch, (size, size), mode=spec.augment.interpolation, antialias=True)
    return resized.numpy()[0].transpose(1, 2, 0)


def _central_crop(data: bytes, spec: BatchSpec, row: int) -> np.ndarray:
    """Crop a validation image with no short cuts, so that accuracy is comparable with published figures."""
    image = Image.fromarray(decode(data))
    top, left, height, width = spec.window(row, image.height, image.width)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    return np.array(image.resize((spec.size, spec.size), _FILTERS[spec.augment.interpolation], box))
