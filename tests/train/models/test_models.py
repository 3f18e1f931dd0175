import json
import os
from pathlib import Path

import pytest
import torch
import torchvision
from torch import nn

from tests.support.trainer import load, rows, run_json, train
from tuner.common.errors import UserError
from tuner.report.load.results import model_sizes
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.models import catalogue
from tuner.train.models.build import build_model, count_parameters
from tuner.train.settings import Settings
from tuner.train.step.replica import Replica

PUBLISHED = {
    "resnet20": 269_722,
    "resnet56": 853_018,
    "resnet110": 1_727_962,
    "preresnet110": 1_730_522,
    "preresnet164": 1_703_258,
    "wrn-16-4": 2_748_890,
    "wrn-28-10": 36_479_194,
    "mobilenetv2": 3_504_872,
    "googlenet": 13_004_888,
    "inception_v3": 27_161_264,
    "efficientnet-b0": 5_288_548,
    "efficientnet-b2": 9_109_994,
}


@pytest.fixture(scope="module")
def listed():
    return {row["name"]: row for row in run_json("tuner.cli.main", "models")}


def test_the_listing_has_the_published_counts(listed):
    assert {name: listed[name]["parameters"] for name in PUBLISHED} == PUBLISHED
    assert (listed["resnet20"]["dataset"], listed["resnet18"]["dataset"]) == ("CIFAR10", "ImageNet")


def test_the_sizes_recorded_for_reports_are_those_of_the_models(listed):
    assert {name: row["parameters"] for name, row in listed.items()}.items() <= model_sizes().items()


def test_every_torchvision_classifier_is_listed_with_its_own_count(listed):
    for name in torchvision.models.list_models(torchvision.models):
        stated = torchvision.models.get_model_weights(name).DEFAULT.meta["num_params"]
        # These two are published without auxiliary heads, or for larger images.
        assert listed[name]["parameters"] == stated or name in ("googlenet", "vit_h_14"), name


@pytest.mark.skipif("TUNE_TEST_DATA" not in os.environ, reason="needs TUNE_TEST_DATA")
def test_the_classic_38(listed):
    counts = json.loads(Path(os.environ["TUNE_TEST_DATA"], "parameter-counts.json").read_text())
    assert {name: listed[name]["parameters"] for name in counts} == counts


def test_any_valid_depth_and_width():
    assert count_parameters("resnet32") == 464_154
    assert count_parameters("wrn-40-2") == count_parameters("wrn40_2") == 2_243_546


AT_32_PIXELS = ["resnet8", "preresnet8", "preresnet164", "wrn-10-2", "resnet18", "mobilenetv2"]
AT_32_PIXELS += ["shufflenet_v2_x0_5", "mnasnet0_5", "densenet121", "regnet_x_400mf", "efficientnet-b0"]
SIZES = dict.fromkeys(AT_32_PIXELS, 32) | {"squeezenet1_1": 64, "googlenet": 64, "inception_v3": 299}


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_one_step_reaches_every_layer_and_auxiliary_head(name, size):
    settings = Settings(model=name, weight_decay=0, momentum=0)
    group = ProcessGroup(RankInfo(), "cpu", Path())
    replica = Replica(settings, build_model(settings, 5, size), group, 2, 5)
    replica.train_step.run(torch.randn(2, 3, size, size), torch.tensor([0, 1]), 1e-3, 0)
    gradients = replica.flat.split(replica.flat.gradients)
    untouched = [key for key, gradient in gradients.items() if gradient.ndim > 1 and not gradient.any()]
    assert replica.flat.values.isfinite().all() and not untouched
    with replica.eval_model() as model, torch.no_grad():
        assert model(torch.randn(1, 3, size, size)).shape == (1, 5)


def test_sizes_and_the_classic_mobilenet():
    sizes = [
        catalogue.input_size(name) for name in ("inception_v3", "efficientnet-b3", "resnet50", "resnet20")
    ]
    assert sizes == [299, 300, 224, 32]
    assert build_model(Settings(model="mobilenetv2"), 5, 224).classifier[0].p == 0


def test_the_large_batch_initialisation_with_group_norm():
    model = build_model(
        Settings(model="resnet50", norm="group", zero_last_gain=True, classifier_std=0.01), 100, 224
    )
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
    norms = {name: module for name, module in model.named_modules() if isinstance(module, nn.GroupNorm)}
    assert {module.num_groups for module in norms.values()} == {32}
    assert all(bool(module.weight.any()) != name.endswith("bn3") for name, module in norms.items())
    assert model.fc.weight.std().item() == pytest.approx(0.01, rel=0.02)


def test_a_zeroed_pre_activation_block_can_still_learn():
    model = build_model(Settings(model="preresnet8", zero_last_gain=True), 5, 8)
    model(torch.randn(4, 3, 8, 8)).square().sum().backward()
    last = model.features[1].branch[-1].weight
    assert not last.any() and last.grad.any()
    with pytest.raises(UserError, match="no residual block"):
        build_model(Settings(zero_last_gain=True), 5, 8)


def test_a_users_model_comes_from_the_working_directory(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\ndef net(n):\n    return nn.Sequential(nn.Flatten(), nn.Linear(192, n))\n"
    )
    train(tmp_path / "out", cwd=tmp_path, model="mine:net")
    assert rows(tmp_path / "out")[-1]["parameters"] == 1930
    assert "did you mean net?" in train(tmp_path / "x", cwd=tmp_path, model="mine:nett", code=2).stderr
    assert "No module named 'mien'" in train(tmp_path / "x", cwd=tmp_path, model="mien:net", code=2).stderr
    assert (
        "has 10 classes" in train(tmp_path / "x", model="tests.support.networks:three_classes", code=2).stderr
    )


def test_fine_tuning_keeps_the_body_and_replaces_a_head_of_another_size(tmp_path):
    given = build_model(Settings(seed=5), 1000, 8).state_dict()
    torch.save({"state_dict": {f"module.{name}": value for name, value in given.items()}}, tmp_path / "w.pt")
    result = train(tmp_path / "out", weights=tmp_path / "w.pt", lr_value=1e-30)
    tuned = load(tmp_path / "out")["model"]
    assert "new head for 10 classes" in result.stdout and len(tuned["fc.bias"]) == 10
    assert torch.equal(tuned["stages.0.conv.weight"], given["stages.0.conv.weight"])
    refused = train(tmp_path / "other", weights=tmp_path / "w.pt", model="resnet8", code=2)
    assert "does not fit the model" in refused.stderr
