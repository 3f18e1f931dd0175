"""Checks of the loader that mean most on a GPU. They need no pytest, so that an image can run them."""

from contextlib import contextmanager

import numpy as np
import torch

from tests.support.batches import joined, levels, loader_for, spec_for, train_epoch, validation
from tests.support.images import class_folders, encoded, picture, write
from tuner.train.data.dataset import IGNORED
from tuner.train.data.pipelines.batch import Augment
from tuner.train.data.pipelines.nvjpeg import NvjpegPipeline
from tuner.train.data.pipelines.threaded import ThreadedPipeline, Threads
from tuner.train.data.sources import open_dataset

COUNT = 23  # in mixed_dataset's training set
FULL = {"size": 96, "crop": "resized", "flip": True, "color_jitter": 0.4, "lighting": 0.1}


def mixed_dataset(folder):
    """19 plain JPEGs, three files that are not for nvJPEG, and a broken one."""
    root, image = class_folders(folder), picture(99)
    write(root / "train/ant/grey.jpg", encoded(image.convert("L")))
    write(root / "train/ant/cmyk.jpg", encoded(image.convert("CMYK")))
    write(root / "train/bee/png.jpg", encoded(image, "PNG"))
    write(root / "train/bee/progressive.jpg", encoded(image, progressive=True))
    write(root / "train/cat/cut.jpg", encoded(image)[:1500])
    return open_dataset(root)


@contextmanager
def nvjpeg_pipeline(dataset, device):
    with Threads(2) as threads, Threads(2) as readers, Threads(1) as launcher:
        indexed = torch.empty(0, device=device).device
        yield NvjpegPipeline(ThreadedPipeline(dataset.train, indexed, threads, readers), launcher)


def assert_like_cpu(pipeline, specs):
    (ours, labels), (theirs, their_labels) = (
        joined(each.batches(specs)) for each in (pipeline, pipeline.on_cpu)
    )
    assert torch.equal(labels, their_labels)
    # nvJPEG smooths colours differently from libjpeg.
    tolerance = 4 if pipeline.device.type == "cuda" else 0.6
    assert np.abs(levels(ours) - levels(theirs)).mean((1, 2, 3)).max() < tolerance
    return labels


def check_nvjpeg_gives_the_cpus_batches(device, folder):
    with nvjpeg_pipeline(mixed_dataset(folder), device) as pipeline:
        for options in (FULL, {"crop": "none", "interpolation": "bicubic"}, {"crop": "pad"}):
            labels = assert_like_cpu(pipeline, [spec_for(COUNT, **options), spec_for(0, **options)])
            assert (labels == IGNORED).sum() == 1
        assert (pipeline.name, pipeline.refused) == ("nvjpeg", set())


def check_a_file_that_nvjpeg_refuses_spoils_no_other(device, folder):
    data = bytearray(encoded(picture(0)))
    tables = data.index(b"\xff\xc4")
    data[tables + 5 : tables + 21] = b"\xff" * 16  # more Huffman codes than there can be
    write(folder / "train/bee/tables.jpg", data)
    with nvjpeg_pipeline(mixed_dataset(folder), device) as pipeline:
        labels = assert_like_cpu(pipeline, [spec_for(COUNT + 1, **FULL)])
        assert (labels == IGNORED).sum() == 2
        assert (pipeline.name, pipeline.refused) == ("nvjpeg", {pipeline.split.names.index("bee/tables.jpg")})


def check_each_decoder_setting_matches_the_cpu(device, folder):
    dataset, options = mixed_dataset(folder), {"size": 96, "augment": Augment(color_jitter=0.4, lighting=0.1)}
    for batches in (train_epoch, validation):
        theirs = batches(dataset, **options)
        for decoder in ("auto", "cpu", "nvjpeg"):
            ours = batches(dataset, device=device, decoder=decoder, **options)
            assert torch.equal(ours[1], theirs[1])
            assert np.abs(levels(ours[0]) - levels(theirs[0])).mean() < 3


def check_small_datasets_match_the_cpu(device, folder):
    for size in (8, 16):
        options = {
            "size": size,
            "batch_size": 128,
            "augment": Augment(crop="pad", flip=True, color_jitter=0.4),
        }
        ours, theirs = (
            train_epoch(open_dataset("digits"), device=each, **options) for each in (device, "cpu")
        )
        torch.testing.assert_close(ours, theirs, atol=0.06, rtol=0)


def check_batches_survive_a_gpu_that_lags_behind_the_host(device, folder):
    dataset, ballast = mixed_dataset(folder), torch.zeros(4096, 4096, device=device)

    def sums(products):
        found = []
        with loader_for(dataset, device=device, decoder="nvjpeg") as loader:
            for epoch in range(6):
                for images, _ in loader.train_batches(epoch):
                    if epoch == 0:
                        loader.wait_until_idle()
                    for _ in range(products):  # tens of milliseconds of queued work
                        torch.mm(ballast, ballast)
                    found.append(images.sum((1, 2, 3)))
            assert loader.pipeline_name() == "nvjpeg"
        return torch.cat(found).cpu()

    assert torch.equal(sums(20), sums(0))
