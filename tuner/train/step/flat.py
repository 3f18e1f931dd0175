"""A network's trainable parameters as views of one vector.

An update, a shard, an average or an exchange is then one operation on one tensor.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tuner.errors import UserError
from tuner.train.models.adapt import is_norm

ALIGNMENT = 64  # elements; cuDNN and compiled kernels want aligned addresses


class FlatParameters:
    """Those that decay come first, up to `decaying`. The model must not be moved afterwards."""

    def __init__(self, model: nn.Module, decay_on: str) -> None:
        named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        if not named or any(parameter.dtype != torch.float32 for parameter in named.values()):
            raise UserError("the model needs parameters to train, all in float32; `precision` does the rest")
        decays = _decaying(model, decay_on)
        self.model = model
        self.parameters = dict(sorted(named.items(), key=lambda item: id(item[1]) not in decays))
        self._layout: dict[str, tuple[int, tuple[int, ...]]] = {}
        self.decaying = length = 0
        for name, parameter in self.parameters.items():
            self._layout[name] = (length, torch.empty_like(parameter).stride())
            length += -(-parameter.numel() // ALIGNMENT) * ALIGNMENT
            if id(parameter) in decays:
                self.decaying = length
        self.values = next(iter(named.values())).new_zeros(length)
        tracking = [module for module in model.modules() if getattr(module, "track_running_stats", False)]
        self._statistics = [b for module in tracking for b in module.buffers() if b.is_floating_point()]
        self.gradients = torch.zeros_like(self.values)
        self._gradient_views = list(self.split(self.gradients).values())
        for name, view in self.split(self.values).items():
            view.copy_(self.parameters[name].detach())
            self.parameters[name].data = view

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector like ours, by parameter."""
        return {
            name: vector[start:].as_strided(self.parameters[name].shape, strides)
            for name, (start, strides) in self._layout.items()
        }

    def join(self, tensors: Mapping[str, Tensor]) -> Tensor:
        vector = torch.zeros_like(self.values)
        for name, view in self.split(vector).items():
            view.copy_(tensors[name])
        return vector

    def collect_gradients(self) -> None:
        """Move what backward left on the parameters into `gradients`."""
        views, found = [], []
        for view, parameter in zip(self._gradient_views, self.parameters.values(), strict=True):
            if parameter.grad is None:
                view.zero_()
            else:
                views.append(view)
                found.append(parameter.grad)
        torch._foreach_copy_(views, found)
        self.drop_gradients()

    def drop_gradients(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None

    def snapshot(self) -> Tensor:
        """A copy of all that an average must cover: parameters and running statistics."""
        return torch.cat([self.values, *self._statistics])

    def restore(self, snapshot: Tensor) -> None:
        tensors = [self.values, *self._statistics]
        torch._foreach_copy_(
            tensors, snapshot.to(self.values.device).split([len(tensor) for tensor in tensors])
        )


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
