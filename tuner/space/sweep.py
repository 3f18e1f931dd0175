"""A checked entry of parameters.json. It is frozen into the run folder, so new fields need defaults.

A field of `SearchSpec` or `Resources` is a key of that section, and its type says what the key accepts.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any

from tuner.space.conditions import condition
from tuner.space.program import ProgramSpec
from tuner.space.schema.rules import (
    Count,
    CountOrZero,
    Line,
    Megabytes,
    Names,
    Rule,
    SbatchOption,
    Seconds,
    TimeLimit,
    TimeOrOff,
)

Params = dict[str, Any]


@dataclass(frozen=True)
class Range:
    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None
    integer: bool = False

    @property
    def stride(self) -> float:
        """The distance from one value to the next; 0 where the range is continuous."""
        return self.step or int(self.integer)


@dataclass(frozen=True)
class Confirm:
    top: Count = 3
    seeds: Count = 3


_GOALS = {"maximize": "max", "maximise": "max", "minimize": "min", "minimise": "min"}
Goal = Annotated[str, Rule(choices=("max", "min"), synonyms=_GOALS)]


@dataclass(frozen=True)
class TradeOff:
    """A second objective: a reported number, at its last report, or one of the trial's values."""

    metric: Line = ""
    goal: Goal = "min"


@dataclass(frozen=True)
class Then:
    """A second stage, which trains the best again with other values."""

    top: Count = 3
    set: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)  # as written; they lie over the entry's
    gpu_hours: Annotated[float, Rule(above=0, example=100)] | None = None  # to keep for it, of the budget


@dataclass(frozen=True)
class Scale:
    """One size of the training, in `search.scales`."""

    set: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)  # as written; they lie over the entry's
    trials: Count | None = None


@dataclass(frozen=True)
class Method:
    """What is known of a sampler without importing it."""

    is_exhaustive: bool = False  # its trials are all the points, planned at submission
    has_own_stopper: bool = False
    takes_earlier: bool = False  # it starts with the best of earlier sweeps of other work


# Each name is also that of a module, in search/samplers or search/stoppers.
METHODS = {
    "grid": Method(is_exhaustive=True),
    "random": Method(),
    "tpe": Method(),
    "auto": Method(has_own_stopper=True, takes_earlier=True),
}
STOPPINGS = ("none", "asha", "best_curve")
JUDGES = ("best", "last", "tail")  # what a curve scores; see `Objective.point`


@dataclass(frozen=True)
class SearchSpec:
    method: Annotated[str, Rule(choices=tuple(METHODS))] = "grid"
    stopping: Annotated[str, Rule(choices=STOPPINGS, synonyms={"false": "none"})] = "none"
    metric: Line = "val_top1"
    goal: Goal = "max"
    judge: Annotated[str, Rule(choices=JUDGES)] = "best"
    # A configuration scores its mean over these values of these keys. Once read, each key has a list,
    # and the first of the list is the key's value in `Sweep.fixed`.
    over: dict[str, Any] = field(default_factory=dict)
    trials: Annotated[int, Rule(at_least=1, example=30)] | None = None
    gpu_hours: Annotated[float, Rule(above=0, example=100)] | None = None
    confirm: Confirm | None = None
    seed: Annotated[int, Rule(at_least=0, below=2**32)] = 0
    start: list[Params] = field(default_factory=list)  # points to try first; they may give only some keys
    grace: CountOrZero | None = None  # epochs before a trial can be paused or stopped
    margin: Annotated[float, Rule(at_least=0)] | None = None  # best_curve: how far behind is too far
    reduction: Annotated[int, Rule(at_least=2)] = 3  # asha: one in this many goes on at each rung
    extend: bool = False  # an own program can continue from the checkpoint of a shorter trial
    baseline: Params | None = None  # the user's known recipe: a value for every key that is searched
    from_: list[Line] = field(default_factory=list)  # `from`: run folders of related work
    where: list[Line] = field(default_factory=list)  # conditions on values
    require: list[Line] = field(default_factory=list)  # conditions on reported numbers
    trade_off: TradeOff | None = None
    then: Then | None = None
    scales: list[Scale] = field(default_factory=list)  # from cheap to dear

    @property
    def numbers(self) -> list[str]:
        """The reported numbers that it goes by, beside the metric's curve."""
        names = [name for text in self.require for name in condition(text).names]
        return list(dict.fromkeys([*names, *([self.trade_off.metric] if self.trade_off else [])]))

    @property
    def top(self) -> int | None:
        """How many of the best go on, to the next stage or to be confirmed. None where none do."""
        after = self.then or self.confirm
        return after.top if after else None

    @property
    def is_exhaustive(self) -> bool:
        return METHODS[self.method].is_exhaustive

    @property
    def stops_early(self) -> bool:
        return (METHODS[self.method].has_own_stopper and not self.scales) or self.stopping != "none"

    @property
    def is_plain_grid(self) -> bool:
        """Whether every point is trained to its end, whatever the others report."""
        return self.is_exhaustive and not (
            self.stops_early or self.trials or self.gpu_hours or self.baseline or self.scales or self.over
        )


