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

from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.strategy import Strategy
from tuner.train.step.flat import FlatParameters


class Message(IntEnum):
    POLL = 0
    EXCHANGE = 1
    BARRIER = 2


def pull(worker: Tensor, centre: Tensor, alpha: float) -> None:
    """Move both, in place, by alpha times their difference."""
    difference = (worker - centre).mul_(alpha)
    worker -= difference
    centre += difference


class ElasticAveraging(Strategy):
    centre: Tensor

    def __init__(self, flat: FlatParameters, group: ProcessGroup, period: int, alpha: float) -> None:
        super().__init__(flat, group)
        self.period, self.alpha = period, alpha
        self.centre = flat.snapshot().cpu()  # only rank 0's moves
        self._gloo = group.new_gloo_group() if group.world_size > 1 else None
        self._centre_lock, self._events_lock = threading.Lock(), threading.Lock()
        self._events = 0
        self._servers: list[Future[None]] = []

    def loss_weight(self, share: int, total_batch: int) -> float:
        return 1 / share

    def after_step(self, steps_done: int) -> None:
        if steps_done % self.period:
            return
        weights = self.flat.snapshot().cpu()
        if self.group.is_main:
            self._pull(weights)
        else:
            self._send(Message.EXCHANGE)
            dist.send(weights, 0, self._gloo)
            dist.recv(weights, 0, self._gloo)
        self.flat.restore(weights)

    def poll(self, events: int) -> int:
        if self.group.is_main:
            return self._add_events(events)
        self._send(Message.POLL, events)
        answer = torch.zeros(1, dtype=torch.int64)
        dist.recv(answer, 0, self._gloo)
        return int(answer)

    def barrier(self, events: int) -> int:
        if not self.group.is_main:
            self._send(Message.BARRIER)
        for server in self._servers:
            server.result()
        return self.group.reduce_or(events | self._events)

    def leave_barrier(self, main_events: Callable[[], int]) -> None:
        self._events = 0
        if self.group.is_main:
            self._servers = [Future() for _ in range(1, self.group.world_size)]
            for rank, outcome in enumerate(self._servers, 1):
                threading.Thread(target=self._serve, args=(rank, main_events, outcome), daemon=True).start()

    def _send(self, message: Message, events: int = 0) -> None:
        dist.send(torch.tensor([message, events]), 0, self._gloo)

    def _pull(self, weights: Tensor) -> None:
        with self._centre_lock:
            pull(weights, self.centre, self.alpha)

    def _add_events(self, events: int) -> int:
        with self._events_lock:
            self._events |= events
            return self._events

    def _serve(self, rank: int, main_events: Callable[[], int], outcome: Future[None]) -> None:
        header = torch.zeros(2, dtype=torch.int64)
        try:
            while True:
                dist.recv(header, rank, self._gloo)
                message, events = header.tolist()
                if message == Message.BARRIER:
                    break
                if message == Message.POLL:
                    # Rank 0 may have finished its epoch, and would then not look at the stop file itself.
                    answer = torch.tensor([self._add_events(events | main_events())])
                else:
                    answer = torch.empty_like(self.centre)
                    dist.recv(answer, rank, self._gloo)
                    self._pull(answer)
                dist.send(answer, rank, self._gloo)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
