"""The options that `sbatch` gets beside a sweep's script, and what is left out where a site refuses one."""

from collections.abc import Collection

from tuner.cluster.allocation import Need
from tuner.space.schema.quantities import format_time
from tuner.store.profile import JobRequest
from tuner.store.sweeps.submissions import Submission

# What a job can do without, in the order in which it is given up.
BAD_NODES, MIN_TIME, PARTITIONS, MEMORY = "bad nodes", "min_time", "partitions", "memory"
INSTEAD = {
    MIN_TIME: "--time-min, so jobs ask for their whole time",
    PARTITIONS: "the list of partitions, so jobs ask for the first",
    MEMORY: "more memory, so jobs ask for as much as before",
}


def refused_gpu_type(choice: int) -> str:
    """How a refusal of the request's `choice`th type of GPU is recorded."""
    return f"gpu_type {choice}"


def extras(request: JobRequest, need: Need, choice: int) -> list[str]:
    """What this job would ask for beyond a plain one."""
    wanted = {
        BAD_NODES: need.bad_nodes,
        MIN_TIME: need.min_time,
        PARTITIONS: "," in (request.choices[choice].partition or ""),
        MEMORY: need.memory,
    }
    return [name for name, value in wanted.items() if value]


def sbatch_options(
    request: JobRequest, intent: Submission, size: int, need: Need, without: Collection[str]
) -> list[str]:
    options = [f"--array=0-{size - 1}", f"--comment={intent.token}"]
    if intent.after:
        options.append("--dependency=afterany:" + ":".join(intent.after))
    if need.bad_nodes and BAD_NODES not in without:
        given = [each.partition("=")[2] for each in request.sbatch if each.startswith("--exclude=")]
        options.append("--exclude=" + ",".join([*given, *sorted(need.bad_nodes)]))
    if need.min_time and MIN_TIME not in without:
        options.append(f"--time-min={format_time(need.min_time)}")
    if (partitions := request.choices[intent.choice].partition) and PARTITIONS in without:
        options.append(f"--partition={partitions.partition(',')[0]}")
    if need.memory and MEMORY not in without:
        options.append(f"--mem={need.memory}M")
    return options


def updates(request: JobRequest, asked: Submission, need: Need, without: Collection[str]) -> list[str]:
    """The words for `scontrol update` that make a waiting job ask for what a new one would."""
    words = []
    if need.min_time != asked.min_time and MIN_TIME not in without:
        words.append(f"TimeMin={format_time(need.min_time or request.time)}")
    if need.memory > asked.memory and MEMORY not in without:
        words.append(f"MinMemoryNode={need.memory}")
    return words
