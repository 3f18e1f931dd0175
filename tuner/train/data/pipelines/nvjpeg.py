"""The pipeline that decodes, crops and colours whole batches on the GPU, on a stream and a thread of its own.

Everything but the streams also runs with the CPU as its device, which is how it is tested without a GPU.
"""

import re
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np
import torch

from tuner.train.data.decode import plain_jpeg
from tuner.train.data.pipelines.batch import Batch, BatchSpec, hand_over, upload
from tuner.train.data.pipelines.threaded import ThreadedPipeline, crop_samples
from tuner.train.data.pipelines.transforms import finish, put_rows, resample_each
from tuner.train.errors import DecoderError

_AHEAD = 2
_READ_CHUNK = 4
_PIXELS_AT_ONCE = 96_000_000  # 288 MB; a batch of 256 from ImageNet has about 55 million
_LARGEST_SIDE = 8192
_CHECKED_EVERY = 500  # batches, from the first on
# Of a standard deviation, in the mean over one image. Another image differs by about 1.
_MOST_DIFFERENCE = 0.25
# torchvision wraps torch's error in one of its own. 5 is NVJPEG_STATUS_ALLOCATOR_FAILURE.
_OUT_OF_MEMORY = re.compile(r"(?i)out of memory|Failed to .*: 5\b")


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

    def __init__(self, on_cpu: ThreadedPipeline, launcher: Executor) -> None:
        """`launcher` has one thread, which issues the GPU's work; the readers of `on_cpu` fetch the files."""
        self.on_cpu, self.launcher = on_cpu, launcher
        self.split, self.device = on_cpu.split, on_cpu.device
        # High priority keeps this work ahead of a busy step, and can never be the stream that nvJPEG takes.
        self.stream = torch.cuda.Stream(self.device, priority=-1) if self.device.type == "cuda" else None
        self.refused: set[int] = set()
        self._made = 0  # batches
        warnings.filterwarnings("ignore", "The image decoding and encoding capabilities", DeprecationWarning)

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        """The batches, decoded on the GPU.

        Raises DecoderError if nvJPEG fails, since the CPU would give this trial other pixels.
        """
        waiting = iter(specs)
        ahead: deque[tuple[BatchSpec, Future[_Finished]]] = deque()
        try:
            while True:
                while len(ahead) <= _AHEAD and (spec := next(waiting, None)):
                    ahead.append((spec, self._start(spec)))
                if not ahead:
                    return
                spec, job = ahead.popleft()
                try:
                    (images, labels), ready = job.result()
                except torch.OutOfMemoryError:
                    raise
                except (RuntimeError, ImportError, AttributeError, TypeError) as error:
                    raise DecoderError(str(error).partition("\n")[0]) from error
                images = hand_over(images, ready)
                if self._made % _CHECKED_EVERY == 0:
                    self._check(spec, images)
                self._made += 1
                yield images, labels
        finally:
            for _, job in ahead:
                job.cancel()

    def _check(self, spec: BatchSpec, images: torch.Tensor) -> None:
        """Compare a batch with the CPU's. Its worst image decides, since a mean hides a few wrong ones."""
        ((reference, _),) = self.on_cpu.batches([spec])
        differences = (images - reference).abs().flatten(1).mean(1).nan_to_num(torch.inf)
        worst = int(differences.argmax())
        if (difference := float(differences[worst])) > _MOST_DIFFERENCE:
            name = self.split.name(int(spec.samples[worst]))
            raise DecoderError(f"{name} differs from the CPU's by {difference:.2f} standard deviations")

    def _start(self, spec: BatchSpec) -> Future[_Finished]:
        parts = [spec.part(rows) for rows in spec.chunks(_READ_CHUNK)]
        reads = [self.on_cpu.readers.submit(self._read, part) for part in parts]
        return self.launcher.submit(self._make, spec, reads)

    def _read(self, spec: BatchSpec) -> list[_Encoded | _Cropped]:
        return [
            self._encoded(int(spec.samples[row]), data) or self._crop_on_cpu(spec, row, data)
            for row, data in enumerate(self.split.read_many(spec.samples))
        ]

    def _encoded(self, sample: int, data: bytes) -> _Encoded | None:
        """The file, if it is of the kind that nvJPEG decodes as Pillow does."""
        header = plain_jpeg(data)
        if not header or max(header.height, header.width) > _LARGEST_SIDE or sample in self.refused:
            return None
        return _Encoded(torch.frombuffer(bytearray(data), dtype=torch.uint8), header.height * header.width)

    def _crop_on_cpu(self, spec: BatchSpec, row: int, data: bytes) -> _Cropped:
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
                cropped[row] = self._crop_on_cpu(spec, row, files[row].numpy().tobytes())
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
        except RuntimeError as error:
            if _OUT_OF_MEMORY.search(str(error)):
                raise torch.OutOfMemoryError(f"CUDA out of memory while decoding images ({error})") from error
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
