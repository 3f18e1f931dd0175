"""From a model's name to a network. torchvision takes seconds to import, so only its models pay."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tuner.common.errors import UserError, did_you_mean
from tuner.train import weights
from tuner.train.errors import MissingLibrary
from tuner.train.models import adapt, catalogue, published
from tuner.train.models.small import CifarNet, SmallNet
from tuner.train.settings import Settings


def starting_model(settings: Settings, classes: int, size: int) -> tuple[nn.Module, list[str]]:
    """The network as a new trial begins with it, and what to tell the user about its weights."""
    if settings.pretrained:
        state = published.published_weights(settings.model, settings.pretrained_dir)
        model = build_model(settings, classes, size, state)
        head = f"{adapt.find_classifier(model)[0]}.weight"
        is_new = head not in state or len(state[head]) != classes or settings.classifier_std is not None
        new_head = f", with a new head for {classes} classes" * is_new
        return model, [f"starting from the published weights of {settings.model}{new_head}"]
    model = build_model(settings, classes, size)
    if settings.weights is None:
        return model, []
    path = Path(settings.weights).expanduser()
    loaded = weights.load_into(
        model, weights.state_dict_in(weights.read_file(path), path), path, new_classes=True
    )
    new_head = f", with a new head for {classes} classes" * bool(loaded.fresh)
    return model, [f"starting from {path}{new_head}", *loaded.notes]


def build_model(
    settings: Settings, classes: int, size: int, pretrained: Mapping[str, Tensor] | None = None
) -> nn.Module:
    """The network. Whatever is not `pretrained` follows from the seed alone."""
    name, fixed_size = settings.model, None if settings.varies_size else size
    torch.default_generator.manual_seed(settings.seed)
    if is_timm := bool(catalogue.timm_name(name)):
        rates = {"drop_rate": settings.dropout, "drop_path_rate": settings.drop_path}
        model = published.timm_model(name, classes, fixed_size, pretrained, **rates)
    else:
        model = _by_name(name, classes, fixed_size)
        if pretrained is not None:
            weights.load_into(
                model, pretrained, f"what is published for {name} at its own size", new_classes=True
            )
    if settings.norm == "group":
        adapt.use_group_norm(model)
    if settings.zero_last_gain:
        adapt.zero_last_gains(model)
    if settings.classifier_std is not None:
        adapt.init_classifier(model, settings.classifier_std)
    if settings.dropout is not None and not is_timm:
        adapt.set_dropout(model, settings.dropout)
    if settings.drop_path is not None and not is_timm:
        adapt.set_drop_path(model, settings.drop_path)
    if settings.freeze:
        adapt.freeze(model, settings.freeze)
    return model


def count_parameters(name: str) -> int:
    """A model's size, with the classes of its usual dataset. No memory is taken for the weights."""
    classes = 1000 if catalogue.dataset_of(name) == "ImageNet" else 10
    if catalogue.timm_name(name):
        model = published.timm_model(name, classes, published.model_input(Settings(model=name)).size)
    else:
        with _MetaWeights():
            model = _by_name(name, classes, catalogue.input_size(name))
    return sum(parameter.numel() for parameter in model.parameters())


class _MetaWeights(torch.overrides.TorchFunctionMode):
    """A mode in which weights get a shape and no values.

    Not everything goes on the meta device, where RegNet cannot do its sums.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty:
            return func(*args, **kwargs | {"device": "meta"})
        target = args[0] if args else kwargs.get("tensor")
        name = getattr(func, "__name__", "")
        fills = name.endswith("_") and not name.endswith("__")
        return target if fills and getattr(target, "is_meta", False) else func(*args, **kwargs)


def split_output(output: Any) -> tuple[Tensor, list[Tensor]]:
    """The logits, and those of any auxiliary heads."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"], []
    if isinstance(output, tuple | list):
        return output[0], [head for head in output[1:] if head is not None]
    if not isinstance(output, Tensor):
        raise UserError(f"the model returned a {type(output).__name__}; it must return a tensor of logits")
    return output, []


@contextmanager
def explaining_shape_errors(name: str, images: Tensor) -> Iterator[None]:
    """Turn torch's complaints about too small an input into advice."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "more than 1 value per channel" in str(error):
            need = "needs two images in each pass on each rank"
            raise UserError(f"batch normalisation in {name} {need}; raise batch_size") from None
        if re.search("Output size is too small|Kernel size can't be greater", str(error)):
            raise UserError(f"{images.shape[-1]} pixels are too few for {name}; raise image_size") from None
        raise


def _by_name(name: str, classes: int, size: int | None) -> nn.Module:
    if name == "smallnet":
        return SmallNet(classes)
    if catalogue.is_users_own(name):
        return _users_own(name, classes)
    if shape := catalogue.cifar_shape(name):
        return CifarNet(shape, classes)
    if name in catalogue.EFFICIENTNETS:
        return _efficientnet(name, classes, size)
    return _from_torchvision(name, classes, size)


def _from_torchvision(name: str, classes: int, size: int | None) -> nn.Module:
    from torchvision.models import get_model

    options: dict[str, Any] = {}
    if name == "mobilenetv2":
        name, options = "mobilenet_v2", {"dropout": 0.0}
    elif name in ("googlenet", "inception_v3"):
        options = {"aux_logits": True, "init_weights": True}
    elif name.startswith("vit_"):
        patch = int(name.rpartition("_")[2])
        if size is None or size % patch:
            raise UserError(
                f"{name} takes one image_size, a multiple of {patch}, and no start_size or train_size"
            )
        options = {"image_size": size}
    return get_model(name, weights=None, num_classes=classes, **options)


def _efficientnet(name: str, classes: int, size: int | None) -> nn.Module:
    try:
        from efficientnet_pytorch import EfficientNet
    except ImportError:
        other = f"torchvision's {name.replace('-', '_')} needs nothing more"
        raise UserError(f"Image error: {name} needs `pip install efficientnet-pytorch`; {other}") from None
    model = EfficientNet.from_name(name, num_classes=classes, image_size=size)
    model.set_swish(memory_efficient=False)  # torch's own SiLU is faster, and compiles
    return model


def _users_own(name: str, classes: int) -> nn.Module:
    module_name, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name and error.name.partition(".")[0] != module_name.partition(".")[0]:
            raise MissingLibrary(f"model {name}", error.name.partition(".")[0]) from None
        what = f"{error} in {Path.cwd()} or among the installed packages"
        raise UserError(f"model {name}: {what}; run from the folder that holds it, or install it") from None
    try:
        make: Any = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        hint = did_you_mean(attribute, dir(module))
        raise UserError(f"model {name}: {module.__file__} has no {attribute}{hint}") from None
    model = _call_with_classes(name, make, classes) if callable(make) else make
    if not isinstance(model, nn.Module):
        raise UserError(f"model {name} gave a {type(model).__name__}; it must return a torch.nn.Module")
    return model


def _call_with_classes(name: str, make: Any, classes: int) -> Any:
    signature = inspect.signature(make)
    calls: list[Any] = [((), {"num_classes": classes}), ((), {}), ((classes,), {})]
    for args, kwargs in calls:
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            continue
        return make(*args, **kwargs)
    rule = "it must be callable with num_classes alone, or with nothing"
    raise UserError(f"model {name} takes {signature}; {rule}")
