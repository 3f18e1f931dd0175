"""One order for classes that are numbers, whichever format they come in."""

from dataclasses import replace

import numpy as np

from tuner.train.data.dataset import NO_IMAGES, Dataset, PixelSplit, Split, fingerprint


def in_numeric_order(dataset: Dataset) -> Dataset:
    """Classes called 1, 2 and 10 get the indices 0, 1 and 2, and a number without images gets none.

    Validation images on their own are left as they are, since their numbers may count a model's outputs.
    So are the binary formats of MNIST and CIFAR, whose labels are indices already.
    """
    names = dataset.classes
    if isinstance(dataset.val, PixelSplit) or not all(name.isascii() and name.isdecimal() for name in names):
        return dataset
    if (dataset.train is None and not dataset.is_undivided) or len(set(map(int, names))) < len(names):
        return dataset
    used = np.unique(np.concatenate([split.labels for split in dataset.splits.values()])).tolist()
    order = sorted(used, key=lambda index: int(names[index]))
    classes = [str(int(names[index])) for index in order]
    if classes == names:
        return dataset
    indices = np.full(len(names), -1, np.int64)
    indices[order] = np.arange(len(order))

    def renumbered(split: Split | None) -> Split | None:
        if split is None:
            return None
        relabelled = replace(split, labels=indices[split.labels])
        is_listed = bool((np.diff(split.labels) >= 0).all())  # by class, as all files are
        return relabelled.select(np.argsort(relabelled.labels, kind="stable")) if is_listed else relabelled

    train, val, test = map(renumbered, (dataset.train, dataset.val, dataset.test))
    has_gaps = train is not None and len(np.unique(train.labels)) < len(classes)
    notes = tuple(note for note in dataset.notes if has_gaps or NO_IMAGES not in note)
    identity = fingerprint(classes, train, val)
    return replace(
        dataset, classes=classes, train=train, val=val, test=test, fingerprint=identity, notes=notes
    )
