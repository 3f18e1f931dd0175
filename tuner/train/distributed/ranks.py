"""Which rank this process is, under torchrun, mpirun, srun or none of them. Standard library only."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.errors import UserError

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
