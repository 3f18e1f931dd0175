"""The GPU pipeline, with the CPU as its device. tests/train/test_gpu.py runs the same checks on a GPU."""

from dataclasses import replace

import pytest
import torch

from tests.support import gpu_data_checks
from tests.support.batches import loader_for, spec_for
from tests.support.gpu_data_checks import COUNT, FULL, assert_like_cpu, mixed_dataset, nvjpeg_pipeline
from tuner.train.data.pipelines import nvjpeg, transforms
from tuner.train.errors import DecoderError


@pytest.fixture
def pipeline(tmp_path):
    with nvjpeg_pipeline(mixed_dataset(tmp_path), "cpu") as pipeline:
        yield pipeline


@pytest.fixture
def calls(monkeypatch):
    """Records the files of each call to the decoder, after showing them to `calls.fault`."""

    class Calls(list):
        def fault(self, files):
            pass

    recorded, real = Calls(), nvjpeg.decode_batch

    def decode_batch(files, device):
        recorded.append([file.numpy().tobytes() for file in files])
        recorded.fault(recorded[-1])
        return real(files, device)

    monkeypatch.setattr(nvjpeg, "decode_batch", decode_batch)
    return recorded


# The other checks compare the device with the CPU, which here would be a run with itself.
@pytest.mark.parametrize(
    "check",
    [
        gpu_data_checks.check_nvjpeg_gives_the_cpus_batches,
        gpu_data_checks.check_a_file_that_nvjpeg_refuses_spoils_no_other,
    ],
)
def test_the_gpu_checks_hold_on_the_cpu(check, tmp_path):
    check("cpu", tmp_path)


def test_the_cpu_serves_where_nvjpeg_is_asked_for_without_a_gpu(tmp_path):
    with loader_for(mixed_dataset(tmp_path), decoder="nvjpeg") as loader:
        assert loader.pipeline_name() == "cpu"


def test_the_plain_files_of_a_batch_are_decoded_in_one_call(pipeline, calls):
    assert_like_cpu(pipeline, [spec_for(COUNT, **FULL)])
    assert list(map(len, calls)) == [19]


def test_large_images_are_taken_a_few_at_a_time(pipeline, calls, monkeypatch):
    monkeypatch.setattr(nvjpeg, "_PIXELS_AT_ONCE", 150_000)
    monkeypatch.setattr(transforms, "_CANVAS_PIXELS", 40_000)
    assert_like_cpu(pipeline, [spec_for(COUNT, **FULL)])
    assert len(calls) >= 3 and sum(map(len, calls)) == 19


def test_a_refused_file_is_decoded_on_the_cpu_and_not_offered_again(pipeline, calls):
    refused = pipeline.split.read(2)

    def fault(files):
        if refused in files:
            raise RuntimeError("Failed to decode batch: 3")

    calls.fault = fault
    assert_like_cpu(pipeline, [spec_for(COUNT, **FULL)])
    calls.clear()
    assert_like_cpu(pipeline, [spec_for(COUNT, **FULL)])
    assert (pipeline.name, list(map(len, calls))) == ("nvjpeg", [18])


@pytest.mark.parametrize("error", [RuntimeError("not compiled with nvJPEG"), ImportError()])
def test_when_it_fails_midway_the_trial_does_not_go_on_with_other_pixels(pipeline, calls, error):
    def fault(files):
        if len(calls) > 2:
            raise error

    calls.fault = fault
    with pytest.raises(DecoderError, match="set decoder to cpu"):
        list(pipeline.batches([spec_for(COUNT, **FULL)] * 8))


@pytest.mark.parametrize(
    "words",
    [
        "Error while decoding JPEG images: CUDA out of memory. Tried to allocate 2 MiB",
        "Failed to decode batch: 5",
    ],
)
def test_running_out_of_memory_is_not_blamed_on_the_files(pipeline, calls, words):
    def fault(files):
        raise RuntimeError(words)

    calls.fault = fault
    with pytest.raises(torch.OutOfMemoryError, match="^CUDA out of memory"):
        list(pipeline.batches([spec_for(COUNT, **FULL)]))
    assert not pipeline.refused and len(calls) == 1


def test_one_wrong_image_in_a_batch_is_noticed_also_later_on(pipeline, monkeypatch):
    monkeypatch.setattr(nvjpeg, "_CHECKED_EVERY", 2)
    spec, real = spec_for(COUNT, **FULL), nvjpeg.decode_batch
    assert len(list(pipeline.batches([spec]))) == 1

    def with_one_replaced(*given):
        first, second, *others = real(*given)
        return [second, second, *others]

    monkeypatch.setattr(nvjpeg, "decode_batch", with_one_replaced)
    with pytest.raises(DecoderError, match="differs from the CPU's"):
        list(pipeline.batches([spec, spec]))


@pytest.mark.parametrize(
    ("decoder", "results_format", "expected"),
    [("auto", 2, ["cpu", "cpu"]), ("nvjpeg", 2, ["nvjpeg", "cpu"]), ("nvjpeg", 1, ["nvjpeg", "nvjpeg"])],
)
def test_on_a_gpu_nvjpeg_decodes_only_training_images_and_only_by_name(
    tmp_path, monkeypatch, decoder, results_format, expected
):
    monkeypatch.setattr(torch.cuda, "Stream", lambda *_, **__: None)
    dataset = replace(mixed_dataset(tmp_path), results_format=results_format)
    with loader_for(dataset, device="cuda:0", decoder=decoder) as loader:
        assert [loader.pipeline_name(split) for split in ("train", "val")] == expected
