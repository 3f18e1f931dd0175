"""A checked entry of parameters.json. It is frozen into the run folder, so new fields need defaults."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

Params = dict[str, Any]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False


@dataclass(frozen=True)
class Confirm:
    top: int = 3
    seeds: int = 3


@dataclass(frozen=True)
class Method:
    """What is known of a sampler without importing it."""

    is_exhaustive: bool = False  # its trials are all the points, planned at submission
    has_own_stopper: bool = False


# Each name is also that of a module, in search/samplers or search/stoppers.
METHODS = {
    "grid": Method(is_exhaustive=True),
    "random": Method(),
    "tpe": Method(),
    "auto": Method(has_own_stopper=True),
}
STOPPINGS = ("none", "asha", "best_curve")


@dataclass(frozen=True)
class SearchSpec:
    method: str = "grid"
    stopping: str = "none"
    metric: str = "val_top1"
    goal: str = "max"
    trials: int | None = None
    gpu_hours: float | None = None
    confirm: Confirm | None = None
    seed: int = 0
    start: list[Params] = field(default_factory=list)  # points to try first; they may give only some keys
    grace: int | None = None  # epochs before a trial can be paused or stopped
    margin: float | None = None  # best_curve: how far behind is too far, in the metric's units
    reduction: int = 3  # asha: one in this many goes on at each rung
    extend: bool = False  # an own program can continue from the checkpoint of a shorter trial

    @property
    def is_exhaustive(self) -> bool:
        return METHODS[self.method].is_exhaustive

    @property
    def stops_early(self) -> bool:
        return METHODS[self.method].has_own_stopper or self.stopping != "none"

    @property
    def is_plain_grid(self) -> bool:
        """Every point is trained to its end, whatever the others report."""
        return self.is_exhaustive and not (self.stops_early or self.trials or self.gpu_hours)


@dataclass(frozen=True)
class Resources:
    """What an entry asks for. None leaves it to the site."""

    gpus: int | None = None  # per node
    nodes: int = 1
    time: int | None = None  # seconds
    parallel: int | None = None
    launch: str = "per_gpu"  # or per_node
    cpus: int | None = None  # per node
    memory: int | None = None  # MB per node
    gpu_type: str | None = None  # a MIG slice is a type too
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    mail: str | None = None
    sbatch: list[str] = field(default_factory=list)  # further options, such as --exclude=node7
    trials_per_gpu: int = 1
    chain: int | None = None  # jobs queued up front for each worker, where jobs cannot submit
    grace_time: int | None = None  # seconds a trial gets to save before the time limit
    hang_time: int = 3600  # seconds without a sign of life before a trial is restarted
    stage: bool = True  # copy an archive or packed data to the node's own disk


@dataclass(frozen=True)
class Sweep:
    name: str
    command: list[str] | None = None  # None: the built-in trainer
    fixed: Params = field(default_factory=dict)  # for the built-in trainer, every default too
    choices: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    cases: list[Params] = field(default_factory=list)
    search: SearchSpec = field(default_factory=SearchSpec)
    resources: Resources = field(default_factory=Resources)
    env: dict[str, str] = field(default_factory=dict)
    binds: list[str] = field(default_factory=list)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """Room for what is worked out once per sweep rather than once per trial. It is never stored."""
        return {}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Sweep":
        confirm = stored["search"]["confirm"]
        parsed: dict[str, Any] = {
            "ranges": {key: Range(**bounds) for key, bounds in stored["ranges"].items()},
            "search": SearchSpec(**stored["search"] | {"confirm": confirm and Confirm(**confirm)}),
            "resources": Resources(**stored["resources"]),
        }
        return cls(**stored | parsed)
