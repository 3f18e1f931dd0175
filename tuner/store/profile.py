"""What is known of one site, and what one job asks of it.

Both are frozen into run folders, so new fields need defaults. A field of `Profile` is a key of its file.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from tuner.common.wording import count
from tuner.space.schema.rules import Count, CountOrZero, Megabytes, Pattern, Rule, TimeLimit

# Each is the folder tuner/cluster/NAME.
BACKENDS = ("slurm", "workstation")
Pause = Annotated[float, Rule(at_least=0)]  # seconds


@dataclass(frozen=True)
class Profile:
    name: str
    description: str = ""
    backend: Annotated[str, Rule(choices=BACKENDS)] = "slurm"
    template: str = "base.sbatch.j2"

    # How the site is recognised
    variables: dict[str, str] = field(default_factory=dict)
    hosts: list[Pattern] = field(default_factory=list)  # for the full name

    # What a job may ask for
    gpus: list[CountOrZero] = field(default_factory=lambda: list(range(9)))  # per node
    gpu_type: str | None = None
    gpu_types: dict[str, dict[str, Any]] = field(default_factory=dict)  # each with the fields it changes
    mig: bool = False
    whole_nodes_together: bool = False  # a job on several nodes must take all their GPUs
    cpus_per_gpu: Count = 4
    memory_per_gpu: Megabytes | None = None  # None: the site decides, and --mem is left out
    cpus_without_gpu: Count = 4
    memory_without_gpu: Megabytes | None = None
    node_cpus: Count | None = None
    node_memory: Megabytes | None = None
    min_time: TimeLimit = 0
    default_time: TimeLimit = 43200
    max_time: TimeLimit | None = None
    parallel: Count = 8
    needs_account: bool = False
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    mail: str | None = None
    sbatch: list[str] = field(default_factory=list)

    # How the scheduler wants to be treated
    max_jobs: Count | None = None
    max_array: Count = 1000
    can_requeue: bool = True
    can_submit: bool = True  # from compute nodes
    chain: Count = 1
    submit_spacing: Pause = 1.0
    poll_seconds: Pause = 60.0

    # Inside a job
    modules: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)  # shell lines
    env: dict[str, str] = field(default_factory=dict)
    binds: list[str] = field(default_factory=list)
    srun_args: list[str] = field(default_factory=list)
    container: Annotated[str, Rule(choices=("apptainer", "srun"))] = "apptainer"
    python: str = "python3"
    fake_gpus: bool = False

    # Storage
    node_local: str = "$TMPDIR"
    stage: bool = True
    no_output_under: list[str] = field(default_factory=list)
    project_roots: list[str] = field(default_factory=list)  # files there must belong to the project's group
    file_quotas: dict[str, int] = field(default_factory=dict)


_CLUSTER_OPTION = re.compile(r"(?:--clusters?=|-M )(.+)")


def cluster_in(option: str) -> str:
    """The cluster that an option of sbatch names; empty for any other option."""
    found = _CLUSTER_OPTION.fullmatch(option)
    return found[1] if found else ""


@dataclass(frozen=True)
class GpuChoice:
    """A further type of GPU that a job may have, and where the site keeps it."""

    gpu_type: str
    partition: str | None = None
    constraint: str | None = None


@dataclass(frozen=True)
class JobRequest:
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
    other_gpus: list[GpuChoice] = field(default_factory=list)  # the rest of a list in `gpu_type`
    min_time: int | None = 0  # seconds, as the user gave them; 0: never less than `time`; None: worked out
    keeps_grace: bool = True  # False: the user gave no `grace_time`, so a shorter job has a shorter one
    may_grow: bool = False  # the user gave no `memory`, so a trial that runs out of it may get more

    @property
    def cluster(self) -> str:
        """Slurm's name of the cluster that it is sent to; empty for the one that answers by default."""
        return next(filter(None, map(cluster_in, reversed(self.sbatch))), "")

    @property
    def choices(self) -> list["JobRequest"]:
        """A request for each type of GPU."""
        return [replace(self, other_gpus=[], **each) for each in [{}, *map(vars, self.other_gpus)]]

    def describe(self) -> str:
        types = " or ".join(each.gpu_type for each in self.choices if each.gpu_type)
        gpus = count(self.gpus, f"{types} GPU".strip())
        cores = self.cpus_per_task * self.tasks_per_node
        parts = [gpus if self.gpus else "no GPU", count(cores, "core")]
        if self.memory:
            parts.append(f"{self.memory / 1024:.4g} GB")
        return ", ".join(parts) + (f" on each of {self.nodes} nodes" if self.nodes > 1 else "")
