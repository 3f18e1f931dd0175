"""Reads a whole dataset to find the images that training would skip."""

from collections.abc import Callable
from functools import partial

from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.decode import decode
from tuner.train.data.errors import BrokenImage
from tuner.train.data.threads import threaded_map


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
