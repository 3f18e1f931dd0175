"""What a trial will read, seen from the login node. A large dataset is given up on after a while."""

import tempfile
import time
from pathlib import Path

from tuner.train.data.dataset import Dataset
from tuner.train.data.selection import for_training
from tuner.train.data.sources import open_dataset


class _TooSlow(Exception):
    pass


def preview(data: str, val_fraction: float, subset: float, seconds: float) -> Dataset | None:
    """A quick look at a dataset. Only its names and counts may be used: what was unpacked is gone."""
    deadline = time.monotonic() + seconds

    def tick() -> None:
        if time.monotonic() > deadline:
            raise _TooSlow

    with tempfile.TemporaryDirectory(prefix="tune-") as cache:
        try:
            return for_training(open_dataset(data, cache=Path(cache), tick=tick), val_fraction, subset)
        except _TooSlow:
            return None
