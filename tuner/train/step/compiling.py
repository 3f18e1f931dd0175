"""torch.compile, where it repays its time, with the plain network to fall back on.

Only the network is compiled. Rate, decay, smoothing and the optimiser stay outside, so the trials
of a job find each other's code in the node's cache.
"""

import os
import sys
import tempfile
from collections.abc import Callable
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


class MaybeCompiled(nn.Module):
    """The network, compiled or not, behind one face for DistributedDataParallel."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.compiled: Callable[[Tensor], Any] | None = None

    def forward(self, images: Tensor) -> Any:
        return (self.compiled or self.model)(images)

    def try_compiling(self, dry_run: Callable[[], None]) -> bool:
        """`dry_run` goes forward and backward, which is when each is compiled. It leaves no trace."""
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
    return Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]) / ("compiled-" + "-".join(map(str, parts)))
