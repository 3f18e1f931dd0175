"""What settings change in a network after it is built. None of it renames a parameter."""

import math
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from tuner.errors import UserError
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
