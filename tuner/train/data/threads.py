"""Going through a whole dataset on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tuner.cores import usable_cores

T = TypeVar("T")


def threaded_map(work: Callable[[int], T], indices: Iterable[int], threads: int | None = None) -> Iterator[T]:
    """Results in order, with only a few in memory. By default on at most 16 cores, to spare a login node."""
    threads = threads or min(usable_cores(), 16)
    ahead: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for index in indices:
            ahead.append(pool.submit(work, index))
            if len(ahead) >= 4 * threads:
                yield ahead.popleft().result()
        yield from (job.result() for job in ahead)
