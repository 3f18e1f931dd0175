"""Turns what an entry asks for into what one job asks of a site, or names the nearest that it can give."""

import math
import os
import re
import shutil
from dataclasses import replace

from tuner.cluster.backend import grace_time
from tuner.cluster.quoting import clean_options
from tuner.cluster.slurm import commands as slurm
from tuner.common.errors import UserError, did_you_mean
from tuner.space.schema.quantities import format_time, parse_time
from tuner.space.sweep import Resources
from tuner.store.profile import GpuChoice, JobRequest, Profile, cluster_in

MIG_SLICE = re.compile(r"([1-7])g\.\d+gb", re.IGNORECASE)
_MEMORY_OPTIONS = ("--mem=", "--mem-per-")
_MIN_TIME_OPTION = "--time-min="
CLUSTER_VARIABLES = ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")
_USED_VARIABLES = (
    "SBATCH_CLUSTERS",
    "SBATCH_ACCOUNT",
    "SBATCH_PARTITION",
    "SBATCH_QOS",
    "SBATCH_CONSTRAINT",
    "SBATCH_RESERVATION",
)


def resolve(profile: Profile, resources: Resources, account: str | None) -> JobRequest:
    """What one job asks for. With several types of GPU, that is the least cores, memory and time of any."""
    types = (resources.gpu_type or "").split(",") if resources.gpus != 0 else [""]
    first, *others = requests = [
        _resolve(profile, resources, account, name or profile.gpu_type) for name in types
    ]
    if not (others and first.gpus):
        return first
    if different := next((each for each in others if each.gpus != first.gpus), None):
        raise UserError(
            f"resources.gpu_type: a job gets {first.gpus} {first.gpu_type} GPUs but {different.gpus} "
            f"{different.gpu_type}; give resources.gpus a number that both allow"
        )
    shortest = min(requests, key=lambda each: each.time)
    return replace(
        first,
        cpus_per_task=min(each.cpus_per_task for each in requests),
        memory=min(filter(None, (each.memory for each in requests)), default=None),
        time=shortest.time,
        grace_time=shortest.grace_time,
        other_gpus=[GpuChoice(each.gpu_type or "", each.partition, each.constraint) for each in others],
    )


def _resolve(profile: Profile, resources: Resources, account: str | None, gpu_type: str | None) -> JobRequest:
    site = profile if resources.gpus == 0 else _with_gpu_type(profile, gpu_type)
    gpus = _gpus(site, resources, gpu_type)
    tasks = resources.ranks_per_node(gpus)
    cluster = cluster_for(site, resources)
    options = clean_options([*site.sbatch, *_reservation(), *resources.sbatch])
    options = [option for option in options if not cluster_in(option)] + [f"--clusters={cluster}"] * bool(
        cluster
    )
    if resources.memory:
        options = [option for option in options if not option.startswith(_MEMORY_OPTIONS)]
    sets_memory = any(option.startswith(_MEMORY_OPTIONS) for option in options)
    memory = None if sets_memory else _memory(site, resources, gpus)
    partition = resources.partition or os.environ.get("SBATCH_PARTITION") or site.partition
    time = math.ceil(_time(site, resources, partition, cluster) / 60) * 60  # Slurm counts in minutes
    return JobRequest(
        gpus=gpus,
        nodes=resources.nodes,
        tasks_per_node=tasks,
        cpus_per_task=_cpus(site, resources, gpus, tasks) // tasks,
        memory=memory,
        time=time,
        grace_time=grace_time(resources, time),
        parallel=min(resources.parallel or site.parallel, site.max_jobs or 10**9),
        chain=resources.chain or site.chain,
        account=account or site.account or os.environ.get("SBATCH_ACCOUNT") or None,
        gpu_type=gpu_type if gpus else None,
        partition=partition,
        qos=resources.qos or os.environ.get("SBATCH_QOS") or site.qos,
        constraint=resources.constraint or os.environ.get("SBATCH_CONSTRAINT") or site.constraint,
        mail=resources.mail or site.mail,
        sbatch=[option for option in options if not option.startswith(_MIN_TIME_OPTION)],
        min_time=_min_time(site, resources, options, time),
        keeps_grace=resources.grace_time is not None,
        may_grow=bool(memory) and not resources.memory and site.can_submit,
    )


def cluster_for(profile: Profile, resources: Resources) -> str:
    """Slurm's name of the cluster that the jobs go to; empty for the one that answers by default."""
    places = [
        ("resources.cluster", resources.cluster),
        *(("resources.sbatch", cluster_in(option)) for option in clean_options(resources.sbatch)),
        *((name, os.environ.get(name)) for name in CLUSTER_VARIABLES),
        *((f"the profile {profile.name}", cluster_in(option)) for option in clean_options(profile.sbatch)),
    ]
    where, cluster = next(((where, name) for where, name in places if name), ("", ""))
    if "," in cluster or cluster == "all":
        raise UserError(
            f"{where}: a sweep runs on one cluster, not on {cluster}; name one in resources.cluster"
        )
    return cluster


def _min_time(site: Profile, resources: Resources, options: list[str], time: int) -> int | None:
    wanted = resources.min_time
    for option in options if resources.min_time is None else ():
        if option.startswith(_MIN_TIME_OPTION):
            wanted = parse_time(option.removeprefix(_MIN_TIME_OPTION))
    if wanted is None:
        # Where jobs cannot submit, short ones would use up the few that were queued for each worker.
        return None if site.can_submit else 0
    if 0 < wanted < site.min_time:
        least = format_time(site.min_time)
        raise UserError(
            f"resources.min_time: a job on {site.name} lasts at least {least}, not {format_time(wanted)}; "
            f"the nearest is --set resources.min_time={least}"
        )
    return wanted if wanted < time else 0


def _reservation() -> list[str]:
    name = os.environ.get("SBATCH_RESERVATION")
    return [f"--reservation={name}"] if name else []


def unused_variables() -> list[str]:
    """The user's variables that sbatch does not get, since they would beat the script's own lines."""
    return sorted(name for name in os.environ if name.startswith("SBATCH_") and name not in _USED_VARIABLES)


def check_installed(profile: Profile) -> None:
    if not shutil.which("sbatch"):
        raise UserError(
            f"There is no sbatch here, and the profile {profile.name} needs Slurm; log in to the "
            "cluster, or use --cluster workstation, or see the script with --dry-run"
        )


def check_account(profile: Profile, request: JobRequest) -> None:
    if profile.needs_account and not request.account:
        raise UserError(
            f"{profile.name} needs an account; pass --account NAME, or save it with "
            "`tune init --account NAME` (`sshare -U` lists yours)"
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


def _time(site: Profile, resources: Resources, partition: str | None, cluster: str) -> int:
    wanted = resources.time or site.default_time
    if not (resources.time or site.max_time):
        wanted = min(wanted, slurm.longest_time(partition, cluster) or wanted)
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
