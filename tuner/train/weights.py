"""Weights from and for other programs: plain state dicts, however they were wrapped."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tuner.common.errors import UserError
from tuner.train.errors import MissingLibrary, some_of
from tuner.train.models.adapt import find_classifier
from tuner.train.outputs import checkpoints

WRAPPER_KEYS = (
    *("model", "state_dict", "model_state_dict", "net", "model_state", "module", "network", "state"),
    *("weights", "state_dict_ema", "model_ema", "ema"),
)
WRAPPER_PARTS = re.compile(
    r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\."
)  # DataParallel's and torch.compile's
AUXILIARY = ("AuxLogits.", "aux1.", "aux2.")  # used only in training, and often left out
_COPY = re.compile(r"(?i)(?<![a-z])(ema|swa|averaged?|teacher|target|momentum)(?![a-z])")
_DESCRIPTION = "tune"


def export_weights(checkpoint: Path, destination: Path) -> None:
    """Write a plain state dict: the moving average or the centre where the run had one."""
    content = read_file(checkpoint)
    state: Any = OrderedDict(state_dict_in(content, checkpoint))
    if described := description_of(content):
        # Where torch keeps its layers' versions, and where `load_state_dict` minds nothing else.
        state._metadata = getattr(content.get("model"), "_metadata", OrderedDict())
        state._metadata.setdefault("", {})[_DESCRIPTION] = described
    checkpoints.write(state, destination)


def description_of(content: Any) -> dict[str, Any] | None:
    """How our trainer made these weights: a checkpoint without its tensors. None for anyone else's."""
    if checkpoints.is_ours(content):
        return {key: value for key, value in checkpoints.weights_alone(content).items() if key != "model"}
    return getattr(content, "_metadata", {}).get("", {}).get(_DESCRIPTION)


def read_file(path: Path) -> Any:
    """What a file of weights holds. It never runs code from the file."""
    if path.suffix == ".safetensors" and path.is_file():
        return _read_safetensors(path)
    try:
        return checkpoints.read(path)
    except checkpoints.HoldsObjects as refusal:
        try:
            content = _read_without_objects(path)
            state_dict_in(content, path)
        except (pickle.UnpicklingError, RuntimeError, ValueError, TypeError, AttributeError, UserError):
            raise refusal from None
        return content


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        from safetensors import SafetensorError
        from safetensors.torch import load_file
    except ImportError:
        raise MissingLibrary(f"reading {path}", "safetensors") from None
    try:
        return load_file(path)
    except SafetensorError:
        raise UserError(f"{path} is cut short or is no safetensors file; copy it again") from None


class _Inert:
    """Stands in for an object, such as the trainer's arguments, and drops all that it is given."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainDict:
    """Stands in for a kind of dict: torch fills only its own kinds."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _read_without_objects(path: Path) -> Any:
    """torch's restricted reader, with a stand-in for each class or function that the file names."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    stand_ins: list[Any] = [
        (_PlainDict if re.search(r"(?i)(dict|CfgNode)$", name) else _Inert, name) for name in names
    ]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


def state_dict_in(content: Any, path: Path) -> dict[str, Tensor]:
    while isinstance(content, Mapping):
        inner = (
            content[key] for key in WRAPPER_KEYS if isinstance(content.get(key), Mapping) and content[key]
        )
        if (found := next(inner, None)) is None or found is content:
            break
        content = found
    if not isinstance(content, Mapping) or not any(isinstance(value, Tensor) for value in content.values()):
        keys = (
            f", only {some_of(list(map(str, content)), 5)}"
            if isinstance(content, Mapping) and content
            else ""
        )
        raise UserError(
            f"{path} holds no state dict{keys}; save one with torch.save(model.state_dict(), FILE)"
        )
    return {str(name): value for name, value in content.items()}


def _matched(model: nn.Module, weights: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], list[str]]:
    """The weights under the model's own names, and those of other parts of what was saved.

    A trainer such as Lightning saves the model as an attribute, so every name begins with that attribute's.
    """
    names = {WRAPPER_PARTS.sub("", name): name for name in model.state_dict()}
    bare = {WRAPPER_PARTS.sub("", name): value for name, value in weights.items()}
    first = next(iter(names))
    prefixes = ["", *(name.removesuffix(first) for name in bare if name.endswith(f".{first}"))]
    # Of those that fit alike, the first is taken.
    prefixes.sort(key=lambda prefix: bool(_COPY.search(prefix)))
    prefix = max(prefixes, key=lambda prefix: sum(prefix + name in bare for name in names))
    inside = {name.removeprefix(prefix): value for name, value in bare.items() if name.startswith(prefix)}
    others = [name for name in bare if not name.startswith(prefix)]
    return {names.get(name, name): value for name, value in inside.items()}, others


def outputs_in(weights: Mapping[str, Tensor], model: nn.Module) -> int | None:
    """How many classes the weights of such a model tell apart."""
    classifier = _matched(model, weights)[0].get(f"{find_classifier(model)[0]}.weight")
    return None if classifier is None else len(classifier)


class Loaded(NamedTuple):
    fresh: list[str]  # the model's tensors that kept their values
    notes: list[str]


def load_into(
    model: nn.Module, weights: Mapping[str, Tensor], source: Path | str, *, new_classes: bool = False
) -> Loaded:
    """Load weights into the model, refusing another model's. With `new_classes`, the heads may differ."""
    own, (given, unused) = model.state_dict(), _matched(model, weights)
    shapes = {name: tuple(getattr(value, "shape", ())) for name, value in given.items()}
    mismatched = [name for name in own if name in given and shapes[name] != getattr(own[name], "shape", ())]
    missing = [name for name in own if name not in given and not name.endswith("num_batches_tracked")]
    unknown = [name for name in given if name not in own]
    heads: tuple[str, ...] = AUXILIARY
    if new_classes:  # a part that the model lacks altogether is a head too, such as a projector
        parts = {name.partition(".")[0] for name in own}
        foreign = {name.partition(".")[0] for name in unknown} - parts
        heads += (f"{find_classifier(model)[0]}.", "head_dist.", *(f"{part}." for part in foreign))

    def wrong(names: list[str]) -> list[str]:
        return [name for name in names if not f"{name}.".startswith(heads)]

    reshaped = [f"{name} {shapes[name]} for {tuple(own[name].shape)}" for name in wrong(mismatched)]
    problems = {"lacks": wrong(missing), "has the unknown": wrong(unknown), "has another shape for": reshaped}
    if told := [f"it {problem} {some_of(names, 3)}" for problem, names in problems.items() if names]:
        raise UserError(f"{source} does not fit the model: {'; '.join(told)}; check the model's name")
    own.update({name: value for name, value in given.items() if name in own and name not in mismatched})
    model.load_state_dict(own)
    fresh, notes = [*missing, *mismatched], []
    if fresh and new_classes:
        notes.append(f"not in {source}, or of another shape, and so left fresh: {some_of(fresh, 4)}")
    if unused := [*unknown, *unused]:
        notes.append(f"in {source}, but not used: {some_of(unused, 4)}")
    return Loaded(fresh, notes)
