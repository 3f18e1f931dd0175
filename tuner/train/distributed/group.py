"""The ranks of one run. Gradients travel by NCCL on GPUs; all else goes by gloo, which never stalls a GPU."""

import hashlib
import os
import socket
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from tuner.common.errors import UserError
from tuner.common.files import read_json, write_json
from tuner.train import devices
from tuner.train.distributed.ranks import RankInfo
from tuner.train.errors import explain

T = TypeVar("T")
_SET_ADDRESS = "set MASTER_ADDR and MASTER_PORT"
JOIN_TIMEOUT = timedelta(minutes=15)
TIMEOUT = timedelta(hours=3)  # ranks wait for each other through indexing, compiling and rank 0's validation


class ProcessGroup:
    def __init__(self, rank_info: RankInfo, wanted_device: str, rendezvous_folder: Path) -> None:
        device = devices.choose_device(wanted_device, rank_info.local_rank)
        self.rank, self.world_size, self.device = rank_info.rank, rank_info.world_size, device
        self.is_main = rank_info.rank == 0
        self.gloo: Any = None
        if self.world_size > 1:
            _join(rank_info, device, rendezvous_folder)
            self.gloo = self.new_gloo_group() if device.type == "cuda" else dist.group.WORLD
        self.hosts = self.all_gather(socket.gethostname())
        self.nodes = len(set(self.hosts))
        self.cores = devices.cores_for_rank(self.hosts.count(socket.gethostname()))
        if device.type == "cuda":
            torch.set_num_threads(1)  # the cores belong to the loader
        elif "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(self.cores)
        if device.type == "cuda" and self.world_size > 1:
            self.run_on_all(self._check_own_gpu)

    def new_gloo_group(self) -> Any:
        return dist.new_group(backend="gloo", timeout=TIMEOUT)

    def sum(self, numbers: list[float]) -> list[float]:
        return [sum(column) for column in zip(*self.all_gather(numbers), strict=True)]

    def reduce_or(self, bits: int) -> int:
        return self.start_reduce_or(bits)()

    def start_reduce_or(self, bits: int) -> Callable[[], int]:
        """Begin to OR the bits of all ranks. Returns the function that waits for the answer."""
        if self.world_size == 1:
            return lambda: bits
        tensor = torch.tensor([bits])
        transfer = dist.all_reduce(tensor, dist.ReduceOp.BOR, group=self.gloo, async_op=True)

        def answer() -> int:
            transfer.wait()
            return int(tensor)

        return answer

    def all_gather(self, value: T) -> list[T]:
        values = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value, group=self.gloo)
        return values

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and only its own on the others."""
        values = [value] * (self.world_size if self.is_main else 1)
        if self.world_size > 1:
            dist.gather_object(value, values if self.is_main else None, dst=0, group=self.gloo)
        return values

    def broadcast(self, tensor: torch.Tensor) -> torch.Tensor:
        """Rank 0's version of a tensor, on the CPU."""
        copy = tensor.to("cpu", copy=True)
        if self.world_size > 1:
            dist.broadcast(copy, 0, group=self.gloo)
        return copy

    def run_on_all(self, action: Callable[[], T]) -> T:
        """Run on every rank. A user's mistake or a full disk on any ends them all, and is printed once."""
        if self.world_size == 1:
            return action()
        result: Any = None
        failure = None
        try:
            result = action()
        except (UserError, OSError) as error:
            failure = explain(error)
        if failure := next(filter(None, self.all_gather(failure)), None):
            message, status = failure
            if self.is_main:
                print(message, file=sys.stderr, flush=True)
            self.reduce_or(0)  # a launcher kills the others when one leaves, so leave after the message
            raise SystemExit(status)
        return result

    def run_on_main(self, action: Callable[[], T]) -> T:
        """Run on rank 0, and give every rank the result."""
        box: list[Any] = [self.run_on_all(action if self.is_main else lambda: None)]
        if self.world_size > 1:
            dist.broadcast_object_list(box, 0, group=self.gloo)
        return box[0]

    def close(self) -> None:
        if self.world_size > 1:
            self.reduce_or(0)
            dist.destroy_process_group()

    def _check_own_gpu(self) -> None:
        cards = self.all_gather(str(torch.cuda.get_device_properties(self.device).uuid))
        if len(set(cards)) < self.world_size:
            why = f"they see {len(set(cards))} in all, and each needs its own. Start fewer, or ask for more"
            raise UserError(f"There is no usable GPU for some of the {self.world_size} ranks: {why}")


def _join(rank_info: RankInfo, device: torch.device, rendezvous_folder: Path) -> None:
    address = os.environ.get("MASTER_ADDR")
    one_node = rank_info.local_world_size == rank_info.world_size or address in ("127.0.0.1", "localhost")
    if one_node and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # a laptop's host name often resolves to nothing
    options: dict[str, Any] = {"rank": rank_info.rank, "world_size": rank_info.world_size, "timeout": TIMEOUT}
    backend = "nccl" if device.type == "cuda" else "gloo"
    if address and os.environ.get("MASTER_PORT"):
        dist.init_process_group(backend, "env://", **options)
        return
    launch = hashlib.sha256(rank_info.launch_id.encode()).hexdigest()[:16]
    address_file = rendezvous_folder / f".ranks-{launch}"
    if rank_info.rank > 0:
        host, port = _read_address(address_file, rank_info.rank)
        store = dist.TCPStore(host, port, rank_info.world_size, False, JOIN_TIMEOUT)
        store.set(f"joined-{rank_info.rank}", "1")
        dist.init_process_group(backend, store=store, **options)
        return
    try:
        store = _host_store(address_file, rank_info.world_size, one_node)
        dist.init_process_group(backend, store=store, **options)
        store.wait([f"joined-{rank}" for rank in range(1, rank_info.world_size)])
    finally:
        address_file.unlink(missing_ok=True)


def _host_store(address_file: Path, world_size: int, one_node: bool) -> dist.TCPStore:
    """Listen on a port that the system picks, so that none can be taken, and write down the address."""
    listener = socket.create_server(("127.0.0.1" if one_node else "", 0), backlog=world_size)
    host = "127.0.0.1" if one_node else os.environ.get("MASTER_ADDR") or socket.gethostname()
    port = listener.getsockname()[1]
    options: dict[str, Any] = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
    store = dist.TCPStore(host, port, world_size, True, JOIN_TIMEOUT, **options)
    try:
        address_file.parent.mkdir(parents=True, exist_ok=True)
        write_json(address_file, [host, port])
    except OSError as error:
        raise UserError(f"cannot write in {address_file.parent}: {error.strerror}; {_SET_ADDRESS}") from None
    return store


def _read_address(address_file: Path, rank: int) -> Any:
    deadline = time.monotonic() + JOIN_TIMEOUT.total_seconds()
    while (address := read_json(address_file)) is None:
        if time.monotonic() > deadline:
            fix = f"use a folder that all nodes share, or {_SET_ADDRESS}"
            raise UserError(f"rank {rank} found no address of rank 0 in {address_file.parent}; {fix}")
        time.sleep(0.05)
    return address
