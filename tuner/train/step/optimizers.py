"""SGD, AdamW and RMSprop on a shard of the flat parameters, and fp16's loss scale.

These use torch.optim's functions, since its classes take seconds to import the compiler. The learning
rate and every decision are tensors on the device, so that a CUDA graph can replay the update.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from tuner.train.settings import Settings
from tuner.train.step.flat import FlatParameters

SLOTS = {"sgd": ("momentum",), "adamw": ("momentum", "square"), "rmsprop": ("momentum", "square")}
BETA2 = {"sgd": 0.0, "adamw": 0.999, "rmsprop": 0.9}
# RMSprop's is the root of TensorFlow's 1e-3, which is added under the root.
EPS = {"sgd": 0.0, "adamw": 1e-8, "rmsprop": 0.0316}
GROWTH_INTERVAL = 2000


class Optimizer:
    def __init__(self, settings: Settings, flat: FlatParameters, shard: slice) -> None:
        self.settings = settings
        self.beta2 = BETA2[settings.optimizer] if settings.beta2 is None else settings.beta2
        self.eps = settings.eps or EPS[settings.optimizer]
        self.values, self.gradients = flat.values[shard], flat.gradients[shard]
        self.slots = {name: torch.zeros_like(self.values) for name in SLOTS[settings.optimizer]}
        self.lr = self.values.new_zeros(())
        self.updates = self.values.new_zeros(())
        border = min(max(flat.decaying - shard.start, 0), len(self.values))
        parts = [(slice(0, border), settings.weight_decay), (slice(border, len(self.values)), 0.0)]
        self._parts = [(part, decay) for part, decay in parts if part.stop > part.start]

    def step(self, grad_scale: Tensor | None, found_inf: Tensor | None) -> None:
        """Update the parameters, with gradients divided by `grad_scale`.

        Nothing changes if `found_inf` is 1.
        """
        for part, decay in self._parts:
            if self.settings.optimizer == "rmsprop":
                self._rmsprop(part, decay, grad_scale, found_inf)
            else:
                tensors = [[tensor[part]] for tensor in (self.values, self.gradients, *self.slots.values())]
                self._fused(*tensors, weight_decay=decay, grad_scale=grad_scale, found_inf=found_inf)
        self.updates += 1 if found_inf is None else 1 - found_inf

    def _fused(self, *tensors: Any, **options: Any) -> None:
        momentum = self.settings.momentum
        options |= {"lr": self.lr, "fused": True, "maximize": False}
        if self.settings.optimizer == "sgd":
            nesterov = self.settings.nesterov and momentum > 0
            sgd(*tensors, momentum=momentum, dampening=0.0, nesterov=nesterov, **options)
        else:
            # It counts its steps itself, and would count each part as one.
            options |= {"state_steps": [self.updates.clone()], "max_exp_avg_sqs": [], "amsgrad": False}
            adamw(*tensors, beta1=momentum, beta2=self.beta2, eps=self.eps, **options)

    def _rmsprop(self, part: slice, decay: float, scale: Tensor | None, found_inf: Tensor | None) -> None:
        """An RMSprop update. torch's own reads the learning rate on the host, and cannot skip an update."""
        state = [self.values[part], self.slots["momentum"][part], self.slots["square"][part]]
        values, momentum, square = state if found_inf is None else [tensor.clone() for tensor in state]
        gradients = self.gradients[part] if scale is None else self.gradients[part] / scale
        gradients = gradients.add(values, alpha=decay)
        square.mul_(self.beta2).addcmul_(gradients, gradients, value=1 - self.beta2)
        momentum.mul_(self.settings.momentum).addcdiv_(gradients, square.sqrt().add_(self.eps))
        values.addcmul_(momentum, self.lr, value=-1)
        if found_inf is not None:
            for old, new in zip(state, (values, momentum, square), strict=True):
                torch.where(found_inf.bool(), old, new, out=old)


class LossScale:
    """torch.amp.GradScaler's rule. That class cannot be told of an overflow in another rank's shard."""

    def __init__(self, device: torch.device) -> None:
        self.value = torch.full((), 2.0**16, device=device)
        self.good_steps = torch.zeros((), dtype=torch.int32, device=device)

    def update(self, found_inf: Tensor) -> None:
        """Halve the scale after an overflow, and double it after many steps without one."""
        self.good_steps.add_(1).masked_fill_(found_inf.bool(), 0)
        grows = (self.good_steps == GROWTH_INTERVAL) & (2 * self.value).isfinite()
        self.value.mul_((1 + grows.float()) / (1 + found_inf))
        self.good_steps.remainder_(GROWTH_INTERVAL)
