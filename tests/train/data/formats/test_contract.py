"""What every format must do: the same images give the same labels and batches, whole, shared or packed."""

import pytest
import torch

from benchmarks.downloads import WRITERS
from tests.support.images import class_folders
from tuner.train.data.loader import Loader
from tuner.train.data.packing import pack
from tuner.train.data.selection import for_training
from tuner.train.data.sources import open_dataset


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("source"), {"train": 4, "val": 2, "test": 1})


@pytest.fixture(scope="module", params=WRITERS)
def download(request, source, tmp_path_factory):
    return request.param, WRITERS[request.param](source, tmp_path_factory.mktemp(request.param))


def contents(dataset):
    splits = dataset.splits.items()
    images = {
        name: [(split.read(i), label) for i, label in enumerate(split.labels)] for name, split in splits
    }
    return dataset.classes, images


def batches(dataset, first_step=0, **ranks):
    loader = Loader(dataset, size=16, batch_size=4, threads=1, **ranks)
    found = list(loader.train_batches(1, first_step))
    loader.close()
    return found


def test_the_same_images_have_the_same_labels(download, source):
    kind, path = download
    dataset, reference = open_dataset(path), open_dataset(source)
    counts = "12 training, 6 validation, 3 test images in 3 classes (ant, bee, cat)"
    assert dataset.summary() == f"{counts}, read as {kind}" and not dataset.notes
    assert contents(dataset) == contents(reference)
    assert contents(for_training(dataset, 0.25, 0.7)) == contents(for_training(reference, 0.25, 0.7))


def test_ranks_that_resume_share_the_batches_of_the_folders(download, source):
    shares = [batches(open_dataset(download[1]), 1, rank=rank, world_size=2) for rank in range(2)]
    joined = [tuple(map(torch.cat, zip(*parts, strict=True))) for parts in zip(*shares, strict=True)]
    assert len(joined) == 2
    torch.testing.assert_close(joined, batches(open_dataset(source))[1:], rtol=0, atol=0)


def test_it_can_be_packed(download, source, tmp_path):
    dataset = open_dataset(download[1])
    pack(dataset, tmp_path / "pack")
    packed = open_dataset(tmp_path / "pack")
    assert contents(packed) == contents(open_dataset(source)) and packed.fingerprint == dataset.fingerprint
