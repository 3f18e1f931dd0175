"""A sweep of the built-in trainer decodes all of its trials' images in one way."""

import torch

from tuner.store import format_1

ENTRY = {"model": "smallnet", "data": "digits", "epoch": 1, "max_steps": 1}


def test_a_sweep_has_one_decoder(project):
    resources = {"gpus": 1, "trials_per_gpu": 2, "parallel": 1}
    project.entries(mine=ENTRY | {"decoder": "nvjpeg", "augment": ["none", "rand"], "resources": resources})
    project.run()
    assert project.states() == ["completed"] * 2
    saved = [torch.load(file, weights_only=True) for file in project.out.glob("*/*/attempt-1/*/last.pt")]
    assert [each["settings"]["decoder"] for each in saved] == ["cpu"] * 2
    assert "gives other pixels" in project.submit("--set", "decoder=cpu", code=2).stderr


def test_a_released_sweeps_decoder_is_read_from_its_log(tmp_path):
    assert format_1.decoder(tmp_path, "run[1]") is None
    (tmp_path / "lr=1").mkdir()
    (tmp_path / "lr=1" / "run[1]_5_0.stdout").write_text(
        "g1 | 1 rank, bsp, bf16 | resnet50 at 224 px, nvjpeg loader | batch 256\n"
    )
    assert format_1.decoder(tmp_path, "run[1]") == "nvjpeg"
