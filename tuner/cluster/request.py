"""Turns what an entry asks for into what one job asks of a site, or names the nearest that it can give."""

import math
import os
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tuner.cluster.devices import visible_gpus
from tuner.cluster.quoting import check_log_path, clean_options
from tuner.errors import UserError, did_you_mean
from tuner.space.quantities import format_time
from tuner.space.sweep import Resources
from tuner.store.profile import Profile
from tuner.train.data.cores import usable_cores

MIG_SLICE = re.compile(r"([1-7])g\.\d+gb", re.IGNORECASE)
LONGEST_GRACE = 65535  # the most that --signal accepts


@dataclass(frozen=True)
class Request:
    """It is frozen into run folders, so new fields need defaults."""

    gpus: int  # per node
    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    memory: int | None  # MB per node; None leaves it to the site
    time: int  # seconds
    grace_time: int
    parallel: int
    chain: int = 1
    account: str | None = None
    gpu_type: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    mail: str | None = None
    sbatch: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Request":
        return cls(**stored)


def resolve(profile: Profile, resources: Resources, account: str | None) -> Request:
    for key, least in (("gpus", 0), ("nodes", 1), ("parallel", 1), ("cpus", 1), ("memory", 1)):
        if (value := getattr(resources, key)) is not None and value < least:
            raise UserError(f"resources.{key} must be at least {least}, got {value}")
    if profile.backend == "workstation":
        return _on_workstation(profile, resources)
    gpu_type = resources.gpu_type or profile.gpu_type
    site = profile if resources.gpus == 0 else _with_gpu_type(profile, gpu_type)
    gpus = _gpus(site, resources, gpu_type)
    tasks = gpus if gpus and resources.launch == "per_gpu" else 1
    options = clean_options([*site.sbatch, *resources.sbatch])
    sets_memory = any(option.startswith(("--mem=", "--mem-per-")) for option in options)
    time = math.ceil(_time(site, resources) / 60) * 60  # Slurm counts in minutes
    return Request(
        gpus=gpus,
        nodes=resources.nodes,
        tasks_per_node=tasks,
        cpus_per_task=_cpus(site, resources, gpus, tasks) // tasks,
        memory=None if sets_memory else _memory(site, resources, gpus),
        time=time,
        grace_time=_grace_time(resources, time),
        parallel=min(resources.parallel or site.parallel, site.max_jobs or 10**9),
        chain=resources.chain or site.chain,
        account=account or site.account or os.environ.get("SBATCH_ACCOUNT") or None,
        gpu_type=gpu_type if gpus else None,
        partition=resources.partition or site.partition,
        qos=resources.qos or site.qos,
        constraint=resources.constraint or site.constraint,
        mail=resources.mail or site.mail,
        sbatch=options,
    )


def check_account(profile: Profile, request: Request) -> None:
    if profile.needs_account and not request.account:
        raise UserError(
            f"{profile.name} needs an account; pass --account NAME, or save it with "
            "`tune init --account NAME` (`sshare -U` lists yours)"
        )


def check_out_folder(profile: Profile, out: Path) -> None:
    """Refuse a place where this site's jobs could not write. Touches nothing."""
    if profile.backend == "slurm":
        check_log_path(out)
    # By its real path: ~/scratch is a link that leads out of /home.
    real = out.resolve()
    for root in profile.no_output_under:
        if real.is_relative_to(Path(os.path.expandvars(root)).resolve()):
            raise UserError(
                f"{out}: jobs on {profile.name} cannot work under {root}; "
                "put runs on scratch with `export TUNE_RUNS=$SCRATCH/runs`"
            )


def _with_gpu_type(profile: Profile, gpu_type: str | None) -> Profile:
    """The profile as it is for nodes of that type."""
    if gpu_type in profile.gpu_types:
        return replace(profile, **profile.gpu_types[gpu_type])
    if gpu_type and (size := MIG_SLICE.search(gpu_type)) and profile.mig:
        share = int(size[1]) / 7  # a GPU has seven compute slices; a process can use only one instance
        memory = profile.memory_per_gpu and max(1, int(profile.memory_per_gpu * share / 1024)) * 1024
        cpus = max(1, int(profile.cpus_per_gpu * share))
        return replace(profile, gpus=[1], cpus_per_gpu=cpus, memory_per_gpu=memory)
    if gpu_type and profile.gpu_types:
        hint = did_you_mean(gpu_type, profile.gpu_types) or "; name one of those, or leave it out"
        known = " and ".join(profile.gpu_types)
        raise UserError(f"resources.gpu_type: {profile.name} has no {gpu_type}, only {known}{hint}")
    return profile


