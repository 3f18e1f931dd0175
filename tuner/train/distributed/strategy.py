"""How ranks synchronise. Under those here, all take each step together and get what one rank would get."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tuner.train.distributed.group import ProcessGroup
from tuner.train.step.flat import ALIGNMENT, FlatParameters


def polls_lag(group: ProcessGroup) -> bool:
    """Whether a poll's answer is read a step later, since a GPU's step can be shorter than the poll."""
    return group.device.type == "cuda" and group.world_size > 1


class Strategy:
    """The base of all strategies, which serves a rank that trains alone."""

    communicates = False  # between backward and the update
    centre: Tensor | None = None  # weights that stand for the run in place of any worker's

    def __init__(self, flat: FlatParameters, group: ProcessGroup) -> None:
        self.flat, self.group = flat, group
        self.shard = slice(0, len(flat.values))  # what this rank's optimiser updates
        self._pending_poll: Callable[[], int] = int

    def wrap(self, network: nn.Module) -> nn.Module:
        return network

    def no_sync(self) -> AbstractContextManager[Any]:
        """A context in which gradients only accumulate, and are not exchanged."""
        return nullcontext()

    def loss_weight(self, share: int, total_batch: int) -> float:
        """What a rank's summed loss is multiplied by, so that the update follows the mean."""
        return 1 / total_batch

    def reduce_gradients(self) -> None:
        """Combine the ranks' gradients, so that this rank's shard has those of the whole batch."""

    def broadcast_parameters(self) -> None:
        """Give this rank all the updated parameters."""

    def global_norm(self, shard_norm: Tensor) -> Tensor:
        return shard_norm

    def gather_shards(self, shard: Tensor) -> Tensor:
        """On rank 0, the full vector of which each rank holds its shard."""
        return shard

    def after_step(self, steps_done: int) -> None:
        """Called after each step, for what a strategy does only every few steps."""

    def poll(self, events: int) -> int:
        """Between steps: the bits that any rank has raised. If there are any, `barrier` comes next."""
        if not polls_lag(self.group):
            return self.group.reduce_or(events)
        earlier, self._pending_poll = self._pending_poll, self.group.start_reduce_or(events)
        return earlier()

    def barrier(self, events: int) -> int:
        """Wait until no rank is training, and return the bits that any has raised."""
        earlier, self._pending_poll = self._pending_poll, int
        return self.group.reduce_or(events | earlier())

    def leave_barrier(self, main_events: Callable[[], int]) -> None:
        """Let the ranks go back to training, until the next barrier."""


class DataParallel(Strategy):
    """`bsp`: DistributedDataParallel averages gradients while backward is still running."""

    communicates = True

    def __init__(self, flat: FlatParameters, group: ProcessGroup, find_unused_parameters: bool) -> None:
        super().__init__(flat, group)
        self._find_unused_parameters = find_unused_parameters

    def wrap(self, network: nn.Module) -> nn.Module:
        # Rank 0's running statistics are shared before validation, not at each step. The option was renamed.
        is_new = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
        options: dict[str, Any] = {"forward_sync_buffers" if is_new else "broadcast_buffers": False}
        options["find_unused_parameters"] = self._find_unused_parameters
        self._parallel = DistributedDataParallel(network, gradient_as_bucket_view=True, **options)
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
        self._for_each_shard(dist.reduce, self.flat.gradients)

    def broadcast_parameters(self) -> None:
        self._for_each_shard(dist.broadcast, self.flat.values)

    def _for_each_shard(self, collective: Callable[..., Any], vector: Tensor) -> None:
        started = [collective(vector[shard], server, async_op=True) for server, shard in self._shards.items()]
        for transfer in started:
            transfer.wait()

    def global_norm(self, shard_norm: Tensor) -> Tensor:
        square = shard_norm.square()
        dist.all_reduce(square)
        return square.sqrt()

    def gather_shards(self, shard: Tensor) -> Tensor:
        vector = torch.zeros_like(self.flat.values)
        vector[self.shard] = shard
        dist.all_reduce(vector)
        return vector
