"""What a search is told about trials, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tuner.space.sweep import Params


@dataclass(frozen=True, slots=True)
class Seen:
    id: str
    params: Params
    state: str  # pending, running, paused, completed, stopped, diverged, failed, cancelled
    curve: Sequence[tuple[int, float]] = ()  # (epoch, finite value of the search's metric), by epoch
    gpu_hours: float = 0.0  # allocated so far, lost attempts included
    cause: str | None = None  # of a failure
    own: bool = True  # False: another sweep's trial, to learn from but never to run or to pay for
    confirms: str | None = None  # the id of the trial that this one repeats on a fresh seed
    pausable: bool = True  # False once its program is known to ignore the stop file


@dataclass(frozen=True)
class Run:
    """Start this pending trial, or continue this paused one."""

    id: str


@dataclass(frozen=True)
class New:
    """Add a trial with these values, every key resolved, and start it."""

    params: Params
    confirms: str | None = None


Step = Run | New
Verdict = Literal["go", "pause", "stop"]
