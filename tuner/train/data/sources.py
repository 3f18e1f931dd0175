"""Opens a dataset of any kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tuner.train import RESULTS_FORMAT
from tuner.train.data.cache import Cache, Tick, no_tick
from tuner.train.data.dataset import Dataset, PixelSplit, fingerprint
from tuner.train.data.files.archives import index_archive
from tuner.train.data.formats import table
from tuner.train.data.formats.layout import DIGITS, find_dataset, is_digits
from tuner.train.data.numbering import in_numeric_order
from tuner.train.data.selection import every_nth, held_out

_FAKE_IMAGES = 256


def open_dataset(
    path: str | Path,
    *,
    cache: Path | None = None,
    hold_out: bool = False,
    tick: Tick = no_tick,
    results_format: int = RESULTS_FORMAT,
    renumbers: bool = True,
) -> Dataset:
    """The dataset at `path`. `tick` is called often while a large one is listed or unpacked.

    Class folders with no train/ or val/ above them are a validation set. With `hold_out`, they are trained on
    instead, as is a lone train/, and every tenth image of each class is kept for validation.
    Without `renumbers`, class folders that are numbers sort as text, as in torchvision.
    """
    if is_digits(path):
        return _digits()
    store = Cache(cache, tick)
    token = table.IS_VERBATIM.set(results_format == 1)
    try:
        dataset = find_dataset(path, lambda archive: index_archive(archive, store)).read(store)
    finally:
        table.IS_VERBATIM.reset(token)
    dataset = replace(dataset, results_format=results_format)
    if renumbers and results_format > 1:
        dataset = in_numeric_order(dataset)
    return held_out(dataset) if hold_out else dataset


def fake_dataset(size: int, classes: int, train_count: int, val_count: int) -> Dataset:
    """Noise for timing: a few images over and over, which cost nothing to load."""
    random = np.random.RandomState(0)
    pixels = random.randint(0, 256, (min(_FAKE_IMAGES, max(train_count, val_count)), size, size, 3), np.uint8)
    labels = random.randint(0, classes, len(pixels), np.int64)
    train, val = (PixelSplit(pixels, np.resize(labels, n)) if n else None for n in (train_count, val_count))
    names = [str(label) for label in range(classes)]
    identity = f"fake-{size}-{classes}-{train_count}-{val_count}"
    return Dataset("fake", names, train, val, size, identity, flips=False, shifts=False)


def _digits() -> Dataset:
    rows = np.loadtxt(Path(__file__).with_name("embedded") / "digits.csv.gz", np.int64, delimiter=",")
    pixels = (rows[:, :-1] * 255 // 16).astype(np.uint8).reshape(-1, 8, 8, 1)
    train, val = every_nth(PixelSplit(pixels, rows[:, -1]), 5)
    classes = list("0123456789")
    identity = fingerprint(classes, train, val)
    # A shift of one pixel in eight pushes strokes out of these tightly framed images.
    return Dataset(DIGITS, classes, train, val, 8, identity, flips=False, shifts=False)
