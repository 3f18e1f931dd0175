"""`easgd`: workers train alone, and now and then each pulls on a centre that pulls back (Zhang et al. 2015).

The centre lives in rank 0's main memory, where a thread per worker answers at once, whatever rank 0
is doing. Workers wait for each other only to validate and to save.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from enum import IntEnum

import torch
import torch.distributed as dist
from torch import Tensor

from tuner.train.step.flat import FlatParameters
from tuner.train.sync.rule import Rule
from tuner.train.team import Team


class Request(IntEnum):
    VOTE = 0
    EXCHANGE = 1
    MEET = 2


def pull(worker: Tensor, centre: Tensor, alpha: float) -> None:
    """Move both, in place, by alpha times their difference."""
    difference = (worker - centre).mul_(alpha)
    worker -= difference
    centre += difference


class Elastic(Rule):
    centre: Tensor

    def __init__(self, flat: FlatParameters, team: Team, period: int, alpha: float) -> None:
        super().__init__(flat, team)
        self.period, self.alpha = period, alpha
        self.centre = flat.snapshot().cpu()  # only rank 0's moves
        self._channel = team.new_channel() if team.world > 1 else None
        self._centre_lock, self._calls_lock = threading.Lock(), threading.Lock()
        self._calls = 0
        self._servers: list[Future[None]] = []

    def loss_weight(self, share: int, total_batch: int) -> float:
        return 1 / share

    def after_step(self, steps_done: int) -> None:
        if steps_done % self.period:
            return
        weights = self.flat.snapshot().cpu()
        if self.team.is_leader:
            self._pull(weights)
        else:
            self._ask(Request.EXCHANGE)
            dist.send(weights, 0, self._channel)
            dist.recv(weights, 0, self._channel)
        self.flat.restore(weights)

    def vote(self, calls: int) -> int:
        if self.team.is_leader:
            return self._raise(calls)
        self._ask(Request.VOTE, calls)
        answer = torch.zeros(1, dtype=torch.int64)
        dist.recv(answer, 0, self._channel)
        return int(answer)

    def meet(self, calls: int) -> int:
        if not self.team.is_leader:
            self._ask(Request.MEET)
        for server in self._servers:
            server.result()
        return self.team.any_bits(calls | self._calls)

    def part(self, leaders_calls: Callable[[], int]) -> None:
        self._calls = 0
        if self.team.is_leader:
            self._servers = [Future() for _ in range(1, self.team.world)]
            for rank, outcome in enumerate(self._servers, 1):
                threading.Thread(target=self._serve, args=(rank, leaders_calls, outcome), daemon=True).start()

    def _ask(self, request: Request, calls: int = 0) -> None:
        dist.send(torch.tensor([request, calls]), 0, self._channel)

    def _pull(self, weights: Tensor) -> None:
        with self._centre_lock:
            pull(weights, self.centre, self.alpha)

    def _raise(self, calls: int) -> int:
        with self._calls_lock:
            self._calls |= calls
            return self._calls

    def _serve(self, rank: int, leaders_calls: Callable[[], int], outcome: Future[None]) -> None:
        header = torch.zeros(2, dtype=torch.int64)
        try:
            while True:
                dist.recv(header, rank, self._channel)
                request, calls = header.tolist()
                if request == Request.MEET:
                    break
                if request == Request.VOTE:
                    # Rank 0 may have finished its epoch, and would then not look at the stop file itself.
                    answer = torch.tensor([self._raise(calls | leaders_calls())])
                else:
                    answer = torch.empty_like(self.centre)
                    dist.recv(answer, rank, self._channel)
                    self._pull(answer)
                dist.send(answer, rank, self._channel)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
