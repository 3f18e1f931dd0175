"""A network's trainable parameters as views of one vector.

An update, a shard, an average or an exchange is then one operation on one tensor.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tuner.common.errors import UserError
from tuner.train.models.adapt import is_norm

ALIGNMENT = 64  # elements; cuDNN and compiled kernels want aligned addresses


class _Layout(NamedTuple):
    start: int
    strides: tuple[int, ...]
    order: list[int]  # of the dimensions in memory
    padding: Tensor


class FlatParameters:
    """A model's parameters as views of one vector.

    Those that decay come first, up to `decaying`. The model must not be moved afterwards.
    """

    def __init__(self, model: nn.Module, decay_on: str) -> None:
        named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        if not named or any(parameter.dtype != torch.float32 for parameter in named.values()):
            raise UserError("the model needs parameters to train, all in float32; `precision` does the rest")
        decays = _decaying(model, decay_on)
        self.model = model
        self.parameters = dict(sorted(named.items(), key=lambda item: id(item[1]) not in decays))
        self._layout: dict[str, _Layout] = {}
        self.decaying = length = 0
        for name, parameter in self.parameters.items():
            strides = torch.empty_like(parameter).stride()
            order = sorted(range(parameter.ndim), key=strides.__getitem__, reverse=True)
            padding = parameter.new_zeros(-parameter.numel() % ALIGNMENT)
            self._layout[name] = _Layout(length, strides, order, padding)
            length += parameter.numel() + len(padding)
            if id(parameter) in decays:
                self.decaying = length
        self.values = self.join({name: parameter.detach() for name, parameter in named.items()})
        tracking = [module for module in model.modules() if getattr(module, "track_running_stats", False)]
        self._statistics = [b for module in tracking for b in module.buffers() if b.is_floating_point()]
        self.gradients = torch.zeros_like(self.values)
        for name, view in self.split(self.values).items():
            self.parameters[name].data = view

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector like ours, by parameter."""
        return {
            name: vector[entry.start :].as_strided(self.parameters[name].shape, entry.strides)
            for name, entry in self._layout.items()
        }

    def join(self, tensors: Mapping[str, Tensor], out: Tensor | None = None) -> Tensor:
        """The reverse of `split`. On a GPU, one `cat` takes far fewer kernels than a copy of each."""
        pieces = []
        for name, entry in self._layout.items():
            pieces += [tensors[name].permute(entry.order).flatten(), entry.padding]
        return torch.cat(pieces, out=out)

    def collect_gradients(self) -> None:
        """Move what backward left on the parameters into `gradients`."""
        found = {}
        for name, parameter in self.parameters.items():
            found[name] = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = None
        self.join(found, out=self.gradients)

    def snapshot(self) -> Tensor:
        """A copy of all that an average must cover: parameters and running statistics."""
        return torch.cat([self.values, *self._statistics])

    def restore(self, snapshot: Tensor) -> None:
        tensors = [self.values, *self._statistics]
        parts = snapshot.to(self.values.device).split([len(tensor) for tensor in tensors])
        for tensor, part in zip(tensors, parts, strict=True):
            tensor.copy_(part)


def cpu_copies(tensors: dict[str, Any]) -> dict[str, Any]:
    """Replace views by tensors that stand alone. In place, to keep the layer versions of a state dict."""
    for name, value in tensors.items():
        if isinstance(value, Tensor):
            tensors[name] = value.to("cpu", copy=True, memory_format=torch.contiguous_format)
    return tensors


def _decaying(model: nn.Module, decay_on: str) -> set[int]:
    return {
        id(parameter)
        for module in model.modules()
        for parameter in module.parameters(recurse=False)
        if decay_on == "all" or (decay_on == "weights_and_norms" if is_norm(module) else parameter.ndim > 1)
    }
