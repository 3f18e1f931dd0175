"""Chooses between nvJPEG and the CPU by trying both on the user's own images."""

from time import perf_counter

import torch

from tuner.train.data.pipelines.batch import Feed, Request
from tuner.train.data.pipelines.nvjpeg import NvjpegFeed

_TIMED_BATCHES = 4
_CPU_MARGIN = 1.2  # the CPU must be clearly faster: its cores are not free
_MOST_DIFFERENCE = 0.15  # of a standard deviation, about 9 levels of 255; decoders differ by a level or two


def agrees_with_cpu(feed: NvjpegFeed, probe: Request) -> bool:
    """Whether nvJPEG works here and gives the CPU's images. If not, the feed falls back and says why."""
    ((ours, _),) = feed.batches([probe])
    if feed.name == feed.fallback.name:
        return False
    ((reference, _),) = feed.fallback.batches([probe])
    difference = float((ours - reference).abs().mean())
    if not difference <= _MOST_DIFFERENCE:
        feed.give_up(f"its images differ from the CPU's by {difference:.2f} standard deviations")
    return feed.name != feed.fallback.name


def beats_cpu(feed: NvjpegFeed, probe: Request) -> bool:
    """Cards without a JPEG engine, such as the V100, leave most of the work to a single core."""
    return _seconds(feed, probe) <= _CPU_MARGIN * _seconds(feed.fallback, probe)


def _seconds(feed: Feed, probe: Request) -> float:
    start = perf_counter()
    for images, _ in feed.batches([probe] * _TIMED_BATCHES):
        if images.is_cuda:
            torch.cuda.current_stream(images.device).synchronize()
    return perf_counter() - start
