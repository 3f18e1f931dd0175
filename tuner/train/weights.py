"""Weights from and for other programs: plain state dicts, however they were wrapped."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tuner.errors import UserError
from tuner.train.models.adapt import find_classifier
from tuner.train.outputs import checkpoints

WRAPPER_KEYS = ("model", "state_dict", "model_state_dict", "net")
WRAPPER_PREFIX = re.compile(r"^(module\.|_orig_mod\.)+")  # DataParallel's and torch.compile's
AUXILIARY = ("AuxLogits.", "aux1.", "aux2.")  # used only in training, and often left out


def export_weights(checkpoint: Path, destination: Path) -> None:
    """Write a plain state dict: the moving average or the centre where the run had one."""
    checkpoints.write(state_dict_in(read_file(checkpoint), checkpoint), destination)


def read_file(path: Path) -> Any:
    if path.suffix != ".safetensors" or not path.is_file():
        return checkpoints.read(path)
    try:
        from safetensors import SafetensorError
        from safetensors.torch import load_file
    except ImportError:
        raise UserError(f"reading {path} needs `pip install safetensors`") from None
    try:
        return load_file(path)
    except SafetensorError:
        raise UserError(f"{path} is cut short or is no safetensors file; copy it again") from None


def state_dict_in(content: Any, path: Path) -> dict[str, Tensor]:
    for key in WRAPPER_KEYS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
            break
    if not isinstance(content, Mapping) or not any(isinstance(value, Tensor) for value in content.values()):
        raise UserError(f"{path} holds no state dict; save one with torch.save(model.state_dict(), FILE)")
    return {str(name): value for name, value in content.items()}


def _matched(model: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights under the model's own names."""
    names = {WRAPPER_PREFIX.sub("", name): name for name in model.state_dict()}
    bare = {WRAPPER_PREFIX.sub("", name): value for name, value in weights.items()}
    return {names.get(name, name): value for name, value in bare.items()}


def outputs_in(weights: Mapping[str, Tensor], model: nn.Module) -> int | None:
    """How many classes the weights of such a model tell apart."""
    classifier = _matched(model, weights).get(f"{find_classifier(model)[0]}.weight")
    return None if classifier is None else len(classifier)


def load_into(
    model: nn.Module, weights: Mapping[str, Tensor], path: Path, *, new_classes: bool = False
) -> list[str]:
    """Refuses weights of another model. With `new_classes`, returns the names of heads that stay fresh."""
    own, given = model.state_dict(), _matched(model, weights)
    mismatched = [name for name in own if name in given and given[name].shape != own[name].shape]
    missing = [name for name in own if name not in given and not name.endswith("num_batches_tracked")]
    unknown = [name for name in given if name not in own]
    heads = (f"{find_classifier(model)[0]}.", *AUXILIARY) if new_classes else AUXILIARY
    problems = {"lacks": missing, "has the unknown": unknown, "has another shape for": mismatched}
    for problem, names in problems.items():
        if wrong := [name for name in names if not name.startswith(heads)]:
            more = f" and {len(wrong) - 1} more" if len(wrong) > 1 else ""
            what = f"it {problem} {wrong[0]}{more}"
            raise UserError(f"{path} does not fit the model: {what}; check the model's name")
    own.update({name: value for name, value in given.items() if name in own and name not in mismatched})
    model.load_state_dict(own)
    return [*missing, *mismatched]
