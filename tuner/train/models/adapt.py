"""What settings change in a network after it is built. None of it renames a parameter."""

import math
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from tuner.common.errors import UserError, did_you_mean
from tuner.train.models.small import PreActivationBlock

GROUPS = 32


def is_norm(module: nn.Module) -> bool:
    is_batch_or_instance = hasattr(module, "track_running_stats")
    return is_batch_or_instance or isinstance(module, nn.GroupNorm | nn.LayerNorm | nn.RMSNorm)


def find_classifier(model: nn.Module) -> tuple[str, nn.Linear | nn.Conv2d]:
    layers = [(name, m) for name, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    if not layers:
        raise UserError("the model has no Linear or Conv2d layer to serve as its classifier")
    return layers[-1]


def use_group_norm(model: nn.Module) -> None:
    for name, child in model.named_children():
        if isinstance(child, nn.BatchNorm2d):
            setattr(model, name, nn.GroupNorm(math.gcd(GROUPS, child.num_features), child.num_features))
        else:
            use_group_norm(child)


def zero_last_gains(model: nn.Module) -> None:
    """Make every residual block start as its shortcut (Goyal et al. 2017)."""
    layers = [layer for block in model.modules() if (layer := _last_of_branch(block)) is not None]
    if not layers:
        raise UserError("zero_last_gain: the model has no residual block that we know; set it to false")
    for layer in layers:
        nn.init.zeros_(layer.weight)


def _last_of_branch(block: Any) -> Any:
    if isinstance(block, PreActivationBlock):
        return block.branch[-1]  # its last gain feeds a ReLU and would stay 0 for ever
    if type(block).__name__ in ("BasicBlock", "Bottleneck"):
        return getattr(block, "bn3", None) or getattr(block, "bn2", None)
    if getattr(block, "use_res_connect", False):
        return next((module for module in reversed(list(block.modules())) if is_norm(module)), None)
    return None


def init_classifier(model: nn.Module, std: float) -> None:
    _, classifier = find_classifier(model)
    nn.init.normal_(classifier.weight, std=std)
    if classifier.bias is not None:
        nn.init.zeros_(classifier.bias)


def set_dropout(model: nn.Module, rate: float) -> None:
    """Change the network's dropout layers. One without any gets dropout before its classifier."""
    layers = [module for module in model.modules() if isinstance(module, nn.Dropout)]
    for layer in layers:
        layer.p = rate

    def drop(classifier: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return functional.dropout(inputs[0], rate, classifier.training)

    if rate and not layers:
        find_classifier(model)[1].register_forward_pre_hook(drop)


def set_drop_path(model: Any, rate: float) -> None:
    """Stochastic depth (Huang et al. 2016). The chance rises from 0 to `rate` over the blocks."""
    if hasattr(model, "_global_params"):  # efficientnet-pytorch has its own
        model._global_params = model._global_params._replace(drop_connect_rate=rate)
        return
    own = [module for module in model.modules() if type(module).__name__ == "StochasticDepth"]
    layers = own or [layer for block in model.modules() if (layer := _last_of_branch(block)) is not None]
    if rate and not layers:
        raise UserError("drop_path: the model has no residual block that we know; unset it, or use timm:NAME")
    for index, layer in enumerate(layers):
        chance = rate * index / max(1, len(layers) - 1)
        if own:
            layer.p = chance
        elif chance:
            layer.register_forward_hook(partial(_drop_branch, chance))


def _drop_branch(chance: float, layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
    if not layer.training:
        return output
    return output * functional.dropout(output.new_ones(len(output), 1, 1, 1), chance)


def freeze(model: nn.Module, last: str) -> None:
    """Stop training the layers up to the end of `last`, or for `backbone` all but the head."""
    parameters = dict(model.named_parameters())
    # timm's models know their heads, of which a distilled one has two.
    heads = model.get_classifier() if hasattr(model, "get_classifier") else find_classifier(model)[1]  # type: ignore[operator]
    in_head = {
        id(each) for head in (heads if isinstance(heads, tuple) else [heads]) for each in head.parameters()
    }
    names = list(parameters)
    if last != "backbone":
        inside = [index for index, name in enumerate(names) if f"{name}.".startswith(f"{last}.")]
        if not inside:
            layers = list(dict.fromkeys(name.partition(".")[0] for name in names))
            hint = (
                did_you_mean(last, ["backbone", *layers]) or f"; give backbone, or one of {', '.join(layers)}"
            )
            raise UserError(f"freeze: the model has no layer {last}{hint}")
        names = names[: inside[-1] + 1]
    for name in names:
        if id(parameters[name]) not in in_head:
            parameters[name].requires_grad_(False)


def frozen_norms(model: nn.Module) -> list[nn.Module]:
    """The frozen normalisation layers. Their statistics must stand still too, or their output drifts."""
    norms = [module for module in model.modules() if getattr(module, "track_running_stats", False)]
    return [norm for norm in norms if {each.requires_grad for each in norm.parameters()} == {False}]
