"""Reading a whole dataset on several threads, and finding the images that training would skip."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from tuner.common.cores import usable_cores
from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.decode import decode
from tuner.train.errors import BrokenImage

T = TypeVar("T")


def threaded_map(work: Callable[[int], T], indices: Iterable[int], threads: int | None = None) -> Iterator[T]:
    """Map `work` over the indices in order, with only a few results in memory.

    By default it uses at most 16 cores, to spare a login node.
    """
    threads = threads or min(usable_cores(), 16)
    ahead: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for index in indices:
            ahead.append(pool.submit(work, index))
            if len(ahead) >= 4 * threads:
                yield ahead.popleft().result()
        yield from (job.result() for job in ahead)


def broken_images(dataset: Dataset, advance: Callable[[int], object]) -> dict[str, str]:
    """What is wrong with each broken image. A pack that fails a checksum raises DataError."""
    broken = {}
    for split in dataset.splits.values():
        if not isinstance(split, FileSplit):  # it was read whole when it was opened
            advance(len(split))
            continue
        for index, problem in enumerate(threaded_map(partial(_problem, split), range(len(split)))):
            if problem:
                broken[split.name(index)] = problem
            advance(1)
    return broken


def _problem(split: FileSplit, index: int) -> str | None:
    try:
        decode(split.read(index))
    except BrokenImage as error:
        return str(error) if split.checksums is None else "was broken when packed"
    return None
