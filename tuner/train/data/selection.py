"""Which images are trained on, and which choose the winner. No trial's seed has a say in it."""

from dataclasses import replace

import numpy as np

from tuner.train import REMARKS
from tuner.train.data.dataset import Dataset, Split
from tuner.train.errors import DataError, some_of

CHOSEN_ON_TEST = REMARKS["validated_on_test"]


def for_training(dataset: Dataset, val_fraction: float = 0.0, subset: float = 1.0) -> Dataset:
    """The splits as a trial with these settings sees them."""
    dataset = _with_val_fraction(dataset, val_fraction) if val_fraction else held_out(dataset)
    if subset < 1 and dataset.train is not None:
        kept = dataset.train.select(
            np.flatnonzero(_share_of_each_class(dataset.train.labels, subset, seed=1))
        )
        dataset = replace(dataset, train=kept, fingerprint=f"{dataset.fingerprint}-subset{subset}")
    return replace(dataset, notes=(*dataset.notes, CHOSEN_ON_TEST)) if dataset.val_is_test else dataset


def check_trainable(dataset: Dataset, path: object) -> None:
    if not dataset.train:
        raise DataError(f"{path} has no training images; give the folder that holds train/ and val/")
    labels = dataset.train.labels
    if dataset.kind != "fake" and labels.min() == labels.max():
        what = f"all its training images are of one class, {dataset.classes[labels[0]]}"
        found = f" (of {some_of(dataset.classes, 4)})" if len(dataset.classes) > 1 else ""
        fix = "give each class a folder, or add a CSV with the columns file and label"
        raise DataError(f"{path}: {what}{found}, so any model would score 100%; {fix}")


def no_test_split(dataset: Dataset) -> str:
    """Why a run on these splits has nothing left to be tested on."""
    if dataset.val_is_test:
        what = "its test split stood in as `val` and chose the winner, so it can give no honest score"
        return f"{what}; run the sweep with val_fraction, such as 0.1"
    return "it has no test split with labels; add one, or set val_fraction, which frees its own val/ for that"


def held_out(dataset: Dataset) -> Dataset:
    """Data with no validation images gives up every tenth of each class."""
    whole = dataset.val if dataset.is_undivided else dataset.train
    if whole is None or (dataset.val is not None and not dataset.is_undivided):
        return dataset
    train, val = every_nth(whole, 10)
    if not val:
        return replace(dataset, train=whole, val=None)
    note = f"the data has no validation set, so {len(val):,} of its {len(whole):,} images are held out as one"
    identity = dataset.fingerprint + "-held-out"
    return replace(dataset, train=train, val=val, fingerprint=identity, notes=(*dataset.notes, note))


def every_nth(split: Split, every: int) -> tuple[Split, Split]:
    """Hold out the second image of each class and each `every`th after it."""
    order = np.argsort(split.labels, kind="stable")
    index_in_class = np.empty_like(order)
    index_in_class[order] = np.arange(len(order)) - np.searchsorted(split.labels[order], split.labels[order])
    return _parted(split, index_in_class % every == 1)


def _with_val_fraction(dataset: Dataset, fraction: float) -> Dataset:
    """The dataset with a share of its training images held out for validation.

    Its own validation split is then free, and serves as the test split where there is none.
    """
    whole, spare = (dataset.val, None) if dataset.is_undivided else (dataset.train, dataset.val)
    if whole is None:
        return dataset
    train, val = _parted(whole, _share_of_each_class(whole.labels, fraction, seed=0, leave=1))
    if not val:
        raise DataError(
            "val_fraction: no class has two training images, so none can be held out; set it to 0"
        )
    identity = f"{dataset.fingerprint}-val{fraction}"
    test = dataset.test or spare
    return replace(dataset, train=train, val=val, test=test, val_is_test=False, fingerprint=identity)


def _share_of_each_class(labels: np.ndarray, share: float, seed: int, leave: int = 0) -> np.ndarray:
    """A mask with at least one image of each class. A larger share holds every smaller one."""
    chosen = np.zeros(len(labels), bool)
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        count = min(max(1, round(share * len(members))), len(members) - leave)
        # RandomState, because NumPy promises never to change its numbers.
        shuffled = np.random.RandomState([seed, labels[members[0]]]).permutation(members)
        chosen[shuffled[:count]] = True
    return chosen


def _parted(split: Split, held: np.ndarray) -> tuple[Split, Split]:
    return split.select(np.flatnonzero(~held)), split.select(np.flatnonzero(held))
