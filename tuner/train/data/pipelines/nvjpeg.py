"""The pipeline that decodes, crops and colours whole batches on the GPU, on a stream and a thread of its own.

Everything but the streams also runs with the CPU as its device, which is how it is tested without a GPU.
"""

import logging
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from tuner.train.data.decode import plain_jpeg
from tuner.train.data.pipelines.batch import Batch, BatchSpec, Pipeline, hand_over, upload
from tuner.train.data.pipelines.threaded import ThreadedPipeline, crop_samples
from tuner.train.data.pipelines.transforms import finish, put_rows, resample_each

_AHEAD = 2
_READ_CHUNK = 4
_PIXELS_AT_ONCE = 96_000_000  # 288 MB; a batch of 256 from ImageNet has about 55 million
_LARGEST_SIDE = 8192
_TIMED_BATCHES = 4
_CPU_MARGIN = 1.2  # the CPU must be clearly faster: its cores are not free
_MOST_DIFFERENCE = 0.15  # of a standard deviation, about 9 levels of 255; decoders differ by a level or two

log = logging.getLogger(__name__)


def decode_batch(files: list[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """The one call into nvJPEG: uint8 (3, height, width) for each file, or a RuntimeError for all."""
    from torchvision.io import ImageReadMode, decode_jpeg

    if device.type == "cuda":
        # nvJPEG writes to new tensors at once, and their memory may be that of tensors which kernels
        # still waiting on this stream are yet to read (pytorch/vision pull request 9606).
        torch.cuda.current_stream(device).synchronize()
    return list(decode_jpeg(files, ImageReadMode.RGB, device))


class _Encoded(NamedTuple):
    data: torch.Tensor
    pixels: int


class _Cropped(NamedTuple):
    image: np.ndarray
    label: int


_Finished = tuple[Batch, torch.cuda.Event | None]  # the event marks when the batch is ready


class NvjpegPipeline:
    name = "nvjpeg"

    def __init__(self, fallback: ThreadedPipeline, launcher: Executor) -> None:
        """`launcher` has one thread, which issues the GPU's work; the fallback's readers fetch the files."""
        self.fallback, self.launcher = fallback, launcher
        self.split, self.device = fallback.split, fallback.device
        # High priority keeps this work ahead of a busy step, and can never be the stream that nvJPEG takes.
        self.stream = torch.cuda.Stream(self.device, priority=-1) if self.device.type == "cuda" else None
        self.refused: set[int] = set()
        self.has_failed = False
        warnings.filterwarnings("ignore", "The image decoding and encoding capabilities", DeprecationWarning)

    def fall_back(self, reason: object) -> None:
        log.warning("nvJPEG cannot be used (%s); decoding on the CPU instead", str(reason).partition("\n")[0])
        self.name, self.has_failed = self.fallback.name, True

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        waiting = iter(specs)
        ahead: deque[tuple[BatchSpec, Future[_Finished]]] = deque()
        try:
            while self.name != self.fallback.name:
                while len(ahead) <= _AHEAD and (spec := next(waiting, None)):
                    ahead.append((spec, self._start(spec)))
                if not ahead:
                    return
                try:
                    (images, labels), ready = ahead[0][1].result()
                except (RuntimeError, ImportError, AttributeError, TypeError) as error:
                    self.fall_back(error)  # out of memory, or a torchvision without this decoder
                    break
                ahead.popleft()
                yield hand_over(images, ready), labels
        finally:
            for _, job in ahead:
                job.cancel()
        yield from self.fallback.batches(chain((spec for spec, _ in ahead), waiting))

    def _start(self, spec: BatchSpec) -> Future[_Finished]:
        parts = [spec.part(rows) for rows in spec.chunks(_READ_CHUNK)]
        reads = [self.fallback.readers.submit(self._read, part) for part in parts]
        return self.launcher.submit(self._make, spec, reads)

    def _read(self, spec: BatchSpec) -> list[_Encoded | _Cropped]:
        return [
            self._encoded(int(spec.samples[row]), data) or self._on_cpu(spec, row, data)
            for row, data in enumerate(self.split.read_many(spec.samples))
        ]

    def _encoded(self, sample: int, data: bytes) -> _Encoded | None:
        """The file, if it is of the kind that nvJPEG decodes as Pillow does."""
        header = plain_jpeg(data)
        if not header or max(header.height, header.width) > _LARGEST_SIDE or sample in self.refused:
            return None
        return _Encoded(torch.frombuffer(bytearray(data), dtype=torch.uint8), header.height * header.width)

    def _on_cpu(self, spec: BatchSpec, row: int, data: bytes) -> _Cropped:
        image = np.empty((1, spec.size, spec.size, 3), np.uint8)
        return _Cropped(image[0], crop_samples(self.split, spec.part([row]), [data], image)[0])

    def _make(self, spec: BatchSpec, reads: list[Future[list[_Encoded | _Cropped]]]) -> _Finished:
        items = [item for read in reads for item in read.result()]
        if self.stream is None:
            return self._assemble(spec, items), None
        torch.cuda.set_device(self.device)  # a new thread starts on GPU 0
        with torch.cuda.stream(self.stream):
            return self._assemble(spec, items), self.stream.record_event()

    def _assemble(self, spec: BatchSpec, items: list[_Encoded | _Cropped]) -> Batch:
        labels = self.split.labels[spec.samples]
        images = torch.empty((len(items), spec.size, spec.size, 3), dtype=torch.uint8, device=self.device)
        cropped = {row: item for row, item in enumerate(items) if isinstance(item, _Cropped)}
        for files in _runs(items):
            decoded = self._decode(files)
            if not decoded and len(files) >= 8:
                raise RuntimeError("it refuses every file")
            for row in files.keys() - decoded.keys():
                self.refused.add(int(spec.samples[row]))
                cropped[row] = self._on_cpu(spec, row, files[row].numpy().tobytes())
            if decoded:
                rows = list(decoded)
                put_rows(images, rows, resample_each(list(decoded.values()), spec.part(rows)))
        if cropped:
            rows = list(cropped)
            labels[rows] = [item.label for item in cropped.values()]
            put_rows(images, rows, upload(np.stack([item.image for item in cropped.values()]), self.device))
        return finish(images, spec), labels

    def _decode(self, files: dict[int, torch.Tensor]) -> dict[int, torch.Tensor]:
        """The images that nvJPEG accepts. One bad file fails a whole call, so it is found by halving."""
        try:
            return dict(zip(files, decode_batch(list(files.values()), self.device), strict=True))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:
            if len(files) == 1:
                return {}
        pairs, half = list(files.items()), len(files) // 2
        return self._decode(dict(pairs[:half])) | self._decode(dict(pairs[half:]))


def _runs(items: list[_Encoded | _Cropped]) -> Iterator[dict[int, torch.Tensor]]:
    """The encoded files by row, in runs whose decoded pixels fit in a bounded amount of memory."""
    run: dict[int, torch.Tensor] = {}
    pixels = 0
    for row, item in enumerate(items):
        if isinstance(item, _Encoded):
            if run and pixels + item.pixels > _PIXELS_AT_ONCE:
                yield run
                run, pixels = {}, 0
            run[row], pixels = item.data, pixels + item.pixels
    if run:
        yield run


def agrees_with_cpu(pipeline: NvjpegPipeline, probe: BatchSpec) -> bool:
    """Whether nvJPEG works here and gives the CPU's images. If not, the pipeline falls back and says why."""
    ((ours, _),) = pipeline.batches([probe])
    if pipeline.name == pipeline.fallback.name:
        return False
    ((reference, _),) = pipeline.fallback.batches([probe])
    difference = float((ours - reference).abs().mean())
    if not difference <= _MOST_DIFFERENCE:
        pipeline.fall_back(f"its images differ from the CPU's by {difference:.2f} standard deviations")
    return pipeline.name != pipeline.fallback.name


def beats_cpu(pipeline: NvjpegPipeline, probe: BatchSpec) -> bool:
    """Cards without a JPEG engine, such as the V100, leave most of the work to a single core."""
    return _seconds(pipeline, probe) <= _CPU_MARGIN * _seconds(pipeline.fallback, probe)


def _seconds(pipeline: Pipeline, probe: BatchSpec) -> float:
    start = perf_counter()
    for images, _ in pipeline.batches([probe] * _TIMED_BATCHES):
        if images.is_cuda:
            torch.cuda.current_stream(images.device).synchronize()
    return perf_counter() - start
