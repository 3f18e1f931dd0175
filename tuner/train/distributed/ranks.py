"""Which rank this process is, under any launcher, and starting ranks ourselves. Standard library only."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.common.errors import UserError

# RankInfo's first four fields. The innermost launcher comes first: torchrun and mpirun inherit srun's
# variables. A batch script has SLURM_NTASKS too, but only a step has SLURM_STEP_NUM_TASKS.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    (
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""),
)
LAUNCH_IDS = ("TUNE_LAUNCH_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "SLURM_JOB_ID", "SLURM_STEP_ID")
GRACE_SECONDS = 30  # for the others, once a rank has failed
INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGTERM)


@dataclass(frozen=True)
class RankInfo:
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int | None = 1  # None: the launcher does not say
    launch_id: str = ""  # the same for all ranks of one launch


def find_rank(env: Mapping[str, str] = os.environ) -> RankInfo:
    def number(name: str) -> int | None:
        if not env.get(name):
            return None
        if not env[name].isdecimal():
            raise UserError(f"the variable {name} must be a whole number, got {env[name]!r}; unset it")
        return int(env[name])

    for names in LAUNCHERS:
        if not (env.get(names[0]) and env.get(names[1])):
            continue
        rank, world_size, local_rank, local_world_size = map(number, names)
        if rank is None or world_size is None or rank >= world_size:
            raise UserError(f"{names[0]} is {rank} but {names[1]} is {world_size}; ranks count from 0")
        if local_rank is None:
            local_rank = number("SLURM_LOCALID") or 0
        under_srun = names[0] in ("PMI_RANK", "SLURM_PROCID")
        one_node = world_size == 1 or (under_srun and env.get("SLURM_STEP_NUM_NODES") == "1")
        if local_world_size is None and one_node:
            local_world_size = world_size
        launch_id = "/".join(env.get(name, "") for name in LAUNCH_IDS)
        return RankInfo(rank, world_size, local_rank, local_world_size, launch_id)
    return RankInfo()


def start_ranks(count: int, arguments: Sequence[str]) -> int:
    """Run the ranks of `--gpus N`. Returns the exit status of the first to fail, or 0."""
    package_parent = str(Path(__file__).parents[3])
    shared = dict(os.environ) | {
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "TUNE_LAUNCH_ID": os.urandom(8).hex(),
        "TUNE_LAUNCHER_PID": str(os.getpid()),
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_parent])),
    }
    for name in ("MASTER_ADDR", "MASTER_PORT"):  # an outer job's
        shared.pop(name, None)
    ranks: list[subprocess.Popen[bytes]] = []
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        for rank in ranks:
            # Ctrl-C has reached the ranks already, and a second SIGINT would end them unsaved.
            rank.send_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGINT, pass_on)
    for index in range(count):
        env = shared | {"RANK": str(index), "LOCAL_RANK": str(index)}
        ranks.append(subprocess.Popen([sys.executable, "-m", "tuner.train", *arguments], env=env))
    status = _wait(ranks)
    return 128 + received[0] if received and status in INTERRUPTED else status


def _wait(ranks: list[subprocess.Popen[bytes]]) -> int:
    status, deadline = 0, None
    while True:
        codes = [rank.poll() for rank in ranks]
        if not status and (status := next((code for code in codes if code), 0)):
            deadline = time.monotonic() + GRACE_SECONDS
            for rank in ranks:
                rank.terminate()
        if None not in codes:
            return status if status >= 0 else 128 - status
        if deadline is not None and time.monotonic() > deadline:
            for rank in ranks:
                rank.kill()
        time.sleep(0.02)
