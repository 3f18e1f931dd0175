"""The options that `sbatch` gets beside a sweep's script, and what is left out where a site refuses one."""

from collections.abc import Collection
from dataclasses import replace

from tuner.cluster.allocation import Need
from tuner.space.schema.quantities import format_time
from tuner.store.profile import JobRequest
from tuner.store.sweeps.submissions import Submission

# What a job can do without, in the order in which it is given up.
BAD_NODES, MIN_TIME, MEMORY = "bad nodes", "min_time", "memory"
INSTEAD = {
    MIN_TIME: "--time-min, so jobs ask for their whole time",
    MEMORY: "more memory, so jobs ask for as much as before",
}


def refused_gpu_type(choice: int) -> str:
    """How a refusal of the request's `choice`th type of GPU is recorded."""
    return f"gpu_type {choice}"


def extras(need: Need) -> list[str]:
    """What a job would ask for beyond a plain one."""
    wanted = {BAD_NODES: need.bad_nodes, MIN_TIME: need.min_time, MEMORY: need.memory}
    return [name for name, value in wanted.items() if value]


def single_partitions(request: JobRequest) -> list[str]:
    """The partitions to try one by one if their list is refused, as it may be where one lacks the GPUs."""
    names = (request.partition or "").split(",")
    return names if len(names) > 1 else []


def leaving_out(intent: Submission, without: Collection[str]) -> Submission:
    min_time, memory = intent.min_time * (MIN_TIME not in without), intent.memory * (MEMORY not in without)
    return replace(intent, min_time=min_time, memory=memory)


def sbatch_options(
    request: JobRequest, intent: Submission, size: int, bad_nodes: Collection[str]
) -> list[str]:
    options = [f"--array=0-{size - 1}", f"--comment={intent.token}"]
    if intent.after:
        options.append("--dependency=afterany:" + ":".join(intent.after))
    if bad_nodes:
        given = [each.partition("=")[2] for each in request.sbatch if each.startswith("--exclude=")]
        options.append("--exclude=" + ",".join([*given, *sorted(bad_nodes)]))
    if intent.min_time:
        options.append(f"--time-min={format_time(intent.min_time)}")
    if intent.partition:
        options.append(f"--partition={intent.partition}")
    if intent.memory:
        options.append(f"--mem={intent.memory}M")
    return options


def updates(request: JobRequest, asked: Submission, need: Need, without: Collection[str]) -> list[str]:
    """The words for `scontrol update` that make a waiting job ask for what a new one would."""
    words = []
    if need.min_time != asked.min_time and MIN_TIME not in without:
        words.append(f"TimeMin={format_time(need.min_time or request.time)}")
    if need.memory > asked.memory and MEMORY not in without:
        words.append(f"MinMemoryNode={need.memory}")
    return words
