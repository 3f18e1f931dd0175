"""What a search is told about trials, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tuner.common.state import Cause, State
from tuner.metrics.records import Curve
from tuner.space.sweep import Params

if TYPE_CHECKING:
    from tuner.search.objective import Objective

# A lost node or a full disk says nothing about the values that were being tried.
_CAUSES_IN_THE_VALUES = (Cause.GPU_MEMORY, Cause.HOST_MEMORY, Cause.PROGRAM, None)


Verdict = Literal["go", "pause", "stop"]


@dataclass(frozen=True, slots=True)
class TrialView:
    id: str
    params: Params
    state: State
    curve: Curve = ()  # of the search's metric
    gpu_hours: float = 0.0  # allocated so far, lost attempts included
    cause: Cause | None = None  # of a failure
    own: bool = True  # False: another sweep's trial, to learn from but never to run or to pay for
    confirms: str | None = None  # the id of the trial that this one repeats on a fresh seed
    pausable: bool = True  # False once its program is known not to continue
    redone: float = 0.0  # the share of its hours whose work it had to do again
    numbers: Mapping[str, float] | None = None  # the last reports of those that the search goes by
    is_added: bool = False  # by the user, to be trained to its end
    is_extra: bool = False  # added before the search had begun it, so `search.trials` does not count it
    # Fewer while it is not known how the program counts, since the curve may yet be placed otherwise
    allowed: tuple[Verdict, ...] = ("go", "pause", "stop")
    pooled_score: float | None = None  # under `search.over`, what all its configuration's runs have shown

    def score(self, objective: "Objective") -> float:
        return objective.score(self.curve) if self.pooled_score is None else self.pooled_score

    @property
    def facts(self) -> Params:
        """The trial's values and last reported numbers, which requirements and a trade-off are about."""
        return self.params | dict(self.numbers or {})

    @property
    def epochs(self) -> float:
        return self.curve[-1][0] if self.curve else 0

    @property
    def useful_hours(self) -> float:
        """The GPU-hours that the trial's present progress took, without lost work."""
        return self.gpu_hours * (1 - self.redone)

    @property
    def is_waiting(self) -> bool:
        """Whether the trial was added but never begun, like most of a grid."""
        return self.state == State.PENDING and not self.curve and not self.gpu_hours

    @property
    def is_under_way(self) -> bool:
        """Whether the trial goes on without a further decision."""
        return self.state in (State.RUNNING, State.PENDING)

    @property
    def is_promotable(self) -> bool:
        return self.own and self.state == State.PAUSED

    @property
    def broke(self) -> bool:
        """Whether it ended badly in a way that similar values would repeat."""
        return self.state == State.DIVERGED or (
            self.state == State.FAILED and self.cause in _CAUSES_IN_THE_VALUES
        )

    @property
    def has_result(self) -> bool:
        return bool(self.curve) or self.broke


@dataclass(frozen=True)
class Run:
    """Start this pending trial, or continue this paused one."""

    id: str
    why: str = field(default="", compare=False)  # one sentence for the user, if it begins the trial


@dataclass(frozen=True)
class New:
    """Add a trial with these values, every key resolved, and start it."""

    params: Params
    confirms: str | None = None
    why: str = field(default="", compare=False)  # one sentence, for the user


Step = Run | New
