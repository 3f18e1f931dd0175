import argparse

import numpy as np
import pytest
import timm
import torch
import torchvision
from efficientnet_pytorch import EfficientNet

from tests.support.trainer import evaluate, load, rows, train, write_photos
from tuner.common.errors import UserError
from tuner.train import readiness, weights
from tuner.train.models import catalogue, published
from tuner.train.models.build import build_model, starting_model
from tuner.train.models.small import SmallNet
from tuner.train.settings import Settings, stream_key


def settings(**values):
    return Settings.from_values(values)


def publish(folder, name, model):
    """As if it had been fetched."""
    torch.save(model.state_dict(), folder / catalogue.weights_file_name(name))
    return model.state_dict()


@pytest.mark.parametrize(
    ("name", "make", "size"),
    [
        ("timm:test_vit", lambda: timm.create_model("test_vit"), 64),  # not its own size
        ("squeezenet1_1", torchvision.models.squeezenet1_1, 224),
        ("efficientnet-b0", lambda: EfficientNet.from_name("efficientnet-b0"), 224),
    ],
)
def test_published_weights_get_a_new_head(name, make, size, tmp_path):
    theirs = publish(tmp_path, name, make())
    model, notes = starting_model(
        settings(model=name, pretrained=True, pretrained_dir=str(tmp_path)), 3, size
    )
    changed = {
        key.rpartition(".")[0] for key, value in model.state_dict().items() if not value.equal(theirs[key])
    }
    assert len(changed - {""}) == 1 and "a new head for 3 classes" in notes[0]
    assert model.eval()(torch.zeros(1, 3, size, size)).shape == (1, 3)


@pytest.mark.parametrize(
    ("values", "size", "mean"),
    [
        ({"model": "timm:vit_base_patch16_384"}, 384, 0.5),
        ({"model": "timm:resnet18", "image_size": 64}, 64, 0.485),
        ({"model": "efficientnet_v2_l", "pretrained": True}, 480, 0.5),
        ({"model": "efficientnet_v2_l"}, 224, 0.485),
        ({"model": "inception_v3", "pretrained": True}, 299, 0.5),
    ],
)
def test_each_model_gets_its_own_input(values, size, mean):
    expected = published.model_input(settings(**values), 32)
    assert (expected.size, expected.mean[0]) == (size, mean)
    assert (stream_key(values) == stream_key({"model": "resnet18"})) == (
        values == {"model": "efficientnet_v2_l"}
    )


def test_a_frozen_timm_model_trains_its_head_alone_and_is_scored_alike_after_export(tmp_path):
    theirs = publish(tmp_path, "timm:test_resnet", timm.create_model("test_resnet"))
    data, out = write_photos(tmp_path / "photos"), tmp_path / "out"
    options = {
        "pretrained": True,
        "pretrained_dir": tmp_path,
        "freeze": True,
        "image_size": 48,
        "train_size": 32,
    }
    said = train(out, model="timm:test_resnet", data=data, batch_size=4, val_fraction=0.25, **options).stdout
    assert "Data: 12 training, 4 validation, 7 test images in 3 classes (blue, green, red)" in said
    saved = load(out)
    assert {key for key, value in saved["model"].items() if not value.equal(theirs[key])} == {
        "fc.weight",
        "fc.bias",
    }
    assert saved["mean"] == [0.5] * 3
    weights.export_weights(out / "checkpoints/last.pt", tmp_path / "winner.pt")
    timm.create_model("test_resnet", num_classes=3).load_state_dict(torch.load(tmp_path / "winner.pt"))
    (row,) = evaluate("--load", tmp_path / "winner.pt")
    assert (row["val_loss"], row["val_count"]) == pytest.approx((rows(out)[-1]["val_loss"], 4))
    assert evaluate("--load", tmp_path / "winner.pt", "--split", "test")[0]["test_count"] == 7


def test_freezing_up_to_a_layer():
    model = build_model(settings(model="resnet18", weights="w", freeze="layer2"), 3, 32)
    trained = {name.partition(".")[0] for name, each in model.named_parameters() if each.requires_grad}
    assert trained == {"layer3", "layer4", "fc"}


@pytest.mark.parametrize(
    "name", ["resnet8", "wrn-16-1", "timm:test_resnet", "efficientnet_b0", "efficientnet-b0"]
)
def test_drop_path_is_random_in_training_alone(name):
    images = torch.randn(8, 3, 32, 32)
    for rate in (0, 0.5):
        model = build_model(settings(model=name, drop_path=rate, dropout=0), 3, 32)
        for parameter in model.parameters():  # timm starts each branch at 0
            parameter.data += 0.01
        with torch.no_grad():
            assert model(images).equal(model(images)) == (rate == 0)
            assert model.eval()(images).equal(model(images))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "timm:resnet18x"}, "has no model resnet18x; did you mean"),
        ({"model": "timm:resnet18.a9"}, "it has resnet18.a1_in1k"),
        ({"model": "timm:test_vit", "train_size": 32}, "takes one image_size"),
        ({"model": "smallnet", "drop_path": 0.1}, "no residual block"),
        ({"model": "smallnet", "pretrained": True}, "no published weights"),
        ({"model": "resnet18", "pretrained": True, "weights": "w"}, "weights would undo pretrained"),
        ({"model": "resnet18", "freeze": True}, "would keep random weights"),
        ({"model": "smallnet", "weights": "w", "freeze": "trunk"}, "one of stages, fc"),
    ],
)
def test_mistakes_are_named(values, message):
    with pytest.raises(UserError, match=message):
        build_model(settings(**values), 3, 32)


