"""What speeds a step up, each with the plain way to fall back on: torch.compile and CUDA graphs.

Only the network is compiled. Rate, decay, smoothing and the optimiser stay outside, so the trials
of a job find each other's code in the node's cache.
"""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tuner.train.data.cache import node_cache
from tuner.train.settings import Settings

# Compiling takes about 45 s on an H100 and saves 45 to 70 microseconds on each 224-pixel image.
IMAGES_TO_REPAY = 1_000_000
SMALL_IMAGE_FACTOR = 5
CACHED_FACTOR = 0.25
LEAST_BATCH_WITHOUT_GRAPH = 128  # below it, launching the compiled kernels costs more than they save
WARM_UP_STEPS = 3  # cuDNN picks its kernels and libraries allocate, neither of which can be captured
STEPS_AHEAD = 2  # a host further ahead of the GPU would only fill its memory with batches


class MaybeCompiled(nn.Module):
    """The network, compiled or not, behind one face for DistributedDataParallel."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.compiled: Callable[[Tensor], Any] | None = None

    def forward(self, images: Tensor) -> Any:
        return (self.compiled or self.model)(images)

    def try_compiling(self, dry_run: Callable[[], None]) -> bool:
        """Compile the network, and say whether that worked.

        `dry_run` goes forward and backward, which is when each is compiled. It leaves no trace.
        """
        buffers = [buffer.clone() for buffer in self.model.buffers()]
        try:
            if self.compiled is None:
                self.compiled = torch.compile(self.model.__call__, dynamic=False)
            dry_run()
        except Exception as error:  # compilers fail in every way: no gcc, no Triton, an old card
            self.compiled = None
            warn("compiling failed, so training goes on without it", error)
        self.model.zero_grad()
        for buffer, saved in zip(self.model.buffers(), buffers, strict=True):
            buffer.copy_(saved)
        return self.compiled is not None


def warn(what: str, error: Exception) -> None:
    reason = next((line for line in str(error).splitlines() if line.strip()), "")
    print(f"Warning: {what} ({type(error).__name__}: {reason[:200]})", file=sys.stderr, flush=True)


def pays_off(images_left: int, size: int, batch: int, graphed: bool, cached: bool) -> bool:
    """Whether compiling for a GPU saves more than it costs. Images and batch are one GPU's."""
    needed = IMAGES_TO_REPAY * (SMALL_IMAGE_FACTOR if size < 128 else 1) * (CACHED_FACTOR if cached else 1)
    return images_left >= needed and (graphed or batch >= LEAST_BATCH_WITHOUT_GRAPH)


def use_local_cache() -> None:
    """Keep compiled code on the node. In the home folder, jobs would trip over each other's."""
    root = node_cache() or Path(tempfile.gettempdir(), f"tune-{os.getuid()}")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(root / "inductor"))
    os.environ.setdefault("TRITON_CACHE_DIR", str(root / "triton"))


def cache_marker(settings: Settings, shape: tuple[int, ...], precision: str) -> Path:
    """A file that exists once a trial has compiled this very code."""
    parts = [settings.model, settings.norm, settings.dropout, settings.accumulate, precision, *shape]
    parts += [settings.freeze, settings.drop_path]
    return Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]) / ("compiled-" + "-".join(map(str, parts)))


class TrialStream:
    """A trial's own stream and random state, so that trials on one GPU overlap and stay independent."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._generator = torch.Generator(device)
        self._queued: deque[Any] = deque()

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.stream is not None:
            # A graph reads its seed, at each replay, from the state that was current at its capture.
            generator = torch.cuda.default_generators[self.device.index]
            generator.graphsafe_set_state(self._generator)
            generator.manual_seed(seed)

    def reset_generator(self, seed: int) -> None:
        """Make the random state anew, since a failed capture leaves it unusable."""
        self._generator = torch.Generator(self.device)
        self.seed(seed)

    @contextmanager
    def entered(self) -> Iterator[None]:
        if self.stream is None:
            yield
            return
        if len(self._queued) >= STEPS_AHEAD:
            self._queued.popleft().synchronize()  # an earlier step's, so the GPU does not run dry
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.stream):
            yield
        self._queued.append(self.stream.record_event(torch.cuda.Event(blocking=True)))

    def is_idle(self) -> bool:
        return not self._queued or self._queued[-1].query()

    def join(self) -> None:
        """Put what the main stream does next, such as reusing a batch's memory, after this stream's work."""
        if self.stream is not None:
            torch.cuda.current_stream(self.device).wait_stream(self.stream)


class GraphRunner:
    """Calls `work(*tensors)`: plainly at first and whenever shapes change, then from a graph."""

    def __init__(self, work: Callable[..., None], after_failure: Callable[[], None]) -> None:
        self._work, self._after_failure = work, after_failure
        self._inputs: list[Tensor] = []
        self.replay: Callable[[], None] | None = None
        self._plain_steps = 0
        self.failed = False
        self.before_capture: list[Callable[[], None]] = []  # to quieten other threads that use the GPU

    def reset(self) -> None:
        """Drop the graph and its memory. It is captured anew after a few steps."""
        self.replay, self._plain_steps = None, 0

    def __call__(self, *tensors: Tensor) -> None:
        if [tensor.shape for tensor in tensors] != [tensor.shape for tensor in self._inputs]:
            self._inputs = [torch.empty_like(tensor) for tensor in tensors]
            self.reset()
        for fixed, tensor in zip(self._inputs, tensors, strict=True):
            fixed.copy_(tensor)
        if self.replay is None and not self.failed and self._plain_steps >= WARM_UP_STEPS:
            for pause in self.before_capture:
                pause()
            try:
                self.replay = capture(lambda: self._work(*self._inputs))
            except RuntimeError as error:
                self.failed = True
                self._after_failure()
                warn("the step cannot be a CUDA graph, so it runs without one", error)
        if self.replay is None:
            self._plain_steps += 1
            self._work(*self._inputs)
        else:
            self.replay()


def capture(work: Callable[[], None]) -> Callable[[], None]:
    """Record the kernels of `work` on the current stream, which is not the default one. None of them runs."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    try:
        # torch.cuda.graph does not restore the stream when it fails. And by default it would forbid
        # the loader's threads to allocate meanwhile.
        with torch.cuda.stream(stream), torch.cuda.graph(graph, None, stream, "thread_local"):
            work()
    except RuntimeError:
        with suppress(RuntimeError):
            graph.reset()
        with suppress(RuntimeError):  # CUDA reports the failure once more, at the next kernel
            torch.ones(1, device=stream.device)
        raise
    return graph.replay