@dataclass(frozen=True)
class EarlierTrial:
    params: Params


@dataclass(frozen=True)
class EarlierSweep:
    """What submitting read of a sweep in `search.from`, so that its folder may then change or go."""

    name: str
    trials: list[EarlierTrial]  # the best first


@dataclass(frozen=True)
class Promoted:
    params: Params  # as the earlier stage trained it
    value: float  # that it reached there


@dataclass(frozen=True)
class Training:
    params: Params  # only the keys that are searched
    score: float | None  # higher is better; None where it diverged, or failed because of its values


@dataclass(frozen=True)
class Measured:
    """What one of `search.scales` showed."""

    trainings: list[Training]
    cost: float  # GPU-hours of one whole training; 0 where none was timed
    hours: float  # that all of its trials took


@dataclass(frozen=True)
class Stage:
    """What makes a sweep the later stage of another."""

    after: str  # that sweep's name
    set: Params
    shares_budget: bool = False  # the same entry made it, so that sweep lies in the same run folder
    promoted: list[Promoted] = field(default_factory=list)  # the best first
    number: int = 1  # of stages before it
    measured: list[Measured] = field(default_factory=list)  # at each of those, under `search.scales`
    # What the last scale must pay for. A scale before it has no `baseline`, `over` or `confirm` to tell by.
    last_runs: int = 1  # trainings that give a winner, and the baseline
    last_repeats: int = 0  # those that confirm them


@dataclass(frozen=True)
class Resources:
    """What an entry asks for. None leaves it to the site."""

    gpus: CountOrZero | None = None  # per node
    nodes: Count = 1
    time: TimeLimit | None = None
    min_time: TimeOrOff | None = None  # the shortest job that is worth having; 0 for none but a whole one
    parallel: Count | None = None
    launch: Annotated[str, Rule(choices=("per_gpu", "per_node"))] = "per_gpu"
    cpus: Count | None = None  # per node
    memory: Megabytes | None = None  # per node
    gpu_type: Names | None = None  # a MIG slice is a type too
    partition: Names | None = None
    cluster: Line | None = None  # as Slurm's --clusters
    qos: Line | None = None
    constraint: Line | None = None
    mail: Line | None = None
    sbatch: list[SbatchOption] = field(default_factory=list)  # such as --exclude=node7
    trials_per_gpu: Count = 1
    chain: Count | None = None  # jobs queued up front for each worker, where jobs cannot submit
    grace_time: Seconds | None = None  # that a trial gets to save before the time limit
    hang_time: Seconds = 3600  # without a sign of life before a trial is restarted
    stage: bool = True  # copy an archive or packed data to the node's own disk
    paused_space: Megabytes = 102400  # for the checkpoints of all paused trials

    def ranks_per_node(self, gpus: int) -> int:
        return gpus if gpus and self.launch == "per_gpu" else 1


@dataclass(frozen=True)
class Sweep:
    name: str
    command: list[str] | None = None  # with no function either, it is the built-in trainer
    fixed: Params = field(default_factory=dict)  # for the built-in trainer, every default too
    choices: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    cases: list[Params] = field(default_factory=list)
    search: SearchSpec = field(default_factory=SearchSpec)
    resources: Resources = field(default_factory=Resources)
    env: dict[str, str] = field(default_factory=dict)
    binds: list[str] = field(default_factory=list)
    function: str | None = None  # module:name, in place of a command
    program: ProgramSpec = field(default_factory=ProgramSpec)
    earlier: list[EarlierSweep] = field(default_factory=list)
    case_ranges: list[dict[str, Range]] = field(default_factory=list)  # one for each case, or none at all
    nested: dict[str, list[str]] = field(default_factory=dict)  # keys that belong inside an object, and where
    stage: Stage | None = None
    notify: list[str] = field(default_factory=list)  # a command, for when it has finished or halted
    formulas: dict[str, str] = field(default_factory=dict)  # each after those that it uses

    @property
    def is_awaiting(self) -> bool:
        """Whether it is a later stage that has been handed nothing yet."""
        return self.stage is not None and not (self.stage.measured if self.search.scales else self.cases)

    def of_one_trial(self, params: Params) -> "Sweep":
        """The same program and jobs with just these values: nothing is searched, and it is no stage."""
        return replace(
            self,
            fixed=params,
            choices={},
            ranges={},
            cases=[],
            case_ranges=[],
            formulas={},
            search=SearchSpec(metric=self.search.metric, goal=self.search.goal),
            earlier=[],
            stage=None,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Sweep":
        import msgspec  # the rank launcher imports this module, and has the standard library only

        return msgspec.convert(stored, cls)
