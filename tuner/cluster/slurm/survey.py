"""Asks an unknown Slurm about itself, and drafts a profile from the answers."""

import re
from dataclasses import dataclass
from typing import Any

from tuner.cluster.slurm import commands as slurm
from tuner.common.errors import UserError
from tuner.space.schema.quantities import format_time
from tuner.store.profile import JobRequest

MEMORY_SHARE = 0.95  # sites keep some of a node's memory for the system
MOST_CPUS_PER_GPU = 16  # beyond this a loader gains little, and the job waits longer
DEFAULT_TIME = 12 * 3600


@dataclass(frozen=True)
class NodeKind:
    """Nodes of one partition that are alike; a node with two types of GPU is of two kinds."""

    partition: str
    in_default: bool
    count: int
    gpu_type: str | None
    gpus: int
    cpus: int
    memory: int
    max_time: int | None


@dataclass(frozen=True)
class Membership:
    """The user's standing in the accounting database."""

    accounts: list[str]
    default_account: str | None = None
    max_jobs: int | None = None
    max_time: int | None = None


def node_kinds(cluster: str = "") -> list[NodeKind]:
    return parse_sinfo(slurm.run(["sinfo", "--noheader", "--exact", "-o", "%P|%a|%D|%c|%m|%l|%G"], cluster))


def parse_sinfo(text: str) -> list[NodeKind]:
    kinds = []
    for cells in (line.strip().split("|") for line in text.splitlines()):
        if len(cells) != 7 or cells[1] != "up":
            continue
        partition, _, count, cpus, memory, limit, gres = cells
        gpus = re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(\d+)(?=[(,]|$)", gres) or [("", "0")]
        name, is_default = partition.rstrip("*"), partition.endswith("*")
        sizes = int(cpus.rstrip("+")), int(memory.rstrip("+")), slurm.seconds_in(limit) or None
        for gpu_type, number in gpus:
            kinds.append(NodeKind(name, is_default, int(count), gpu_type or None, int(number), *sizes))
    return kinds


def memory_share(request: JobRequest, kinds: list[NodeKind]) -> int:
    """The megabytes of a node that go with the request's GPUs, or else its cores. 0 if unknown."""
    cores, shares = request.cpus_per_task * request.tasks_per_node, [0.0]
    for kind in kinds:
        is_allowed = kind.partition in request.partition.split(",") if request.partition else kind.in_default
        if is_allowed and request.gpu_type in (None, kind.gpu_type) and kind.gpus >= request.gpus:
            part = request.gpus / kind.gpus if request.gpus else min(1, cores / kind.cpus)
            shares.append(kind.memory * MEMORY_SHARE * part)
    return int(max(shares))


def membership(cluster: str | None, account: str | None = None) -> Membership:
    """The user's accounts, and the limits of `account` or the default one. Empty without accounting."""
    user = slurm.user_name()
    here = [f"cluster={cluster}"] if cluster else []
    try:
        rows = _accounting("assoc", f"user={user}", *here, columns="Account,MaxSubmit,MaxWall,DefaultQOS,QOS")
        defaults = [row[0] for row in _accounting("user", user, columns="DefaultAccount")]
        qos_limits = {row[0]: row[1:] for row in _accounting("qos", columns="Name,MaxSubmitPU,MaxWall")}
    except slurm.SlurmError:
        return Membership([])
    accounts = list(dict.fromkeys(row[0] for row in rows))
    default = next((name for name in defaults if name in accounts), None)
    limits = []
    for name, jobs, wall, default_qos, qos in rows:
        if name == (account or default):
            its_qos = default_qos or ("normal" if "," in qos else qos)
            limits += [[jobs, wall], qos_limits.get(its_qos, ["", ""])]
    max_jobs = _least(*(int(jobs) for jobs, _ in limits if jobs.isdecimal()))
    max_time = _least(*(slurm.seconds_in(wall) for _, wall in limits))
    return Membership(accounts, default, max_jobs, max_time)


def draft_profile(config: dict[str, str], kinds: list[NodeKind], member: Membership) -> dict[str, Any]:
    """A profile whose default request fits every GPU node of its partition."""
    if not kinds:
        raise UserError("sinfo lists no partition that is up")
    usable = [kind for kind in kinds if kind.gpus] or kinds
    main = _main_partition(usable)
    profile: dict[str, Any] = {"extends": "local", "description": "Drafted by tune init"}
    profile |= _limits(main, member)
    longest = _least(main[0].max_time, member.max_time)
    profile["default_time"] = format_time(min(DEFAULT_TIME, longest or DEFAULT_TIME))
    profile["cpus_without_gpu"] = cpus = min(4, *(kind.cpus for kind in main))
    share = min(kind.memory * MEMORY_SHARE * cpus / kind.cpus for kind in main)
    profile["memory_without_gpu"] = _spell_memory(min(share, 16384))
    by_type = {
        name: _limits(_main_partition([kind for kind in usable if kind.gpu_type == name]), member)
        for name in sorted({kind.gpu_type for kind in usable if kind.gpu_type})
    }
    if by_type:
        profile["gpu_types"] = {
            name: {key: value for key, value in limits.items() if value != profile[key]}
            for name, limits in by_type.items()
        }
    array_size = int(config.get("MaxArraySize", "1001"))
    if not array_size:
        raise UserError("this Slurm has job arrays turned off (MaxArraySize=0), and tune needs them")
    return profile | {"max_array": min(array_size, 1000), "max_jobs": member.max_jobs}


def _main_partition(kinds: list[NodeKind]) -> list[NodeKind]:
    """The nodes of the default partition, or else of that with the most GPUs, then the longest jobs."""

    def merit(first: NodeKind) -> tuple[bool, int, float]:
        gpus = sum(kind.count * kind.gpus for kind in kinds if kind.partition == first.partition)
        return first.in_default, gpus, first.max_time or float("inf")

    best = max(kinds, key=merit).partition
    return [kind for kind in kinds if kind.partition == best]


def _limits(kinds: list[NodeKind], member: Membership) -> dict[str, Any]:
    max_time = _least(kinds[0].max_time, member.max_time)
    per_gpu = min(kind.memory * MEMORY_SHARE / (kind.gpus or 1) for kind in kinds)
    counted = all(kind.memory > 1 for kind in kinds)  # 1 MB is what Slurm assumes when it was not told
    return {
        "partition": kinds[0].partition,
        "gpus": list(range(max(kind.gpus for kind in kinds) + 1)),
        "cpus_per_gpu": min(MOST_CPUS_PER_GPU, *(max(1, kind.cpus // (kind.gpus or 1)) for kind in kinds)),
        "memory_per_gpu": _spell_memory(per_gpu) if counted else None,
        "node_cpus": max(kind.cpus for kind in kinds),
        "node_memory": f"{max(kind.memory for kind in kinds)}M",
        "max_time": max_time and format_time(max_time),
    }


def _spell_memory(megabytes: float) -> str:
    return f"{int(megabytes // 1024)}G" if megabytes >= 4096 else f"{max(1, int(megabytes))}M"


def _accounting(*what: str, columns: str) -> list[list[str]]:
    text = slurm.run(["sacctmgr", "--noheader", "-P", "show", *what, f"format={columns}"], "", timeout=30)
    rows = (line.split("|") for line in text.splitlines())
    return [row for row in rows if len(row) == columns.count(",") + 1]


def _least(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)
