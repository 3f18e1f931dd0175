"""What is known of one site. It is frozen into run folders, so new fields need defaults."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Profile:
    name: str
    description: str = ""
    backend: str = "slurm"  # or workstation
    template: str = "base.sbatch.j2"

    # How the site is recognised
    variables: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)  # regular expressions for the full name

    # What a job may ask for. Memory is in MB and times are in seconds.
    gpus: list[int] = field(default_factory=lambda: list(range(9)))  # per node
    gpu_type: str | None = None
    gpu_types: dict[str, dict[str, Any]] = field(default_factory=dict)  # each with the fields it changes
    mig: bool = False
    whole_nodes_together: bool = False  # a job on several nodes must take all their GPUs
    cpus_per_gpu: int = 4
    memory_per_gpu: int | None = None  # None: the site decides, and --mem is left out
    cpus_without_gpu: int = 4
    memory_without_gpu: int | None = None
    node_cpus: int | None = None
    node_memory: int | None = None
    min_time: int = 0
    default_time: int = 43200
    max_time: int | None = None
    parallel: int = 8
    needs_account: bool = False
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    mail: str | None = None
    sbatch: list[str] = field(default_factory=list)

    # How the scheduler wants to be treated
    max_jobs: int | None = None
    max_array: int = 1000
    can_requeue: bool = True
    can_submit: bool = True  # from compute nodes
    chain: int = 1
    submit_spacing: float = 1.0
    poll_seconds: float = 60.0

    # Inside a job
    modules: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)  # shell lines
    env: dict[str, str] = field(default_factory=dict)
    binds: list[str] = field(default_factory=list)
    srun_args: list[str] = field(default_factory=list)
    container: str = "apptainer"  # or srun
    python: str = "python3"
    fake_gpus: bool = False

    # Storage
    node_local: str = "$TMPDIR"
    stage: bool = True
    no_output_under: list[str] = field(default_factory=list)
    project_roots: list[str] = field(default_factory=list)  # files there must belong to the project's group
    file_quotas: dict[str, int] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Profile":
        return cls(**stored)
