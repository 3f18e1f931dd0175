"""The trainer's GPU tests, as plain functions so that `python -m benchmarks.gpu` needs no pytest.

They take the device. The test suite runs them on the CPU as well, where a tape stands in for a graph.
"""

import re
import shutil
import unittest

import torch

from tests.support.trainer import (
    CAPTURED,
    NOISY,
    PLAIN,
    announce_captures,
    assert_same_weights,
    contract,
    evaluate,
    load,
    pretend_to_use_graphs,
    rows,
    train,
    train_group,
    write_photos,
)

CLOSE = 2e-3  # cuDNN picks kernels by timing them, and they round differently
# Everything that changes from step to step, and would go wrong if a graph froze it.
CHANGING = {
    "step_type": "cos",
    "mixup": 0.4,
    "cutmix": 1,
    "dropout": 0.2,
    "clip_grad": 1,
    "precision": "fp32",
}


def _assert_nothing_fell_back(result):
    assert not re.search("^Warning:", result.stderr, re.MULTILINE), result.stderr


def _watching_graphs(device):
    return announce_captures if device == "cuda" else pretend_to_use_graphs


def _train_with_graph(out, device, cuda_graph, **options):
    """Fails unless every rank replays a graph, or none does, as asked."""
    result = train(out, device=device, cuda_graph=cuda_graph, prepare=_watching_graphs(device), **options)
    _assert_nothing_fell_back(result)
    assert result.stdout.count(CAPTURED) == (options.get("ranks", 1) if cuda_graph == "always" else 0)


def _need_two_devices(device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        raise unittest.SkipTest("needs two GPUs")


def _train_as_on_imagenet(device, folder, ranks):
    """Compiled, in a graph, from nvJPEG, at two sizes. A CPU compiles slowly, so it does less of that."""
    options = {"model": "resnet18", "compile": "always", "image_size": 64, "start_size": 48}
    if device == "cpu" and ranks == 1 and shutil.which("g++"):
        options |= {"model": "smallnet", "start_size": None}
    elif device == "cpu":
        options |= {"model": "smallnet", "compile": "never"}
    options |= {"data": write_photos(folder / "photos", train=240), "decoder": "nvjpeg", "max_steps": None}
    options |= {"batch_size": 16, "lr_value": 0.01, "color_jitter": 0.1}
    result = train(folder, device=device, ranks=ranks, env={"TUNE_CACHE_DIR": folder / "cache"}, **options)
    _assert_nothing_fell_back(result)
    assert ("nvjpeg loader" in result.stdout) == (device == "cuda")
    assert rows(folder)[-1]["train_top1"] > 75 and rows(folder)[-1]["val_top1"] > 70


def check_the_path_of_a_long_trial(device, folder):
    _train_as_on_imagenet(device, folder, ranks=1)


def check_the_path_of_a_long_trial_on_two_ranks(device, folder):
    _need_two_devices(device)
    _train_as_on_imagenet(device, folder, ranks=2)


def check_the_default_fast_path_learns(device, folder):
    result = train(folder, device=device, epoch=4, max_steps=None, batch_size=64)
    _assert_nothing_fell_back(result)
    assert rows(folder)[-1]["val_top1"] > 95
    (again,) = evaluate("--load", folder / "checkpoints/last.pt", device=device)
    assert abs(again["val_top1"] - rows(folder)[-1]["val_top1"]) < 0.6


def check_fp16_with_loss_scaling_learns(device, folder):
    _train_with_graph(folder, device, "always", model=PLAIN, precision="fp16", epoch=2, max_steps=20)
    assert rows(folder)[-1]["val_top1"] > 70
    assert load(folder)["workers"][0]["optimizer"]["loss_scale"][0] > 1


def check_a_graph_gives_the_plain_steps(device, folder):
    for optimizer, rate in (("sgd", 0.05), ("adamw", 1e-3), ("rmsprop", 1e-3)):
        for graph in ("always", "never"):
            options = CHANGING | {"optimizer": optimizer, "lr_value": rate, "eps": 0.01, "accumulate": 2}
            _train_with_graph(folder / optimizer / graph, device, graph, **options)
        assert_same_weights(folder / optimizer / "always", folder / optimizer / "never", CLOSE)


def check_a_failed_capture_falls_back(device, folder):
    options = {"device": device, "model": "tests.support.networks:synchronising", "precision": "fp32"}
    result = train(folder / "tried", cuda_graph="always", prepare=_watching_graphs(device), **options)
    assert "cannot be a CUDA graph" in result.stderr and CAPTURED not in result.stdout
    train(folder / "plain", cuda_graph="never", **options)
    assert_same_weights(folder / "tried", folder / "plain", CLOSE)


def check_resuming_in_mid_epoch(device, folder):
    options = CHANGING | {"model": NOISY, "ema": 0.9}
    _train_with_graph(folder / "straight", device, "always", **options)
    train(folder / "broken", device=device, code=143, env={"SCRIPT": "0:2:SIGTERM"}, **options)
    _train_with_graph(folder / "broken", device, "always", **options)
    assert_same_weights(folder / "straight", folder / "broken", CLOSE)


def check_trials_in_a_group_get_their_own_results(device, folder):
    options = [CHANGING | {"device": device, "lr_value": rate} for rate in (0.01, 0.05)]
    members = [contract(folder / str(n), **values) for n, values in enumerate(options)]
    assert train_group(folder, members, prepare=_watching_graphs(device)).stdout.count(CAPTURED) == 2
    train(folder / "alone", **options[1])
    assert_same_weights(folder / "alone", folder / "1", CLOSE)


def check_photographs_with_growing_sizes(device, folder):
    data = write_photos(folder / "photos", train=48)
    options = {"epoch": 4, "batch_size": 8, "image_size": 48, "start_size": 24, "color_jitter": 0.1}
    result = train(folder / "out", device=device, data=data, lr_value=0.02, lighting=0.1, **options)
    _assert_nothing_fell_back(result)
    assert (rows(folder / "out")[-1]["val_top1"], rows(folder / "out")[-1]["val_count"]) == (100, 7)


def check_two_ranks_under_each_strategy(device, folder):
    _need_two_devices(device)
    options = {"model": PLAIN, "precision": "fp32", "clip_grad": 1}
    train(folder / "one", device=device, **options)
    for sync, graph in (("bsp", "always"), ("bsp", "never"), ("ps", "always")):
        _train_with_graph(folder / sync / graph, device, graph, ranks=2, sync=sync, **options)
        assert_same_weights(folder / "one", folder / sync / graph, CLOSE)
    _train_with_graph(folder / "easgd", device, "always", ranks=2, sync="easgd", max_steps=30, **options)
    assert rows(folder / "easgd")[-1]["val_top1"] > 60
