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

from tuner.errors import UserError
from tuner.files import read_json, write_json
from tuner.train import devices
from tuner.train.failures import explain
from tuner.train.ranks import Place

T = TypeVar("T")
JOIN_SECONDS = 900
PATIENCE = timedelta(hours=3)  # ranks wait for each other through indexing, compiling and rank 0's validation


class Team:
    def __init__(self, place: Place, device: torch.device, meeting_folder: Path) -> None:
        self.rank, self.world, self.device = place.rank, place.world, device
        self.is_leader = place.rank == 0
        self.control: Any = None
        if self.world > 1:
            _join(place, device, meeting_folder)
            self.control = self.new_channel() if device.type == "cuda" else dist.group.WORLD
        self.hosts = self.all_gather(socket.gethostname())
        self.cores = devices.cores_for_rank(self.hosts.count(socket.gethostname()))
        devices.limit_threads(device, self.cores)
        if device.type == "cuda" and self.world > 1:
            self.together(self._check_own_gpu)

    @classmethod
    def form(cls, place: Place, wanted_device: str, meeting_folder: Path) -> "Team":
        return cls(place, devices.choose_device(wanted_device, place), meeting_folder)

    @property
    def nodes(self) -> int:
        return len(set(self.hosts))

    def new_channel(self) -> Any:
        return dist.new_group(backend="gloo", timeout=PATIENCE)

    def sum(self, numbers: list[float]) -> list[float]:
        if self.world == 1:
            return numbers
        tensor = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(tensor, group=self.control)
        return tensor.tolist()

    def any_bits(self, bits: int) -> int:
        return self.start_any_bits(bits)()

    def start_any_bits(self, bits: int) -> Callable[[], int]:
        """Returns the function that waits for the answer."""
        if self.world == 1:
            return lambda: bits
        tensor = torch.tensor([bits])
        transfer = dist.all_reduce(tensor, dist.ReduceOp.BOR, group=self.control, async_op=True)

        def answer() -> int:
            transfer.wait()
            return int(tensor)

        return answer

    def all_gather(self, value: T) -> list[T]:
        values = [value] * self.world
        if self.world > 1:
            dist.all_gather_object(values, value, group=self.control)
        return values

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and only its own on the others."""
        values = [value] * (self.world if self.is_leader else 1)
        if self.world > 1:
            dist.gather_object(value, values if self.is_leader else None, dst=0, group=self.control)
        return values

    def leaders(self, tensor: torch.Tensor) -> torch.Tensor:
        """Rank 0's version of a tensor, on the CPU."""
        copy = tensor.to("cpu", copy=True)
        if self.world > 1:
            dist.broadcast(copy, 0, group=self.control)
        return copy

    def together(self, action: Callable[[], T]) -> T:
        """Run on every rank. A user's mistake or a full disk on any ends them all, and is printed once."""
        if self.world == 1:
            return action()
        result: Any = None
        failure = None
        try:
            result = action()
        except (UserError, OSError) as error:
            failure = explain(error)
        if failure := next(filter(None, self.all_gather(failure)), None):
            if self.is_leader:
                print(failure.message, file=sys.stderr, flush=True)
            self.any_bits(0)  # a launcher kills the others when one leaves, so leave after the message
            raise SystemExit(failure.status)
        return result

    def from_leader(self, action: Callable[[], T]) -> T:
        """Run on rank 0, and give every rank the result."""
        box: list[Any] = [self.together(action if self.is_leader else lambda: None)]
        if self.world > 1:
            dist.broadcast_object_list(box, 0, group=self.control)
        return box[0]

    def close(self) -> None:
        if self.world > 1:
            self.any_bits(0)
            dist.destroy_process_group()

    def _check_own_gpu(self) -> None:
        cards = self.all_gather(str(torch.cuda.get_device_properties(self.device).uuid))
        if len(set(cards)) < self.world:
            raise UserError(
                f"There is no usable GPU for some of the {self.world} ranks: "
                f"they see {len(set(cards))} in all, and each needs its own. Start fewer, or ask for more"
            )


def _join(place: Place, device: torch.device, meeting_folder: Path) -> None:
    address = os.environ.get("MASTER_ADDR")
    one_node = place.local_world == place.world or address in ("127.0.0.1", "localhost")
    if one_node and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # a laptop's host name often resolves to nothing
    options: dict[str, Any] = {"rank": place.rank, "world_size": place.world, "timeout": PATIENCE}
    backend = "nccl" if device.type == "cuda" else "gloo"
    if address and os.environ.get("MASTER_PORT"):
        dist.init_process_group(backend, "env://", **options)
        return
    note = meeting_folder / f".ranks-{hashlib.sha256(place.launch_id.encode()).hexdigest()[:16]}"
    try:
        store = _host_store(note, place, one_node) if place.rank == 0 else _find_store(note, place)
        dist.init_process_group(backend, store=store, **options)
        if place.rank == 0:
            store.wait([f"joined-{rank}" for rank in range(1, place.world)])
    finally:
        if place.rank == 0:
            note.unlink(missing_ok=True)


def _host_store(note: Path, place: Place, one_node: bool) -> dist.Store:
    """Listen on a port that the system picks, so that none can be taken, and leave word of it."""
    listener = socket.create_server(("127.0.0.1" if one_node else "", 0), backlog=place.world)
    host = "127.0.0.1" if one_node else os.environ.get("MASTER_ADDR") or socket.gethostname()
    port = listener.getsockname()[1]
    timeout = timedelta(seconds=JOIN_SECONDS)
    store = dist.TCPStore(
        host, port, place.world, True, timeout, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    try:
        note.parent.mkdir(parents=True, exist_ok=True)
        write_json(note, [host, port])
    except OSError as error:
        raise UserError(
            f"cannot write in {note.parent}: {error.strerror}; set MASTER_ADDR and MASTER_PORT"
        ) from None
    return store


def _find_store(note: Path, place: Place) -> dist.Store:
    deadline = time.monotonic() + JOIN_SECONDS
    while (address := read_json(note)) is None:
        if time.monotonic() > deadline:
            raise UserError(
                f"rank {place.rank} found no word of rank 0 in {note.parent}; "
                "use a folder that all nodes share, or set MASTER_ADDR and MASTER_PORT"
            )
        time.sleep(0.05)
    store = dist.TCPStore(address[0], address[1], place.world, False, timedelta(seconds=JOIN_SECONDS))
    store.set(f"joined-{place.rank}", "1")
    return store
