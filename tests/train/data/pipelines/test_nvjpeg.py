"""The GPU pipeline, with the CPU as its device. tests/train/test_gpu.py runs the same checks on a GPU."""

import pytest
import torch

from tests.support import gpu_data_checks
from tests.support.batches import loader_for, spec_for
from tests.support.gpu_data_checks import COUNT, FULL, assert_like_cpu, mixed_dataset, nvjpeg_pipeline
from tuner.train.data.pipelines import nvjpeg, transforms
from tuner.train.data.pipelines.nvjpeg import agrees_with_cpu, beats_cpu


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


@pytest.mark.parametrize(
    "error", [RuntimeError("not compiled with nvJPEG"), torch.OutOfMemoryError(), ImportError()]
)
def test_when_it_fails_midway_no_batch_is_lost(pipeline, calls, caplog, error):
    def fault(files):
        if len(calls) > 2:
            raise error

    calls.fault = fault
    whole = spec_for(COUNT, **FULL)
    assert_like_cpu(pipeline, [whole.part(slice(first, first + 14)) for first in range(8)])
    assert pipeline.name == "cpu" and pipeline.has_failed
    assert caplog.text.count("decoding on the CPU instead") == 1


def test_a_decoder_that_gives_wrong_pixels_is_not_used(pipeline, monkeypatch, caplog):
    probe, real = spec_for(COUNT, **FULL), nvjpeg.decode_batch
    assert agrees_with_cpu(pipeline, probe)
    monkeypatch.setattr(nvjpeg, "decode_batch", lambda *given: [image.flip(0) for image in real(*given)])
    assert not agrees_with_cpu(pipeline, probe)
    assert "its images differ from the CPU's" in caplog.text


@pytest.mark.parametrize(("seconds", "expected"), [([0, 1, 0, 3], True), ([0, 3, 0, 1], False)])
def test_the_faster_decoder_is_chosen(pipeline, monkeypatch, seconds, expected):
    monkeypatch.setattr("tuner.train.data.pipelines.nvjpeg.perf_counter", iter(seconds).__next__)
    assert beats_cpu(pipeline, spec_for(4, **FULL)) == expected
