"""A CUDA graph's stand-in for the CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Tape(TorchDispatchMode):
    """Like a graph, it replays the same kernels on the same memory with the same scalars."""

    def __init__(self):
        super().__init__()
        self.calls, self.is_fresh = [], True

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags:
            raise RuntimeError(f"{func} waits for the device")
        result = func(*args, **kwargs or {})
        if not func.is_view:
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @classmethod
    def capture(cls, work):
        with cls() as tape:
            work()
        return tape.replay

    @torch.no_grad()
    def replay(self):
        if self.is_fresh:  # unlike a real capture, recording has run the step already
            self.is_fresh = False
            return
        for func, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.copy_(new)
