"""SGD, AdamW and RMSprop on a slice of the flat parameters, with torch.optim's arithmetic.

They call torch's fused kernels directly: torch.optim takes seconds to import its compiler, and cannot
own part of a tensor. The rate is a tensor on the device, so that a CUDA graph can replay the update.
"""

import torch
from torch import Tensor

from tuner.train.settings import Settings
from tuner.train.step.flat import FlatParameters

SLOTS = {"sgd": ("momentum",), "adamw": ("momentum", "square"), "rmsprop": ("momentum", "square")}
BETA2 = {"sgd": 0.0, "adamw": 0.999, "rmsprop": 0.9}
EPS = {
    "sgd": 0.0,
    "adamw": 1e-8,
    "rmsprop": 0.0316,
}  # the root of TensorFlow's 1e-3, which is added under the root


class Optimizer:
    def __init__(self, settings: Settings, flat: FlatParameters, shard: slice) -> None:
        self.settings = settings
        self.beta2 = BETA2[settings.optimizer] if settings.beta2 is None else settings.beta2
        self.eps = settings.eps or EPS[settings.optimizer]
        self.values, self.gradients = flat.values[shard], flat.gradients[shard]
        self.slots = {name: torch.zeros_like(self.values) for name in SLOTS[settings.optimizer]}
        self.rate = self.values.new_zeros(())
        self.updates = self.values.new_zeros(())
        border = min(max(flat.decaying - shard.start, 0), len(self.values))
        parts = [(slice(0, border), settings.weight_decay), (slice(border, len(self.values)), 0.0)]
        self._parts = [(part, decay) for part, decay in parts if part.stop > part.start]

    def update(self, divisor: Tensor | None, skip: Tensor | None) -> None:
        """Gradients are divided by `divisor` first. Nothing changes where `skip` is 1."""
        self.updates += 1 if skip is None else 1 - skip
        rule = {"sgd": self._sgd, "adamw": self._adamw, "rmsprop": self._rmsprop}[self.settings.optimizer]
        for part, decay in self._parts:
            rule(part, decay, divisor, skip)

    def _sgd(self, part: slice, decay: float, divisor: Tensor | None, skip: Tensor | None) -> None:
        momentum = self.settings.momentum
        torch._fused_sgd_(
            [self.values[part]],
            [self.gradients[part]],
            [self.slots["momentum"][part]] if momentum else [],
            weight_decay=decay,
            momentum=momentum,
            lr=self.rate,
            dampening=0.0,
            nesterov=self.settings.nesterov and momentum > 0,
            maximize=False,
            is_first_step=False,  # a buffer of zeros comes to the same
            grad_scale=divisor,
            found_inf=skip,
        )

    def _adamw(self, part: slice, decay: float, divisor: Tensor | None, skip: Tensor | None) -> None:
        torch._fused_adamw_(
            [self.values[part]],
            [self.gradients[part]],
            [self.slots["momentum"][part]],
            [self.slots["square"][part]],
            [],
            [self.updates],
            lr=self.rate,
            beta1=self.settings.momentum,
            beta2=self.beta2,
            weight_decay=decay,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
            grad_scale=divisor,
            found_inf=skip,
        )

    def _rmsprop(self, part: slice, decay: float, divisor: Tensor | None, skip: Tensor | None) -> None:
        state = [self.values[part], self.slots["momentum"][part], self.slots["square"][part]]
        values, momentum, square = state if skip is None else [tensor.clone() for tensor in state]
        gradients = self.gradients[part] if divisor is None else self.gradients[part] / divisor
        gradients = gradients.add(values, alpha=decay)
        square.mul_(self.beta2).addcmul_(gradients, gradients, value=1 - self.beta2)
        momentum.mul_(self.settings.momentum).addcdiv_(gradients, square.sqrt().add_(self.eps))
        values.addcmul_(momentum, self.rate, value=-1)
        if skip is not None:
            for old, new in zip(state, (values, momentum, square), strict=True):
                torch.where(skip.bool(), old, new, out=old)


class LossScale:
    """Keeps fp16 gradients in range: halved when they overflow, doubled after many steps when they do not."""

    def __init__(self, device: torch.device) -> None:
        self.value = torch.full((), 2.0**16, device=device)
        self.good_steps = torch.zeros((), dtype=torch.int32, device=device)

    def adjust(self, overflowed: Tensor) -> None:
        torch._amp_update_scale_(self.value, self.good_steps, overflowed, 2.0, 0.5, 2000)
