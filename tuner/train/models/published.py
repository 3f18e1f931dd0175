"""What timm, torchvision and efficientnet-pytorch publish for a model: weights, and the input they expect."""

from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

from torch import Tensor, nn

from tuner.common.errors import UserError, did_you_mean
from tuner.train.data.pipelines.batch import IMAGENET_MEAN, IMAGENET_STD, Channels
from tuner.train.errors import MissingLibrary
from tuner.train.models import catalogue
from tuner.train.outputs import checkpoints
from tuner.train.settings import Settings

_HALF = (0.5, 0.5, 0.5)


class ModelInput(NamedTuple):
    size: int
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_STD


def model_input(settings: Settings, native_size: int | None = None) -> ModelInput:
    name = settings.model
    if catalogue.timm_name(name):
        described = timm_description(name)
        own = ModelInput(max(described.input_size[1:]), tuple(described.mean), tuple(described.std))
    elif settings.pretrained and name not in catalogue.EFFICIENTNETS:
        preset = _torchvision_weights(name).transforms()
        own = ModelInput(preset.crop_size[0], tuple(preset.mean), tuple(preset.std))
        if name in ("googlenet", "inception_v3"):  # what their `transform_input` amounts to
            own = own._replace(mean=_HALF, std=_HALF)
    else:
        own = ModelInput(catalogue.input_size(name, native_size))
    return own._replace(size=settings.image_size or own.size)


def import_timm(name: str) -> Any:
    try:
        return import_module("timm")
    except ModuleNotFoundError:
        raise MissingLibrary(name, "timm", "timm") from None


def timm_description(name: str) -> Any:
    timm, own_name = import_timm(name), name.removeprefix(catalogue.TIMM)
    architecture, _, tag = own_name.partition(".")
    if not timm.is_model(architecture):
        hint = did_you_mean(architecture, timm.list_models()) or "; `timm.list_models()` lists them"
        raise UserError(f"timm {timm.__version__} has no model {architecture}{hint}")
    try:
        return timm.get_pretrained_cfg(own_name) or timm.models.PretrainedCfg()
    except RuntimeError:
        known = ", ".join(timm.list_pretrained(f"{architecture}.*")) or "none"
        raise UserError(f"timm has no weights called {tag} for {architecture}; it has {known}") from None


def timm_model(name: str, classes: int, size: int | None, state: Any = None, **options: Any) -> nn.Module:
    """A timm network. timm itself fits `state` to the classes, and position embeddings to the size."""
    described = timm_description(name)
    if described.fixed_input_size and size is None:
        raise UserError(f"{name} takes one image_size, and no start_size or train_size")
    if described.fixed_input_size and size != max(described.input_size[1:]):
        options["img_size"] = size
    if state is not None:
        converted = {"state_dict": state, "custom_load": False, "label_offset": 0}
        options |= {"pretrained": True, "pretrained_cfg_overlay": converted}
    try:
        return import_timm(name).create_model(
            name.removeprefix(catalogue.TIMM), num_classes=classes, **options
        )
    except TypeError as error:
        ours = {"drop_path_rate": "drop_path", "drop_rate": "dropout", "img_size": "image_size"}
        if refused := [setting for option, setting in ours.items() if f"'{option}'" in str(error)]:
            raise UserError(f"{name} takes no {refused[0]}; leave it unset") from None
        raise


def published_weights(name: str, folder: str | None) -> dict[str, Tensor]:
    """A model's published weights, from `folder`. If they are not there, they are downloaded into it."""
    if folder is None:
        return _download(name)
    path = Path(folder).expanduser() / catalogue.weights_file_name(name)
    if not path.exists():
        checkpoints.write(_download(name), path)
    return checkpoints.read(path)


def _download(name: str) -> dict[str, Tensor]:
    if catalogue.timm_name(name) and not timm_description(name).has_weights:
        raise UserError(
            f"timm has no published weights for {name}; `timm.list_pretrained()` lists those it has"
        )
    try:
        if own_name := catalogue.timm_name(name):
            return import_timm(name).create_model(own_name, pretrained=True).state_dict()
        if name in catalogue.EFFICIENTNETS:
            from efficientnet_pytorch.utils import url_map
            from torch.hub import load_state_dict_from_url

            return load_state_dict_from_url(
                url_map[name], map_location="cpu", progress=False, weights_only=True
            )
        from torchvision.models import get_model

        # googlenet comes without its auxiliary heads, whose published weights are untrained.
        return get_model(_torchvision_name(name), weights="DEFAULT", progress=False).state_dict()
    except ModuleNotFoundError as error:
        raise MissingLibrary(name, str(error.name).replace("_", "-")) from None
    except Exception as error:  # each library fails in its own way without a network
        reason = str(error).strip().partition("\n")[0][:200]
        if not catalogue.timm_name(name) and not isinstance(error, OSError | EOFError | UnpicklingError):
            raise UserError(f"the published weights of {name} cannot be loaded ({reason})") from error
        fix = "repeat this where there is a network, or download the file there and give it as weights"
        raise UserError(f"the weights of {name} cannot be downloaded ({reason}); {fix}") from None


def _torchvision_name(name: str) -> str:
    return "mobilenet_v2" if name == "mobilenetv2" else name


def _torchvision_weights(name: str) -> Any:
    from torchvision.models import get_model_weights

    return get_model_weights(_torchvision_name(name)).DEFAULT
