"""Replaying a step from a CUDA graph, and the stream on which a trial's work runs."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from tuner.train.step.compiling import warn

WARM_UP_STEPS = 3  # cuDNN picks its kernels and libraries allocate, neither of which can be captured
STEPS_AHEAD = 2  # a host further ahead of the GPU would only fill its memory with batches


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
        """A failed capture leaves the random state unusable."""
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
