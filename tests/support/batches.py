"""Looking at what a loader yields."""

from contextlib import closing

import numpy as np
import torch

from tuner.train.data.loader import Loader
from tuner.train.data.pipelines.batch import Augment, BatchSpec, draw
from tuner.train.data.pipelines.transforms import MEAN, STD


def loader_for(dataset, **options):
    return closing(Loader(dataset, **{"size": 32, "batch_size": 6, "threads": 2} | options))


def joined(batches):
    images, labels = zip(*batches, strict=True)
    return torch.cat(images).cpu(), torch.cat([torch.as_tensor(part) for part in labels]).cpu()


def train_epoch(dataset, epoch=0, **options):
    with loader_for(dataset, **options) as loader:
        return joined(loader.train_batches(epoch))


def validation(dataset, **options):
    with loader_for(dataset, **options) as loader:
        return joined(loader.val_batches())


def levels(images):
    """Normalised NCHW back to NHWC from 0 to 255."""
    return (images.cpu().permute(0, 2, 3, 1).numpy() * STD + MEAN) * 255


def spec_for(count, size=32, **augment):
    samples = np.arange(count)
    return BatchSpec(samples, draw(0, 0, samples), size, Augment(**augment))