def test_fetching_keeps_the_librarys_download_and_names_its_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    url = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.url
    downloaded = tmp_path / "hub/checkpoints" / url.rpartition("/")[2]
    downloaded.parent.mkdir(parents=True)
    downloaded.write_text("<html>A proxy's page</html>")
    with pytest.raises(UserError, match="cannot be downloaded .* where there is a network"):
        readiness.fetch([], ["squeezenet1_1"], str(tmp_path / "kept"))
    torch.save(theirs := torchvision.models.squeezenet1_1().state_dict(), downloaded)
    readiness.fetch([], ["squeezenet1_1"], str(tmp_path / "kept"))
    downloaded.write_text("")
    torch.testing.assert_close(published.published_weights("squeezenet1_1", str(tmp_path / "kept")), theirs)


@pytest.mark.parametrize("name", ["googlenet", "inception_v3", "mobilenetv2"])
def test_models_that_we_build_in_our_own_way_take_torchvisions_download(name, monkeypatch):
    options = {} if name == "mobilenetv2" else {"init_weights": False, "aux_logits": True}
    theirs = torchvision.models.get_model(name.replace("v2", "_v2"), **options).state_dict()
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: theirs)
    model, _ = starting_model(settings(model=name, pretrained=True), 3, 299)
    first = next(iter(theirs))
    assert model.state_dict()[first].equal(theirs[first])


class AttributeDict(dict):
    pass


class Marks:
    """Loading it the ordinary way makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


SAVED_BY = {
    "Lightning": lambda state: {
        "state_dict": prefixed("model._orig_mod.", state) | {"loss.weight": torch.ones(3)},
        "hyper_parameters": AttributeDict(lr=0.1),
    },
    "Lightning with an average": lambda state: {
        "state_dict": prefixed("ema.", {name: 0 * value for name, value in state.items()})
        | prefixed("net.", state)
    },
    "torchvision": lambda state: {"model": state, "args": argparse.Namespace(lr=1), "acc": np.float32(7)},
    "Composer": lambda state: {"state": {"model": prefixed("module.", state)}},
    "DeepSpeed": lambda state: {"module": {name: value.half() for name, value in state.items()}},
}


@pytest.fixture
def importable(monkeypatch):
    """pickle finds classes by their module's name."""
    monkeypatch.setattr(AttributeDict, "__module__", "argparse")
    monkeypatch.setattr(argparse, "AttributeDict", AttributeDict, raising=False)


@pytest.mark.parametrize("trainer", [*SAVED_BY, "safetensors"])
def test_what_other_trainers_save_is_loaded(trainer, tmp_path, importable):
    from safetensors.torch import save_file

    state, path = SmallNet(3).state_dict(), tmp_path / f"saved.{trainer}"
    save_file(state, path) if trainer == "safetensors" else torch.save(SAVED_BY[trainer](state), path)
    model, notes = starting_model(settings(weights=str(path), seed=5), 3, 32)
    torch.testing.assert_close(model.state_dict(), state, atol=1e-3, rtol=0)
    assert any("not used: loss.weight" in note for note in notes) == (trainer == "Lightning")


def test_nothing_in_a_file_is_run(tmp_path):
    torch.save({"model": SmallNet(3).state_dict(), "extra": Marks(tmp_path / "ran")}, tmp_path / "w.pt")
    starting_model(settings(weights=str(tmp_path / "w.pt")), 3, 32)
    assert not (tmp_path / "ran").exists()


def test_tensors_that_do_not_fit_are_named():
    state = SmallNet(5).state_dict() | {"projector.weight": torch.ones(1)}
    notes = weights.load_into(SmallNet(3), state, "w", new_classes=True).notes
    assert notes[0].endswith("fresh: fc.weight, fc.bias") and notes[1].endswith("not used: projector.weight")
    state |= {"stages.0.conv.weight": torch.ones(2), "stages.3.conv.weight": torch.ones(2)}
    expected = r"unknown stages.3.conv.weight; .* stages.0.conv.weight \(2,\) for \(16, 3, 3, 3\)"
    with pytest.raises(UserError, match=expected):
        weights.load_into(SmallNet(3), state, "w", new_classes=True)