def _gpus(site: Profile, resources: Resources, gpu_type: str | None) -> int:
    nodes, largest = resources.nodes, max(site.gpus)
    together = [largest] if site.whole_nodes_together else site.gpus
    allowed = site.gpus if nodes == 1 else together
    if resources.gpus is None:
        return min((count for count in allowed if count), default=0)
    if resources.gpus in allowed:
        return resources.gpus
    wanted = resources.gpus * nodes
    offers = [(count, 1) for count in site.gpus]
    if largest and not (gpu_type and MIG_SLICE.search(gpu_type)):
        offers += [(count, spread) for count in together for spread in range(2, wanted // largest + 2)]
    gpus, spread = min(
        (offer for offer in offers if offer[0] or not largest),
        key=lambda offer: (abs(offer[0] * offer[1] - wanted), offer[1]),
    )
    nearest = f"--gpus {gpus}" + (f" --nodes {spread}" if spread != nodes else "")
    kind = f" {gpu_type}" if gpu_type else ""
    several = " to a job on several nodes" if allowed != site.gpus else ""
    raise UserError(
        f"resources.gpus: {site.name} gives {spell_counts(allowed)}{kind} GPUs per node{several}, "
        f"not {resources.gpus}; the nearest is {nearest}"
    )


def spell_counts(counts: list[int]) -> str:
    counts = sorted(counts)
    if len(counts) > 2 and counts == list(range(counts[0], counts[-1] + 1)):
        return f"{counts[0]} to {counts[-1]}"
    return " or ".join(map(str, counts))


def _cpus(site: Profile, resources: Resources, gpus: int, tasks: int) -> int:
    if resources.cpus is None:
        return site.cpus_per_gpu * gpus or site.cpus_without_gpu
    if site.node_cpus and resources.cpus > site.node_cpus:
        raise UserError(
            f"resources.cpus: a node of {site.name} has {site.node_cpus} cores, not {resources.cpus}; "
            f"the nearest is --set resources.cpus={site.node_cpus}"
        )
    if resources.cpus < tasks:
        raise UserError(
            f"resources.cpus: {tasks} ranks on a node need a core each, and got {resources.cpus}; "
            f"the nearest is --set resources.cpus={tasks}"
        )
    return resources.cpus


def _memory(site: Profile, resources: Resources, gpus: int) -> int | None:
    if site.memory_per_gpu is None:
        return None  # fixed by the site, which refuses --mem
    if resources.memory is None:
        return site.memory_per_gpu * gpus or site.memory_without_gpu
    if site.node_memory and resources.memory > site.node_memory:
        raise UserError(
            f"resources.memory: a node of {site.name} has {site.node_memory}M, not {resources.memory}M; "
            f"the nearest is --set resources.memory={site.node_memory}M"
        )
    return resources.memory


def _time(site: Profile, resources: Resources) -> int:
    wanted = resources.time or site.default_time
    nearest = max(min(wanted, site.max_time or wanted), site.min_time)
    if nearest == wanted or resources.time is None:
        return nearest
    bound, more = "at least", ""
    if nearest < wanted:
        bound, more = "at most", " (a trial that needs longer continues in the next job)"
    raise UserError(
        f"resources.time: a job on {site.name} lasts {bound} {format_time(nearest)}, "
        f"not {format_time(wanted)}; the nearest is --time {format_time(nearest)}{more}"
    )


def _grace_time(resources: Resources, time: int) -> int:
    if resources.grace_time is None:
        return max(1, min(300, time // 6))
    most = min(time - 1, LONGEST_GRACE)
    if resources.grace_time > most:
        raise UserError(
            f"resources.grace_time: {resources.grace_time} s to save leaves too little of a job of "
            f"{format_time(time)}; lower it, or raise --time"
        )
    return resources.grace_time


def _on_workstation(profile: Profile, resources: Resources) -> Request:
    """Whether the GPUs are really here is for `quick_checks`, so that a dry run works anywhere."""
    if resources.nodes > 1:
        raise UserError(
            f"resources.nodes: a workstation is one node, not {resources.nodes}; the nearest is --nodes 1"
        )
    present, cores = len(visible_gpus()), usable_cores()
    gpus = min(present, 1) if resources.gpus is None else resources.gpus
    tasks = gpus if gpus and resources.launch == "per_gpu" else 1
    if gpus and present and not profile.fake_gpus:
        groups = max(1, present // gpus)
        parallel = min(resources.parallel or groups, groups)
    else:
        parallel = resources.parallel or max(1, min(profile.parallel, cores // (resources.cpus or tasks)))
    time = resources.time or profile.default_time
    return Request(
        gpus=gpus,
        nodes=1,
        tasks_per_node=tasks,
        cpus_per_task=max(1, (resources.cpus or cores // parallel) // tasks),
        memory=resources.memory,
        time=time,
        grace_time=_grace_time(resources, time),
        parallel=parallel,
    )
