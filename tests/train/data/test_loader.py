import multiprocessing
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.batches import joined, levels, loader_for, train_epoch, validation
from tests.support.images import class_folders
from tuner.train.data.pipelines import resident
from tuner.train.data.pipelines.batch import Augment, draw, epoch_order
from tuner.train.data.pipelines.threaded import Threads
from tuner.train.data.sources import fake_dataset, open_dataset
from tuner.train.errors import DataError

COLOURED = Augment(color_jitter=0.4, lighting=0.1)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("small"), side=32)


@pytest.fixture(params=["photos", "small"])
def dataset(request):
    return open_dataset(request.getfixturevalue(request.param))


@pytest.mark.parametrize("augment", [Augment(), COLOURED, Augment(crop="resized"), Augment(crop="pad")])
def test_ranks_share_out_the_very_same_batches(dataset, augment):
    def batches(rank, world_size):
        with loader_for(
            dataset, batch_size=7, rank=rank, world_size=world_size, augment=augment, threads=world_size
        ) as loader:
            return list(loader.train_batches(3))

    alone = batches(0, 1)
    assert [tuple(images.shape) for images, _ in alone] == [(7, 3, 32, 32)] * 2
    for world_size in (2, 3, 8):
        shares = [batches(rank, world_size) for rank in range(world_size)]
        for whole, *parts in zip(alone, *shares, strict=True):
            torch.testing.assert_close(joined(parts), whole, atol=1e-5, rtol=0)
            assert max(len(labels) for _, labels in parts) == -(-7 // world_size)


def test_resuming_in_mid_epoch_is_exact(dataset):
    images, labels = train_epoch(dataset, 5, augment=COLOURED)
    with loader_for(dataset, augment=COLOURED, threads=1) as loader:
        rest = joined(loader.train_batches(5, first_step=1))
    assert torch.equal(rest[0], images[6:]) and torch.equal(rest[1], labels[6:])


def test_seed_and_epoch_change_everything_and_global_generators_nothing(dataset):
    state = torch.get_rng_state()
    first = train_epoch(dataset)[0]
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.equal(first, train_epoch(dataset, 1)[0])
    assert not torch.equal(first, train_epoch(dataset, seed=1)[0])
    assert not torch.equal(train_epoch(dataset, 1)[0], train_epoch(dataset, seed=1)[0])


def test_the_random_numbers_never_change():
    """A run that is resumed after an upgrade must see the batches it would have seen."""
    assert epoch_order(1, 2, 8).tolist() == [3, 5, 7, 4, 6, 1, 2, 0]
    assert draw(1, 2, np.array([1_000_000]))[0, [0, 36]].tolist() == [0.039814831719245936, 0.992784915207075]


def test_an_epoch_has_each_image_once_with_its_label(small):
    dataset = open_dataset(small)
    images, labels = train_epoch(dataset, augment=Augment(crop="none", flip=False))
    plain, plain_labels = validation(replace(dataset, val=dataset.train))
    order = epoch_order(0, 0, 18)
    assert sorted(order) == list(range(18)) != order.tolist()
    assert torch.equal(images, plain[order]) and torch.equal(labels, plain_labels[order])


@pytest.mark.parametrize("world_size", [1, 2, 4, 7])
def test_validation_has_each_image_once(dataset, world_size):
    with loader_for(dataset, batch_size=4, augment=COLOURED) as loader:
        shares = [batch for rank in range(world_size) for batch in loader.val_batches(rank, world_size)]
    torch.testing.assert_close(joined(shares), validation(dataset), atol=0, rtol=0)
    assert joined(shares)[1].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_dataset_smaller_than_a_batch_is_one_step_and_the_size_can_change(dataset):
    with loader_for(dataset, batch_size=64) as loader:
        ((images, labels),) = loader.train_batches(0, size=20)
    assert loader.steps_per_epoch == 1
    assert (images.shape, images.dtype, labels.dtype) == ((18, 3, 20, 20), torch.float32, torch.int64)


def test_batches_come_under_inference_mode_and_autocast(dataset):
    with torch.inference_mode(), torch.autocast("cpu"):
        inside = validation(dataset, size=24)[0]
    assert torch.equal(inside, validation(dataset, size=24)[0])


def test_digits_are_neither_flipped_nor_shifted_unless_asked():
    digits = open_dataset("digits")
    plain = digits.train.pixels[epoch_order(0, 0, len(digits.train))[:1400]].repeat(3, axis=3)
    assert np.allclose(levels(train_epoch(digits, size=8, batch_size=100)[0]), plain, atol=0.01)
    flipped = levels(train_epoch(digits, size=8, batch_size=100, augment=Augment(flip=True))[0])
    assert np.isclose(flipped, plain[:, :, ::-1], atol=0.01).all((1, 2, 3)).mean() == pytest.approx(
        0.5, abs=0.05
    )


def test_fake_data_loads():
    images, labels = train_epoch(fake_dataset(16, 5, 1000, 10), size=16, batch_size=100)
    assert images.shape == (1000, 3, 16, 16) and set(labels.tolist()) == set(range(5))


def test_small_images_too_many_to_keep_are_streamed_alike(small, monkeypatch):
    dataset = open_dataset(small)
    with loader_for(dataset) as loader:
        kept = joined(loader.train_batches(0))
        assert loader.pipeline_name() == "resident"
    monkeypatch.setattr(resident, "MOST_BYTES", 1000)
    with loader_for(dataset) as loader:
        torch.testing.assert_close(joined(loader.train_batches(0)), kept)
        assert loader.pipeline_name() == "cpu"


def test_the_trials_of_a_job_decode_small_images_once(small, tmp_path, monkeypatch):
    first = train_epoch(open_dataset(small), cache=tmp_path)
    monkeypatch.setattr(resident, "decode", None)
    torch.testing.assert_close(train_epoch(open_dataset(small), cache=tmp_path), first)


def test_a_view_of_a_batch_outlives_later_batches(photos):
    with loader_for(open_dataset(photos), batch_size=2) as loader:
        kept = next(loader.train_batches(0))[0][1, :2]
        copy, addresses = kept.clone(), []
        for epoch in range(1, 4):
            addresses += [images.data_ptr() for images, _ in loader.train_batches(epoch)]
    assert torch.equal(kept, copy)
    assert len(set(addresses)) < len(addresses)


def test_slow_files_are_read_many_at_a_time_with_one_core(photos, monkeypatch):
    dataset, together = open_dataset(photos), threading.Barrier(3, timeout=120)
    read = dataset.train.read

    def read_in_company(index):
        together.wait()
        return read(index)

    monkeypatch.setattr(dataset.train, "read", read_in_company)
    assert len(train_epoch(dataset, threads=1)[1]) == 18


def test_an_abandoned_epoch_leaves_nothing_running(photos):
    before = set(threading.enumerate())
    with loader_for(open_dataset(photos), batch_size=2) as loader:
        batches = loader.train_batches(0)
        next(batches)
        assert len(joined(loader.val_batches())[1]) == 6
        assert not multiprocessing.active_children()
        batches.close()
    assert set(threading.enumerate()) <= before


def test_loader_threads_leave_the_trainers_thread_count_alone():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with Threads(1) as threads:
            assert threads.submit(torch.get_num_threads).result() == 1
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_missing_split_is_named(photos):
    with pytest.raises(DataError, match="has no train/ folder"):
        train_epoch(open_dataset(photos / "val"))
