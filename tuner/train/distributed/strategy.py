"""What every synchronisation rule answers, with the answers for a rank that trains alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn

from tuner.train.distributed.group import ProcessGroup
from tuner.train.step.flat import FlatParameters


def polls_lag(group: ProcessGroup) -> bool:
    """A GPU's step can be shorter than a vote among many ranks, so there the answer is read a step later."""
    return group.device.type == "cuda" and group.world_size > 1


class Strategy:
    communicates = False  # between backward and the update
    centre: Tensor | None = None  # weights that stand for the run in place of any worker's

    def __init__(self, flat: FlatParameters, group: ProcessGroup) -> None:
        self.flat, self.group = flat, group
        self.shard = slice(0, len(flat.values))  # what this rank's optimiser updates
        self._pending_poll: Callable[[], int] = int

    def wrap(self, network: nn.Module) -> nn.Module:
        return network

    def no_sync(self) -> AbstractContextManager[Any]:
        """Gradients made within only accumulate."""
        return nullcontext()

    def loss_weight(self, share: int, total_batch: int) -> float:
        """What a rank's summed loss is multiplied by, so that the update follows the mean."""
        return 1 / total_batch

    def reduce_gradients(self) -> None:
        """Afterwards the owned gradients are those of the whole batch."""

    def broadcast_parameters(self) -> None:
        """Afterwards this rank has all updated parameters."""

    def global_norm(self, shard_norm: Tensor) -> Tensor:
        return shard_norm

    def gather_shards(self, shard: Tensor) -> Tensor:
        """On rank 0, the full vector of which each rank holds its owned part."""
        return shard

    def after_step(self, steps_done: int) -> None:
        """For what happens only every few steps."""

    def poll(self, events: int) -> int:
        """Between steps: the bits that any rank has raised. If there are any, this rank must `meet`."""
        if not polls_lag(self.group):
            return self.group.reduce_or(events)
        earlier, self._pending_poll = self._pending_poll, self.group.start_reduce_or(events)
        return earlier()

    def barrier(self, events: int) -> int:
        """Wait until no rank is training, and return the bits that any has raised."""
        earlier, self._pending_poll = self._pending_poll, int
        return self.group.reduce_or(events | earlier())

    def leave_barrier(self, main_events: Callable[[], int]) -> None:
        """Ranks go back to training, until they next meet."""
