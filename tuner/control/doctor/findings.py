"""What the doctor examines, and what it says."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tuner.errors import UserError
from tuner.search.history import New
from tuner.search.policy import Policy
from tuner.space import grid
from tuner.space.sweep import Params, Sweep
from tuner.store.profile import Profile

Status = Literal["ok", "warning", "failed", "skipped"]
Answer = tuple[Status, str]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str  # for a warning or a failure, it ends with the fix


@dataclass(frozen=True)
class Setup:
    """What `tune submit` would use."""

    profile: Profile
    sweep: Sweep  # an empty one when no entry was named
    has_entry: bool
    out: Path
    data: str | None
    image: str | None
    account: str | None

    @property
    def builtin(self) -> bool:
        return self.sweep.command is None

    def first_point(self) -> Params:
        if self.sweep.search.is_exhaustive:
            return next(grid.points(self.sweep))
        step = Policy(self.sweep, 1).next_step([])
        if not isinstance(step, New):
            raise UserError(f"{self.sweep.name}: its search would start no trial; raise its budget")
        return step.params


def finding(check: str, examine: Callable[[], Answer]) -> Finding:
    try:
        return Finding(check, *examine())
    except UserError as error:
        return Finding(check, "failed", str(error).removeprefix(f"{check}: "))
