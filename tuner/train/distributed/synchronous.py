"""The rules under which all ranks take each step together, and get what one rank would get."""

import inspect
from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.strategy import Strategy
from tuner.train.step.flat import ALIGNMENT, FlatParameters


class DataParallel(Strategy):
    """`bsp`: DistributedDataParallel averages gradients while backward is still running."""

    communicates = True

    def __init__(self, flat: FlatParameters, group: ProcessGroup, may_skip_parameters: bool) -> None:
        super().__init__(flat, group)
        self._may_skip_parameters = may_skip_parameters

    def wrap(self, network: nn.Module) -> nn.Module:
        # Rank 0's running statistics are shared before validation, not at each step. The option was renamed.
        options = inspect.signature(DistributedDataParallel).parameters
        buffers: dict[str, Any] = {
            "forward_sync_buffers" if "forward_sync_buffers" in options else "broadcast_buffers": False
        }
        self._parallel = DistributedDataParallel(
            network, gradient_as_bucket_view=True, find_unused_parameters=self._may_skip_parameters, **buffers
        )
        return self._parallel

    def no_sync(self) -> AbstractContextManager[Any]:
        return self._parallel.no_sync()

    def loss_weight(self, share: int, total_batch: int) -> float:
        return self.group.world_size / total_batch


class AllReduce(Strategy):
    """`bsp` around a CUDA graph: one all-reduce of the flat gradients follows each replay."""

    communicates = True

    def reduce_gradients(self) -> None:
        dist.all_reduce(self.flat.gradients)


class ParameterServers(Strategy):
    """`ps`: some ranks also serve. Each owns a shard of the parameters, and its optimiser state."""

    communicates = True

    def __init__(self, flat: FlatParameters, group: ProcessGroup, servers: int | None) -> None:
        super().__init__(flat, group)
        count = min(servers or group.world_size, group.world_size)
        blocks = len(flat.values) // ALIGNMENT
        borders = [blocks * index // count * ALIGNMENT for index in range(count + 1)]
        # Evenly spaced ranks, so that servers land on different nodes.
        self._shards = {
            index * group.world_size // count: slice(borders[index], borders[index + 1])
            for index in range(count)
            if borders[index] < borders[index + 1]
        }
        self.shard = self._shards.get(group.rank, slice(0, 0))

    def reduce_gradients(self) -> None:
        gradients = self.flat.gradients
        _finish(
            [dist.reduce(gradients[shard], server, async_op=True) for server, shard in self._shards.items()]
        )

    def broadcast_parameters(self) -> None:
        values = self.flat.values
        _finish(
            [dist.broadcast(values[shard], server, async_op=True) for server, shard in self._shards.items()]
        )

    def global_norm(self, shard_norm: Tensor) -> Tensor:
        square = shard_norm.square()
        dist.all_reduce(square)
        return square.sqrt()

    def gather_shards(self, shard: Tensor) -> Tensor:
        vector = torch.zeros_like(self.flat.values)
        vector[self.shard] = shard
        dist.all_reduce(vector)
        return vector


def _finish(transfers: list[Any]) -> None:
    for transfer in transfers:
        transfer.wait()
