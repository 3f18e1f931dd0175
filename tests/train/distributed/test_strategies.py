import pytest
import torch

from tests.support.trainer import (
    CAPTURED,
    NOISY,
    PLAIN,
    assert_same_weights,
    load,
    pretend_to_use_graphs,
    rows,
    train,
)
from tuner.train.distributed.easgd import pull

# 31 images split unevenly; clipping needs the norm over all shards.
RECIPE = {"model": PLAIN, "batch_size": 31, "nesterov": True, "weight_decay": 0.01, "clip_grad": 1}
RECIPE |= {"weight_decay_on": "weights", "crop": "pad", "flip": True}
ROUNDING = 2e-6


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    train(out, **RECIPE)
    return out


@pytest.mark.parametrize(
    "way",
    [
        {"ranks": 2},
        {"accumulate": 4},
        {"ranks": 2, "accumulate": 2, "validation": "master"},
        {"ranks": 2, "sync": "ps"},
        {"ranks": 3, "sync": "ps", "servers": 2, "accumulate": 2},
        {"ranks": 2, "sync": "ps", "servers": 1},
    ],
    ids=str,
)
def test_every_way_to_share_a_batch_gives_the_weights_of_one_rank(way, one_rank, tmp_path):
    train(tmp_path, **RECIPE, **way)
    assert_same_weights(one_rank, tmp_path, ROUNDING)
    for ours, theirs in zip(rows(tmp_path), rows(one_rank), strict=True):
        for key in ("lr", "train_loss", "train_top1", "val_loss", "val_top1", "val_count"):
            assert ours[key] == pytest.approx(theirs[key], rel=1e-5)


def test_the_all_reduce_around_graphs_does_too(one_rank, tmp_path):
    options = RECIPE | {"ranks": 2, "cuda_graph": "always", "prepare": pretend_to_use_graphs}
    train(tmp_path, code=143, env={"SCRIPT": "1:2:SIGTERM"}, **options)
    assert load(tmp_path)["step"] == 3  # GPUs read a poll one step later
    assert train(tmp_path, checkpoint_seconds=1e-6, **options).stdout.count(CAPTURED) == 2
    assert_same_weights(one_rank, tmp_path, ROUNDING)


def test_frozen_and_unused_parameters_do_not_stall_the_ranks(tmp_path):
    for ranks in (1, 2):
        train(tmp_path / str(ranks), ranks=ranks, model="tests.support.networks:partly_unused")
    assert_same_weights(tmp_path / "1", tmp_path / "2", ROUNDING)


@pytest.mark.parametrize("sync", ["bsp", "ps"])
def test_resuming_on_other_ranks_keeps_the_total_batch(sync, tmp_path):
    options = {"model": PLAIN, "sync": sync, "optimizer": "adamw", "lr_value": 1e-3, "lr_base_batch": 16}
    train(tmp_path / "straight", **options)
    options |= {"batch_size": 64, "batch_per_gpu": 16}
    train(tmp_path / "moved", ranks=2, code=143, env={"SCRIPT": "0:3:SIGTERM"}, **options)
    result = train(tmp_path / "moved", ranks=3, **options)
    assert "3 ranks" in result.stdout and "batch 32 " in result.stdout and "lr 0.002" in result.stdout
    assert_same_weights(tmp_path / "straight", tmp_path / "moved", 1e-5)


def test_the_elastic_update_worked_by_hand():
    centre, first, second = torch.tensor([0.0, 4.0]), torch.tensor([2.0, 0.0]), torch.tensor([5.0, 2.0])
    pull(first, centre, 0.25)  # d = (2, -4)
    assert (first.tolist(), centre.tolist()) == ([1.5, 1.0], [0.5, 3.0])
    pull(second, centre, 0.5)  # d = (4.5, -1)
    assert (second.tolist(), centre.tolist()) == ([2.75, 2.5], [2.75, 2.5])


def test_two_workers_exchange_as_the_formula_says(tmp_path):
    options = {"model": PLAIN, "sync": "easgd", "ranks": 2, "epoch": 1, "max_steps": 10, "easgd_alpha": 0.25}
    train(tmp_path / "never", easgd_period=11, **options)
    train(tmp_path / "once", **options)

    def biases(out):
        checkpoint = load(tmp_path / out)
        return [part["model"]["4.bias"] for part in (checkpoint, *checkpoint["workers"])]

    outcomes = []
    for order in ((1, 2), (2, 1)):  # either may come first
        expected = biases("never")
        for worker in order:
            difference = expected[worker] - expected[0]
            expected[worker], expected[0] = expected[worker] - difference / 4, expected[0] + difference / 4
        outcomes.append(torch.allclose(torch.stack(expected), torch.stack(biases("once")), atol=1e-7))
    assert sorted(outcomes) == [False, True]


def test_three_workers_learn_with_one_slow_and_nobody_waits_for_it(tmp_path):
    # Rank 2 is held in its first step until both others have reached their last, past two exchanges.
    first, second = tmp_path / "first", tmp_path / "second"
    script = f"0:29:touch={first},1:29:touch={second},2:1:await={first},2:1:await={second},2:*:sleep=0.01"
    options = {"model": NOISY, "sync": "easgd", "epoch": 4, "max_steps": None, "batch_size": 48}
    train(tmp_path, ranks=3, env={"SCRIPT": script}, **options)
    assert rows(tmp_path)[-1]["val_top1"] > 90


def test_elastic_workers_stop_at_their_own_steps_and_resume(tmp_path):
    options = {"model": NOISY, "sync": "easgd", "easgd_period": 2}
    done = tmp_path / "done"
    script = f"0:6:touch={done},1:1:await={done},1:3:touch={tmp_path / 'STOP'},1:*:sleep=0.1"
    train(tmp_path, ranks=2, env={"SCRIPT": script}, **options)
    assert [worker["step"] for worker in load(tmp_path)["workers"]] == [6, 3]
    train(tmp_path, ranks=2, checkpoint_seconds=0.001, **options)
    assert [worker["optimizer"]["updates"] for worker in load(tmp_path)["workers"]] == [12, 12]
    train(tmp_path, ranks=3, epoch=3, **options)
    assert [row["epoch"] for row in rows(tmp_path)] == [1, 2, 3]


@pytest.mark.parametrize("sync", ["bsp", "ps", "easgd"])
def test_one_ranks_nan_ends_the_trial_on_all(sync, tmp_path):
    result = train(tmp_path, ranks=2, model=PLAIN, sync=sync, epoch=5, env={"SCRIPT": "1:8:nan"})
    assert [str(row["train_loss"]) == "nan" for row in rows(tmp_path)] == [False, True]
    assert "diverged" in result.stdout
    assert load(tmp_path)["epoch"] == 1


def test_an_elastic_workers_rate_is_scaled_by_its_own_batch(tmp_path):
    train(tmp_path, ranks=2, sync="easgd", epoch=1, lr_base_batch=32)
    assert rows(tmp_path)[0]["lr"] == 0.025
