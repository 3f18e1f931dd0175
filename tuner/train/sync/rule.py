"""What every synchronisation rule answers, with the answers for a rank that trains alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn

from tuner.train.step.flat import FlatParameters
from tuner.train.team import Team


def votes_lag(team: Team) -> bool:
    """A GPU's step can be shorter than a vote among many ranks, so there the answer is read a step later."""
    return team.device.type == "cuda" and team.world > 1


class Rule:
    communicates = False  # between backward and the update
    centre: Tensor | None = None  # weights that stand for the run in place of any worker's

    def __init__(self, flat: FlatParameters, team: Team) -> None:
        self.flat, self.team = flat, team
        self.owned = slice(0, len(flat.values))  # what this rank's optimiser updates
        self._open_vote: Callable[[], int] = int

    def wrap(self, network: nn.Module) -> nn.Module:
        return network

    def unshared(self) -> AbstractContextManager[Any]:
        """Gradients made within only accumulate."""
        return nullcontext()

    def loss_weight(self, share: int, total_batch: int) -> float:
        """What a rank's summed loss is multiplied by, so that the update follows the mean."""
        return 1 / total_batch

    def share_gradients(self) -> None:
        """Afterwards the owned gradients are those of the whole batch."""

    def share_values(self) -> None:
        """Afterwards this rank has all updated parameters."""

    def whole_norm(self, owned_norm: Tensor) -> Tensor:
        return owned_norm

    def whole(self, owned: Tensor) -> Tensor:
        """On rank 0, the full vector of which each rank holds its owned part."""
        return owned

    def after_step(self, steps_done: int) -> None:
        """For what happens only every few steps."""

    def vote(self, calls: int) -> int:
        """Between steps: the bits that any rank has raised. If there are any, this rank must `meet`."""
        if not votes_lag(self.team):
            return self.team.any_bits(calls)
        earlier, self._open_vote = self._open_vote, self.team.start_any_bits(calls)
        return earlier()

    def meet(self, calls: int) -> int:
        """Wait until no rank is training, and return the bits that any has raised."""
        earlier, self._open_vote = self._open_vote, int
        return self.team.any_bits(calls | earlier())

    def part(self, leaders_calls: Callable[[], int]) -> None:
        """Ranks go back to training, until they next meet."""
