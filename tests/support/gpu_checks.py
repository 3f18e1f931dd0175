"""The trainer's GPU tests, as plain functions so that `python -m benchmarks.gpu` needs no pytest.

They take the device, and the test suite runs them on the CPU as well.
"""

import re
import shutil
import unittest

import torch

from tests.support.trainer import (
    NOISY,
    PLAIN,
    assert_same_weights,
    contract,
    evaluate,
    load,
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


def _need_two_devices(device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        raise unittest.SkipTest("needs two GPUs")


def _train_as_on_imagenet(device, folder, ranks):
    """Compiled, in a graph, from nvJPEG, at two sizes. A CPU compiles slowly, so it does less of that."""
    options = {"model": "resnet18", "compile": "always"}
    if device == "cpu":
        options = {
            "model": "smallnet",
            "compile": "always" if ranks == 1 and shutil.which("g++") else "never",
        }
    options |= {"data": write_photos(folder / "photos", train=240), "decoder": "nvjpeg", "max_steps": None}
    options |= {"image_size": 64, "start_size": 48, "batch_size": 16, "lr_value": 0.01, "color_jitter": 0.1}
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
    train(folder, device=device, model=PLAIN, precision="fp16", cuda_graph="always", epoch=2, max_steps=20)
    assert rows(folder)[-1]["val_top1"] > 70
    assert load(folder)["workers"][0]["optimizer"]["loss_scale"][0] > 1


def check_a_graph_gives_the_plain_steps(device, folder):
    for optimizer, rate in (("sgd", 0.05), ("adamw", 1e-3), ("rmsprop", 1e-3)):
        for graph in ("always", "never"):
            options = CHANGING | {"optimizer": optimizer, "lr_value": rate, "eps": 0.01, "accumulate": 2}
            result = train(folder / optimizer / graph, device=device, cuda_graph=graph, **options)
            _assert_nothing_fell_back(result)
        assert_same_weights(folder / optimizer / "always", folder / optimizer / "never", CLOSE)


def check_a_failed_capture_falls_back(device, folder):
    options = {"device": device, "model": "tests.support.networks:synchronising", "precision": "fp32"}
    result = train(folder / "tried", cuda_graph="always", **options)
    assert ("cannot be a CUDA graph" in result.stderr) == (device == "cuda")
    train(folder / "plain", cuda_graph="never", **options)
    assert_same_weights(folder / "tried", folder / "plain", CLOSE)


def check_resuming_in_mid_epoch(device, folder):
    options = CHANGING | {"device": device, "model": NOISY, "cuda_graph": "always", "ema": 0.9}
    train(folder / "straight", **options)
    train(folder / "broken", code=143, env={"SCRIPT": "0:2:SIGTERM"}, **options)
    train(folder / "broken", **options)
    assert_same_weights(folder / "straight", folder / "broken", CLOSE)


def check_trials_in_a_group_get_their_own_results(device, folder):
    options = [CHANGING | {"device": device, "lr_value": rate} for rate in (0.01, 0.05)]
    train_group(folder, [contract(folder / str(n), **values) for n, values in enumerate(options)])
    train(folder / "alone", **options[1])
    assert_same_weights(folder / "alone", folder / "1", CLOSE)


def check_photographs_with_growing_sizes(device, folder):
    data = write_photos(folder / "photos", train=48)
    options = {"epoch": 4, "batch_size": 8, "image_size": 48, "start_size": 24, "color_jitter": 0.1}
    result = train(folder / "out", device=device, data=data, lr_value=0.02, lighting=0.1, **options)
    _assert_nothing_fell_back(result)
    assert (rows(folder / "out")[-1]["val_top1"], rows(folder / "out")[-1]["val_count"]) == (100, 7)


def check_two_ranks_under_each_rule(device, folder):
    _need_two_devices(device)
    options = {"device": device, "model": PLAIN, "precision": "fp32", "clip_grad": 1}
    train(folder / "one", **options)
    for sync, graph in (("bsp", "always"), ("bsp", "never"), ("ps", "always")):
        train(folder / sync / graph, ranks=2, sync=sync, cuda_graph=graph, **options)
        assert_same_weights(folder / "one", folder / sync / graph, CLOSE)
    train(folder / "easgd", ranks=2, sync="easgd", cuda_graph="always", max_steps=30, **options)
    assert rows(folder / "easgd")[-1]["val_top1"] > 60
